// Tests Thrust's host system on the harness's memory and streams.
#include "test_support.hpp"

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/random.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/shuffle.h>
#include <thrust/sort.h>
#include <thrust/system/cuda/execution_policy.h>

using namespace cuda_host;
using namespace cuda_host::test;

namespace {

struct allocator : thrust::device_malloc_allocator<float> {
    static pointer allocate(std::size_t count) {
        float* memory = nullptr;
        ok(cudaMalloc(&memory, count * sizeof(float)));
        return pointer{memory};
    }

    static void deallocate(pointer memory, std::size_t /*count*/) { cudaFree(memory.get()); }
};

using device_floats = thrust::device_vector<float, allocator>;

} // namespace

TEST_CASE_FIXTURE(fresh_machine, "a device_vector's own members reach device memory") {
    const floats host{1, 2, 3};
    device_floats values(host.begin(), host.end());
    values.resize(5);
    values[4] = 7;
    const device_floats copied = values;
    CHECK(static_cast<float>(copied[4]) == 7);
    floats back(5);
    thrust::copy(copied.begin(), copied.end(), back.begin());
    CHECK(back == floats{1, 2, 3, 0, 7});
}

TEST_CASE_FIXTURE(fresh_machine, "Thrust's algorithms run in a stream's order, outside captures") {
    const stream queue;
    device_floats values(100);
    const auto first = values.begin();
    const auto last = values.end();
    thrust::sequence(thrust::cuda::par.on(queue), first, last);
    thrust::shuffle(thrust::cuda::par.on(queue), first, last, thrust::default_random_engine{1});
    CHECK_FALSE(thrust::is_sorted(thrust::cuda::par.on(queue), first, last));
    thrust::sort(thrust::cuda::par.on(queue), first, last);
    ok(launch({.on = queue}, append_digit<float>, values.data().get() + 99, 1.0F));
    CHECK(thrust::reduce(thrust::cuda::par.on(queue), first, last) == 4950 - 99 + 991);

    ok(cudaStreamBeginCapture(queue, cudaStreamCaptureModeGlobal));
    CHECK_THROWS(thrust::sort(thrust::cuda::par.on(queue), first, last));
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamEndCapture(queue, &graph) == cudaErrorStreamCaptureInvalidated);
}
