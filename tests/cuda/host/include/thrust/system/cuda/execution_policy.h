// Stands in for `thrust::cuda::par`, on top of Thrust's host (CPP) device system.
//
// Include it wherever Thrust touches device memory, which is unmapped for other host code.
#pragma once

#include <cuda_host/control.hpp>
#include <cuda_runtime_api.h>

#include <thrust/copy.h>
#include <thrust/device_ptr.h>
#include <thrust/for_each.h>
#include <thrust/system/cpp/execution_policy.h>

#include <thrust/system_error.h>

#include <memory>

namespace cuda_host::detail {

/// Waits for a stream, as Thrust's algorithms do, and opens device memory while it lives. So it
/// must be made in the call that uses it: work queued after that is not waited for.
class stream_policy : public thrust::system::cpp::execution_policy<stream_policy> {
public:
    explicit stream_policy(cudaStream_t stream) {
        const cudaError_t status = cudaStreamSynchronize(stream);
        if (status != cudaSuccess)
            throw thrust::system_error{status, thrust::generic_category(),
                                       cudaGetErrorString(status)};
    }

private:
    device_access access_;
};

struct policy_factory {
    // NOLINTNEXTLINE(readability-convert-member-functions-to-static): callers write `par.on`
    stream_policy on(cudaStream_t stream) const { return stream_policy{stream}; }
};

} // namespace cuda_host::detail

THRUST_NAMESPACE_BEGIN

namespace cuda {
inline constexpr cuda_host::detail::policy_factory par;
} // namespace cuda

// A device_vector's members take no policy, and on a GPU they use the legacy stream. They all come
// down to the operations below, which argument-dependent lookup prefers to Thrust's own.
namespace system::cpp::detail {

template <class Iterator, class Size, class Function>
Iterator for_each_n(tag& /*system*/, Iterator first, Size count, const Function& function) {
    return thrust::for_each_n(cuda_host::detail::stream_policy{nullptr}, first, count, function);
}

/// Unoptimised, Thrust's own makes some twenty calls per element, and a workspace has a million.
template <class T, class Size>
device_ptr<T> uninitialized_fill_n(tag& /*system*/, device_ptr<T> first, Size count,
                                   const T& value) {
    const cuda_host::detail::stream_policy legacy{nullptr};
    return device_ptr<T>{std::uninitialized_fill_n(first.get(), count, value)};
}

template <class Input, class Output>
Output copy(tag& /*system*/, Input first, Input last, Output result) {
    return thrust::copy(cuda_host::detail::stream_policy{nullptr}, first, last, result);
}

template <class Input, class Size, class Output>
Output copy_n(tag& /*system*/, Input first, Size count, Output result) {
    return thrust::copy_n(cuda_host::detail::stream_policy{nullptr}, first, count, result);
}

template <class To, class From>
void assign_value(tag& /*system*/, To to, From from) {
    const cuda_host::detail::stream_policy legacy{nullptr};
    *thrust::raw_pointer_cast(to) = *thrust::raw_pointer_cast(from);
}

template <class Pointer>
auto get_value(tag& /*system*/, Pointer pointer) {
    const cuda_host::detail::stream_policy legacy{nullptr};
    return *thrust::raw_pointer_cast(pointer);
}

} // namespace system::cpp::detail

THRUST_NAMESPACE_END
