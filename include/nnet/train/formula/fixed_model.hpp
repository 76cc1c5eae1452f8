// The op that takes values of a loss through a second model, which does not train.
//
// That model runs its own schedule in memory of its own, on the kernels of the pass around it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "nnet/exec/executor.hpp"
#include "nnet/exec/model_schedule.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/train/formula/trace.hpp"

namespace nnet::detail {

template <class Backend>
struct guest_model {
    model_view<Backend> model;
    schedule plan;
    std::size_t head;
};

template <class Backend>
const guest_model<Backend>& guest_at(const op_graph& ops, std::size_t index) {
    return *static_cast<const guest_model<Backend>*>(trace_of(ops).guests[index].get());
}

/// Throws unless the model is a function of rows of real numbers, alike forward and backward.
template <class Backend>
void check_guest(const model_view<Backend>& model) {
    const graph& network = *model.parameters->graph;
    if (network.over_time || network.token_count > 0 || network.site_count() > 1)
        fail("loss: a fixed model has no layer over time, no embedding and one device");
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const graph_node& node = network.nodes[layer];
        // A guest runs as in inference, which keeps nothing for the walk back through the frames.
        if (node.time.training_width > 0)
            fail("loss: ", network.title(layer), " of the fixed model is recurrent");
        bool is_random = network.wired[layer].traits.noisy;
        if (node.is_dropout)
            node.visit_settings(model.layers, layer,
                                [&](const setting_name& /*rate*/, double& rate) {
                                    is_random = rate != 0;
                                    return false;
                                });
        if (is_random)
            fail("loss: ", network.title(layer), " of the fixed model is random",
                 node.is_dropout ? "; call set_dropout_rate(0) on that model" : "");
    }
}

template <class Backend>
std::shared_ptr<void> make_guests(const op_graph& ops, const void* backend, std::size_t rows) {
    auto all = std::make_shared<std::vector<pass_memory<Backend>>>();
    for (std::size_t index = 0; index < trace_of(ops).guests.size(); ++index) {
        const guest_model<Backend>& guest = guest_at<Backend>(ops, index);
        all->emplace_back(*guest.model.parameters, *static_cast<const Backend*>(backend),
                          guest.plan, rows);
        all->back().check_serves(*guest.model.parameters, "loss");
    }
    return all;
}

/// A node's index is that of its guest. `Backward` reads the gradient and the output.
template <bool Backward>
struct fixed_model_op {
    static constexpr op_kind kind{};
    static constexpr bool has_gradient = !Backward;

    template <class Context, class Backend = typename Context::backend_type>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const guest_model<Backend>& guest = guest_at<Backend>(here.ops(), node.index);
        auto& memory =
            (*static_cast<std::vector<pass_memory<Backend>>*>(here.all->guests.get()))[node.index];
        const auto input = memory.value(0, here.rows());
        const Context there{.parameters = guest.model.parameters,
                            .layers = guest.model.layers,
                            .all = &memory,
                            .batch = input,
                            .host = &here.backend()};
        const auto copy = [&](auto to, matrix_view<const typename Context::scalar> from,
                              bool adds) {
            here.kernels().map(to.shape(), assign(to, from + sum_so_far(to, adds)));
        };
        if constexpr (Backward) {
            copy(there.head_gradient(guest.head), here.input(node, 0), false);
            run_backward(there, {}, every_head);
            const std::size_t gradient = there.ops().gradient(0);
            if (!memory.plan.has(gradient))
                here.kernels().map(input.shape(), assign(there.value(gradient), expr::zero));
            copy(here.output(node, 0), there.value(gradient), here.adds(node, 0));
        } else {
            copy(input, here.input(node, 0), false);
            run_forward<true>(there, [&](std::size_t head) {
                return head == guest.head ? head_use::output : head_use::off;
            });
            copy(here.output(node, 0), there.head_output(guest.head), false);
        }
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        builder.add({.kind = op_of<fixed_model_op<true>, op_target<typename Target::context, 0>>,
                     .layer = node.layer,
                     .inputs = {builder.gradient(node.outputs[0]), node.outputs[0]},
                     .outputs = {builder.term(node.inputs[0], can_add::yes)},
                     .index = node.index});
    }
};

} // namespace nnet::detail
