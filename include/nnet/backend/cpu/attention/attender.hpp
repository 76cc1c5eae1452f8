// Attention on the CPU: deals its blocks to the threads. No matrix of scores is ever whole.
#pragma once

#include <concepts>
#include <cstddef>

#include "nnet/backend/attention/task.hpp"
#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/core/attributes.hpp"

NNET_BEGIN_UNROLLED_CODE
#include "nnet/backend/cpu/attention/backward.hpp"
#include "nnet/backend/cpu/attention/forward.hpp"
NNET_END_UNROLLED_CODE

namespace nnet::detail {

template <class Kernels>
    requires std::derived_from<Kernels, cpu_kernels>
struct attender<Kernels> {
    static std::size_t room(const attention_shape& all, std::size_t /*rows*/, std::size_t threads) {
        return threads * head_blocks::room(all.head_width);
    }

    static void forward(const Kernels& kernels, const attention_task<float>& task,
                        const attention_results<float>& results) {
        const std::size_t blocks = blocks_of(task);
        kernels.share(
            streams_of(task) * task.heads * blocks, [&](std::size_t index, std::size_t worker) {
                attention_forward<cpu_kernels>{task, index / blocks / task.heads,
                                               index / blocks % task.heads, own_room(task, worker)}
                    .run(index % blocks * head_blocks::query_block, results);
            });
    }

    /// One thread adds up all the terms of a key's gradient, in a fixed order.
    static void backward(const Kernels& kernels, const attention_task<float>& task,
                         const attention_results<const float>& results,
                         const attention_gradients<float>& gradients) {
        kernels.share(streams_of(task) * task.key_value_heads, [&](std::size_t index,
                                                                   std::size_t worker) {
            for (std::size_t member = 0; member < task.group(); ++member) {
                attention_backward<cpu_kernels> one{
                    task, index / task.key_value_heads,
                    index % task.key_value_heads * task.group() + member, own_room(task, worker)};
                for (std::size_t block = 0; block < blocks_of(task); ++block)
                    one.run(block * head_blocks::query_block, results, gradients);
            }
        });
    }

private:
    static std::size_t streams_of(const attention_task<float>& task) {
        return task.keys.positions.grid.streams;
    }

    static std::size_t blocks_of(const attention_task<float>& task) {
        return divide_up(task.queries.rows() / streams_of(task), head_blocks::query_block);
    }

    static float* own_room(const attention_task<float>& task, std::size_t worker) {
        return task.room + worker * head_blocks::room(task.head_width);
    }
};

} // namespace nnet::detail
