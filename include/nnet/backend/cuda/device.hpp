// Which GPU and stream work goes to, and what that GPU can do.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "nnet/backend/cuda/status.hpp"
#include "nnet/backend/precision.hpp"
#include "nnet/core/error.hpp"

namespace nnet {

struct cuda_options {
    int device = 0;
    /// It must belong to the device, and outlive all that uses this backend.
    cudaStream_t stream = nullptr;
    nnet::precision precision = precision::fp32;

    friend bool operator==(const cuda_options&, const cuda_options&) = default;
};

namespace detail::gpu {

/// Makes a device the thread's current one for a while.
class device_scope {
public:
    explicit device_scope(int device) : device_{device} {
        check(cudaGetDevice(&before_), "cudaGetDevice");
        if (before_ != device_) check(cudaSetDevice(device_), "cudaSetDevice");
    }

    device_scope(const device_scope&) = delete;
    device_scope& operator=(const device_scope&) = delete;

    ~device_scope() {
        if (before_ != device_) static_cast<void>(cudaSetDevice(before_));
    }

private:
    int device_;
    int before_ = 0;
};

struct device_limits {
    unsigned multiprocessors = 0;
    std::size_t shared_bytes = 0; ///< The most that a block may ask for.
    int major = 0;                ///< Of the compute capability.
};

/// Throws unless the device exists and is recent enough.
inline device_limits examine(const cuda_options& options) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
    if (options.device < 0 || options.device >= count)
        fail<device_error>("cuda: there is no device ", options.device, "; this machine has ",
                           count);
    const auto attribute = [&](cudaDeviceAttr which) {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, which, options.device), "cudaDeviceGetAttribute");
        return value;
    };
    const int major = attribute(cudaDevAttrComputeCapabilityMajor);
    if (major < 8)
        fail<device_error>("cuda: expected a compute capability of 8.0 or more, but device ",
                           options.device, " has ", major, '.',
                           attribute(cudaDevAttrComputeCapabilityMinor));
    return {static_cast<unsigned>(attribute(cudaDevAttrMultiProcessorCount)),
            static_cast<std::size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)), major};
}

/// Whether kernels on `device` can use that memory where it lies. Throws for another GPU's memory.
inline bool in_device_memory(const void* pointer, int device) {
    if (pointer == nullptr) return false;
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, pointer), "cudaPointerGetAttributes");
    if (found.type == cudaMemoryTypeDevice && found.device != device)
        fail("cuda: the backend works on device ", device, ", but was given memory of device ",
             found.device);
    return found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
}

inline void synchronise(const cuda_options& where) {
    const device_scope scope{where.device};
    check(cudaStreamSynchronize(where.stream), "cudaStreamSynchronize");
}

} // namespace detail::gpu
} // namespace nnet
