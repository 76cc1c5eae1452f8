// Runs a schedule. Inference, tapes, trainers and Kaldi's programs all come here.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/exec/gradient_consumer.hpp"
#include "nnet/exec/pass_context.hpp"
#include "nnet/exec/schedule.hpp"
#include "nnet/expr/program.hpp"

namespace nnet::detail {

/// Runs the steps that the schedule has selected for a phase. Only derivatives ever clear a value.
template <bool Clears, class Backend>
[[NNET_NOINLINE]] void run_phase(pass_context<Backend> here, std::size_t phase) {
    if (here.rows() == 0) return;
    for (const schedule_step& step : here.plan().steps(phase)) {
        if (step.cleared == no_index) {
            const op_node& node = here.node(step.call.node);
            here.site = node.site;
            here.pooled = node.of_loss ? here.ops().heads[0].per_sequence
                                       : here.network().nodes[node.layer].after_pooling;
            compiled_for<pass_context<Backend>>(node).run(here, step.call);
        } else if constexpr (Clears) {
            here.site = here.ops().values[step.cleared].site;
            here.pooled = false;
            const auto values = here.value(step.cleared);
            here.kernels().map(values.shape(), assign(values, expr::zero));
        }
    }
}

/// `use_of(head)` gives a `head_use`.
template <bool Clears = false, class Backend>
void run_forward(const pass_context<Backend>& all, const auto& use_of) {
    all.plan().select_heads(use_of);
    run_phase<Clears>(all, 0);
}

/// Starts from the gradients of the heads for which `has_gradient(head)` holds, or in phase 2, from
/// that of the input's gradient.
template <class Backend>
void run_backward(pass_context<Backend> all, const gradient_consumer<Backend>& consumer,
                  const auto& has_gradient, std::size_t phase = 1) {
    all.plan().select_gradients(phase, has_gradient,
                                [&consumer](std::size_t layer) { return consumer.trains(layer); });
    all.consumer = &consumer;
    run_phase<true>(all, phase);
}

inline constexpr auto every_head = [](std::size_t /*head*/) { return true; };

} // namespace nnet::detail
