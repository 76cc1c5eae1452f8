// Gives the harness's own tests a fresh machine, streams, buffers and a short way to launch.
#pragma once

#include <cuda_host/control.hpp>
#include <cuda_runtime.h>
#include <doctest/doctest.h>

#include <string_view>
#include <vector>

namespace cuda_host::test {

inline void ok(cudaError_t status) { REQUIRE_MESSAGE(status == cudaSuccess, last_diagnostic()); }

inline bool diagnosed(std::string_view text) {
    return last_diagnostic().find(text) != std::string::npos;
}

/// A fixture that also checks that the test freed its memory.
struct fresh_machine {
    fresh_machine() { reset(); }
    ~fresh_machine() {
        CHECK(live_allocations() == 0);
        reset();
    }
};

struct stream {
    cudaStream_t handle = nullptr;

    explicit stream(unsigned flags = cudaStreamNonBlocking) {
        ok(cudaStreamCreateWithFlags(&handle, flags));
    }
    stream(const stream&) = delete;
    ~stream() { cudaStreamDestroy(handle); }
    operator cudaStream_t() const { return handle; }
};

struct event {
    cudaEvent_t handle = nullptr;

    event() { ok(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming)); }
    event(const event&) = delete;
    ~event() { cudaEventDestroy(handle); }
    operator cudaEvent_t() const { return handle; }
};

using floats = std::vector<float>;

struct buffer {
    float* data = nullptr;
    std::size_t size;

    explicit buffer(std::size_t count) : size{count} { ok(cudaMalloc(&data, bytes())); }
    explicit buffer(const floats& values) : buffer(values.size()) {
        ok(cudaMemcpyAsync(data, values.data(), bytes(), cudaMemcpyHostToDevice));
        ok(cudaStreamSynchronize(nullptr));
    }
    buffer(const buffer&) = delete;
    ~buffer() { cudaFree(data); }

    std::size_t bytes() const { return size * sizeof(float); }

    floats read(cudaStream_t on = nullptr) const {
        floats values(size);
        ok(cudaMemcpyAsync(values.data(), data, bytes(), cudaMemcpyDeviceToHost, on));
        ok(cudaStreamSynchronize(on));
        return values;
    }
};

struct shape {
    dim3 grid = 1;
    dim3 block = 1;
    std::size_t shared_bytes = 0;
    cudaStream_t on = nullptr;
};

template <class Kernel, class... Arguments>
cudaError_t launch(const shape& size, Kernel kernel, Arguments... arguments) {
    const cudaLaunchConfig_t config{size.grid, size.block, size.shared_bytes, size.on, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// Appends a decimal digit to each element, so that a result spells the order of the launches.
template <class T>
__global__ void append_digit(T* values, T digit) {
    values[threadIdx.x] = values[threadIdx.x] * 10 + digit;
}

inline void append(const buffer& to, float digit, cudaStream_t on) {
    ok(launch({.on = on}, append_digit<float>, to.data, digit));
}

} // namespace cuda_host::test
