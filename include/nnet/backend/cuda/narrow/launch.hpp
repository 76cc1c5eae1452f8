// Launches the kernels that make a narrow network's gradient, in the backend's precision.
#pragma once

#include <cstddef>

#include "nnet/backend/cuda/kernels.hpp"
#include "nnet/backend/cuda/narrow/description.hpp"
#include "nnet/backend/cuda/narrow/gradient_sums.hpp"
#include "nnet/backend/cuda/narrow/kernel.hpp"
#include "nnet/backend/cuda/narrow/weights.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"

namespace nnet::detail::gpu::narrow {

/// Overwrites `memory.gradient`, and adds to `memory.tallies`.
template <std::size_t Count, class Programs, class Loss>
void launch_step(cuda_kernels& kernels, const network_table<Count>& table,
                 const device_places& memory, matrix_view<const float> input,
                 const Programs& programs, const Loss& loss) {
    const auto train_in = [&]<class Format>(Format /*format*/) {
        if (table.tile.weights == absent)
            kernels.launch(pack_in_device_memory<Format, Count>, {packing_blocks, threads},
                           table_arguments<Count>{make_pack(table, memory)});
        kernels.launch(
            train_tiles<Format, Count, Programs, Loss>,
            {static_cast<unsigned>(memory.blocks), threads, table.tile.bytes},
            step_arguments<Count, Programs, Loss>{make_pack(table, memory, input, programs, loss)});
    };
    switch (kernels.precision()) {
    case precision::fp32: train_in(fp32{}); break;
    case precision::tf32: train_in(tf32{}); break;
    case precision::bf16: train_in(bf16{}); break;
    }
    unsigned blocks = 1; // for the tallies
    for (const product_stage& stage : table.stages) blocks += adding_blocks(stage);
    kernels.launch(add_blocks<Count>, {blocks, adding_threads, adding_threads * sizeof(float)},
                   arguments<verdict_task, network_table<Count>, device_places>{
                       make_pack(verdict_task{}, table, memory)});
    kernels.offer_verdict();
}

} // namespace nnet::detail::gpu::narrow
