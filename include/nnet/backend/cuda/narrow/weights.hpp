// Copies the fp32 master parameters into the format and the layout that products read.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "nnet/backend/cuda/narrow/description.hpp"
#include "nnet/backend/cuda/narrow/square.hpp"

namespace nnet::detail::gpu::narrow {

/// The squares of all the layers are dealt in turn to `workers` warps, a power of two.
template <class Format, std::size_t Count>
__device__ __forceinline__ void pack_weights(const network_table<Count>& table,
                                             const float* parameters, std::byte* to,
                                             unsigned worker, unsigned workers) {
#pragma unroll 1
    for (const product_stage& stage : table.stages) {
        const unsigned across = squares_for(stage.inputs);
#pragma unroll 1
        for (unsigned square = (worker - stage.first_square) % workers;
             square < stage.weight_squares(); square += workers) {
            const unsigned row = square / across * side;
            const unsigned column = square % across * side;
            const unsigned corner = stage.weights + row * stage.inputs + column;
            store_patch<Format>(
                to + std::size_t{(stage.first_square + square) * square_bytes<Format>},
                fetch_patch(parameters + corner, stage.inputs, stage.outputs - row,
                            stage.inputs - column));
        }
    }
}

/// Biases stay fp32. A product without one gets zeros.
template <std::size_t Count>
__device__ __forceinline__ void stage_biases(const network_table<Count>& table,
                                             const float* parameters) {
    const unsigned unit = threadIdx.x % most_columns;
#pragma unroll 1
    for (unsigned i = threadIdx.x / most_columns; i < Count; i += threads / most_columns) {
        const product_stage& stage = table.stages[i];
        if (unit >= squares_for(stage.outputs) * side) continue;
        (&object_at<float>(shared_memory() + stage.staged_bias))[unit] =
            stage.bias != absent && unit < stage.outputs ? parameters[stage.bias + unit] : 0;
    }
}

inline constexpr unsigned packing_blocks = 16;

/// For weights that do not fit in shared memory: packs them once, for all blocks to read.
template <class Format, std::size_t Count>
__global__ void __launch_bounds__(threads)
    pack_in_device_memory(const __grid_constant__ table_arguments<Count> arguments) {
    const device_places& memory = at<1>(arguments.parts);
    pack_weights<Format>(at<0>(arguments.parts), memory.parameters, memory.packed_weights,
                         blockIdx.x * warps + own_warp(), packing_blocks * warps);
}

} // namespace nnet::detail::gpu::narrow
