// Rules that give products and convolutions their biases and their padding.
#pragma once

#include <cstddef>

#include "nnet/io/onnx/import/ops/images.hpp"
#include "nnet/io/onnx/import/rules/rewriting.hpp"

namespace nnet::detail::importing {

inline bool is_convolution(const node& one) { return one.is({"conv1d", "conv2d"}); }

inline bool find_bias(layer_graph& g, std::size_t id) {
    const bool is_lone = g[id].kind == "math.plus" && g[id].shape.width == 1;
    if ((g[id].kind != "shift" && !is_lone) || !g.has_one_reader(g[id].inputs[0])) return false;
    node layer = g.input_of(id);
    if (layer.tensors.contains("bias") || !(layer.kind == "linear" || is_convolution(layer)))
        return false;
    layer.tensors.emplace("bias", is_lone ? trained({1}, {static_cast<float>(g[id].setting())})
                                          : g[id].tensors.at("shift"));
    if (layer.kind == "linear")
        layer.kind = "affine";
    else
        layer.sizes.back() = 1;
    g.replace(id, layer);
    return true;
}

/// Zeros around a convolution's input.
inline bool pad_in_convolution(layer_graph& g, std::size_t id) {
    if (!is_convolution(g[id]) || g.input_of(id).kind != "pad") return false;
    const extents& pads = g.input_of(id).sizes;
    if (pads[4] != 0 || (g[id].kind == "conv1d" && pads[0] + pads[1] > 0)) return false;
    node layer = g[id];
    sliding_window window = sliding_window::in(layer.sizes);
    for (std::size_t side = 0; margin * own : {&window.down.padding, &window.across.padding}) {
        *own = {own->before + pads[side], own->after + pads[side + 1]};
        side += 2;
    }
    layer.sizes = sizes_in(window);
    layer.inputs = g.input_of(id).inputs;
    g.replace(id, layer);
    return true;
}

/// Outputs that only padding made, and that are cut off again, as in a causal convolution.
inline bool crop_in_convolution(layer_graph& g, std::size_t id) {
    if (g[id].kind != "crop" || !is_convolution(g.input_of(id)) ||
        !g.has_one_reader(g[id].inputs[0]))
        return false;
    node layer = g.input_of(id);
    sliding_window window = sliding_window::in(layer.sizes);
    const extents before{layer.shape.image.height, layer.shape.image.width};
    for (std::size_t side = 0; window_axis * axis : {&window.down, &window.across}) {
        const std::size_t first = g[id].sizes[side];
        const std::size_t rest = before[side] - first - g[id].sizes[side + 2];
        if (first * axis->stride > axis->padding.before ||
            rest * axis->stride > axis->padding.after)
            return false;
        axis->padding = {axis->padding.before - first * axis->stride,
                         axis->padding.after - rest * axis->stride};
        ++side;
    }
    layer.sizes = sizes_in(window);
    layer.shape = g[id].shape;
    g.replace(id, layer);
    return true;
}

} // namespace nnet::detail::importing
