// Turns layers over lines of pixels into layers over time, which take any number of frames.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "nnet/io/onnx/import/states.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/splice.hpp"

namespace nnet::detail::importing {

/// A convolution that keeps the length is a splice and a product.
inline void convolve_over_time(layer_graph& g, std::size_t id) {
    node layer = g[id];
    const window_axis axis = sliding_window::in(layer.sizes).across;
    if (axis.stride != 1 || axis.padded(1) != axis.span())
        refuse_node(layer, "it changes the length");
    const auto [channels, line] = g.input_of(id).shape;
    tensor& weight = layer.tensors.at("weight");
    const std::size_t each = weight.shape[1];
    std::size_t taps = layer.inputs[0];
    if (axis.kernel > 1) {
        std::vector<std::int64_t> offsets;
        while (offsets.size() < axis.kernel)
            offsets.push_back(static_cast<std::int64_t>(offsets.size() * axis.dilation) -
                              static_cast<std::int64_t>(axis.padding.before));
        taps = g.add(
            {"padded_splice", {taps}, {axis.kernel * channels, line}, frame_offsets(offsets)});
    }
    layer.inputs = {with_columns(
        g, taps, index_map{{{channels / each, each}, {axis.kernel, channels}, {each, 1}}})};
    weight = reshaped(last_axes_swapped(weight), {layer.shape.width, axis.kernel * each});
    layer.kind = layer.tensors.contains("bias") ? "affine" : "linear";
    layer.sizes.clear();
    if (each != channels) {
        layer.kind = "block_affine";
        layer.sizes = {layer.shape.width, channels / each};
        layer.tensors.emplace("bias", filled({layer.shape.width}, 0));
    }
    g.replace(id, layer);
}

inline void run_over_time(layer_graph& g, std::size_t id, std::size_t frames) {
    static const std::map<std::string_view, const char*> poolings{
        {"global_sum", "sum_over_time"},
        {"global_average_pool", "mean_over_time"},
        {"global_max_pool", "max_over_time"}};
    const node& one = g[id];
    const image_size line{1, frames};
    const auto is_frames = [&](const node& value) {
        return value.shape.image == line || (frames == 1 && value.pixels() == 1);
    };
    const auto reads_frames = [&](std::size_t input) { return is_frames(g[input]); };
    const bool of_frames = std::ranges::all_of(one.inputs, reads_frames);
    if (!is_frames(one) && (one.pixels() > 1 || one.kind == "input"))
        refuse_node(one, "its rows are not the frames of the input");
    if (!of_frames && std::ranges::any_of(one.inputs, reads_frames))
        refuse_node(one, "it joins frames with a value of the whole sequence");

    if (poolings.contains(one.kind))
        return g.replace(id, {poolings.at(one.kind), one.inputs, one.shape});
    if (one.kind == "crop" && (one.sizes[1] == 0 || one.sizes[1] + 1 == frames))
        return g.replace(id,
                         {one.sizes[1] == 0 ? "first_frame" : "last_frame", one.inputs, one.shape});
    if (one.kind == "reshape" && is_alike(one.shape, g.input_of(id).shape))
        return g.redirect(id, one.inputs[0]);
    if (one.kind == "conv1d" && (of_frames || one.tensors.at("weight").shape[2] == 1))
        return convolve_over_time(g, id);
    for (const std::string_view word :
         {"conv", "pool", "crop", "pad", "reshape", "flatten", "resize", "upsample", "group_norm",
          "instance_norm", "last_cell"})
        if (one.kind.find(word) != std::string::npos || (is_recurrent(one) && !of_frames))
            refuse_node(one, "it needs the length to be fixed");
}

inline void run_over_time(layer_graph& g, std::size_t frames) {
    g.tidy();
    for (std::size_t id = 0, end = g.size(); id < end; ++id) {
        g.origin = g[id].origin;
        run_over_time(g, id, frames);
    }
}

} // namespace nnet::detail::importing
