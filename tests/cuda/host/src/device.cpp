// Counts, selects and describes the devices.
#include "call.hpp"

using namespace cuda_host;
using namespace cuda_host::detail;

namespace {

void check_device(int device) {
    require(device >= 0 && device < the<machine>().devices, cudaErrorInvalidDevice,
            "there is no device " + std::to_string(device));
}

int attribute_value(cudaDeviceAttr attribute) {
    constexpr int reserved_per_block = 1024;
    const auto& chosen = the<machine>();
    switch (attribute) {
    case cudaDevAttrMaxThreadsPerBlock: return max_block_threads;
    case cudaDevAttrMaxSharedMemoryPerBlock: return default_shared_memory;
    case cudaDevAttrWarpSize: return warpSize;
    case cudaDevAttrMultiProcessorCount: return chosen.multiprocessors;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrComputeCapabilityMajor: return 8;
    case cudaDevAttrComputeCapabilityMinor: return 0;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
        return chosen.shared_memory_opt_in + reserved_per_block;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return chosen.shared_memory_opt_in;
    }
    throw violation<cudaError_t>{cudaErrorInvalidValue, "unknown attribute"};
}

} // namespace

cudaError_t cudaGetDeviceCount(int* count) {
    return runtime_call(__func__, [&] { *count = the<machine>().devices; });
}

cudaError_t cudaGetDevice(int* device) {
    return runtime_call(__func__, [&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
    return runtime_call(__func__, [&] {
        check_device(device);
        current_device() = device;
    });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    return runtime_call(__func__, [&] {
        check_device(device);
        *value = attribute_value(attribute);
    });
}
