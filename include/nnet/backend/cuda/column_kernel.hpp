// The kernel that sums a tree down its columns, in a fixed order and without atomics.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>

#include "nnet/backend/cuda/intrinsics.hpp"
#include "nnet/backend/cuda/map_kernels.hpp"
#include "nnet/backend/cuda/memory.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/backend/cuda/team.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/program.hpp"

namespace nnet::detail::gpu {

struct column_grid {
    shape size;
    std::size_t band_rows = 0; ///< Each band of so many rows gives one row of sums.

    static void touch(footprint /*memory*/) {}
};

/// A block takes a warp's width of columns in one band. Its threads go down them in quads, and then
/// one thread for each column adds up what they found.
template <class Value, class Epilogue>
__global__ void __launch_bounds__(block_threads)
    column_kernel(const __grid_constant__ arguments<column_grid, Value, Epilogue> given) {
    constexpr unsigned quads = warp_size / quad_lanes::width;
    constexpr unsigned height = block_threads / quads;
    const column_grid grid = at<0>(given.parts);
    const auto across = static_cast<unsigned>(divide_up(grid.size.columns, warp_size));
    const std::size_t band = blockIdx.x / across;
    const std::size_t strip = blockIdx.x % across;
    const auto lanes = quad_lanes{}.at(strip * quads + threadIdx.x % quads, grid.size.columns);
    const std::size_t band_end = (band + 1) * grid.band_rows;
    const std::size_t end = band_end < grid.size.rows ? band_end : grid.size.rows;

    quad<float> part{};
    if (lanes.column < grid.size.columns) {
#pragma unroll 2
        for (std::size_t row = band * grid.band_rows + threadIdx.x / quads; row < end;
             row += height)
            part = quad_lanes::apply(op::add{}, part,
                                     at<1>(given.parts)(cursor<quad_lanes>{lanes, row}));
    }
    auto* const parts = reinterpret_cast<float*>(shared_memory());
    for (unsigned i = 0; i < quad_lanes::width; ++i)
        parts[threadIdx.x * quad_lanes::width + i] = part.at[i];
    __syncthreads(); // the first warp adds up what all have written
    cursor<scalar_lanes<float>> here{{strip * warp_size + threadIdx.x}, band};
    if (threadIdx.x >= warp_size || here.lanes.column >= grid.size.columns) return;
    for (unsigned i = 0; i < height; ++i) here.variables[0] += parts[i * warp_size + threadIdx.x];
    at<2>(given.parts)(here);
}

template <class Value, class Epilogue>
void launch_bands(queue& stream, column_grid grid, std::size_t bands, const Value& value,
                  const Epilogue& epilogue) {
    const auto blocks = static_cast<unsigned>(bands * divide_up(grid.size.columns, warp_size));
    stream.launch(column_kernel<Value, Epilogue>,
                  {blocks, block_threads, block_threads * sizeof(quad<float>)},
                  {make_pack(grid, value, epilogue)});
}

/// A tall matrix is summed in bands, to fill the device, and then the bands' sums are.
template <class Value, class Epilogue>
void launch_column_sums(queue& stream, scratch_buffer& scratch, shape size, const Value& value,
                        const Epilogue& epilogue) {
    const std::size_t bands = std::min<std::size_t>(size.rows / 256, 128);
    if (bands <= 1) return launch_bands(stream, {size, size.rows}, 1, value, epilogue);
    const matrix_view parts{scratch.get<float>(stream.where(), bands * size.columns), bands,
                            size.columns};
    launch_bands(stream, {size, divide_up(size.rows, bands)}, bands, value,
                 assign(parts, expr::result));
    launch_bands(stream, {parts.shape(), bands}, 1, as_tree(parts), epilogue);
}

} // namespace nnet::detail::gpu
