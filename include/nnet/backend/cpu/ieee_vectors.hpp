// Arithmetic on vectors that stays IEEE 754's under any compiler flags.
//
// With -ffast-math a compiler regroups sums, turns comparisons round as if there were no NaN, and
// estimates quotients and roots in a way that makes NaN of 1 / infinity. Here an empty `asm` hides
// each value that must stay as it is, and x86's instructions are named outright. A product may
// still be fused with the sum that follows, as without the flag.
#pragma once

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"

// Clang has no macro for most of these flags, so with it vectors are always guarded.
#if NNET_FAST_MATH || (defined(__clang__) && NNET_REAL_VECTORS)
#define NNET_GUARDED_VECTORS 1
#else
#define NNET_GUARDED_VECTORS 0
#endif

namespace nnet::detail::inline NNET_ISA::ieee {

using mask = hn::Mask<float_tag>;

/// The same vector, of which the optimiser now knows nothing.
template <class Vector>
NNET_ALWAYS_INLINE inline Vector as_is(Vector value) {
#if NNET_GUARDED_VECTORS && NNET_REAL_VECTORS && HWY_ARCH_X86
    asm("" : "+v"(value.raw));
#elif NNET_GUARDED_VECTORS && NNET_REAL_VECTORS && HWY_ARCH_ARM
    asm("" : "+w"(value.raw));
#elif NNET_GUARDED_VECTORS && HWY_TARGET == HWY_SCALAR
    value.raw = as_rounded(value.raw);
#elif NNET_GUARDED_VECTORS
    asm("" : "+m"(value));
#endif
    return value;
}

/// Bits without the sign, as integers, which order as the sizes do. NaN is above infinity.
NNET_ALWAYS_INLINE inline auto magnitudes(float_vector value) {
    constexpr hn::RebindToSigned<float_tag> tag;
    return hn::And(hn::BitCast(tag, as_is(value)), hn::Set(tag, 0x7FFF'FFFF));
}

NNET_ALWAYS_INLINE inline mask is_finite(float_vector value) {
    const auto limit = hn::Set(hn::RebindToSigned<float_tag>{}, 0x7F80'0000);
    return hn::RebindMask(float_tag{}, hn::Lt(magnitudes(value), limit));
}

NNET_ALWAYS_INLINE inline mask is_nan(float_vector value) {
    const auto limit = hn::Set(hn::RebindToSigned<float_tag>{}, 0x7F80'0000);
    return hn::RebindMask(float_tag{}, hn::Gt(magnitudes(value), limit));
}

/// The outcome of comparing `a` and `b`, which is false where either is NaN.
NNET_ALWAYS_INLINE inline mask ordered(mask outcome, [[maybe_unused]] float_vector a,
                                       [[maybe_unused]] float_vector b) {
#if NNET_FINITE_MATH && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm("" : "+k"(outcome.raw));
#elif NNET_FINITE_MATH && NNET_REAL_VECTORS && HWY_ARCH_X86
    asm("" : "+x"(outcome.raw));
#elif NNET_FINITE_MATH
    outcome = hn::AndNot(hn::Or(is_nan(a), is_nan(b)), outcome);
#endif
    return outcome;
}

// clang-format off
NNET_ALWAYS_INLINE inline mask less(float_vector a, float_vector b)       { return ordered(hn::Lt(a, b), a, b); }
NNET_ALWAYS_INLINE inline mask less_equal(float_vector a, float_vector b) { return ordered(hn::Le(a, b), a, b); }
NNET_ALWAYS_INLINE inline mask equal(float_vector a, float_vector b)      { return ordered(hn::Eq(as_is(a), b), a, b); }

template <class Vector> NNET_ALWAYS_INLINE inline Vector add(Vector a, Vector b)      { return as_is(hn::Add(a, b)); }
template <class Vector> NNET_ALWAYS_INLINE inline Vector subtract(Vector a, Vector b) { return as_is(hn::Sub(a, b)); }
template <class Vector> NNET_ALWAYS_INLINE inline Vector multiply(Vector a, Vector b) { return hn::Mul(as_is(a), as_is(b)); }
// clang-format on

/// a b + c.
template <class Vector>
NNET_ALWAYS_INLINE inline Vector multiply_add(Vector a, Vector b, Vector c) {
    const Vector sum = hn::MulAdd(a, b, c);
    return has_fused_multiply_add ? sum : as_is(sum);
}

#if NNET_GUARDED_VECTORS && NNET_REAL_VECTORS && HWY_ARCH_X86

// a = a op b, in both of the assembler's syntaxes.
#ifdef __AVX__
#define NNET_X86_ARITHMETIC(name, a, b)                                                            \
    asm("v" name " {%2, %1, %0|%0, %1, %2}" : "=v"((a).raw) : "v"((a).raw), "v"((b).raw))
#define NNET_X86_ROOT "vsqrtps"
#else
#define NNET_X86_ARITHMETIC(name, a, b) asm(name " {%1, %0|%0, %1}" : "+x"((a).raw) : "x"((b).raw))
#define NNET_X86_ROOT "sqrtps"
#endif

template <class Vector>
NNET_ALWAYS_INLINE inline Vector divide(Vector a, Vector b) {
    NNET_X86_ARITHMETIC("divps", a, b);
    return a;
}

NNET_ALWAYS_INLINE inline float_vector root(float_vector a) {
    asm(NNET_X86_ROOT " %0, %0" : "+v"(a.raw));
    return a;
}

/// As `std::max`: `a` if either is NaN.
template <class Vector>
NNET_ALWAYS_INLINE inline Vector larger(Vector a, Vector b) {
    NNET_X86_ARITHMETIC("maxps", b, a);
    return b;
}

template <class Vector>
NNET_ALWAYS_INLINE inline Vector smaller(Vector a, Vector b) {
    NNET_X86_ARITHMETIC("minps", b, a);
    return b;
}

#undef NNET_X86_ARITHMETIC
#undef NNET_X86_ROOT

#else

/// x86's maximum and minimum give their second operand if either is NaN.
inline constexpr bool ordered_extremes = HWY_ARCH_X86 != 0 && NNET_REAL_VECTORS;

template <class Vector>
NNET_ALWAYS_INLINE inline Vector divide(Vector a, Vector b) {
    return as_is(hn::Div(as_is(a), as_is(b)));
}

NNET_ALWAYS_INLINE inline float_vector root(float_vector a) { return as_is(hn::Sqrt(a)); }

/// As `std::max`: `a` if either is NaN.
template <class Vector>
NNET_ALWAYS_INLINE inline Vector larger(Vector a, Vector b) {
    if constexpr (ordered_extremes)
        return hn::Max(b, a);
    else
        return hn::IfThenElse(less(a, b), b, a);
}

template <class Vector>
NNET_ALWAYS_INLINE inline Vector smaller(Vector a, Vector b) {
    if constexpr (ordered_extremes)
        return hn::Min(b, a);
    else
        return hn::IfThenElse(less(b, a), b, a);
}

#endif

} // namespace nnet::detail::inline NNET_ISA::ieee
