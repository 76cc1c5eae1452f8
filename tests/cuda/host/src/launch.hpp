// Turns a kernel and its arguments into work for a stream or a graph.
#pragma once

#include "block.hpp"
#include "stream.hpp"

namespace cuda_host::detail {

/// Checks the shape against the current device's limits, and copies the arguments.
work kernel_work(void* function, const launch_shape& shape, void** arguments);

} // namespace cuda_host::detail
