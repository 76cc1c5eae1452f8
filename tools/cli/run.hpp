// Runs a model on arrays from .npy files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <nnet/dispatch.hpp>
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
NNET_DECLARE_DISPATCHED(run, void(nnet::detail::tensor_file file, const request& wanted));

/// Describes the backend that `run` uses on this processor.
NNET_DECLARE_DISPATCHED(backend_description, std::string());

} // namespace tools
