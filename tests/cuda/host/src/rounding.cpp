// Converts between float and the tensor cores' narrower formats.
#include <cuda_bf16.h>
#include <nnet/backend/cuda/intrinsics.hpp>

std::uint32_t nnet::detail::gpu::to_tf32(float value) {
    if (std::isnan(value)) return 0x7FFFE000U;
    return (__float_as_uint(value) + 0x1000U) & 0xFFFFE000U;
}

__nv_bfloat16 __float2bfloat16_rn(float value) {
    if (std::isnan(value)) return {0x7FFF};
    const unsigned bits = __float_as_uint(value);
    const unsigned odd = (bits >> 16) & 1U;
    return {static_cast<unsigned short>((bits + 0x7FFFU + odd) >> 16)};
}

__nv_bfloat16 __float2bfloat16(float value) { return __float2bfloat16_rn(value); }

__nv_bfloat162 __floats2bfloat162_rn(float low, float high) {
    return {__float2bfloat16_rn(low), __float2bfloat16_rn(high)};
}

float __bfloat162float(__nv_bfloat16 value) {
    return __uint_as_float(unsigned{value.harness_bits} << 16);
}

unsigned short __bfloat16_as_ushort(__nv_bfloat16 value) { return value.harness_bits; }
