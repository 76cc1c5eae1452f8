// Function attributes for the code that runs inside kernels.
#pragma once

#ifdef __CUDACC__
#define NNET_HOST_DEVICE __host__ __device__
#else
#define NNET_HOST_DEVICE
#endif

// Forced inlining without optimisation only makes stack frames huge.
#ifdef __OPTIMIZE__
#define NNET_ALWAYS_INLINE __attribute__((always_inline))
#else
#define NNET_ALWAYS_INLINE
#endif

/// Marks a function that dissolves into the kernel that calls it, on any backend.
#define NNET_KERNEL_INLINE NNET_HOST_DEVICE NNET_ALWAYS_INLINE inline
