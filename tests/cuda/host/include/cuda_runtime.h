// Stands in for the CUDA runtime's C++ interface: the typed forms of allocation and launch.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace cuda_host::detail {

/// Copies a kernel's arguments, and returns what each of its threads runs.
using binder = std::function<void()> (*)(void* function, void** arguments);

template <class... Parameters, std::size_t... Index>
std::function<void()> bind_indexed(void (*kernel)(Parameters...), [[maybe_unused]] void** arguments,
                                   std::index_sequence<Index...> /*indices*/) {
    // A tuple, because GCC 12 can hang on a captured pack.
    const std::tuple<Parameters...> values{*static_cast<const Parameters*>(arguments[Index])...};
    return [kernel, values] { std::apply(kernel, values); };
}

template <class... Parameters>
std::function<void()> bind_arguments(void* function, void** arguments) {
    static_assert((... && (std::is_trivially_copy_constructible_v<Parameters> &&
                           std::is_trivially_destructible_v<Parameters>)),
                  "kernel parameters reach the device as bytes, so they must be trivial to copy");
    constexpr std::size_t bytes = [] {
        std::size_t end = 0; // NOLINT(misc-const-correctness): an empty pack leaves it unchanged
        ((end = (end + alignof(Parameters) - 1) / alignof(Parameters) * alignof(Parameters) +
                sizeof(Parameters)),
         ...);
        return end;
    }();
    static_assert(bytes <= 32764, "a kernel's parameters may take at most 32,764 bytes");

    return bind_indexed(reinterpret_cast<void (*)(Parameters...)>(function), arguments,
                        std::index_sequence_for<Parameters...>{});
}

cudaError_t launch(const cudaLaunchConfig_t* config, void* function, binder bind, void** arguments);
cudaError_t set_attribute(void* function, binder bind, cudaFuncAttribute attribute, int value);

} // namespace cuda_host::detail

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
    const auto launch_converted = [&](Parameters... values) {
        std::array<void*, sizeof...(Parameters)> addresses{static_cast<void*>(&values)...};
        return cuda_host::detail::launch(config, reinterpret_cast<void*>(kernel),
                                         cuda_host::detail::bind_arguments<Parameters...>,
                                         addresses.data());
    };
    return launch_converted(std::forward<Arguments>(arguments)...);
}

/// Applies to the current device only.
template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
    return cuda_host::detail::set_attribute(reinterpret_cast<void*>(kernel),
                                            cuda_host::detail::bind_arguments<Parameters...>,
                                            attribute, value);
}

template <class T>
cudaError_t cudaMalloc(T** pointer, std::size_t bytes) {
    void* untyped = nullptr;
    const cudaError_t status = cudaMalloc(&untyped, bytes);
    *pointer = static_cast<T*>(untyped);
    return status;
}

template <class T>
cudaError_t cudaMallocHost(T** pointer, std::size_t bytes) {
    void* untyped = nullptr;
    const cudaError_t status = cudaMallocHost(&untyped, bytes);
    *pointer = static_cast<T*>(untyped);
    return status;
}
