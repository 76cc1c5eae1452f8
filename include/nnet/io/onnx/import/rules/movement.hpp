// Rules that merge or cancel the layers that only move values.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/io/onnx/import/rules/rewriting.hpp"

namespace nnet::detail::importing {

inline bool merge_reshapes(layer_graph& g, std::size_t id) {
    if (g[id].kind != "reshape") return false;
    const node& before = g.input_of(id);
    const value_shape wanted = g[id].shape;
    if (before.shape == wanted || (is_alike(before.shape, wanted) && !wanted.image.is_image()))
        g.redirect(id, g[id].inputs[0]);
    else if (before.kind == "reshape")
        g.replace(id, reshape_node(before.inputs[0], wanted));
    else
        return false;
    return true;
}

inline bool merge_gathers(layer_graph& g, std::size_t id) {
    if (g[id].kind != "gather" || g.input_of(id).kind != "gather") return false;
    g.redirect(id,
               with_columns(g, g.input_of(id).inputs[0], g.input_of(id).columns.at(g[id].columns)));
    return true;
}

/// Columns of a concat that all come from one of its inputs.
inline bool gather_from_branch(layer_graph& g, std::size_t id) {
    if (g[id].kind != "gather" || g.input_of(id).kind != "concat") return false;
    const auto [least, greatest] = g[id].columns.bounds();
    for (std::size_t first = 0; const std::size_t part : g.input_of(id).inputs) {
        if (least >= first && greatest < first + g[part].shape.width &&
            g[part].kind != "constant") {
            g.redirect(id, with_columns(g, part, g[id].columns.less(first)));
            return true;
        }
        first += g[part].shape.width;
    }
    return false;
}

inline bool merge_concats(layer_graph& g, std::size_t id) {
    if (g[id].kind != "concat") return false;
    node_list parts;
    for (const std::size_t part : g[id].inputs)
        parts = parts + (g[part].kind == "concat" && g.has_one_reader(part) ? g[part].inputs
                                                                            : node_list{part});
    if (parts == g[id].inputs) return false;
    g.replace(id, {"concat", parts, g[id].shape});
    return true;
}

/// Whether all the inputs of a concat are of this kind, and read one node.
inline bool joins_parts_of_one(const layer_graph& g, std::size_t id, std::string_view kind) {
    return g[id].kind == "concat" && std::ranges::all_of(g[id].inputs, [&](std::size_t part) {
               return g[part].kind == kind && g[part].inputs == g.input_of(id).inputs;
           });
}

inline bool rejoin_columns(layer_graph& g, std::size_t id) {
    if (!joins_parts_of_one(g, id, "gather")) return false;
    work_limit::spend(g[id].shape.width);
    indices all;
    for (const std::size_t part : g[id].inputs)
        g[part].columns.for_each(
            [&](std::size_t column) { all.push_back(static_cast<std::uint32_t>(column)); });
    g.redirect(id, with_columns(g, g.input_of(id).inputs[0], index_map::listed(all)));
    return true;
}

/// All the pixels of an image, one by one and in order.
inline bool rejoin_pixels(layer_graph& g, std::size_t id) {
    if (!joins_parts_of_one(g, id, "crop")) return false;
    const std::size_t whole = g.input_of(id).inputs[0];
    const std::size_t line = g[whole].shape.image.width;
    if (g[id].inputs.size() != g[whole].pixels()) return false;
    for (std::size_t pixel = 0; pixel < g[whole].pixels(); ++pixel)
        if (g.input_of(id, pixel).sizes != extents{pixel / line, pixel % line, 1, 1}) return false;
    g.replace(id, reshape_node(whole, g[id].shape));
    return true;
}

inline bool merge_pads(layer_graph& g, std::size_t id) {
    if (g[id].kind != "pad" || g.input_of(id).kind != "pad") return false;
    node both = g.input_of(id);
    const extents& outer = g[id].sizes;
    if (both.sizes[4] != outer[4] || both.sizes[2] + both.sizes[3] + outer[0] + outer[1] > 0)
        return false;
    both.sizes = part_of(both.sizes, 0, 2) + part_of(outer, 2, 5);
    both.shape = g[id].shape;
    g.replace(id, both);
    return true;
}

/// The transposes between an image and a row that has its channels first.
inline bool find_flatten(layer_graph& g, std::size_t id) {
    if (g[id].kind == "gather" && g.input_of(id).kind == "reshape" && g[id].pixels() == 1) {
        const std::size_t image = g.input_of(id).inputs[0];
        const std::size_t channels = g[image].shape.width;
        if (g[id].columns != index_map{{{channels, 1}, {g[image].pixels(), channels}}})
            return false;
        g.replace(id, {"flatten", {image}, {g[id].shape.width}});
        return true;
    }
    if (g[id].kind != "reshape" || g.input_of(id).kind != "gather" || g.input_of(id).pixels() > 1)
        return false;
    const std::size_t row = g.input_of(id).inputs[0];
    const auto [channels, image] = g[id].shape;
    if (g[row].size() != g[id].size() ||
        g.input_of(id).columns != index_map{{{image.pixels(), 1}, {channels, image.pixels()}}})
        return false;
    g.replace(id, {"unflatten", {row}, g[id].shape, {image.height, image.width}});
    return true;
}

} // namespace nnet::detail::importing
