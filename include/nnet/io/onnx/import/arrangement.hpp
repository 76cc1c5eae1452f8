// Adds the layers that put a flow's elements where an operator needs them, which mostly are none.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "nnet/io/onnx/import/layer_graph.hpp"

namespace nnet::detail::importing {

[[noreturn]] inline void refuse_mixing() { fail("it mixes the examples of a batch"); }

/// A row, or else an image of one line.
inline value_shape line_of(std::size_t pixels, std::size_t width) {
    return {width, pixels == 1 ? image_size{} : image_size{1, pixels}};
}

/// An image of one pixel passes for a row.
inline bool is_alike(value_shape a, value_shape b) {
    return a == b || (a.width == b.width && a.image.pixels() == 1 && b.image.pixels() == 1);
}

inline node reshape_node(std::size_t value, value_shape wanted) {
    const auto [height, width] = wanted.image;
    return {"reshape",
            {value},
            wanted,
            wanted.image.is_image() ? extents{height, width, wanted.width} : extents{wanted.width}};
}

inline std::size_t with_shape(layer_graph& g, std::size_t value, value_shape wanted) {
    return is_alike(g[value].shape, wanted) ? value : g.add(reshape_node(value, wanted));
}

inline std::size_t with_columns(layer_graph& g, std::size_t value, const index_map& columns) {
    if (columns == index_map::counting(g[value].shape.width)) return value;
    return g.add({.kind = "gather",
                  .inputs = {value},
                  .shape = {columns.size(), g[value].shape.image},
                  .columns = columns});
}

/// If these elements of an example are the same columns of each pixel of a rectangle.
inline std::optional<std::size_t> cut_out(layer_graph& g, std::size_t value,
                                          const index_map& elements) {
    const auto [channels, image] = g[value].shape;
    const std::size_t line = std::max<std::size_t>(image.width, 1);
    const std::size_t first = elements[0] / channels;
    const std::size_t last = elements[elements.size() - 1] / channels;
    if (last < first || last % line < first % line) return std::nullopt;
    const image_size part{last / line - first / line + 1, last % line - first % line + 1};
    if (elements.size() % part.pixels() != 0) return std::nullopt;
    const index_map columns = elements.first(elements.size() / part.pixels());
    const index_map pixels{{{part.height, line}, {part.width, 1}}};
    if (const auto [least, greatest] = columns.bounds();
        least / channels != first || greatest / channels != first ||
        elements != pixels.around(columns, channels))
        return std::nullopt;
    if (part.pixels() != image.pixels())
        value = g.add({"crop",
                       {value},
                       {channels, part},
                       {first / line, first % line, part.height, part.width}});
    return with_columns(g, value, columns.less(first * channels));
}

/// A node that has the elements of a flow in their order. It keeps the pixels if it can.
inline std::size_t arranged(layer_graph& g, const tensor& x) {
    const std::size_t before = g[x.value].size();
    const std::size_t after = x.size() / g.batch;
    if (x.size() % g.batch != 0 || !x.map.repeats(after, before)) refuse_mixing();
    const index_map elements = x.map.first(after);
    if (elements.bounds().second >= before) refuse_mixing();
    if (const auto part = cut_out(g, x.value, elements)) return *part;
    return with_columns(g, with_shape(g, x.value, {before}), elements);
}

inline tensor in_order(const tensor& x, const index_map& order) {
    return selected(x, {order.size()}, order);
}

/// A constant in the order of a node of this shape, as one row or else one for each pixel.
inline tensor rows_of_constant(const layer_graph& g, const tensor& x, value_shape shape) {
    const tensor all = reshaped(x, {g.batch, shape.image.pixels(), shape.width});
    if (!has_equal_entries(all)) fail("a constant differs between the examples of a batch");
    const tensor rows = picked(all, 0, 0);
    return has_equal_entries(rows) ? sliced(rows, 0, 0, 1) : rows;
}

/// Of a flow or a constant.
inline std::size_t arranged(layer_graph& g, const tensor& x, value_shape shape) {
    if (x.size() != g.batch * shape.image.pixels() * shape.width) refuse_mixing();
    if (x.is_flow()) return with_shape(g, arranged(g, x), shape);
    return g.add({.kind = "constant",
                  .shape = shape,
                  .tensors = {{"value", rows_of_constant(g, x, shape)}}});
}

/// The same flow, as a permutation of a node's elements.
inline tensor tightened(layer_graph& g, const tensor& x) {
    const index_map order = x.map.order();
    return g.flow(arranged(g, in_order(x, order)), x.shape, order.order(), x.type);
}

/// The places of the entries of a flow's leading axes, in the order in which they lie.
inline index_map order_of_entries(const tensor& x, std::size_t count) {
    return x.map.at(index_map::counting(count, 0, x.size() / count)).order();
}

/// Applies a layer along the last axis of a flow, whatever the other axes are. The layer's width is
/// that of its output, or 0 to keep it.
inline tensor along_rows(layer_graph& g, const tensor& x, node layer) {
    if (!x.is_flow()) fail("its input is constant");
    if (x.rank() == 0) fail("its input is a scalar");
    const std::size_t width = x.shape.back();
    const std::size_t count = x.size() / width;
    if (count % g.batch != 0) refuse_mixing();
    const index_map order = order_of_entries(x, count);
    std::size_t rows = arranged(g, in_order(x, order.rows_of(width)));
    if (g[rows].shape.width != width) rows = with_shape(g, rows, line_of(count / g.batch, width));
    const std::size_t outputs = layer.shape.width == 0 ? width : layer.shape.width;
    layer.inputs = {rows};
    layer.shape = {outputs, g[rows].shape.image};
    return g.flow(g.add(std::move(layer)), replaced(x.shape, x.rank() - 1, outputs),
                  order.order().rows_of(outputs), x.type);
}

inline tensor along_axis(layer_graph& g, const tensor& x, std::size_t axis, node layer) {
    const std::size_t last = x.rank() - 1;
    return axis_moved(along_rows(g, axis_moved(x, axis, last), std::move(layer)), last, axis);
}

inline std::size_t joined(layer_graph& g, const std::string& kind, const node_list& parts) {
    value_shape shape{0, g[parts[0]].shape.image};
    for (const std::size_t part : parts) {
        if (g[part].pixels() >= shape.image.pixels() && g[part].shape.image.is_image())
            shape.image = g[part].shape.image;
        shape.width = g[part].shape.width + (kind == "concat" ? shape.width : 0);
    }
    return parts.size() == 1 ? parts[0] : g.add({kind, parts, shape});
}

} // namespace nnet::detail::importing
