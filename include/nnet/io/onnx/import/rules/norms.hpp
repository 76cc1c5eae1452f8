// Rules that put layer, RMS, group and instance norms together again.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"
#include "nnet/io/onnx/import/rules/rewriting.hpp"

namespace nnet::detail::importing {

/// A function of the mean of some values, handed back to each of them.
struct statistic {
    std::size_t source = 0;
    std::size_t groups = 0; ///< Of columns.
    bool over_pixels = false;
    node_list steps = {}; ///< Of the function, the last first.
    double count = 1;     ///< What they are given is so many times the mean.

    [[nodiscard]] double at(const layer_graph& g, double mean) const {
        double x = mean * count;
        for (const std::size_t id : steps | std::views::reverse)
            x = function_of(g[id].kind)(x, g[id].setting());
        return x;
    }
};

inline std::optional<statistic> statistic_at(const layer_graph& g, std::size_t id) {
    const std::size_t width = g[id].shape.width;
    statistic found{.groups = width};
    for (; found.steps.size() < 8; id = g[id].inputs[0]) {
        if (g[id].is({"math.times", "math.plus", "math.sqrt", "math.reciprocal"})) {
            found.steps.push_back(id);
            continue;
        }
        if (g[id].kind != "gather" || found.groups != width) break;
        found.groups = g.input_of(id).shape.width;
        if (g[id].columns != index_map{{{found.groups, 1}, {width / found.groups, 0}}})
            return std::nullopt;
    }
    if (found.groups != width) {
        if (g[id].kind != "sum_group" || g.input_of(id).shape.width != width) return std::nullopt;
        found.count = static_cast<double>(g[id].sizes[0]);
        id = g[id].inputs[0];
    }
    found.over_pixels = g[id].kind == "global_average_pool";
    found.source = found.over_pixels ? g[id].inputs[0] : id;
    return found.over_pixels || found.groups != width ? std::optional{found} : std::nullopt;
}

/// The mean that a node subtracts, if that is what it does.
inline std::optional<statistic> centring_at(const layer_graph& g, std::size_t id) {
    for (std::size_t side = 0; g[id].kind == "sum" && side < 2; ++side) {
        const auto mean = statistic_at(g, g[id].inputs[side]);
        if (mean && mean->source == g[id].inputs[1 - side] && is_near(mean->at(g, 1), -1, 1e-6) &&
            std::ranges::all_of(mean->steps,
                                [&](std::size_t step) { return g[step].kind == "math.times"; }))
            return mean;
    }
    return std::nullopt;
}

/// If the function is 1 / sqrt(mean + epsilon).
inline std::optional<float> epsilon_of(const layer_graph& g, const statistic& size) {
    const double epsilon = std::pow(size.at(g, 0), -2);
    const auto agrees = [&](double mean) {
        return is_near(size.at(g, mean) * std::sqrt(mean + epsilon), 1, 1e-6);
    };
    if (!std::isnormal(static_cast<float>(epsilon)) ||
        !std::ranges::all_of(std::array{0.0, epsilon, 1.0, 1e6}, agrees))
        return std::nullopt;
    return static_cast<float>(epsilon);
}

inline bool find_norm(layer_graph& g, std::size_t id) {
    for (std::size_t side = 0; g[id].kind == "product" && side < 2; ++side) {
        const std::size_t x = g[id].inputs[1 - side];
        const auto size = statistic_at(g, g[id].inputs[side]);
        if (!size || g[size->source].kind != "math.square" || g[size->source].inputs[0] != x)
            continue;
        const auto epsilon = epsilon_of(g, *size);
        if (!epsilon) continue;
        const auto mean = centring_at(g, x);
        const bool is_centred =
            mean && mean->groups == size->groups && mean->over_pixels == size->over_pixels;
        node made{"", {is_centred ? mean->source : x}, {}, {}, {{"epsilon", *epsilon}}};
        if (size->groups == 1 && !size->over_pixels) {
            made.kind = is_centred ? "unweighted_layer_norm" : "unweighted_rms_norm";
        } else if (!is_centred || (!size->over_pixels && (g[x].pixels() > 1 || g.over_time))) {
            continue;
        } else if (size->groups == g[x].shape.width) {
            made.kind = "unweighted_instance_norm";
        } else {
            made.kind = "unweighted_group_norm";
            made.sizes = {size->groups};
        }
        g.replace(id, made);
        return true;
    }
    return false;
}

/// A gain or a shift after a norm becomes that norm's own.
inline bool weigh_norm(layer_graph& g, std::size_t id) {
    constexpr std::string_view bare = "unweighted_";
    if (!g[id].is({"gain", "shift"}) || !g.has_one_reader(g[id].inputs[0])) return false;
    node norm = g.input_of(id);
    const bool has_bias = !norm.kind.ends_with("rms_norm");
    if (!norm.kind.ends_with("_norm") || norm.kind == "batch_norm" ||
        (g[id].kind == "shift" && !has_bias))
        return false;
    const extents shape{norm.shape.width};
    if (norm.kind.starts_with(bare)) {
        norm.kind.erase(0, bare.size());
        norm.tensors.emplace("weight", filled(shape, 1));
        if (has_bias) norm.tensors.emplace("bias", filled(shape, 0));
    }
    const bool adds = g[id].kind == "shift";
    for (auto& [name, own] : norm.tensors)
        if (!adds || name == "bias")
            own = trained(
                shape, values_of(evaluated(
                           {own, g[id].tensors.begin()->second}, element_type::float32,
                           [adds](double a, double b, double) { return adds ? a + b : a * b; })));
    g.replace(id, norm);
    return true;
}

/// A sum over the pixels that is divided by their count.
inline bool find_mean(layer_graph& g, std::size_t id) {
    if (g[id].kind != "math.times" || g.input_of(id).kind != "global_sum") return false;
    const std::size_t image = g.input_of(id).inputs[0];
    if (!is_near(g[id].setting() * static_cast<double>(g[image].pixels()), 1, 2e-7)) return false;
    g.replace(id, {"global_average_pool", {image}, g[id].shape});
    return true;
}

} // namespace nnet::detail::importing
