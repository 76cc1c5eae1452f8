// The kernel for programs that reduce rows: softmax, layer norm, and a loss with its gradient.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include "nnet/backend/cuda/intrinsics.hpp"
#include "nnet/backend/cuda/map_kernels.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/backend/cuda/team.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/run_row.hpp"

namespace nnet::detail::gpu {

inline constexpr std::size_t max_row_blocks = 1024;

/// Where a launch adds up the rows' variables. No step of it depends on which block runs when.
struct tally_target {
    double* sums = nullptr;       ///< Null if nothing is added up.
    double* partials = nullptr;   ///< `tally_count` for each block.
    unsigned* arrivals = nullptr; ///< Zero between launches.
};

struct row_grid {
    shape size;
    std::size_t team_size = 0;
};

struct row_kernel_memory {
    // NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
    double sums[tally_count][block_threads];
    float warp_results[block_threads / warp_size];
    // NOLINTEND(*-avoid-c-arrays)
    bool last_block;
};

/// Adds up each thread's values in a fixed tree. The totals are left in `memory.sums[...][0]`.
__device__ __forceinline__ void sum_over_block(row_kernel_memory& memory, const double* mine) {
    for (std::size_t i = 0; i < tally_count; ++i) memory.sums[i][threadIdx.x] = mine[i];
    for (unsigned half = block_threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x >= half) continue;
        for (auto& sums : memory.sums) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
}

/// Each block leaves its part, and whichever arrives last adds the parts in the order of the
/// blocks.
__device__ __forceinline__ void tally(row_kernel_memory& memory, double* mine, tally_target to) {
    sum_over_block(memory, mine);
    volatile double* const partials = to.partials;
    if (threadIdx.x == 0) {
        for (std::size_t i = 0; i < tally_count; ++i)
            partials[blockIdx.x * tally_count + i] = memory.sums[i][0];
        __threadfence();
        memory.last_block = atomicInc(to.arrivals, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!memory.last_block) return;
    for (std::size_t i = 0; i < tally_count; ++i) {
        mine[i] = 0;
        for (std::size_t block = threadIdx.x; block < gridDim.x; block += block_threads)
            mine[i] += partials[block * tally_count + i];
    }
    sum_over_block(memory, mine);
    if (threadIdx.x == 0)
        for (std::size_t i = 0; i < tally_count; ++i) to.sums[i] += memory.sums[i][0];
}

template <class Program>
__global__ void __launch_bounds__(block_threads)
    row_kernel(const __grid_constant__ arguments<brake, row_grid, tally_target, Program> given) {
    if (at<0>(given.parts).on()) return;
    const row_grid grid = at<1>(given.parts);
    auto& memory = *reinterpret_cast<row_kernel_memory*>(shared_memory());
    const thread_team team{grid.size.columns, static_cast<unsigned>(grid.team_size),
                           &memory.warp_results[0]};
    const std::size_t teams = block_threads / team.size;
    Program program = at<3>(given.parts);
    double sums[tally_count] = {}; // NOLINT(*-avoid-c-arrays)
    for (std::size_t row = blockIdx.x * teams + threadIdx.x / team.size; row < grid.size.rows;
         row += gridDim.x * teams) {
        row_runner<thread_team> runner{team, row};
        runner.run(program);
        if (team.member() != 0) continue;
        for (std::size_t i = 0; i < tally_count; ++i) sums[i] += runner.variables[i];
    }
    if (at<2>(given.parts).sums != nullptr) tally(memory, &sums[0], at<2>(given.parts));
}

/// A team within a warp needs no barrier, so a block shares a row only if it has work for all.
template <class Program>
void launch_rows(queue& stream, brake halt, shape size, const Program& program, tally_target to) {
    const std::size_t team_size =
        size.columns > std::size_t{2} * block_threads
            ? block_threads
            : std::bit_ceil(std::min<std::size_t>(divide_up(size.columns, 2), warp_size));
    const std::size_t blocks =
        std::min(divide_up(size.rows, block_threads / team_size), max_row_blocks);
    stream.launch(row_kernel<Program>,
                  {static_cast<unsigned>(blocks), block_threads, sizeof(row_kernel_memory)},
                  {make_pack(halt, row_grid{size, team_size}, to, program)});
}

} // namespace nnet::detail::gpu
