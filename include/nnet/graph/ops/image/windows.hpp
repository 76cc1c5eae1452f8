// The stencil ops that work channel by channel on windows of an image: sums, and maxima.
#pragma once

#include <cstddef>

#include "nnet/expr/stencils.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/stencil.hpp"
#include "nnet/layer/image/pooling.hpp"

namespace nnet::detail {

/// The rule of an op that is linear in its one input, and whose reverse is its own transpose.
inline void add_reverse(gradient_builder& builder, const op_node& node) {
    builder.add({.kind = node.kind,
                 .layer = node.layer,
                 .inputs = {builder.gradient(node.outputs[0]), {}, {}},
                 .outputs = {builder.term(node.inputs[0], can_add::yes)},
                 .transposed = !node.transposed});
}

/// Its weights are the layer's constants: see axis_table.hpp.
struct weighted_sum_op : stencil_op<weighted_sum_op> {
    template <class Context, class T = typename Context::scalar>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const layer_info& info = here.network().layers[node.layer];
        const image_size from = node.transposed ? info.output_image : info.input_image;
        const image_size to = node.transposed ? info.input_image : info.output_image;
        const auto tables =
            here.memory().constants(node.layer).slice_rows(node.transposed ? 2 : 0, 2);
        evaluate(here, here.output_shape(node), 2 + from.pixels() / to.pixels(),
                 weighted_pixels<T>{{},
                                    here.input(node, 0),
                                    from,
                                    pixel_grid::of(to),
                                    {&tables(0, 0)},
                                    {&tables(1, 0)}},
                 epilogue);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        add_reverse(builder, node);
    }
};

/// Its inputs are the gradient of the maxima, and their choices.
struct chosen_gradient_op : stencil_op<chosen_gradient_op> {
    static constexpr bool has_gradient = false;

    template <class Context, class T = typename Context::scalar>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const layer_info& info = here.network().layers[node.layer];
        const auto [down, across] =
            pooling_axes::of(info.input_image, info.output_image, info.sizes);
        evaluate(here, here.output_shape(node), 2,
                 chosen_slopes<T>{{},
                                  here.input(node, 0),
                                  here.input(node, 1),
                                  pixel_grid::of(info.input_image),
                                  down,
                                  across},
                 epilogue);
    }
};

/// Its outputs are the maxima and, for backward, the pixels that they came from.
struct window_maximum_op {
    static constexpr op_kind kind{.is_stencil = true};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const layer_info& info = here.network().layers[node.layer];
        const auto [down, across] =
            pooling_axes::of(info.input_image, info.output_image, info.sizes);
        here.kernels().stencil(
            here.output_shape(node), down.kernel * across.kernel,
            window_maxima<T>{here.input(node, 0), here.output(node, 0),
                             here.training ? here.output(node, 1) : matrix_view<T>{},
                             pixel_grid::of(info.output_image), down, across});
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        builder.add({last_op_of<chosen_gradient_op, Target>,
                     node.layer,
                     {builder.gradient(node.outputs[0]), node.outputs[1], {}},
                     {builder.term(node.inputs[0], can_add::yes)}});
    }
};

} // namespace nnet::detail
