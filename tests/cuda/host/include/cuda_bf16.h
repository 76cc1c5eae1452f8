// Stands in for CUDA's bf16 types and their conversions, which round to nearest, ties to even.
#pragma once

#include <cuda_runtime_api.h>

struct __nv_bfloat16 {
    unsigned short harness_bits;
};

struct alignas(4) __nv_bfloat162 {
    __nv_bfloat16 x, y;
};

__nv_bfloat16 __float2bfloat16_rn(float value);
__nv_bfloat16 __float2bfloat16(float value);
__nv_bfloat162 __floats2bfloat162_rn(float low, float high);
float __bfloat162float(__nv_bfloat16 value);
unsigned short __bfloat16_as_ushort(__nv_bfloat16 value);
