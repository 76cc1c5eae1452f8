// The forward-mode rules of formulas and activations. Those ops find them by their arguments, so
// only a program with a loss formula parses them.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/expr/tangent.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/activations.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/tangent_builder.hpp"

namespace nnet::detail {

/// Its inputs are those of `Source`, and then the tangent of each.
template <class Source>
struct tangent_of_formula {
    static constexpr std::size_t arity = 2 * Source::arity;
    static constexpr bool is_gradient = true;
    static constexpr std::size_t lone_gradient = no_index;

    static auto trees(const formula_scope& scope) {
        return Source::trees(scope).apply(
            [](const auto&... tree) { return make_pack(tangent<of_leaf>::of(tree)...); });
    }

private:
    struct of_leaf {
        template <std::size_t Index>
        static auto of(argument<Index> /*leaf*/) {
            return argument<Source::arity + Index>{};
        }
    };
};

/// `reads` and `writes` say which inputs and outputs the tangent's trees have any use for.
inline void add_tangent_node(tangent_builder& builder, const op_node& node, const op_kind* tangent,
                             std::span<const bool> reads, std::span<const bool> writes) {
    const std::size_t arity = node.inputs.size();
    op_node made = node;
    made.kind = tangent;
    bool moves = false;
    for (std::size_t index = 0; index < arity; ++index) {
        const operand input = node.inputs[index];
        const bool wanted = reads[arity + index];
        moves = moves || (wanted && builder.tangent(input));
        made.inputs.push_back(wanted ? builder.tangent_or_zero(input) : operand{});
        if (!reads[index]) made.inputs[index] = {};
    }
    if (!moves) return;
    for (std::size_t index = 0; operand & output : made.outputs)
        output = writes[index++] ? builder.term(output) : operand{};
    builder.add(made);
}

template <class Source, class Target>
void add_formula_tangent(tangent_builder& builder, const op_node& node) {
    using derived = tangent_of_formula<Source>;
    using derived_facts = tree_facts<trees_of<derived>>;
    static constexpr auto reads = derived_facts::reads(std::make_index_sequence<derived::arity>{});
    add_tangent_node(builder, node, op_of<formula_op<derived>, Target>, reads,
                     derived_facts::writes);
}

template <class Layer, class Target>
void add_activation_tangent(tangent_builder& builder, const op_node& node) {
    builder.add({op_of<formula_op<slope_formula<Layer>>, Target>,
                 node.layer,
                 {link_kept(builder.ops(), node, 0), builder.tangent(node.inputs[0])},
                 {builder.term(node.outputs[0])}});
}

} // namespace nnet::detail
