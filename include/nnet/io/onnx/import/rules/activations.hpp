// Finds activations that an exporter took apart, in whatever order it wrote their terms: by what a
// group of element-wise nodes computes, and not by how it looks.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "nnet/io/onnx/import/pointwise.hpp"
#include "nnet/io/onnx/import/rules/rewriting.hpp"

namespace nnet::detail::importing {

/// What the last of these element-wise nodes gives. `known` has what they read from outside.
inline double value_of(const layer_graph& g, const std::set<std::size_t>& nodes,
                       std::map<std::size_t, double> known) {
    double last = 0;
    for (const std::size_t id : nodes) {
        const double first = known.at(g[id].inputs[0]);
        if (g[id].is({"sum", "product"}))
            last = g[id].kind == "sum" ? first + known.at(g[id].inputs[1])
                                       : first * known.at(g[id].inputs[1]);
        else
            last = function_of(g[id].kind)(first, g[id].setting());
        known[id] = last;
    }
    return last;
}

/// Whether samples can tell what the node does, which they cannot for steps and waves.
inline bool can_be_sampled(const layer_graph& g, std::size_t id) {
    const node& one = g[id];
    if (one.is({"sum", "product"})) return g.input_of(id, 0).pixels() == g.input_of(id, 1).pixels();
    return function_of(one.kind) != nullptr && !one.is({"math.equal", "math.greater", "math.less",
                                                        "math.floor", "math.sin", "math.cos"});
}

inline bool computes(const layer_graph& g, const std::set<std::size_t>& nodes, std::size_t source,
                     scalar_function wanted) {
    const auto agrees = [&](double x) {
        return is_near(value_of(g, nodes, {{source, x}}), wanted(x, 1),
                       1e-6 * std::max(std::abs(wanted(x, 1)), std::min(std::abs(x), 1.0)));
    };
    for (int step = -200; step <= 200; ++step)
        if (!agrees(step / 23.0)) return false;
    // Far enough to meet any bound, and not so far that a sum of exponentials overflows.
    for (const std::size_t id : nodes)
        if (const double far = 2 * g[id].setting();
            g[id].is({"math.at_least", "math.at_most"}) && !(agrees(far) && agrees(-far)))
            return false;
    return std::ranges::all_of(std::array{1e-3, 15.0, 50.0, 300.0},
                               [&](double x) { return agrees(x) && agrees(-x); });
}

inline bool find_activation(layer_graph& g, std::size_t id) {
    constexpr std::size_t most_nodes = 20;
    constexpr auto kinds = std::to_array<std::string_view>(
        {"relu", "relu6", "hard_sigmoid", "hard_swish", "silu", "gelu", "gelu_tanh", "mish",
         "sigmoid", "math.softplus", "math.square", "math.abs"});
    node found;
    std::set<std::size_t> inner;
    for (std::set<std::size_t> sources{id};
         inner.size() < most_nodes && can_be_sampled(g, *sources.rbegin());) {
        const std::size_t latest = sources.extract(*sources.rbegin()).value();
        inner.insert(latest);
        sources.insert(g[latest].inputs.begin(), g[latest].inputs.end());
        if (sources.size() > 1 ||
            (inner.size() == 1 && !g[id].is({"product", "math.power", "math.at_least"})))
            continue;
        for (const std::string_view kind : kinds)
            if (computes(g, inner, *sources.begin(), function_of(kind)))
                found = {std::string{kind}, {*sources.begin()}};
    }
    if (found.kind.empty()) return false;
    g.replace(id, found);
    return true;
}

/// A power takes longer than a root or a reciprocal.
inline bool simplify_power(layer_graph& g, std::size_t id) {
    const double exponent = g[id].setting();
    if (g[id].kind != "math.power" || (exponent != -1 && std::abs(exponent) != 0.5)) return false;
    const std::size_t base = exponent == -1 ? g[id].inputs[0] : g.add({"math.sqrt", g[id].inputs});
    g.replace(id, {exponent < 0 ? "math.reciprocal" : "identity", {base}});
    return true;
}

inline bool merge_factors(layer_graph& g, std::size_t id) {
    if (g[id].kind != "math.times" || g.input_of(id).kind != "math.times") return false;
    const double factor = g[id].setting() * g.input_of(id).setting();
    if (!std::isnormal(static_cast<float>(factor))) return false;
    g.replace(id, {factor == 1 ? "identity" : "math.times",
                   g.input_of(id).inputs,
                   {},
                   {},
                   value_setting(factor)});
    return true;
}

} // namespace nnet::detail::importing
