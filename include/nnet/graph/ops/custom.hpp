// The op of a layer that writes its own `forward` and `backward`. It has first derivatives only.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/layer/declarations.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail {

// Each backward node reads the output's gradient, and the input and the output if its layer needs
// them.

template <class Layer>
struct custom_input_gradient_op {
    static constexpr op_kind kind{.label = "input gradient of "};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        here.layers.template at<Layer>(node.layer)
            .backward(here.backward_pass_of(node, here.output(node, 0)));
    }
};

template <class Layer>
struct custom_parameter_gradients_op {
    static constexpr op_kind kind{.label = "parameter gradients of ",
                                  .stores_parameter_gradients = true};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        here.consumer->take_layer(here.kernels(), here.term(node, 0), [&](const auto& gradients) {
            auto pass = here.backward_pass_of(node, {});
            pass.gradients = gradients;
            here.layers.template at<Layer>(node.layer).parameter_gradients(pass);
        });
    }
};

/// The `take` of a sequence layer. The node's outputs from 1 on are the parameters' gradients.
template <class Context>
class gradient_taker {
public:
    gradient_taker(const Context& here, const op_node& node) : here_{&here}, node_{&node} {}

    void operator()(std::size_t index, const auto& compute) const {
        if (here_->wants(*node_, index + 1))
            here_->consumer->take(here_->term(*node_, index + 1), compute);
    }

    /// For a gradient that is one product, which the optimiser can then join.
    template <class T>
    void product(std::size_t index, factor<T> a, factor<T> b) const {
        if (here_->wants(*node_, index + 1))
            here_->consumer->take_product(here_->kernels(), here_->term(*node_, index + 1), a, b);
    }

private:
    const Context* here_;
    const op_node* node_;
};

/// One call makes the input gradient and those of the parameters, since both need the same walk.
template <class Layer>
struct sequence_gradient_op {
    static constexpr op_kind kind{.label = "gradients of ", .stores_parameter_gradients = true};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        auto pass = here.backward_pass_of(node, here.output(node, 0));
        here.layers.template at<Layer>(node.layer)
            .backward(pass, here.backward_timeline(node.layer), gradient_taker{here, node});
    }
};

/// Without `for_parameters`, one node makes all the gradients.
inline void add_custom_gradient(gradient_builder& builder, const op_node& node,
                                const op_kind* for_input, const op_kind* for_parameters) {
    const op_graph& ops = builder.ops();
    const layer_traits& traits = ops.network->wired[node.layer].traits;
    op_node made{for_input,
                 node.layer,
                 {builder.gradient(node.outputs[0]),
                  traits.needs_input ? node.inputs[0] : operand{},
                  traits.needs_output ? node.outputs[0] : operand{}},
                 {builder.term(node.inputs[0], can_add::no)}};
    op_node rest{for_parameters, node.layer, made.inputs};
    for (std::size_t index = 0; index < ops.network->slots_of(node.layer).size(); ++index)
        (for_parameters == nullptr ? made : rest)
            .outputs.push_back(builder.gradient(ops.parameter(node.layer, index)));
    builder.add(made);
    if (!rest.outputs.empty()) builder.add_for_parameters(rest);
}

template <class Layer>
struct custom_op {
    static constexpr op_kind kind{};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto& layer = here.layers.template at<Layer>(node.layer);
        if constexpr (sequence_layer<Layer>)
            layer.forward(here.forward_pass_of(node), here.forward_timeline(node.layer));
        else
            layer.forward(here.forward_pass_of(node));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        using last = op_target<typename Target::context, 0>;
        const op_kind* for_input = &missing_derivative;
        const op_kind* for_parameters = sequence_layer<Layer> ? nullptr : &missing_derivative;
        if constexpr (declares_backward<Layer> && sequence_layer<Layer>)
            for_input = op_of<sequence_gradient_op<Layer>, last>;
        else if constexpr (declares_backward<Layer>)
            for_input = op_of<custom_input_gradient_op<Layer>, last>;
        if constexpr (declares_parameter_gradients<Layer> && !sequence_layer<Layer> &&
                      (has_parameters<Layer> || formula_layer<Layer>))
            for_parameters = op_of<custom_parameter_gradients_op<Layer>, last>;
        add_custom_gradient(builder, node, for_input, for_parameters);
    }
};

} // namespace nnet::detail
