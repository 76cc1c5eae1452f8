// Replaces the importer's own kinds of node by layers, and its inputs by the network's one input.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"
#include "nnet/io/onnx/import/states.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::detail::importing {

/// Layers that give a constant's rows wherever `anchor` has a row.
inline std::size_t constant_layers(layer_graph& g, std::size_t anchor, tensor rows) {
    if (!all_of(rows, [](double x) { return !is_nan(x); })) fail(g.origin, ": a constant is NaN");
    // A parameter is finite, so an infinity is stored as a number whose double overflows.
    const bool overflows = !is_all_finite(rows);
    if (overflows)
        rows = evaluated({rows}, element_type::float32, [](double x, double, double) {
            constexpr double largest = std::numeric_limits<float>::max();
            return std::clamp(x / 2, -largest, largest);
        });
    const std::size_t width = rows.shape[1];
    const bool is_one_row = rows.shape[0] == 1;
    std::size_t made = g.add({"free_parameter",
                              {anchor},
                              {width, g[anchor].shape.image},
                              {},
                              {},
                              {{"value", is_one_row ? picked(rows, 0, 0) : filled({width}, 0)}}});
    if (!is_one_row)
        made = g.add({"learnt_positions", {made}, {}, {rows.shape[0]}, {}, {{"weight", rows}}});
    return overflows ? g.add({"math.times", {made}, {}, {}, value_setting(2)}) : made;
}

inline bool lower_constants(layer_graph& g, std::size_t id) {
    const auto is_constant = [&](std::size_t input) { return g[input].kind == "constant"; };
    if (std::ranges::none_of(g[id].inputs, is_constant)) return false;
    node join = g[id];
    const auto found = std::ranges::find_if_not(join.inputs, is_constant);
    if (found == join.inputs.end()) refuse_node(join, "its input is constant");
    const std::size_t anchor = *found;
    for (std::size_t& input : join.inputs)
        if (is_constant(input)) input = constant_layers(g, anchor, g[input].tensors.at("value"));
    g.replace(id, join);
    return true;
}

inline bool lower_gather(layer_graph& g, std::size_t id) {
    constexpr std::size_t most_loops = 6;
    if (g[id].kind != "gather") return false;
    const index_map& columns = g[id].columns;
    node made{"as_strided", g[id].inputs, g[id].shape, {columns[0]}};
    if (columns == index_map::counting(columns.size(), columns[0])) {
        made.kind = "slice_columns";
        made.sizes.push_back(columns.size());
    } else if (!columns.is_table() && columns.nest().size() <= most_loops) {
        for (const loop one : columns.nest())
            made.sizes.insert(made.sizes.end(), {one.extent, one.stride});
    } else {
        work_limit::spend(8 * columns.size());
        std::size_t run = columns.size();
        for (std::size_t i = 1; i < columns.size(); ++i)
            if (columns[i] != columns[i - 1] + 1) run = std::gcd(run, i);
        made.kind = "take";
        made.sizes = {run};
        for (std::size_t i = 0; i < columns.size(); i += run) made.sizes.push_back(columns[i]);
    }
    g.replace(id, made);
    return true;
}

inline bool lower_sum(layer_graph& g, std::size_t id) {
    if (g[id].kind != "global_sum") return false;
    const std::size_t mean = g.add({"global_average_pool", g[id].inputs, g[id].shape});
    g.replace(id, {"math.times",
                   {mean},
                   {},
                   {},
                   value_setting(static_cast<double>(g.input_of(id).pixels()))});
    return true;
}

inline onnx::feed feed_of(const node& input) {
    onnx::feed made{input.sizes[0],     input.shape.width, {},
                    input.sizes[1] > 0, input.sizes[1],    input.sizes[2] != 0};
    if (input.columns.size() > 0)
        input.columns.for_each([&](std::size_t column) { made.columns.push_back(column); });
    return made;
}

/// The inputs lie side by side: pixel by pixel if all are alike, and else in one row.
inline void join_inputs(layer_graph& g, onnx::ports& ports) {
    g.tidy();
    node_list inputs;
    for (std::size_t id = 0; id < g.size(); ++id)
        if (g[id].kind == "input") inputs.push_back(id);
    std::ranges::sort(inputs, {}, [&](std::size_t id) {
        return std::array{g[id].sizes[0], g[id].columns.size() == 0 ? 0 : g[id].columns[0], id};
    });
    if (inputs.empty()) fail("no output depends on an input");
    value_shape whole{0, g[inputs[0]].shape.image};
    if (std::ranges::any_of(inputs,
                            [&](std::size_t id) { return g[id].shape.image != whole.image; }))
        whole.image = {};
    for (const std::size_t id : inputs) {
        ports.feeds.push_back(feed_of(g[id]));
        whole.width += ports.feeds.back().width = g[id].size() / whole.image.pixels();
    }
    if (!ports.over_time) ports.length = {whole.image.pixels()};
    const std::size_t root = g.add({"input", {}, whole});
    for (std::size_t first = 0, feed = 0; const std::size_t id : inputs) {
        const std::size_t width = ports.feeds[feed++].width;
        const std::size_t part =
            with_columns(g, root, index_map::counting(width, std::exchange(first, first + width)));
        g.replace(id, g[part].shape == g[id].shape ? node{"identity", {part}}
                                                   : reshape_node(part, g[id].shape));
    }
}

} // namespace nnet::detail::importing
