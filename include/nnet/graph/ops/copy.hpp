// Copies between views of values. Slices, joins, sums and means are made of them.
#pragma once

#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/reduce.hpp"

namespace nnet::detail {

/// factor x, plus a bias if there is a second input.
struct copy_op {
    static constexpr op_kind kind{
        .label = "input gradient of ", .is_copy = true, .tangent = tangent_rule::linear};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto from = here.input(node, 0);
        const auto to = here.output(node, 0);
        const bool has_bias = node.inputs.size() > 1;
        if (to.data() == from.data() && node.factor == 1 && !has_bias) return;
        const auto store =
            store_result(to, here.adds(node, 0), has_bias ? here.input(node, 1) : decltype(from){});
        here.kernels().map(to.shape(),
                           expr::program(assign(expr::result, node.factor * from), store));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        add_nodes(builder, node, op_of<column_sum_op, op_target<typename Target::context, 0>>);
    }

private:
    static void add_nodes(gradient_builder& builder, const op_node& node,
                          const op_kind* column_sum) {
        const operand dy = builder.gradient(node.outputs[0]);
        if (node.inputs.size() > 1)
            if (const operand terms = builder.row_term(node.inputs[1], dy, column_sum))
                builder.add({node.kind, node.layer, {dy}, {terms}});
        builder.add({.kind = node.kind,
                     .layer = node.layer,
                     .inputs = {dy},
                     .outputs = {builder.term(node.inputs[0], can_add::yes)},
                     .factor = node.factor,
                     .site = node.site});
    }
};

/// Copies a value to another device. The node runs on the device that it leaves.
struct send_op {
    static constexpr op_kind kind{.label = "between devices: "};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run([[maybe_unused]] const Context& here, [[maybe_unused]] kernel_call call) {
        if constexpr (Context::on_device) {
            const op_node& node = here.node(call.node);
            const std::size_t site = here.ops().values[node.outputs[0].value].site;
            here.kernels().send(here.input(node, 0), here.output(node, 0),
                                here.on_site(site).kernels());
        }
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        builder.add({.kind = node.kind,
                     .layer = node.layer,
                     .inputs = {builder.gradient(node.outputs[0])},
                     .outputs = {builder.term(node.inputs[0], can_add::no)},
                     .site = builder.ops().values[node.outputs[0].value].site});
    }
};

} // namespace nnet::detail
