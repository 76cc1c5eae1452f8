// Reading the rows of a table by id, and the scatter that is its gradient.
#pragma once

#include <cstddef>

#include "nnet/expr/program.hpp"
#include "nnet/expr/table.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

/// Its inputs are pairs of ids and their gradients, and its first output is the table's gradient.
/// An optimiser must see each row once, so several pairs are first put side by side, in two further
/// outputs.
struct scatter_op {
    static constexpr op_kind kind{.label = "parameter gradients of ", .skips_absent_inputs = true};
    static constexpr bool has_gradient = false;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto table = here.term(node, 0);
        const std::size_t width = table.slot->declared.shape.columns;
        matrix_view<const T> ids = here.input(node, 0);
        matrix_view<const T> slopes = here.input(node, 1);
        if (node.inputs.size() > 2) {
            const std::size_t count = join(here, node, width);
            ids = dense(here.output(node, 1), count);
            slopes = dense(here.output(node, 2), count * width);
        }
        here.consumer->take_rows(here.kernels(), table, table.slot->looked_up, ids,
                                 position_blocks<T>{slopes, width});
    }

private:
    template <class T>
    static matrix_view<T> dense(matrix_view<T> room, std::size_t columns) {
        return {room.data(), room.rows(), columns};
    }

    /// Returns the number of ids in each row.
    template <class Context>
    static std::size_t join(const Context& here, const op_node& node, std::size_t width) {
        std::size_t count = 0;
        for (std::size_t pair = 0; pair < node.inputs.size(); pair += 2)
            if (here.has(node.inputs[pair + 1])) count += node.inputs[pair].count;
        for (std::size_t pair = 0, first = 0; pair < node.inputs.size(); pair += 2) {
            if (!here.has(node.inputs[pair + 1])) continue;
            for (const std::size_t side : {0U, 1U}) {
                const std::size_t each = side == 0 ? 1 : width;
                const auto from = here.input(node, pair + side);
                const auto to = dense(here.output(node, 1 + side), count * each)
                                    .slice_columns(first * each, from.columns());
                here.kernels().map(to.shape(), assign(to, from));
            }
            first += node.inputs[pair].count;
        }
        return count;
    }
};

/// Writes no columns of its output, which therefore starts as zeros.
struct zero_op {
    static constexpr op_kind kind{.label = "input gradient of "};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& /*here*/, kernel_call /*call*/) {}

    template <class Target>
    static void add_gradient(gradient_builder& /*builder*/, const op_node& /*node*/) {}
};

/// Its inputs are the ids and the table. Each column of ids gives a block of the output.
struct gather_op {
    /// The rule runs for a table's first reader even if no head reads that layer.
    static constexpr op_kind kind{.observes = true, .tangent = tangent_rule::zero};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto ids = here.input(node, 0);
        const auto table = here.input(node, 1);
        const auto output = here.output(node, 0);
        if constexpr (requires { here.kernels().is_quantised(table); })
            if (here.kernels().is_quantised(table))
                return here.kernels().look_up(table, ids, output);
        here.kernels().map_each([&](const auto& map) {
            for (std::size_t position = 0; position < ids.columns(); ++position) {
                const auto out = output.slice_columns(position * table.columns(), table.columns());
                map(out.shape(),
                    assign(out, table_rows<T>{{}, table, ids.slice_columns(position, 1)}));
            }
        });
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        using context = typename Target::context;
        add_nodes(builder, node, op_of<scatter_op, op_target<context, 0>>,
                  op_of<zero_op, op_target<context, 1>>);
    }

private:
    static void add_nodes(gradient_builder& builder, const op_node& node, const op_kind* scatter,
                          const op_kind* zero) {
        const operand ids = node.inputs[0];
        const operand table = node.inputs[1];
        const operand dy = builder.gradient(node.outputs[0]);
        builder.add({zero, node.layer, {dy}, {builder.gradient(ids).columns(0, 0)}});
        op_node made{scatter, node.layer, {}, {builder.gradient(table)}};
        if (!builder.ops().slot_of(table).looked_up)
            made.inputs = {ids, dy};
        else if (!add_all_users(builder, node, made))
            return;
        builder.add_for_parameters(made);
    }

    /// A table's first reader is the last to have its gradient, so it scatters for all of them.
    static bool add_all_users(gradient_builder& builder, const op_node& node, op_node& scatter) {
        op_graph& ops = builder.ops();
        std::size_t ids = 0;
        for (const op_node& user : ops.nodes) {
            if (user.kind != node.kind || user.inputs[1].value != node.inputs[1].value) continue;
            if (user.layer < node.layer) return false;
            scatter.inputs.push_back(user.inputs[0]);
            scatter.inputs.push_back(builder.gradient(user.outputs[0]));
            ids += user.inputs[0].count;
        }
        for (const std::size_t width : {ids, ids * node.inputs[1].count}) {
            if (scatter.inputs.size() == 2) break;
            scatter.outputs.push_back(ops.add_value_like(node.inputs[0], width));
            ops.values.back().pinned = true;
        }
        return true;
    }
};

} // namespace nnet::detail
