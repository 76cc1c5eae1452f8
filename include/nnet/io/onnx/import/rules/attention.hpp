// Rules that turn an `attend` node into nnet's attention, which has its projections inside.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/rules/positions.hpp"
#include "nnet/layer/attention/attention.hpp"

namespace nnet::detail::importing {

struct projection {
    std::size_t source = 0;
    std::vector<float> weight;
    std::vector<float> bias;

    static std::optional<projection> of(const layer_graph& g, const std::vector<terms>& columns,
                                        std::size_t pixels) {
        auto form = linear_form::of(g, columns);
        if (!form || form->weights.size() != 1 ||
            g[form->weights.begin()->first].pixels() != pixels)
            return std::nullopt;
        return projection{form->weights.begin()->first, std::move(form->weights.begin()->second),
                          std::move(form->bias)};
    }

    /// `count` of a node's columns, as they are.
    static projection copying(const layer_graph& g, std::size_t source, std::size_t first,
                              std::size_t count) {
        const std::size_t width = g[source].shape.width;
        work_limit::spend(count * width);
        projection made{source, std::vector<float>(count * width), std::vector<float>(count)};
        for (std::size_t row = 0; row < count; ++row) made.weight[row * width + first + row] = 1;
        return made;
    }

    void append(const projection& more) {
        weight.insert(weight.end(), more.weight.begin(), more.weight.end());
        bias.insert(bias.end(), more.bias.begin(), more.bias.end());
    }
};

/// The keys and the values read the same node.
inline node attention_node(layer_graph& g, const node& attend, std::array<projection, 4> all,
                           std::size_t rotary) {
    auto& [queries, keys, values, output] = all;
    const std::size_t heads = attend.sizes[0];
    const std::size_t head_width = attend.shape.width / heads;
    const attention_options options{
        .causal = attend.sizes[1] != 0,
        .window = attend.sizes[2],
        .key_value_heads = keys.bias.size() / head_width,
        .head_width = attend.shape.width == output.bias.size() ? 0 : head_width,
        .rotary = rotary,
        .bias = std::ranges::any_of(all,
                                    [](const projection& one) {
                                        return std::ranges::any_of(one.bias,
                                                                   [](float b) { return b != 0; });
                                    }),
        .cross = queries.source != keys.source,
        .masked = attend.inputs.size() == 4};
    if (const double factor = attend.setting() * std::sqrt(static_cast<double>(head_width));
        !is_near(factor, 1, 2e-7))
        for (std::vector<float>* part : {&queries.weight, &queries.bias})
            for (float& one : *part) one *= static_cast<float>(factor);

    node_list branches{queries.source};
    if (options.cross) branches.push_back(keys.source);
    if (options.masked) branches.push_back(attend.inputs[3]);
    const auto sizes = attention_sizes(heads, options);
    node made{"attention",
              {joined(g, "concat", branches)},
              g[queries.source].shape,
              {sizes.begin(), sizes.end()},
              {{"dropout", 0}}};
    const auto store = [&](const std::string& prefix, const projection& one) {
        made.tensors.emplace(
            prefix + "weight",
            trained({one.bias.size(), one.weight.size() / one.bias.size()}, one.weight));
        if (options.bias)
            made.tensors.emplace(prefix + "bias", trained({one.bias.size()}, one.bias));
    };
    keys.append(values);
    if (options.cross)
        store("kv_proj_", keys);
    else
        queries.append(keys);
    store(options.cross ? "q_proj_" : "in_proj_", queries);
    store("out_proj.", output);
    return made;
}

/// Keeps one of each run of heads that are copies of each other in both.
inline void share_heads(std::vector<terms>& keys, std::vector<terms>& values,
                        std::size_t head_width) {
    const std::size_t heads = keys.size() / head_width;
    const auto same = [](const term& a, const term& b) {
        return a.value == b.value && a.column == b.column && a.factors == b.factors;
    };
    const auto are_copies = [&](std::size_t group) {
        for (std::size_t column = 0; column < keys.size(); ++column) {
            const std::size_t first = column - column / head_width % group * head_width;
            if (!std::ranges::equal(keys[column], keys[first], same) ||
                !std::ranges::equal(values[column], values[first], same))
                return false;
        }
        return true;
    };
    std::size_t group = heads;
    while (heads % group != 0 || !are_copies(group)) --group;
    for (std::vector<terms>* all : {&keys, &values}) {
        std::vector<terms> kept;
        for (std::size_t column = 0; column < all->size(); ++column)
            if (column / head_width % group == 0) kept.push_back((*all)[column]);
        *all = std::move(kept);
    }
}

/// At the product that follows the `attend`.
inline bool fuse_attention(layer_graph& g, std::size_t id) {
    if (!g[id].is({"affine", "linear"}) || g.input_of(id).kind != "attend") return false;
    const node attend = g.input_of(id);
    const std::size_t head_width = attend.shape.width / attend.sizes[0];
    const auto queries = unturned::of(columns_of(g, attend.inputs[0]), head_width);
    auto keys = unturned::of(columns_of(g, attend.inputs[1]), head_width);
    if (!queries || !keys || queries->base != keys->base ||
        queries->interleaved != keys->interleaved)
        return false;
    std::vector<terms> values = columns_of(g, attend.inputs[2]);
    share_heads(keys->columns, values, head_width);
    const auto q = projection::of(g, queries->columns, attend.pixels());
    const auto k = projection::of(g, keys->columns, attend.pixels());
    const auto v = projection::of(g, values, attend.pixels());
    const auto out = projection::of(g, columns_of(g, id), attend.pixels());
    if (!q || !k || !v || !out || k->source != v->source || g[q->source].shape != g[id].shape ||
        g[k->source].shape.image != attend.shape.image)
        return false;
    g.replace(id, attention_node(g, attend, {*q, *k, *v, *out}, queries->base));
    return true;
}

/// For one whose projections were not found: with projections that change nothing.
inline bool wrap_attention(layer_graph& g, std::size_t id) {
    if (g[id].kind != "attend") return false;
    const node attend = g[id];
    const std::size_t width = attend.shape.width;
    const std::size_t memory = joined(g, "concat", {attend.inputs[1], attend.inputs[2]});
    const projection same = projection::copying(g, attend.inputs[0], 0, width);
    g.replace(id, attention_node(g, attend,
                                 {same, projection::copying(g, memory, 0, width),
                                  projection::copying(g, memory, width, width), same},
                                 0));
    return true;
}

} // namespace nnet::detail::importing
