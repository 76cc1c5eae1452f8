// The ops of the layers in layer/image/, whose `emit` finds these functions by their argument.
#pragma once

#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/image/convolution.hpp"
#include "nnet/graph/ops/image/pixel_rows.hpp"
#include "nnet/graph/ops/image/reshape.hpp"
#include "nnet/graph/ops/image/windows.hpp"
#include "nnet/graph/ops/product.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

/// Any of these layers may change the number of pixels, so a later join may need to repeat one.
template <class Target>
void add_image_node(const layer_emitter<Target>& layer, op_node node) {
    layer.ops().spread = linear_op_of<spread_op, Target>;
    layer.ops().spread_gate = linear_op_of<spread_gate_op, Target>;
    node.layer = layer.layer();
    layer.ops().add(node);
}

template <class Target>
void add_convolution(const layer_emitter<Target>& layer) {
    const convolution_shape all = convolution_of(*layer.ops().network, layer.layer());
    const operand bias = layer.info().parameters.size() > 1 ? layer.parameter(1)
                                                            : layer.ops().lent_bias(layer.layer());
    const bool is_plain = all.is_pointwise() && !all.is_transposed();
    add_image_node(layer, {.kind = is_plain ? linear_op_of<product_op, Target>
                                            : linear_op_of<convolution_op, Target>,
                           .inputs = {layer.input(), layer.parameter(0), bias},
                           .outputs = {layer.output()},
                           .transposed = is_plain || all.is_transposed()});
}

template <class Target>
void add_weighted_sums(const layer_emitter<Target>& layer) {
    add_image_node(
        layer,
        {linear_op_of<weighted_sum_op, Target>, 0, {layer.input(), {}, {}}, {layer.output()}});
}

template <class Target>
void add_window_maxima(const layer_emitter<Target>& layer) {
    const operand choices = layer.ops().add_value_like(layer.output(), layer.output().count);
    add_image_node(
        layer,
        {linear_op_of<window_maximum_op, Target>, 0, {layer.input()}, {layer.output(), choices}});
}

template <class Target>
void add_reordering(const layer_emitter<Target>& layer) {
    const bool flattens = layer.info().input_image.pixels() > 1;
    if (!flattens && layer.info().output_image.pixels() == 1)
        return layer.copy(layer.input(), layer.output());
    layer.ops().values[(flattens ? layer.output() : layer.input()).value].dense = true;
    add_image_node(layer, {.kind = linear_op_of<reorder_op, Target>,
                           .inputs = {layer.input()},
                           .outputs = {layer.output()},
                           .transposed = flattens});
}

/// Without gaps between their rows, the two values can share a buffer.
template <class Target>
void add_reshaping(const layer_emitter<Target>& layer) {
    for (const operand side : {layer.input(), layer.output()})
        layer.ops().values[side.value].dense = true;
    add_image_node(layer, {linear_op_of<reshape_op, Target>, 0, {layer.input()}, {layer.output()}});
}

/// For a frozen model. It is empty if the layer is a plain product.
template <class Kernels>
aligned_buffer<float> packed_filters(const Kernels& kernels, const graph& network,
                                     std::size_t layer, matrix_view<const float> filters,
                                     convolution_tag /*layer*/) {
    const convolution_shape all = convolution_of(network, layer);
    if (all.is_pointwise() && !all.is_transposed()) return {};
    return convolver<Kernels>::packed(kernels, all, filters);
}

} // namespace nnet::detail
