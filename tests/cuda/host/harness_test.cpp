// Tests that kernels run as on a GPU, and that their mistakes show.
#include "test_support.hpp"

#include <cuda_bf16.h>
#include <nnet/backend/cuda/intrinsics.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace cuda_host;
using namespace cuda_host::test;
namespace gpu = nnet::detail::gpu;

namespace {

constexpr unsigned all_lanes = 0xFFFFFFFFU;

floats counting(std::size_t size) {
    floats values(size);
    std::iota(values.begin(), values.end(), 0.0F);
    return values;
}

template <bool Barrier>
__global__ void __launch_bounds__(128) reverse(float* values) {
    auto* const tile = reinterpret_cast<float*>(gpu::shared_memory());
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = values[i];
    if (Barrier) __syncthreads();
    values[i] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void take_tickets(unsigned* next, float* tickets) {
    const unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
    tickets[block * blockDim.y + threadIdx.y] = static_cast<float>(atomicAdd(next, 1U));
}

__global__ void shuffle_lanes(float* out) {
    const unsigned lane = threadIdx.x;
    const auto own = static_cast<float>(lane);
    float sum = own;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(all_lanes, sum, step);
    out[lane] = sum;
    out[32 + lane] = __shfl_down_sync(all_lanes, own, 3, 8);
    out[64 + lane] = __shfl_sync(lane < 16 ? 0xFFFFU : 0xFFFF0000U, own, 18, 16);
    if (lane < 16) out[96 + lane] = __shfl_sync(0xFFFFU, own, 20);
}

__global__ void return_early() {
    if (threadIdx.x < 40) __syncthreads();
}

__global__ void wait_in_two_places() {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
}

__global__ void skip_collective() {
    if (threadIdx.x != 5) __syncwarp();
    __syncthreads();
}

/// D (16 x 8) += A (16 x 8) * B (8 x 8), all row-major.
__global__ void tf32_tile(const float* a, const float* b, float* d) {
    const std::size_t g = threadIdx.x / 4;
    const std::size_t t = threadIdx.x % 4;
    float* const top = d + g * 8 + 2 * t;
    float sums[4] = {top[0], top[1], top[64], top[65]};
    gpu::mma_tf32(sums,
                  {gpu::to_tf32(a[g * 8 + t]), gpu::to_tf32(a[(g + 8) * 8 + t]),
                   gpu::to_tf32(a[g * 8 + t + 4]), gpu::to_tf32(a[(g + 8) * 8 + t + 4])},
                  {gpu::to_tf32(b[t * 8 + g]), gpu::to_tf32(b[(t + 4) * 8 + g])});
    for (std::size_t i = 0; i < 4; ++i) top[i / 2 * 64 + i % 2] = sums[i];
}

__device__ __forceinline__ std::uint32_t bf16_pair(const float* low, std::size_t stride) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low[0], low[stride]);
    return __bfloat16_as_ushort(pair.x) | std::uint32_t{__bfloat16_as_ushort(pair.y)} << 16;
}

/// D (16 x 8) += A (16 x 16) * B (16 x 8), all row-major.
__global__ void bf16_tile(const float* a, const float* b, float* d) {
    const std::size_t g = threadIdx.x / 4;
    const std::size_t t = threadIdx.x % 4;
    float* const top = d + g * 8 + 2 * t;
    float sums[4] = {top[0], top[1], top[64], top[65]};
    const float* const upper = a + g * 16 + 2 * t;
    gpu::mma_bf16(sums,
                  {bf16_pair(upper, 1), bf16_pair(upper + 128, 1), bf16_pair(upper + 8, 1),
                   bf16_pair(upper + 136, 1)},
                  {bf16_pair(b + 2 * t * 8 + g, 8), bf16_pair(b + (2 * t + 8) * 8 + g, 8)});
    for (std::size_t i = 0; i < 4; ++i) top[i / 2 * 64 + i % 2] = sums[i];
}

__global__ void round_values(float* values) {
    values[0] = __uint_as_float(gpu::to_tf32(values[0]));
    for (int i = 1; i < 3; ++i) values[i] = __bfloat162float(__float2bfloat16(values[i]));
}

} // namespace

TEST_CASE_FIXTURE(fresh_machine, "a removed barrier gives NaN in every thread order") {
    floats expected = counting(256);
    std::reverse(expected.begin(), expected.begin() + 128);
    std::reverse(expected.begin() + 128, expected.end());
    for (const order chosen : {order::ascending, order::descending, order::shuffled}) {
        reset({.thread_order = chosen});
        const buffer values{counting(256)};
        ok(launch({2, 128, 512}, reverse<true>, values.data));
        CHECK(values.read() == expected);
        ok(launch({2, 128, 512}, reverse<false>, values.data));
        CHECK(std::ranges::count_if(values.read(), [](float x) { return std::isnan(x); }) == 128);
    }
}

TEST_CASE_FIXTURE(fresh_machine, "threads and blocks run in the chosen order") {
    const auto tickets = [](const machine& chosen) {
        reset(chosen);
        const buffer next{floats{0}};
        const buffer taken(8);
        ok(launch({{2, 2}, {1, 2}}, take_tickets, reinterpret_cast<unsigned*>(next.data),
                  taken.data));
        return taken.read();
    };
    CHECK(tickets({.thread_order = order::ascending, .block_order = order::descending}) ==
          floats{6, 7, 4, 5, 2, 3, 0, 1});
    CHECK(tickets({.thread_order = order::descending, .block_order = order::ascending}) ==
          floats{1, 0, 3, 2, 5, 4, 7, 6});
    CHECK(tickets({.seed = 7}) == tickets({.seed = 7}));
    CHECK(tickets({.seed = 7}) != tickets({.seed = 12345}));
}

TEST_CASE_FIXTURE(fresh_machine, "shuffles respect their width and mask") {
    const buffer out(112);
    ok(launch({1, 32}, shuffle_lanes, out.data));
    const floats seen = out.read();
    for (std::size_t lane = 0; lane < 32; ++lane) {
        CHECK(seen[lane] == 496);
        CHECK(seen[32 + lane] == static_cast<float>(lane % 8 < 5 ? lane + 3 : lane));
        CHECK(seen[64 + lane] == (lane < 16 ? 2 : 18));
    }
    CHECK(std::isnan(seen[96]));
}

TEST_CASE_FIXTURE(fresh_machine, "a divergent barrier or collective is reported, and sticks") {
    const std::pair<void (*)(), const char*> cases[] = {
        {return_early, "24 returned"},
        {wait_in_two_places, "32 in __syncthreads at"},
        {skip_collective, "31 in __syncwarp with mask 0xffffffff"}};
    for (const auto& [kernel, report] : cases) {
        reset();
        ok(launch({1, 64}, kernel));
        CHECK(cudaDeviceSynchronize() == cudaErrorLaunchFailure);
        CHECK(diagnosed(report));
        CHECK(launch({1, 32}, return_early) == cudaErrorLaunchFailure);
    }
}

TEST_CASE_FIXTURE(fresh_machine, "matrix fragments multiply as a plain product does") {
    for (const auto& [kernel, inner] : {std::pair{&tf32_tile, std::size_t{8}}, {&bf16_tile, 16}}) {
        const floats a = counting(16 * inner); // exact in both formats
        floats b(inner * 8);
        for (std::size_t i = 0; i < b.size(); ++i) b[i] = static_cast<float>(i * i % 61) - 30;
        floats expected = counting(128);
        for (std::size_t i = 0; i < 128; ++i)
            for (std::size_t k = 0; k < inner; ++k)
                expected[i] += a[i / 8 * inner + k] * b[k * 8 + i % 8];
        const buffer left{a};
        const buffer right{b};
        const buffer sums{counting(128)};
        ok(launch({1, 32}, kernel, left.data, right.data, sums.data));
        CHECK(sums.read() == expected);
    }
}

TEST_CASE_FIXTURE(fresh_machine, "TF32 rounds ties away from zero, and bf16 to even") {
    const buffer values{floats{-2049, 257, 259}};
    ok(launch({}, round_values, values.data));
    CHECK(values.read() == floats{-2050, 256, 260});
}

TEST_CASE_FIXTURE(fresh_machine, "a launch beyond the device's limits is refused") {
    reset({.devices = 2, .shared_memory_opt_in = 65536});
    const buffer values(1);
    CHECK(launch({0, 1}, return_early) == cudaErrorInvalidConfiguration);
    CHECK(launch({{1, 65536}, 1}, return_early) == cudaErrorInvalidConfiguration);
    CHECK(launch({1, {33, 32}}, return_early) == cudaErrorInvalidConfiguration);
    CHECK(launch({1, 1, 49153}, reverse<true>, values.data) == cudaErrorInvalidValue);
    const auto attribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
    CHECK(cudaFuncSetAttribute(reverse<true>, attribute, 65537) == cudaErrorInvalidValue);
    ok(cudaFuncSetAttribute(reverse<true>, attribute, 65536));
    ok(launch({1, 1, 65536}, reverse<true>, values.data));
    ok(cudaFuncSetAttribute(reverse<true>, attribute, 49152));
    ok(cudaFuncSetAttribute(return_early, attribute, 65536));
    ok(cudaSetDevice(1));
    CHECK(launch({1, 1, 65536}, return_early) == cudaErrorInvalidValue);
}
