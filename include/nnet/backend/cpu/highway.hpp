// Brings in Highway for the widest instruction set that the compiler's flags allow.
#pragma once

#include "nnet/core/dependencies.hpp" // IWYU pragma: keep

// Without this, Highway drops to SSSE3 under flags such as -march=x86-64-v3, which lack AES.
#ifndef HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_PCLMUL_AES
#endif

// Highway 1.0 picks this target by itself for Sapphire Rapids and Zen 5, and then stops with an
// error unless it was asked for.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif

// Tiles are arrays of vectors, and vectors whose size is not known cannot be in an array.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

// nvcc's pass for the GPU generates none of this backend, but refuses vector types in shared code.
#if defined(__CUDA_ARCH__) && !defined(HWY_COMPILE_ONLY_SCALAR)
#define HWY_COMPILE_ONLY_SCALAR
#endif

// A Cortex-M has no vectors that Highway knows, and emulated ones would only cost memory.
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && !defined(HWY_COMPILE_ONLY_SCALAR)
#define HWY_COMPILE_ONLY_SCALAR
#endif

// Highway 1.0 takes a unit that converts half precision, as a Cortex-M7's does, to mean that GCC
// has the type. That needs a flag, so without it, Highway is told of double and single precision
// alone.
#if defined(__arm__) && defined(__ARM_FP) && __ARM_FP == 14 && !defined(__ARM_FP16_FORMAT_IEEE)
#pragma push_macro("__ARM_FP")
#undef __ARM_FP
#define __ARM_FP 12
#include <hwy/base.h>
#pragma pop_macro("__ARM_FP")
#endif

#include <hwy/base.h>
#include <hwy/detect_targets.h>

// Highway 1.0.3 has no target for SSE2, the baseline of x86-64, but nearly all of its target for
// SSSE3 is SSE2. The compiler refuses the few other operations, since the flags do not allow them.
#if HWY_ARCH_X86_64 && !defined(HWY_SSE2) && !defined(HWY_HIGHWAY_INCLUDED) &&                     \
    !defined(HWY_COMPILE_ONLY_SCALAR) && HWY_BASELINE_SSSE3 == 0
#define NNET_BORROWS_SSSE3 1
#undef HWY_BASELINE_SSSE3
#define HWY_BASELINE_SSSE3 HWY_SSSE3
#else
#define NNET_BORROWS_SSSE3 0
#endif

// Highway marks its operations as needing SSSE3, or on Arm the crypto extension, so that ordinary
// functions cannot inline them. The flags already allow all that nnet uses.
#pragma push_macro("HWY_PUSH_ATTRIBUTES")
#pragma push_macro("HWY_POP_ATTRIBUTES")
#if HWY_ARCH_ARM || NNET_BORROWS_SSSE3
#undef HWY_PUSH_ATTRIBUTES
#undef HWY_POP_ATTRIBUTES
#define HWY_PUSH_ATTRIBUTES(targets)
#define HWY_POP_ATTRIBUTES
#endif

// Clang does not reveal every flag that loosens arithmetic, but can be told to set them aside.
#if defined(__clang__) && (HWY_ARCH_X86 || HWY_ARCH_ARM_A64)
#pragma float_control(precise, on, push)
#endif
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>
#if defined(__clang__) && (HWY_ARCH_X86 || HWY_ARCH_ARM_A64)
#pragma float_control(pop)
#endif

#pragma pop_macro("HWY_POP_ATTRIBUTES")
#pragma pop_macro("HWY_PUSH_ATTRIBUTES")

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "nnet/core/attributes.hpp"
#include "nnet/system/mingw_vectors.hpp"

#define NNET_REAL_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

// Everything that depends on the instruction set lives in a namespace named after it, so that
// objects built with different flags can be linked into one program.
#if NNET_BORROWS_SSSE3
#define NNET_HAS_BF16 0
#define NNET_HAS_AMX 0
#define NNET_ISA N_SSE2
#elif !defined(__AVX512BF16__) || HWY_TARGET > HWY_AVX3
#define NNET_HAS_BF16 0
#define NNET_HAS_AMX 0
#define NNET_ISA HWY_NAMESPACE
#elif defined(__AMX_BF16__) && defined(__linux__)
#define NNET_HAS_BF16 1
#define NNET_HAS_AMX 1
#define NNET_ISA HWY_CONCAT(HWY_NAMESPACE, _AMX)
#else
#define NNET_HAS_BF16 1
#define NNET_HAS_AMX 0
#define NNET_ISA HWY_CONCAT(HWY_NAMESPACE, _BF16)
#endif

// A function's return type is no part of its name to the linker, but an ABI tag on that type is.
// MSVC has no such tags, and needs none.
#ifdef __GNUC__
namespace nnet {
inline namespace NNET_ISA __attribute__((abi_tag)) {}
} // namespace nnet
#endif

namespace nnet::detail::inline NNET_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using float_tag = hn::ScalableTag<float>;
using float_vector = hn::Vec<float_tag>;
using word_tag = hn::RebindToUnsigned<float_tag>;
using word_vector = hn::Vec<word_tag>;

NNET_ALWAYS_INLINE inline word_vector bits_of(float_vector value) {
    return hn::BitCast(word_tag{}, value);
}

NNET_ALWAYS_INLINE inline float_vector from_bits(word_vector bits) {
    return hn::BitCast(float_tag{}, bits);
}

constexpr std::size_t lane_count = hn::MaxLanes(float_tag{});
constexpr std::size_t vector_registers = (HWY_ARCH_ARM_A64 != 0 || lane_count == 16) ? 32 : 16;

constexpr bool has_fused_multiply_add =
    (HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64 != 0;

/// A panel is the band of columns that a product's tile spans. Six rows of it fill 3/4 of the
/// registers.
constexpr std::size_t panel_vectors = vector_registers / 8;
constexpr std::size_t panel_width = panel_vectors * lane_count;

/// Differs between any two of these namespaces.
constexpr std::uint64_t instruction_set_id =
    static_cast<std::uint64_t>(HWY_TARGET) * 7 + NNET_HAS_BF16 + NNET_HAS_AMX + NNET_BORROWS_SSSE3;

constexpr std::string_view instruction_set_name() {
    if (lane_count == 1 || HWY_TARGET == HWY_EMU128) return "portable";
    if (HWY_ARCH_X86 != 0 && lane_count == 16) return "AVX-512";
    if (HWY_ARCH_X86 != 0) return lane_count == 8 ? "AVX2" : "SSE";
    return HWY_ARCH_ARM != 0 ? "NEON" : "128-bit vectors";
}

} // namespace nnet::detail::inline NNET_ISA
