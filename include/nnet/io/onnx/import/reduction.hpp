// Sums, means and maxima over any axes of a tensor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"

namespace nnet::detail::importing {

enum class reduction : std::uint8_t { sum, mean, max };

inline tensor reduced_constant(reduction how, const tensor& x, const extents& shape) {
    work_limit::spend(x.size() + size_of(shape));
    std::vector<double> all(size_of(shape), how == reduction::max ? -infinite<double>() : 0);
    const tensor targets = broadcast({shape, x.type, index_map::counting(all.size())}, x.shape);
    for (std::size_t i = 0; i < x.size(); ++i) {
        double& total = all[targets.map[i]];
        total = how == reduction::max ? std::max(total, x[i]) : total + x[i];
    }
    const double count = how == reduction::mean
                             ? static_cast<double>(x.size()) / static_cast<double>(all.size())
                             : 1;
    return tabulated(shape, x.type, [&](std::size_t i) { return all[i] / count; });
}

/// Reduces each `count` elements that follow each other in a node.
inline std::size_t in_groups(layer_graph& g, reduction how, std::size_t value, std::size_t count) {
    constexpr std::size_t most_listed = 64; // a sum_group lists its groups
    const std::size_t all = g[value].size() / count;
    if (g[value].shape.width % count != 0 ||
        (!g.over_time && g[value].shape.width / count > most_listed))
        value = with_shape(g, value, line_of(all, count));
    const value_shape shape{g[value].shape.width / count, g[value].shape.image};
    if (how == reduction::max) return g.add({"maxout", {value}, shape, {shape.width}});
    work_limit::spend(shape.width);
    value = g.add({"sum_group", {value}, shape, extents(shape.width, count)});
    if (how == reduction::sum) return value;
    return g.add({"math.times", {value}, {}, {}, value_setting(1 / static_cast<double>(count))});
}

/// The axes stay, with an extent of 1.
inline tensor reduced(layer_graph& g, reduction how, const tensor& given, const extents& axes) {
    extents shape = given.shape;
    for (const std::size_t axis : axes) shape.at(axis) = 1;
    if (shape == given.shape) return given;
    if (given.is_constant()) return reduced_constant(how, given, shape);
    if (size_of(shape) % g.batch != 0) refuse_mixing();

    const tensor x = tightened(g, ungated(g, given));
    tensor firsts = x;
    for (const std::size_t axis : axes) firsts = sliced(firsts, axis, 0, 1);
    // For each element of the node, the first of those that it is reduced with.
    index_map groups = broadcast(firsts, x.shape).map.at(x.map.order());
    std::size_t value = x.value;
    const std::size_t width = g[value].shape.width;
    const std::size_t pixels = g[value].pixels();
    if (pixels > 1 &&
        groups == groups.at(index_map{{{g.batch, pixels * width}, {pixels, 0}, {width, 1}}})) {
        constexpr std::array kinds{"global_sum", "global_average_pool", "global_max_pool"};
        value = g.add({kinds.at(static_cast<std::size_t>(how)), {value}, {width, {1, 1}}});
        groups = groups.at(index_map{{{g.batch, pixels * width}, {width, 1}}});
    }
    if (const std::size_t count = groups.size() / firsts.size(); count > 1)
        value = in_groups(
            g, how, arranged(g, g.flow(value, {groups.size()}, groups.order(), x.type)), count);
    return g.flow(value, shape, firsts.map.order().order(), x.type);
}

} // namespace nnet::detail::importing
