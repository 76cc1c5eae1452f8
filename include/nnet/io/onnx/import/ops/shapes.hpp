// Imports the operators that make constants, or only change a tensor's shape or the order of its
// axes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "nnet/io/onnx/import/ops/call.hpp"

namespace nnet::detail::importing {

inline const tensor& array_in(const file_attribute& given) {
    if (!given.array || given.array->type == element_type::unknown)
        fail("expected a tensor of numbers");
    return *given.array;
}

inline results import_constant(const call& at) {
    if (at.source->attributes.size() != 1) fail("expected one attribute");
    const auto& [name, given] = *at.source->attributes.begin();
    if (name == "value") return array_in(given);
    const tensor all =
        tabulated({given.numbers.size()},
                  name.starts_with("value_int") ? element_type::int64 : element_type::float32,
                  [&numbers = given.numbers](std::size_t i) { return numbers[i]; });
    return name.ends_with('s') ? all : reshaped(all, {});
}

inline results import_constant_of_shape(const call& at) {
    return broadcast(at.has("value") ? reshaped(array_in(at.attribute("value")), {})
                                     : filled({}, 0),
                     extents_in(at.list(0)));
}

inline results import_range(const call& at) {
    const double first = at.number(0);
    const double step = at.number(2);
    if (step == 0) fail("its step is 0");
    const std::int64_t count =
        std::max<std::int64_t>(whole(std::ceil((at.number(1) - first) / step)), 0);
    return tabulated({checked_extent(count)}, at.x().type,
                     [&](std::size_t i) { return first + static_cast<double>(i) * step; });
}

inline results import_eye_like(const call& at) {
    if (at.x().rank() != 2) fail("expected a matrix");
    const element_type type = at.has("dtype") ? facts_of(at.integer("dtype")).type : at.x().type;
    const std::size_t width = at.x().shape[1];
    const std::int64_t diagonal = at.integer("k", 0);
    return tabulated(at.x().shape, type, [&](std::size_t i) {
        return signed_size(i % width) - signed_size(i / width) == diagonal;
    });
}

inline results import_shape(const call& at) {
    if (at.operation() == "Size")
        return scalar(static_cast<double>(at.x().size()), element_type::int64);
    const std::int64_t rank = signed_size(at.x().rank());
    const auto bound = [&](std::int64_t place) {
        return static_cast<std::size_t>(
            std::clamp<std::int64_t>(place < 0 ? place + rank : place, 0, rank));
    };
    const std::size_t first = bound(at.integer("start", 0));
    const std::size_t end = std::max(first, bound(at.integer("end", static_cast<double>(rank))));
    return tabulated({end - first}, element_type::int64,
                     [&](std::size_t i) { return at.x().shape[first + i]; });
}

inline results import_reshape(const call& at) {
    integers wanted = at.list(1);
    for (std::size_t axis = 0; axis < std::min(wanted.size(), at.x().rank()); ++axis)
        if (wanted[axis] == 0 && !at.flag("allowzero"))
            wanted[axis] = signed_size(at.x().shape[axis]);
    if (const auto open = std::ranges::find(wanted, -1); open != wanted.end()) {
        *open = 1;
        *open = signed_size(at.x().size() / std::max<std::size_t>(size_of(extents_in(wanted)), 1));
    }
    return reshaped(at.x(), extents_in(wanted));
}

/// As a matrix whose columns are the axes from `axis` on.
inline tensor as_matrix(const tensor& x, std::size_t axis) {
    return reshaped(
        x, {size_of(part_of(x.shape, 0, axis)), size_of(part_of(x.shape, axis, x.rank()))});
}

inline results import_flatten(const call& at) {
    const std::size_t rank = at.x().rank();
    return as_matrix(at.x(), at.integer("axis", 1) == signed_size(rank) ? rank : at.axis(1));
}

inline results import_squeeze(const call& at) {
    const extents axes = axes_in(at.list("axes", 1), at.x().rank());
    extents shape;
    for (std::size_t axis = 0; const std::size_t extent : at.x().shape)
        if (axes.empty() ? extent != 1 : std::ranges::count(axes, axis++) == 0)
            shape.push_back(extent);
    return reshaped(at.x(), shape);
}

inline results import_unsqueeze(const call& at) {
    const integers given = at.list("axes", 1);
    if (given.size() > max_rank) fail("it adds more than ", max_rank, " axes");
    extents axes = axes_in(given, at.x().rank() + given.size());
    std::ranges::sort(axes);
    extents shape = at.x().shape;
    for (const std::size_t axis : axes) shape = with(shape, axis, 1);
    return reshaped(at.x(), shape);
}

inline results import_transpose(const call& at) {
    extents order = all_axes(at.x().rank());
    std::ranges::reverse(order);
    return transposed(at.x(), at.has("perm") ? axes_in(at.list("perm"), order.size()) : order);
}

inline results import_expand(const call& at) {
    return broadcast(at.x(), common_shape(at.x().shape, extents_in(at.list(1))));
}

inline results import_tile(const call& at) {
    const extents counts = extents_in(at.list(1));
    if (counts.size() != at.x().rank()) fail("expected a count for each axis");
    extents shape;
    loops all;
    for (const loop axis : loops_of(at.x().shape)) {
        all.insert(all.end(), {{counts[shape.size()], 0}, axis});
        shape.push_back(counts[shape.size()] * axis.extent);
    }
    size_of(shape);
    return selected(at.x(), shape, index_map{all});
}

inline results import_depth_to_space(const call& at) {
    if (at.x().rank() != 4) fail("expected 4 axes");
    const std::size_t side = at.count("blocksize");
    const std::size_t count = at.x().shape[0];
    const std::size_t depth = at.x().shape[1];
    const std::size_t height = at.x().shape[2];
    const std::size_t width = at.x().shape[3];
    const bool channels_first = at.word("mode", "DCR") == "CRD";
    if (at.operation() == "SpaceToDepth")
        return reshaped(
            transposed(reshaped(at.x(), {count, depth, height / side, side, width / side, side}),
                       channels_first ? extents{0, 1, 3, 5, 2, 4} : extents{0, 3, 5, 1, 2, 4}),
            {count, size_of(extents{depth, side, side}), height / side, width / side});
    const std::size_t channels = depth / side / side;
    const tensor blocks =
        channels_first ? transposed(reshaped(at.x(), {count, channels, side, side, height, width}),
                                    {0, 1, 4, 2, 5, 3})
                       : transposed(reshaped(at.x(), {count, side, side, channels, height, width}),
                                    {0, 3, 4, 1, 5, 2});
    return reshaped(blocks, {count, channels, height * side, width * side});
}

} // namespace nnet::detail::importing
