// Imports convolutions and pooling, as layers where they have one axis or two.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "nnet/io/onnx/import/ops/windows.hpp"

namespace nnet::detail::importing {

/// Of a flow with its channels first.
inline value_shape image_in(const tensor& x) {
    if (x.rank() != 3 && x.rank() != 4)
        fail("expected a signal or an image, found ", shape_text(x.shape));
    if (!x.is_flow()) fail("its input is constant");
    return {x.shape[1], {x.rank() == 4 ? x.shape[2] : 1, x.shape.back()}};
}

/// Applies a layer, which has its shape, to a flow with its channels first. If an example has
/// several images, each gets a layer, and those share their parameters.
inline tensor on_images(layer_graph& g, const tensor& x, node layer) {
    const value_shape given = image_in(x);
    const std::size_t count = x.shape[0];
    if (count % g.batch != 0) refuse_mixing();
    const std::size_t each = count / g.batch;
    const index_map order = order_of_entries(x, count);
    const tensor images = axis_moved(x, 1, x.rank() - 1);
    const auto [channels, image] = layer.shape;
    const extents made = x.rank() == 4 ? extents{image.height, image.width, channels}
                                       : extents{image.width, channels};
    tensors parts;
    while (parts.size() < each) {
        std::size_t input = arranged(
            g, gathered(images, 0, order.at(index_map::counting(g.batch, parts.size(), each))),
            given);
        if (!g[input].shape.image.is_image()) input = g.add(reshape_node(input, given));
        layer.inputs = {input};
        const extents shape = extents{g.batch} + made;
        parts.push_back(g.flow(g.add(layer), shape, index_map::counting(size_of(shape)), x.type));
    }
    return axis_moved(
        gathered(reshaped(stacked(g, parts, 1), extents{count} + made), 0, order.order()),
        x.rank() - 1, 1);
}

inline bool suits_layer(const tensor& x) { return x.is_flow() && x.rank() <= 4; }

inline sliding_window window_of(const window_axes& axes) {
    return {axes.size() == 2 ? axes[0] : window_axis{}, axes.back()};
}

inline extents sizes_in(const sliding_window& window) {
    const auto all = window.sizes();
    return {all.begin(), all.end()};
}

inline value_shape checked(const image_output& output) {
    if (output.what == image_output::fault::kernel) fail("its window is larger than its image");
    if (output.what != image_output::fault::none)
        fail("nnet has no such window: a pool's padding is less than its kernel, and an output "
             "padding less than the stride");
    return output.made;
}

inline results import_convolution(const call& at) {
    const tensor x = at.flow();
    const extents stated = by_side(at, "kernel_shape", 1);
    const tensor& weight = at.constant(1);
    const bool transposes = at.operation() == "ConvTranspose";
    const std::size_t groups = at.count("group", 1);
    if (weight.rank() != x.rank() || weight.size() == 0 || weight.shape[0] % groups != 0 ||
        (transposes ? weight.shape[0] : weight.shape[1] * groups) != x.shape[1])
        fail("its weights of ", shape_text(weight.shape), " do not suit ", shape_text(x.shape));
    const extents kernel = part_of(weight.shape, 2, weight.rank());
    if (at.has("kernel_shape") && stated != kernel) fail("kernel_shape is not that of its weights");
    if (!transposes && !suits_layer(x))
        return plain_convolution(at, x, axes_of(at, kernel), groups);
    const value_shape given = image_in(x);
    const layer_widths widths{given.width, transposes ? weight.shape[1] * groups : weight.shape[0]};
    sliding_window window = window_of(axes_of(at, kernel));
    window.own = {groups > 1 && groups == given.width ? depthwise : groups, at.has(2) ? 1U : 0U};
    const extents sizes = sizes_in(window);
    const auto over_image =
        transposes ? any_convolution<2, true>::over_image : any_convolution<2, false>::over_image;
    node layer{std::string{convolution_names.at(transposes ? 1 : 0).at(x.rank() - 3)},
               {},
               checked(over_image(given.image, widths, sizes)),
               sizes,
               {},
               {{"weight", weight}}};
    if (at.has(2)) layer.tensors.emplace("bias", at.constant(2, {widths.output}));
    return on_images(at.g, x, layer);
}

inline results import_pool(const call& at) {
    const tensor x = at.flow();
    const window_axes axes = axes_of(at, by_side(at, "kernel_shape", 1));
    if (!suits_layer(x) ||
        std::ranges::any_of(axes, [](const window_axis& axis) { return axis.dilation > 1; }))
        return plain_pool(at, x, axes);
    const value_shape given = image_in(x);
    const bool averages = at.operation() == "AveragePool";
    sliding_window window = window_of(axes);
    const bool is_padded = window.down.padded(0) + window.across.padded(0) > 0;
    window.own = {rounds_up(at) ? 1U : 0U,
                  averages && is_padded && !at.flag("count_include_pad") ? 0U : 1U};
    const extents sizes = sizes_in(window);
    return on_images(
        at.g, x,
        {averages ? "average_pool" : "max_pool",
         {},
         checked(any_pooling::over_image(given.image, {given.width, given.width}, sizes)),
         sizes});
}

} // namespace nnet::detail::importing
