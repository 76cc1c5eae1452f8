// The ops between values with a row for each pixel and values with one for each image.
#pragma once

#include <cstddef>

#include "nnet/expr/functions.hpp"
#include "nnet/expr/pixels.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/image/windows.hpp"
#include "nnet/graph/ops/stencil.hpp"

namespace nnet::detail {

/// Of the side of a node that is an image: its input if it is transposed, and else its output.
inline std::size_t pixels_at(const op_graph& ops, const op_node& node) {
    return ops.values[(node.transposed ? node.inputs[0] : node.outputs[0]).value].type.rows;
}

/// Repeats each row over an image. Transposed, it adds up each image's pixels.
struct spread_op : stencil_op<spread_op> {
    template <class Context>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const std::size_t pixels = pixels_at(here.ops(), node);
        const auto x = here.input(node, 0);
        if (node.transposed)
            evaluate(here, here.output_shape(node), pixels, sum_over(pixels, as_tree(x)), epilogue);
        else
            evaluate(here, here.output_shape(node), 1, repeated(x, pixels), epilogue);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        add_reverse(builder, node);
    }
};

/// An image times a row. Transposed, it adds up the product of two images over their pixels.
struct spread_gate_op : stencil_op<spread_gate_op> {
    template <class Context>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const std::size_t pixels = pixels_at(here.ops(), node);
        const auto a = here.input(node, 0);
        const auto b = here.input(node, 1);
        if (node.transposed)
            evaluate(here, here.output_shape(node), pixels, sum_over(pixels, a * b), epilogue);
        else
            evaluate(here, here.output_shape(node), 1, a * repeated(b, pixels), epilogue);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        const operand dy = builder.gradient(node.outputs[0]);
        const auto add = [&](operand of, operand first, operand second, bool sums) {
            builder.add({.kind = node.kind,
                         .layer = node.layer,
                         .inputs = {first, second, {}},
                         .outputs = {builder.term(of, can_add::yes)},
                         .transposed = sums});
        };
        const operand a = node.inputs[0];
        const operand b = node.inputs[1];
        add(a, node.transposed ? b : dy, node.transposed ? dy : b, false);
        add(b, a, dy, !node.transposed);
    }
};

/// Makes images of rows that have their channels first. Transposed, it does the reverse. The rows
/// that it writes have no gaps.
struct reorder_op {
    static constexpr op_kind kind{.label = "input gradient of ", .is_stencil = true};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const std::size_t pixels = pixels_at(here.ops(), node);
        matrix_view<const T> from = here.input(node, 0);
        matrix_view<T> to = here.output(node, 0);
        std::size_t columns = pixels;
        if (node.transposed) {
            columns = from.columns();
            from = {from.data(), here.rows(), pixels * columns};
            to = {to.data(), here.rows() * columns, pixels};
        }
        here.kernels().stencil(
            to.shape(), 4,
            expr::program(assign(expr::result, transposed_blocks<T>{{}, from, divisor{columns}}),
                          store_result(to, here.adds(node, 0))));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        add_reverse(builder, node);
    }
};

} // namespace nnet::detail
