// The kernel that runs an element-wise program over a matrix.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/cuda/command.hpp"
#include "nnet/backend/cuda/footprint.hpp"
#include "nnet/backend/cuda/quad_lanes.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet::detail::gpu {

inline constexpr unsigned block_threads = 256;

/// A kernel's one parameter. None of its parts has padding: see `copy_leaves`.
template <class... Parts>
struct arguments {
    pack<Parts...> parts;
};

/// Points to a word on the device, or to none. While the word is not zero, kernels do nothing.
struct step_guard {
    const std::uint64_t* word = nullptr;

    [[nodiscard]] __device__ __forceinline__ bool on() const {
        return word != nullptr && *word != 0;
    }

    void touch(footprint memory) const { memory.reads(region::of(word)); }
};

/// A statement that does nothing while the guard is on, for a kernel that has no guard of its own.
template <class Statement>
struct guarded {
    pack<step_guard, Statement> parts;

    template <class Lanes>
    __device__ __forceinline__ void operator()(cursor<Lanes>& here) const {
        if (!at<0>(parts).on()) at<1>(parts)(here);
    }
};

/// Lays blocks over a matrix. A thread takes a quad of columns, or one column if its program
/// cannot. A block is 2^`width_bits` threads wide, so that a warp reads neighbouring elements of a
/// wide matrix, and several rows of a narrow one.
struct element_grid {
    shape size;
    unsigned width_bits = 0;
    unsigned across = 0; ///< Blocks side by side, each going on to the right in steps of them all.
    unsigned down = 0;
    unsigned first_block = 0;

    template <class Program>
    static constexpr unsigned lane_count = takes_quads<Program> ? quad_lanes::width : 1;

    template <class Program>
    static element_grid over(shape size, const device_limits& limits) {
        const std::size_t threads = divide_up(size.columns, lane_count<Program>);
        const std::size_t width = std::bit_ceil(std::min<std::size_t>(threads, block_threads));
        const std::size_t enough = std::size_t{32} * limits.multiprocessors;
        const std::size_t across = std::min(divide_up(threads, width), enough);
        const std::size_t down =
            std::min(divide_up(size.rows, block_threads / width), enough / across);
        return {size, static_cast<unsigned>(std::countr_zero(width)), static_cast<unsigned>(across),
                static_cast<unsigned>(down)};
    }

    [[nodiscard]] unsigned end_block() const { return first_block + across * down; }
    static void touch(footprint /*memory*/) {}

    template <class Program>
    __device__ __forceinline__ void run(const Program& program, const mirror& twin) const {
        const unsigned block = blockIdx.x - first_block;
        const unsigned height = block_threads >> width_bits;
        const unsigned first =
            ((block % across) << width_bits) + (threadIdx.x & ((1U << width_bits) - 1));
        const unsigned row_step = down * height;
        const unsigned step = across << width_bits;
#pragma unroll 1
        for (std::size_t row = block / across * height + (threadIdx.x >> width_bits);
             row < size.rows; row += row_step) {
#pragma unroll 1
            for (std::size_t i = first; i * lane_count<Program> < size.columns; i += step) {
                // NOLINTNEXTLINE(misc-const-correctness): most programs assign to its variables
                auto here = cursor_at<Program>(row, i, twin);
                program(here);
            }
        }
    }

private:
    template <class Program>
    [[nodiscard]] __device__ __forceinline__ auto
    cursor_at(std::size_t row, std::size_t index, [[maybe_unused]] const mirror& twin) const {
        if constexpr (takes_quads<Program>)
            return cursor<quad_lanes>{quad_lanes::on_row(twin, row).at(index, size.columns), row};
        else
            return cursor<scalar_lanes<float>>{{index}, row};
    }
};

template <class Program>
using map_task = arguments<element_grid, Program>;

/// The programs that take no quads are long. Asking for only one block on each multiprocessor keeps
/// the compiler from spilling their registers to fit more.
template <class Program>
__global__ void __launch_bounds__(block_threads, takes_quads<Program> ? 0 : 1)
    map_kernel(const __grid_constant__ arguments<mirror, step_guard, map_task<Program>> given) {
    if (at<1>(given.parts).on()) return;
    const auto& task = at<2>(given.parts).parts;
    at<0>(task).run(at<1>(task), at<0>(given.parts));
}

template <class Program>
void launch_map(queue& stream, step_guard halt, shape size, const Program& program) {
    const element_grid grid = element_grid::over<Program>(size, stream.limits());
    stream.launch(map_kernel<Program>, {grid.end_block(), block_threads},
                  {make_pack(mirror{}, halt, map_task<Program>{make_pack(grid, program)})});
}

} // namespace nnet::detail::gpu
