// Puts tensors end to end along an axis.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"

namespace nnet::detail::importing {

/// Along the first axis.
inline tensor constants_in_turn(const tensors& parts, const extents& shape) {
    numbers all;
    const auto append = [&]<class T>(std::vector<T>& list) {
        for (const tensor& part : parts) {
            const std::vector<T> values = values_of<T>(part);
            list.insert(list.end(), values.begin(), values.end());
            all.from_file = all.from_file || part.data->from_file;
        }
    };
    if (numbers::are_wide(parts[0].type))
        append(all.doubles);
    else
        append(all.floats);
    return constant_of(shape, parts[0].type, std::move(all));
}

/// The same with a flow among them. They are joined pixel by pixel if that axis runs within the
/// pixels of the largest flow, and else as one row, which becomes a line if the axis is that of the
/// pixels.
inline tensor flows_in_turn(layer_graph& g, const tensors& parts, const extents& shape) {
    const tensor lead = tightened(g, *std::ranges::max_element(parts, {}, [&](const tensor& x) {
                                      return x.is_flow() ? std::pair{x.size(), g[x.value].pixels()}
                                                         : std::pair<std::size_t, std::size_t>{};
                                  }));
    const std::size_t others = lead.size() / lead.shape[0];
    if (others % g.batch != 0) refuse_mixing();
    const auto [width, image] = g[lead.value].shape;
    const auto [least, greatest] =
        lead.map.at(index_map::counting(lead.shape[0], 0, others)).bounds();
    const bool by_pixel =
        least / width == greatest / width && others % (g.batch * image.pixels()) == 0;
    const image_size kept = by_pixel ? image : image_size{};
    const std::size_t rows = g.batch * kept.pixels();
    const std::size_t inner = others / rows;
    const index_map order = lead.map.first(others).order();
    const auto layout = [&](std::size_t count) {
        return index_map::counting(count, 0, others)
            .around(order)
            .at(index_map{{{rows, inner}, {count, others}, {inner, 1}}});
    };
    node_list values;
    for (const tensor& part : parts)
        values.push_back(
            arranged(g, in_order(part, layout(part.shape[0])), {part.shape[0] * inner, kept}));
    std::size_t all = joined(g, "concat", values);
    if (!by_pixel && inner == width) all = with_shape(g, all, line_of(shape[0], width));
    return g.flow(all, shape, layout(shape[0]).order(), parts[0].type);
}

inline tensor concatenated(layer_graph& g, const tensors& given, std::size_t axis) {
    tensors parts;
    extents shape = axis_moved(given.at(0), axis, 0).shape;
    shape[0] = 0;
    for (const tensor& part : given) {
        if (part.shape == extents{0}) continue; // PyTorch lets it join any shape
        const tensor next = axis_moved(part, axis, 0);
        if (without(next.shape, 0) != without(shape, 0))
            fail("cannot join ", shape_text(given[0].shape), " and ", shape_text(part.shape));
        shape[0] += next.shape[0];
        if (next.size() > 0) parts.push_back(next);
    }
    if (size_of(shape) == 0) return axis_moved(constant_of(shape, given[0].type, {}), 0, axis);
    if (parts.size() == 1) return axis_moved(parts[0], 0, axis);
    if (std::ranges::all_of(parts, &tensor::is_constant))
        return axis_moved(constants_in_turn(parts, shape), 0, axis);
    for (tensor& part : parts) part = ungated(g, part);
    return axis_moved(flows_in_turn(g, parts, shape), 0, axis);
}

/// Along a new axis.
inline tensor stacked(layer_graph& g, tensors parts, std::size_t axis) {
    for (tensor& part : parts) {
        if (axis > part.rank()) fail("a tensor of ", shape_text(part.shape), " has too few axes");
        part = reshaped(part, with(part.shape, axis, 1));
    }
    return concatenated(g, parts, axis);
}

} // namespace nnet::detail::importing
