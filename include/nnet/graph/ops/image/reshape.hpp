// The copy between values whose examples have the same numbers in rows of different widths.
#pragma once

#include <cstddef>

#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

/// Where its output has taken over its input's buffer, it does nothing.
struct reshape_op {
    static constexpr op_kind kind{
        .label = "input gradient of ", .is_copy = true, .tangent = tangent_rule::linear};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto from = by_example(here.ops(), node.inputs[0], here.input(node, 0));
        const auto to = by_example(here.ops(), node.outputs[0], here.output(node, 0));
        if (to.data() == from.data()) return;
        // With the factor, it is the kernel that `copy_op` has compiled already.
        here.kernels().map(to.shape(), expr::program(assign(expr::result, node.factor * from),
                                                     store_result(to, here.adds(node, 0))));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        builder.add({node.kind,
                     node.layer,
                     {builder.gradient(node.outputs[0])},
                     {builder.term(node.inputs[0], can_add::yes)}});
    }

private:
    template <class T>
    static matrix_view<T> by_example(const op_graph& ops, operand part, matrix_view<T> rows) {
        const value_type& type = ops.values[part.value].type;
        if (type.row != row_kind::pixel || type.rows == 1) return rows;
        return {rows.data(), rows.rows() / type.rows, type.rows * type.width};
    }
};

} // namespace nnet::detail
