// Turns every status of the CUDA runtime and of cuBLAS into an exception, and owns their handles.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "nnet/core/error.hpp"

namespace nnet {

/// There is no driver, no device or no memory, or a call to CUDA or cuBLAS failed.
class device_error : public error {
public:
    using error::error;
};

namespace detail::gpu {

inline std::string_view plain_cause(cudaError_t status) {
    switch (status) {
    case cudaErrorInsufficientDriver:
        return "there is no NVIDIA driver, or it is too old for this program: ";
    case cudaErrorNoDevice: return "there is no GPU: ";
    case cudaErrorMemoryAllocation: return "out of memory: ";
    default: return "";
    }
}

inline void check(cudaError_t status, std::string_view call) {
    if (status == cudaSuccess) return;
    const char* const description = cudaGetErrorString(status);
    static_cast<void>(cudaGetLastError()); // or the next caller to ask would be told of it again
    fail<device_error>("cuda: ", plain_cause(status), call, " failed with ",
                       cudaGetErrorName(status), " (", description, ')');
}

inline void check(cublasStatus_t status, std::string_view call) {
    if (status != CUBLAS_STATUS_SUCCESS)
        fail<device_error>("cuda: ", status == CUBLAS_STATUS_ALLOC_FAILED ? "out of memory: " : "",
                           call, " failed: ", cublasGetStatusString(status));
}

/// A destructor cannot report a status. Those calls fail only after an error that lasts, which the
/// next checked call reports.
template <auto Destroy>
struct destroyer {
    void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

template <class Handle, auto Destroy>
using owned = std::unique_ptr<std::remove_pointer_t<Handle>, destroyer<Destroy>>;

using owned_stream = owned<cudaStream_t, cudaStreamDestroy>;
using owned_event = owned<cudaEvent_t, cudaEventDestroy>;

/// Calls a function that returns a handle through its first argument.
template <class Owner>
Owner create(std::string_view call, auto function, auto... arguments) {
    typename Owner::pointer handle = nullptr;
    check(function(&handle, arguments...), call);
    return Owner{handle};
}

/// A stream that neither waits for the default stream nor holds it up.
inline owned_stream make_stream() {
    return create<owned_stream>("cudaStreamCreateWithFlags", cudaStreamCreateWithFlags,
                                unsigned{cudaStreamNonBlocking});
}

inline owned_event make_event() {
    return create<owned_event>("cudaEventCreateWithFlags", cudaEventCreateWithFlags,
                               unsigned{cudaEventDisableTiming});
}

} // namespace detail::gpu
} // namespace nnet
