// Infinities, NaN and rounding that hold under any compiler flags.
//
// With -ffast-math a compiler assumes that every number is finite, and so deletes `std::isfinite`
// and any branch that gives an infinity. It also regroups sums. nnet is compiled with its user's
// flags, so it uses these in their place.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "nnet/core/attributes.hpp"

// Whether the flags let the compiler assume finite numbers, and whether they are known to let it
// change arithmetic in any way. Neither reaches the code that nvcc makes for a GPU.
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__ && !defined(__CUDA_ARCH__)
#define NNET_FINITE_MATH 1
#else
#define NNET_FINITE_MATH 0
#endif
#if (NNET_FINITE_MATH || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)) &&         \
    !defined(__CUDA_ARCH__)
#define NNET_FAST_MATH 1
#else
#define NNET_FAST_MATH 0
#endif

namespace nnet::detail {

template <class T>
concept ieee_float = std::same_as<T, float> || std::same_as<T, double>;

template <ieee_float T>
using float_bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// The same bits, of which the optimiser now knows nothing.
template <std::unsigned_integral Bits>
NNET_ALWAYS_INLINE inline Bits opaque(Bits bits) {
#if NNET_GNU_EXTENSIONS
    asm("" : "+r"(bits));
    return bits;
#else
    const volatile Bits stored = bits;
    return stored;
#endif
}

/// Every bit of the exponent, which is also how infinity is written.
template <ieee_float T>
inline constexpr auto exponent_bits =
    static_cast<float_bits<T>>(sizeof(T) == 4 ? 0x7F80'0000U : 0x7FF0'0000'0000'0000U);

/// The bits of a number without its sign.
template <ieee_float T>
NNET_ALWAYS_INLINE inline float_bits<T> magnitude_bits(T value) {
    return opaque(std::bit_cast<float_bits<T>>(value)) & (~float_bits<T>{0} >> 1U);
}

template <ieee_float T>
NNET_KERNEL_INLINE bool is_finite(T value) {
#ifdef __CUDA_ARCH__
    return std::isfinite(value);
#else
    return magnitude_bits(value) < exponent_bits<T>;
#endif
}

template <ieee_float T>
NNET_KERNEL_INLINE bool is_nan(T value) {
#ifdef __CUDA_ARCH__
    return std::isnan(value);
#else
    return magnitude_bits(value) > exponent_bits<T>;
#endif
}

/// Under -ffast-math, Clang warns of any function that is named `infinity`.
template <ieee_float T>
NNET_KERNEL_INLINE T infinite() noexcept {
#ifdef __CUDA_ARCH__
    return static_cast<T>(INFINITY);
#else
    return std::bit_cast<T>(opaque(exponent_bits<T>));
#endif
}

template <ieee_float T>
NNET_KERNEL_INLINE T not_a_number() noexcept {
#ifdef __CUDA_ARCH__
    return static_cast<T>(NAN);
#else
    return std::bit_cast<T>(opaque(exponent_bits<T> | exponent_bits<T> >> 1U));
#endif
}

/// For a message. Standard libraries disagree on how to print these.
template <ieee_float T>
const char* non_finite_name(T value) {
    if (is_nan(value)) return "NaN";
    return opaque(std::bit_cast<float_bits<T>>(value)) == exponent_bits<T> ? "infinity"
                                                                           : "-infinity";
}

/// False where a comparison of the two must be false, but the flags would let it be true.
template <ieee_float T>
NNET_KERNEL_INLINE bool comparable([[maybe_unused]] T a, [[maybe_unused]] T b) {
#if NNET_FINITE_MATH
    return !is_nan(a) && !is_nan(b);
#else
    return true;
#endif
}

/// A result as it was rounded: the arithmetic that follows cannot be regrouped with it.
template <ieee_float T>
NNET_KERNEL_INLINE T as_rounded(T value) {
#if NNET_FAST_MATH
    return std::bit_cast<T>(opaque(std::bit_cast<float_bits<T>>(value)));
#else
    return value;
#endif
}

} // namespace nnet::detail
