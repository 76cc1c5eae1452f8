// Runs a kernel's blocks one after another, and lets a block's threads wait for each other.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <functional>

namespace cuda_host::detail {

struct launch_shape {
    dim3 grid;
    dim3 block;
    std::size_t shared_bytes = 0;
};

constexpr std::size_t volume(dim3 size) { return std::size_t{size.x} * size.y * size.z; }

/// Restarts the sequence from which shuffled orders are drawn.
void seed_orders(unsigned seed);

/// Throws a violation that says who waits where if a block's threads cannot all finish.
void run_grid(const launch_shape& shape, const std::function<void()>& body);

inline constexpr unsigned warp_lanes = 32;
inline constexpr unsigned full_warp = 0xFFFFFFFFU;

/// Each lane's operands, in a type that the collective knows; null for lanes outside its mask.
using warp_operands = std::array<void*, warp_lanes>;

struct collective {
    const char* name;
    void (*combine)(const warp_operands&); ///< runs once, when the last lane arrives
};

/// Returns when every lane of `mask` has called it with the same collective and mask.
void meet(const collective& kind, unsigned mask, void* operands);

/// The lanes that the running thread's warp has: a block's last warp may be short.
unsigned existing_lanes();

} // namespace cuda_host::detail
