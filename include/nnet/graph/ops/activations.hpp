// The map op for a chain of activations, which the compiler merges into one kernel each way.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/chain_programs.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/ops/product.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail {

template <class... Layers, std::size_t... Index>
pack<Layers...> chain_objects(layer_objects all, std::size_t first,
                              std::index_sequence<Index...> /*layers*/) {
    return {{all.at<Layers>(first + Index)}...};
}

/// The input of a chain's layer, counted from 0.
inline operand link_input(const op_node& chain, std::size_t link) {
    return link == 0 ? chain.inputs[0] : chain.outputs[link - 1];
}

/// What that layer's slope is a function of, if anything.
inline operand link_kept(const op_graph& ops, const op_node& chain, std::size_t link) {
    const layer_traits& traits = ops.network->wired[chain.layer + link].traits;
    if (traits.needs_output) return chain.outputs[link];
    return traits.needs_input ? link_input(chain, link) : operand{};
}

/// Its inputs are the gradient of the chain's output and what each layer has kept. Its outputs are
/// the gradients of each layer's input.
template <class... Layers>
struct chain_gradient_op {
    static constexpr op_kind kind{.label = "slope of ", .is_epilogue = true, .result_input = 0};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const places<Context> where{&here, &node};
        const auto chain =
            chain_objects<Layers...>(here.layers, node.layer, std::index_sequence_for<Layers...>{});
        run_as_epilogue<false>(here, call, here.input(node, 0), backward_chain(where, 0, chain));
    }

private:
    template <class Context>
    struct places {
        const Context* here;
        const op_node* node;

        // clang-format off
        [[nodiscard]] auto input(std::size_t link) const          { return here->input(*node, link + 1); }
        [[nodiscard]] auto value(std::size_t after) const         { return here->input(*node, after); }
        [[nodiscard]] auto input_gradient(std::size_t link) const { return here->output(*node, link); }
        [[nodiscard]] auto noise(std::size_t link) const          { return here->noise(node->layer + link); }
        // clang-format on
    };
};

/// One activation's input gradient, or its output's tangent, as a formula that can be
/// differentiated again.
template <class Layer>
struct slope_formula {
    static constexpr std::size_t arity = 2;
    static constexpr bool is_gradient = true;
    static constexpr std::size_t lone_gradient = 1;

    static auto trees(const formula_scope& scope) {
        const auto& layer = scope.layers.at<Layer>(scope.node->layer);
        const auto slope = slope_of_layer(layer, argument<0>{}, scope.noise);
        if constexpr (noisy_layer<Layer>)
            return make_pack(argument<1>{} *
                             where(as_tree(scope.training ? 1 : 0) > expr::zero, slope,
                                   expr::derivative([&](const auto& x) { return layer.formula(x); },
                                                    argument<0>{})));
        else
            return make_pack(argument<1>{} * slope);
    }
};

inline void add_chain_gradient(gradient_builder& builder, const op_node& chain,
                               const op_kind* gradient) {
    op_node made{.kind = gradient,
                 .layer = chain.layer,
                 .inputs = {builder.gradient(chain.outputs.back())},
                 .layer_count = chain.layer_count};
    for (std::size_t link = 0; link < chain.layer_count; ++link) {
        made.inputs.push_back(link_kept(builder.ops(), chain, link));
        made.outputs.push_back(builder.term(link_input(chain, link), can_add::no));
    }
    builder.add(made);
}

inline void add_slopes(gradient_builder& builder, const op_node& chain,
                       std::initializer_list<const op_kind*> slopes) {
    for (std::size_t link = chain.layer_count; link-- > 0;)
        if (builder.has_gradient(chain.outputs[link]))
            builder.add(
                {slopes.begin()[link],
                 chain.layer + link,
                 {link_kept(builder.ops(), chain, link), builder.gradient(chain.outputs[link])},
                 {builder.term(link_input(chain, link), can_add::to_whole_values)}});
}

/// It has an output for each layer. `Noisy` chains have a second kernel, for training.
template <bool Noisy, class... Layers>
struct chain_op {
    static constexpr op_kind kind{.is_epilogue = true, .result_input = 0};
    static constexpr bool has_gradient = true;
    static constexpr bool has_tangent = sizeof...(Layers) == 1;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const places<Context> where{&here, &node};
        const auto chain =
            chain_objects<Layers...>(here.layers, node.layer, std::index_sequence_for<Layers...>{});
        if constexpr (Noisy)
            if (here.training)
                return run_as_epilogue<true>(here, call, here.input(node, 0),
                                             forward_chain<true>(where, 0, chain));
        run_as_epilogue<true>(here, call, here.input(node, 0),
                              forward_chain<false>(where, 0, chain));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        if constexpr (Target::order == 0)
            add_chain_gradient(builder, node, op_of<chain_gradient_op<Layers...>, Target>);
        else
            add_slopes(builder, node, {op_of<formula_op<slope_formula<Layers>>, Target>...});
    }

    template <class Target>
    static void add_tangent(tangent_builder& builder, const op_node& node) {
        add_activation_tangent<Layers..., Target>(builder, node); // see tangents.hpp
    }

private:
    template <class Context>
    struct places {
        const Context* here;
        const op_node* node;

        // clang-format off
        [[nodiscard]] auto value(std::size_t after) const { return here->output(*node, after - 1); }
        [[nodiscard]] auto noise(std::size_t link) const  { return here->noise(node->layer + link); }
        // clang-format on
    };
};

} // namespace nnet::detail
