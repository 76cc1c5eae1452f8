// Imports an ONNX file for the program's commands.
#pragma once

#include <map>
#include <nnet/io/onnx/load_options.hpp>
#include <nnet/io/tensor_file.hpp>
#include <string>

namespace tools {

using named_arrays = std::map<std::string, nnet::npy::array<double>>;

/// What a safetensors file of the model holds. If there are `arrays`, it need only take those: what
/// cannot stay symbolic gets their sizes, and inputs that must be constants get their values.
nnet::detail::tensor_file imported(const std::string& path, const nnet::onnx::load_options& options,
                                   const named_arrays& arrays);

} // namespace tools
