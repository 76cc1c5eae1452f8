// Tells what a pointer points into, and decides when device memory may be touched.
#pragma once

#include "call.hpp"

namespace cuda_host::detail {

using device_set = unsigned;
inline constexpr device_set no_devices = 0;
inline constexpr device_set all_devices = (1U << max_devices) - 1;
constexpr device_set only(int device) { return 1U << device; }

/// Maps the memory of these devices and unmaps the others', unless a `device_access` lives.
void expose(device_set devices);

struct location {
    cudaMemoryType type = cudaMemoryTypeUnregistered;
    int device = cudaInvalidDeviceId;
};

/// Fails if the range starts in device or pinned memory and is not within one live allocation.
location locate(const void* start, std::size_t bytes, std::string_view name);

} // namespace cuda_host::detail
