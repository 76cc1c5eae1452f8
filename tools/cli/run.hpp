// Runs a model on arrays from .npy files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <nnet/io/tensor_file.hpp>
#include <string>
#include <vector>

#include "importing.hpp"

namespace tools {

struct request {
    named_arrays inputs;
    std::vector<std::filesystem::path> outputs;
    std::size_t threads = 1;
    std::string precision = "fp32";
    bool timed = false;
};

/// A model without ports takes and gives the arrays of its export to ONNX.
void run(nnet::detail::tensor_file file, const request& wanted);

} // namespace tools
