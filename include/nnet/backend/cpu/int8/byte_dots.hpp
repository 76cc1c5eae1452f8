// The dot product of four bytes in each 32-bit lane, by the best instructions that the flags allow.
//
// Every byte is from -127 to 127. None of the forms can saturate: the narrowest sum is that of two
// products in 16 bits, and 2 x 127 x 127 fits there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/attributes.hpp"

// The flags for these do not always change NNET_ISA, so the kernels have a namespace of their own.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && defined(__AVX512VNNI__)) ||                         \
    (HWY_TARGET == HWY_AVX2 && defined(__AVXVNNI__))
#define NNET_BYTE_DOTS vnni_dots
#define NNET_HAS_VNNI 1
#elif HWY_ARCH_ARM && NNET_REAL_VECTORS && defined(__ARM_FEATURE_DOTPROD)
#define NNET_BYTE_DOTS arm_dots
#define NNET_HAS_VNNI 0
#else
#define NNET_BYTE_DOTS widening_dots
#define NNET_HAS_VNNI 0
#endif

namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS {

using int_tag = hn::RebindToSigned<float_tag>;
using int_vector = hn::Vec<int_tag>;

/// VNNI takes one side unsigned, so its weights are stored with this added.
constexpr std::int32_t weight_offset = NNET_HAS_VNNI != 0 ? 128 : 0;

/// The other forms need spare registers.
constexpr std::size_t byte_tile_height = NNET_HAS_VNNI != 0 ? 6 : 4;

// NOLINTBEGIN(portability-simd-intrinsics): Highway lacks these
NNET_ALWAYS_INLINE inline int_vector add_byte_dots(int_vector inputs, int_vector weights,
                                                   int_vector sums) {
#if NNET_HAS_VNNI && HWY_TARGET == HWY_AVX2
    return {_mm256_dpbusd_avx_epi32(sums.raw, weights.raw, inputs.raw)};
#elif NNET_HAS_VNNI
    // With the intrinsic, GCC 12 copies every sum from register to register.
    auto total = sums.raw;
    asm("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(weights.raw), "v"(inputs.raw));
    return {total};
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const __m512i flipped = _mm512_mask_sub_epi8(weights.raw, _mm512_movepi8_mask(inputs.raw),
                                                 _mm512_setzero_si512(), weights.raw);
    const __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8(inputs.raw), flipped);
    return hn::Add(sums, int_vector{_mm512_madd_epi16(pairs, _mm512_set1_epi16(1))});
#elif HWY_TARGET == HWY_AVX2
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(inputs.raw),
                                               _mm256_sign_epi8(weights.raw, inputs.raw));
    return hn::Add(sums, int_vector{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))});
#elif HWY_ARCH_X86 && NNET_REAL_VECTORS
    const auto odd = [](__m128i bytes) { return _mm_srai_epi16(bytes, 8); };
    const auto even = [odd](__m128i bytes) { return odd(_mm_slli_epi16(bytes, 8)); };
    return hn::Add(hn::Add(sums, int_vector{_mm_madd_epi16(even(inputs.raw), even(weights.raw))}),
                   int_vector{_mm_madd_epi16(odd(inputs.raw), odd(weights.raw))});
#elif HWY_ARCH_ARM && NNET_REAL_VECTORS && defined(__ARM_FEATURE_DOTPROD)
    return int_vector{
        vdotq_s32(sums.raw, vreinterpretq_s8_s32(inputs.raw), vreinterpretq_s8_s32(weights.raw))};
#elif HWY_ARCH_ARM_A64 && NNET_REAL_VECTORS
    const int8x16_t a = vreinterpretq_s8_s32(inputs.raw);
    const int8x16_t b = vreinterpretq_s8_s32(weights.raw);
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return int_vector{vpadalq_s16(sums.raw, pairs)};
#else
    const auto top_byte = [](int_vector words, int shift) {
        return hn::ShiftRight<24>(hn::ShiftLeftSame(words, shift));
    };
    for (const int shift : {0, 8, 16, 24})
        sums = hn::Add(sums, hn::Mul(top_byte(inputs, shift), top_byte(weights, shift)));
    return sums;
#endif
}
// NOLINTEND(portability-simd-intrinsics)

} // namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS
