// Declares what nvcc gives a kernel without any include: qualifiers, indices and collectives.
//
// `__shared__` is left undefined on purpose: only dynamic shared memory can be guarded.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <source_location>
#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1) noexcept
        : x{nx}, y{ny}, z{nz} {}
};

// The alignments are the device's, so UBSan reports a vector access that would fault there.
struct alignas(8) float2 {
    float x, y;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
inline constexpr int warpSize = 32;

namespace cuda_host::detail {

enum class shuffle_mode { index, butterfly, down };

std::uint64_t shuffle_bits(shuffle_mode mode, unsigned mask, std::uint64_t bits, unsigned operand,
                           int width);

template <class T>
    requires std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8)
T shuffle(shuffle_mode mode, unsigned mask, T value, unsigned operand, int width) {
    using word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const auto bits = shuffle_bits(mode, mask, std::bit_cast<word>(value), operand, width);
    return std::bit_cast<T>(static_cast<word>(bits));
}

} // namespace cuda_host::detail

/// Every thread of the block must reach the same call: none may have returned.
void __syncthreads(std::source_location site = std::source_location::current());

// Every lane that a mask names must make the same kind of call with the same mask. Reading a lane
// outside the mask gives NaN bytes.
void __syncwarp(unsigned mask = 0xFFFFFFFFU);

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
    return cuda_host::detail::shuffle(cuda_host::detail::shuffle_mode::index, mask, value,
                                      static_cast<unsigned>(lane), width);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
    return cuda_host::detail::shuffle(cuda_host::detail::shuffle_mode::butterfly, mask, value,
                                      static_cast<unsigned>(lane_mask), width);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
    return cuda_host::detail::shuffle(cuda_host::detail::shuffle_mode::down, mask, value, delta,
                                      width);
}

// One thread runs at a time, so fences have nothing to order and plain updates are atomic.
inline void __threadfence() {}

inline unsigned atomicAdd(unsigned* address, unsigned value) {
    const unsigned old = *address;
    *address = old + value;
    return old;
}

inline unsigned atomicInc(unsigned* address, unsigned limit) {
    const unsigned old = *address;
    *address = old >= limit ? 0 : old + 1;
    return old;
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
