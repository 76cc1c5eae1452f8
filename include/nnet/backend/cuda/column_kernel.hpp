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
};

/// A block takes a warp's width of columns in one band, and its warps take the rows in turn.
template <class Value, class Epilogue>
__global__ void __launch_bounds__(block_threads)
    column_kernel(const __grid_constant__ arguments<column_grid, Value, Epilogue> given) {
    constexpr unsigned warps = block_threads / warp_size;
    const column_grid grid = at<0>(given.parts);
    const auto across = static_cast<unsigned>(divide_up(grid.size.columns, warp_size));
    const std::size_t band = blockIdx.x / across;
    const scalar_lanes<float> lanes{std::size_t{blockIdx.x % across} * warp_size +
                                    threadIdx.x % warp_size};
    const std::size_t band_end = (band + 1) * grid.band_rows;
    const std::size_t end = band_end < grid.size.rows ? band_end : grid.size.rows;
    const bool inside = lanes.column < grid.size.columns;

    float sum = 0;
    for (std::size_t row = band * grid.band_rows + threadIdx.x / warp_size; inside && row < end;
         row += warps)
        sum += at<1>(given.parts)(cursor<scalar_lanes<float>>{lanes, row});
    auto* const sums = reinterpret_cast<float*>(shared_memory());
    sums[threadIdx.x] = sum;
    __syncthreads(); // the first warp adds up what all have written
    if (threadIdx.x >= warp_size || !inside) return;
    for (unsigned warp = 1; warp < warps; ++warp) sum += sums[warp * warp_size + threadIdx.x];
    cursor<scalar_lanes<float>> here{lanes, band, nullptr, {sum}};
    at<2>(given.parts)(here);
}

template <class Value, class Epilogue>
void launch_bands(queue& stream, column_grid grid, std::size_t bands, const Value& value,
                  const Epilogue& epilogue) {
    const auto blocks = static_cast<unsigned>(bands * divide_up(grid.size.columns, warp_size));
    stream.launch(column_kernel<Value, Epilogue>,
                  {blocks, block_threads, block_threads * sizeof(float)},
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
