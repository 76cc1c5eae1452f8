// Attributes and hints that each compiler spells in its own way.
#pragma once

#ifdef __CUDACC__
#define NNET_HOST_DEVICE __host__ __device__
#else
#define NNET_HOST_DEVICE
#endif

// Whether the compiler takes GNU's attributes and `asm`.
#if defined(__GNUC__) || defined(__clang__)
#define NNET_GNU_EXTENSIONS 1
#else
#define NNET_GNU_EXTENSIONS 0
#endif

// Forced inlining without optimisation only makes stack frames huge.
#if NNET_GNU_EXTENSIONS && defined(__OPTIMIZE__)
#define NNET_ALWAYS_INLINE __attribute__((always_inline))
#else
#define NNET_ALWAYS_INLINE
#endif

// NNET_NOINLINE, NNET_COLD and NNET_FLATTEN go between [[ and ]]. NNET_UNROLL goes before a loop.
// NNET_PREFETCH takes a locality: 3 for the first level of cache, and 2 for the second.
#if NNET_GNU_EXTENSIONS
#define NNET_NOINLINE gnu::noinline
#define NNET_COLD gnu::cold
#define NNET_FLATTEN gnu::flatten
#define NNET_PRAGMA(text) _Pragma(#text)
#define NNET_UNROLL(times) NNET_PRAGMA(GCC unroll times)
#define NNET_PREFETCH(address, locality) __builtin_prefetch(address, 0, locality)
#define NNET_TRAP() __builtin_trap()
#else
#define NNET_NOINLINE msvc::noinline
#define NNET_COLD
#define NNET_FLATTEN msvc::flatten
#define NNET_UNROLL(times)
#define NNET_PREFETCH(address, locality) static_cast<void>(address)
#define NNET_TRAP() std::abort()
#include <cstdlib>
#endif

#if defined(__cpp_exceptions) || defined(_CPPUNWIND) || defined(__CUDACC__)
#define NNET_HAS_EXCEPTIONS 1
#else
#define NNET_HAS_EXCEPTIONS 0
#endif

/// Marks a function that dissolves into the kernel that calls it, on any backend.
#define NNET_KERNEL_INLINE NNET_HOST_DEVICE NNET_ALWAYS_INLINE inline

// These enclose code that every backend shares. With a host backend's lanes it calls host
// functions, and nvcc warns of that even though no GPU runs it. A program that uses only the CUDA
// backend can keep the warnings, which then mean a real fault.
#if defined(__NVCC__) && !defined(NNET_KEEP_NVCC_WARNINGS)
#define NNET_BEGIN_SHARED_CODE                                                                     \
    _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 20011, 20014")
#define NNET_END_SHARED_CODE _Pragma("nv_diagnostic pop")
#else
#define NNET_BEGIN_SHARED_CODE
#define NNET_END_SHARED_CODE
#endif

// These enclose code with NNET_UNROLL. nvcc does not know its pragma, but passes it on to the
// host's compiler, which does.
#ifdef __NVCC__
#define NNET_BEGIN_UNROLLED_CODE _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1675")
#define NNET_END_UNROLLED_CODE _Pragma("nv_diagnostic pop")
#else
#define NNET_BEGIN_UNROLLED_CODE
#define NNET_END_UNROLLED_CODE
#endif
