// The product whose left side is an image's patches, and its gradients.
#pragma once

#include <cstddef>

#include "nnet/backend/convolution/by_patches.hpp"
#include "nnet/backend/convolution/task.hpp"
#include "nnet/backend/cpu/convolution/convolver.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/reduce.hpp"
#include "nnet/graph/ops/stencil.hpp"
#include "nnet/layer/image/convolution.hpp"

namespace nnet::detail {

/// With the pass that the layer's forward is.
inline convolution_shape convolution_of(const graph& network, std::size_t layer) {
    const layer_info& info = network.layers[layer];
    return convolution_of(network.wired[layer].traits.transposes, info.input_image,
                          info.output_image, info.widths, info.sizes);
}

/// A node of either op below, as its backend sees it.
template <class Context, bool Filters>
struct convolution_node {
    using worker = convolver<kernels_type<typename Context::backend_type>>;

    static convolution_shape shape_of(const op_graph& ops, const op_node& node) {
        convolution_shape all = convolution_of(*ops.network, node.layer);
        all.pass = node.transposed ? convolution_pass::transposed : convolution_pass::forward;
        if (Filters) all.pass = convolution_pass::filters;
        return all;
    }

    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t threads) {
        return rows == 0 ? 0 : worker::room(shape_of(ops, node), rows, threads);
    }

    static void run(const Context& here, const op_node& node, const auto& epilogue) {
        worker::run(here.kernels(),
                    {shape_of(here.ops(), node), here.rows(), here.input(node, 0),
                     here.input(node, 1), here.memory().room(), node.layer},
                    epilogue);
    }
};

/// Its inputs are the convolution's input and the gradient of its output.
struct filter_gradient_op {
    static constexpr op_kind kind{.label = "parameter gradients of ",
                                  .stores_parameter_gradients = true};
    static constexpr bool has_gradient = false;
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t threads) {
        return convolution_node<Context, true>::room(ops, node, rows, threads);
    }

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        here.consumer->take(here.term(node, 0), [&](const auto& store) {
            if constexpr (Context::erases_epilogues)
                convolution_node<Context, true>::run(
                    here, node,
                    typename kernels_type<typename Context::backend_type>::any_epilogue{&store});
            else
                convolution_node<Context, true>::run(here, node, store);
        });
    }
};

/// Its inputs are an image, the filters, and a bias or nothing.
struct convolution_op : stencil_op<convolution_op> {
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t threads) {
        return convolution_node<Context, false>::room(ops, node, rows, threads);
    }

    template <class Context>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        convolution_node<Context, false>::run(here, node, epilogue);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        const operand x = node.inputs[0];
        const operand dy = builder.gradient(node.outputs[0]);
        builder.add({.kind = node.kind,
                     .layer = node.layer,
                     .inputs = {dy, node.inputs[1], {}},
                     .outputs = {builder.term(x, can_add::yes)},
                     .transposed = !node.transposed});
        builder.add_for_parameters({last_op_of<filter_gradient_op, Target>,
                                    node.layer,
                                    {node.transposed ? dy : x, node.transposed ? x : dy},
                                    {builder.gradient(node.inputs[1])}});
        if (node.inputs[2])
            builder.add_for_parameters({last_op_of<column_sum_op, Target>,
                                        node.layer,
                                        {dy},
                                        {builder.gradient(node.inputs[2])}});
    }
};

} // namespace nnet::detail
