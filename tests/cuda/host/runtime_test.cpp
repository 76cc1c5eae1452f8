// Tests devices, memory, deferred streams and injected failures.
#include "test_support.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

using namespace cuda_host;
using namespace cuda_host::test;

namespace {

template <class Action>
bool segfaults(Action action) {
    constexpr int faulted = 42;
    const pid_t child = fork();
    if (child == 0) {
        if (std::signal(SIGSEGV, [](int) { _exit(faulted); }) != SIG_ERR) action();
        _exit(0);
    }
    int status = 0;
    return waitpid(child, &status, 0) == child && WEXITSTATUS(status) == faulted;
}

} // namespace

TEST_CASE_FIXTURE(fresh_machine, "a machine may lack a driver, a device or memory") {
    int devices = 0;
    reset({.has_driver = false});
    CHECK(cudaGetDeviceCount(&devices) == cudaErrorInsufficientDriver);
    reset({.devices = 0});
    CHECK(cudaGetDeviceCount(&devices) == cudaErrorNoDevice);
    reset({.memory_limit = 100});
    CHECK(cudaSetDevice(1) == cudaErrorInvalidDevice);
    const buffer most(20);
    void* more = nullptr;
    CHECK(cudaMalloc(&more, 21) == cudaErrorMemoryAllocation);
    CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
    CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_FIXTURE(fresh_machine, "fresh memory is NaN, and copies are checked against it") {
    const buffer device(4);
    CHECK(std::isnan(device.read()[3]));
    const floats host{1, 2, 3, 4, 5, 6};
    CHECK(cudaMemcpyAsync(device.data, host.data(), 20, cudaMemcpyDefault) ==
          cudaErrorInvalidValue);
    CHECK(cudaMemcpyAsync(device.data, host.data(), 16, cudaMemcpyDeviceToHost) ==
          cudaErrorInvalidMemcpyDirection);
    CHECK(cudaMemcpy2DAsync(device.data, 4, host.data(), 12, 8, 2, cudaMemcpyDefault) ==
          cudaErrorInvalidPitchValue);
    CHECK(cudaMemsetAsync(device.data + 1, 0, 16) == cudaErrorInvalidValue);
    CHECK(cudaFree(device.data + 1) == cudaErrorInvalidValue);
    ok(cudaMemcpy2DAsync(device.data, 8, host.data(), 12, 8, 2, cudaMemcpyHostToDevice));
    ok(cudaMemsetAsync(device.data, 0, 4));
    CHECK(device.read() == floats{0, 2, 4, 5});
}

TEST_CASE_FIXTURE(fresh_machine, "only copies reach a device's memory from the host or its peer") {
    reset({.devices = 2});
    const buffer first{floats{1}};
    const stream on_first;
    CHECK(segfaults([&] { *static_cast<volatile float*>(first.data) = 2; }));
    ok(cudaSetDevice(1));
    const buffer second(1);
    cudaPointerAttributes attributes{};
    ok(cudaPointerGetAttributes(&attributes, second.data));
    CHECK(attributes.type == cudaMemoryTypeDevice);
    CHECK(attributes.device == 1);
    CHECK(launch({.on = on_first}, append_digit<float>, first.data, 2.0F) ==
          cudaErrorInvalidResourceHandle);
    CHECK(segfaults([&] {
        append(first, 2, nullptr);
        cudaDeviceSynchronize();
    }));
    ok(cudaMemcpyAsync(second.data, first.data, 4, cudaMemcpyDeviceToDevice));
    append(second, 2, nullptr);
    CHECK(second.read() == floats{12});
}

TEST_CASE_FIXTURE(fresh_machine, "streams keep their order only through events") {
    const stream producer;
    const stream consumer;
    const event ready;
    for (const bool waits : {true, false}) {
        const buffer value{floats{0}};
        append(value, 1, producer);
        ok(cudaEventRecord(ready, producer));
        if (waits) ok(cudaStreamWaitEvent(consumer, ready));
        append(value, 2, consumer);
        ok(cudaDeviceSynchronize());
        CHECK(value.read()[0] == (waits ? 12 : 21));
    }
}

TEST_CASE_FIXTURE(fresh_machine, "the legacy stream is ordered against blocking streams only") {
    const stream blocking{cudaStreamDefault};
    const stream independent;
    const buffer value{floats{0}};
    append(value, 9, independent);
    append(value, 1, nullptr);
    append(value, 2, blocking);
    CHECK(value.read() == floats{12});
}

TEST_CASE_FIXTURE(fresh_machine, "a pinned buffer is read late, and a pageable one at once") {
    const buffer device(2);
    float* pinned = nullptr;
    ok(cudaMallocHost(&pinned, 4));
    float pageable = *pinned = 1;
    ok(cudaMemcpyAsync(device.data, pinned, 4, cudaMemcpyHostToDevice));
    CHECK(count().host_synchronisations() == 0);
    ok(cudaMemcpyAsync(device.data + 1, &pageable, 4, cudaMemcpyHostToDevice));
    CHECK(count().pageable_copies == 1);
    *pinned = ++pageable;
    CHECK(device.read() == floats{2, 1});
    ok(cudaFreeHost(pinned));
}

TEST_CASE_FIXTURE(fresh_machine, "polling finds work pending, and then done") {
    const stream queue;
    const event done;
    const buffer value{floats{0}};
    ok(cudaEventQuery(done));
    append(value, 1, queue);
    ok(cudaEventRecord(done, queue));
    append(value, 2, queue);
    CHECK(cudaEventQuery(done) == cudaErrorNotReady);
    ok(cudaEventQuery(done));
    CHECK(value.read() == floats{1});
    CHECK(cudaStreamQuery(queue) == cudaErrorNotReady);
    CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_FIXTURE(fresh_machine, "the chosen call fails, once") {
    fail_call(2, "cudaMalloc");
    const buffer first(1);
    ok(cudaDeviceSynchronize());
    CHECK(failure_pending());
    void* second = nullptr;
    CHECK(cudaMalloc(&second, 4) == cudaErrorMemoryAllocation);
    const buffer third(1);
    CHECK(count().allocations == 2);
    fail_call(1);
    ok(cudaFree(nullptr));
    CHECK(cudaDeviceSynchronize() == cudaErrorUnknown);
    CHECK(std::string{cudaGetErrorString(cudaErrorUnknown)} ==
          "unknown error (cudaDeviceSynchronize: the test made it fail)");
}
