// Imports the operators that pick elements by their indices, or join and pad tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/ops/shapes.hpp"
#include "nnet/io/onnx/import/products.hpp"
#include "nnet/io/onnx/import/reduction.hpp"

namespace nnet::detail::importing {

inline results import_concat(const call& at) {
    return concatenated(at.g, at.all_inputs(), at.axis({}));
}

inline results import_split(const call& at) {
    const std::size_t axis = at.axis(0);
    const std::size_t extent = at.x().shape[axis];
    extents sizes = extents_in(at.list("split", 1));
    if (sizes.empty()) {
        const std::size_t count = at.source->outputs.size();
        if (at.count("num_outputs", static_cast<double>(count)) != count)
            fail("num_outputs is not the count of its outputs");
        for (std::size_t left = extent; sizes.size() < count; left -= sizes.back())
            sizes.push_back(std::min(left, divide_up(extent, count)));
    }
    if (sizes.size() != at.source->outputs.size()) fail("expected a size for each output");
    tensors parts;
    for (std::size_t first = 0; const std::size_t size : sizes)
        parts.push_back(sliced(at.x(), axis, std::exchange(first, first + size), size));
    return parts;
}

inline tensor slice_of(const tensor& x, std::size_t axis, std::int64_t first, std::int64_t end,
                       std::int64_t step) {
    if (step == 0) fail("a step is 0");
    const std::int64_t extent = signed_size(x.shape[axis]);
    if (extent == 0) return x;
    const auto bounded = [&](std::int64_t place, std::int64_t least) {
        return std::clamp(place < 0 ? place + extent : place, least,
                          step > 0 ? extent : extent - 1);
    };
    first = bounded(first, 0);
    end = bounded(end, step > 0 ? 0 : -1);
    const std::size_t count = checked_extent(
        std::max<std::int64_t>((end - first + step + (step > 0 ? -1 : 1)) / step, 0));
    if (step > 0)
        return sliced(x, axis, checked_extent(first), count,
                      checked_extent(std::min(step, extent)));
    return gathered(x, axis, index_map::tabulated(count, [&](std::size_t i) {
                        return first + signed_size(i) * step;
                    }));
}

inline results import_slice(const call& at) {
    const integers firsts = at.list(1);
    const integers ends = at.list(2);
    const extents axes = at.has(3) ? axes_in(at.list(3), at.x().rank())
                                   : all_axes(std::min(firsts.size(), at.x().rank()));
    const integers steps = at.has(4) ? at.list(4) : integers(axes.size(), 1);
    if (firsts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size())
        fail("expected a start, an end and a step for each axis");
    tensor x = at.x();
    for (std::size_t i = 0; i < axes.size(); ++i)
        x = slice_of(x, axes[i], firsts[i], ends[i], steps[i]);
    return x;
}

inline std::size_t index_in(double index, std::size_t count) {
    return place_in(whole(index), count, "an index");
}

inline results import_gather(const call& at) {
    const std::size_t axis = at.axis(0);
    const tensor& x = at.x();
    const extents before = part_of(x.shape, 0, axis);
    const extents after = part_of(x.shape, axis + 1, x.rank());
    if (const extents given = at.x(1).shape; !at.x(1).is_constant()) {
        if (x.size() == 0) fail("its table is empty");
        const tensor rows = looked_up(at.g, as_matrix(axis_moved(x, axis, 0), 1), at.x(1));
        return reshaped(
            axis_moved(reshaped(rows, {size_of(given), size_of(before), size_of(after)}), 1, 0),
            before + given + after);
    }
    const tensor places = compact(at.constant(1));
    const tensor found = gathered(x, axis, index_map::tabulated(places.size(), [&](std::size_t i) {
                                      return index_in(places[i], x.shape[axis]);
                                  }));
    return broadcast(reshaped(found, before + places.shape + after),
                     before + at.x(1).shape + after);
}

/// The elements of `x` that GatherElements and ScatterElements name.
inline index_map named_elements(const tensor& x, const tensor& places, std::size_t axis) {
    if (places.rank() != x.rank()) fail("expected indices with ", x.rank(), " axes");
    loops axes = loops_of(x.shape);
    const std::size_t stride = std::exchange(axes[axis].stride, 0);
    for (std::size_t other = 0; other < x.rank(); ++other) {
        if (other != axis && places.shape[other] > x.shape[other])
            fail("its indices have too large a shape");
        axes[other].extent = places.shape[other];
    }
    const index_map rest{axes};
    return index_map::tabulated(places.size(), [&](std::size_t i) {
        return rest[i] + index_in(places[i], x.shape[axis]) * stride;
    });
}

/// The same for GatherND and ScatterND, as a tensor of the shape that they have.
inline tensor named_slices(const tensor& x, const tensor& places, std::size_t shared) {
    if (places.rank() <= shared || shared + places.shape.back() > x.rank() ||
        places.shape.back() == 0 || part_of(places.shape, 0, shared) != part_of(x.shape, 0, shared))
        fail("its indices of ", shape_text(places.shape), " do not suit ", shape_text(x.shape));
    const std::size_t depth = places.shape.back();
    const std::size_t each = size_of(part_of(places.shape, shared, places.rank() - 1));
    const extents slice = part_of(x.shape, shared + depth, x.rank());
    const extents shape = part_of(places.shape, 0, places.rank() - 1) + slice;
    size_of(shape);
    const index_map slices = index_map::tabulated(places.size() / depth, [&](std::size_t i) {
        std::size_t index = i / each;
        for (std::size_t k = 0; k < depth; ++k)
            index =
                index * x.shape[shared + k] + index_in(places[i * depth + k], x.shape[shared + k]);
        return index;
    });
    return {shape, x.type, slices.rows_of(size_of(slice))};
}

inline results import_gather_elements(const call& at) {
    const std::size_t axis = at.axis(0);
    const tensor& places = at.x(1);
    if (places.is_constant())
        return selected(at.x(), places.shape, named_elements(at.x(), places, axis));
    if (const auto only = only_value(at.x())) return filled(places.shape, *only, at.x().type);
    if (places.rank() != at.x().rank()) fail("expected indices with ", at.x().rank(), " axes");
    tensor x = at.x();
    for (const std::size_t other : without(all_axes(x.rank()), axis))
        x = sliced(x, other, 0, places.shape[other]);
    const tensor choices = axis_moved(x, axis, x.rank() - 1);
    const tensor hot = one_hot(at.g, places, x.shape[axis]);
    const tensor chosen = at.where(
        hot, reshaped(choices, with(without(x.shape, axis), axis, 1) + extents{x.shape[axis]}),
        scalar(0));
    return reshaped(
        unless_out_of_range(at.g, reduced(at.g, reduction::sum, chosen, {x.rank()}), hot),
        places.shape);
}

inline results import_gather_nd(const call& at) {
    const tensor named =
        named_slices(at.x(), at.constant(1), checked_extent(at.integer("batch_dims", 0)));
    return selected(at.x(), named.shape, named.map);
}

inline results import_scatter(const call& at) {
    const tensor& x = at.x();
    const index_map targets = at.operation() == "ScatterND"
                                  ? named_slices(x, at.constant(1), 0).map
                                  : named_elements(x, at.constant(1), at.axis(0));
    if (targets.size() != at.x(2).size()) fail("expected an update for each index");
    if (targets.size() == 0) return x;
    // An element that stays reads some update of its own entry of the first axis, and so of its
    // example.
    work_limit::spend(2 * x.size() + targets.size());
    const std::size_t each = x.size() / x.shape[0];
    std::vector<std::optional<std::uint32_t>> updates(x.size());
    indices stand_ins(x.shape[0]);
    for (std::uint32_t i = 0; i < targets.size(); ++i)
        updates[targets[i]] = stand_ins[targets[i] / each] = i;
    const index_map sources = index_map::tabulated(
        x.size(), [&](std::size_t i) { return updates[i].value_or(stand_ins[i / each]); });
    const tensor is_updated = tabulated(x.shape, element_type::boolean,
                                        [&](std::size_t i) { return updates[i].has_value(); });
    return at.where(is_updated, selected(at.x(2), x.shape, sources), x);
}

inline results import_trilu(const call& at) {
    const tensor& x = at.x();
    if (x.rank() < 2) fail("expected matrices");
    const extents sides = part_of(x.shape, x.rank() - 2, x.rank());
    const std::int64_t diagonal = at.has(1) ? whole(at.number(1)) : 0;
    const bool upper = at.flag("upper", true);
    const tensor kept = tabulated(sides, element_type::boolean, [&](std::size_t i) {
        const std::int64_t own = signed_size(i % sides[1]) - signed_size(i / sides[1]);
        return upper ? own >= diagonal : own <= diagonal;
    });
    return at.where(kept, x, scalar(0));
}

inline results import_one_hot(const call& at) {
    const std::size_t count = checked_extent(whole(at.number(1)));
    const tensor places = is_real(at.x().type) ? at.truncated(at.x()) : at.x();
    const tensor cases = at.constant(2, {2});
    const tensor hot =
        at.where(one_hot(at.g, places, count), picked(cases, 0, 1), picked(cases, 0, 0));
    return axis_moved(hot, hot.rank() - 1, place_in(at.integer("axis", -1), hot.rank()));
}

/// The layer `pad`, if the axis runs down or across the flow's own image.
inline std::optional<tensor> padded_image(layer_graph& g, const tensor& x, std::size_t axis,
                                          const extents& ends, std::size_t mode) {
    const auto [channels, image] = g[x.value].shape;
    if (!image.is_image() || x.map.is_table() || x.size() != g.batch * g[x.value].size())
        return std::nullopt;
    const tensor rest = picked(x, axis, 0);
    const index_map order = rest.map.order();
    for (const bool down : {false, true}) {
        const std::size_t inner = down ? image.width * channels : channels;
        const auto layout = [&](std::size_t extent) { // of a tensor with that axis first
            return index_map::counting(extent, 0, rest.size())
                .around(order)
                .at(index_map{{{rest.size() / inner, inner}, {extent, rest.size()}, {inner, 1}}});
        };
        const std::size_t extent = down ? image.height : image.width;
        if (x.shape[axis] != extent ||
            axis_moved(x, axis, 0).map.at(layout(extent)) != index_map::counting(x.size()))
            continue;
        const std::size_t longer = extent + ends[0] + ends[1];
        const extents shape = extents{longer} + rest.shape;
        size_of(shape);
        const std::size_t made = g.add(
            {"pad",
             {x.value},
             {channels, down ? image_size{longer, image.width} : image_size{image.height, longer}},
             (down ? ends + extents{0, 0} : extents{0, 0} + ends) + extents{mode}});
        return axis_moved(g.flow(made, shape, layout(longer).order(), x.type), 0, axis);
    }
    return std::nullopt;
}

inline tensor padded_axis(const call& at, const tensor& x, std::size_t axis, const extents& ends) {
    const names modes{"constant", "reflect", "edge", "wrap"}; // in the order of `pad_mode`
    const auto mode = static_cast<std::size_t>(std::ranges::find(modes, at.word("mode", modes[0])) -
                                               modes.begin());
    const tensor fill =
        mode == 0 && at.has(2) && at.x(2).size() > 0 ? reshaped(at.constant(2), {}) : scalar(0);
    if (x.is_flow() && fill[0] == 0)
        if (const auto made = padded_image(at.g, x, axis, ends, mode)) return *made;
    const auto margin = [&](std::size_t size) {
        return filled(replaced(x.shape, axis, size), fill[0], x.type);
    };
    if (mode == 0) return concatenated(at.g, {margin(ends[0]), x, margin(ends[1])}, axis);
    const std::int64_t extent = signed_size(x.shape[axis]);
    if (extent == 0) fail("it pads an empty axis");
    const std::int64_t period = mode == 3 ? extent : std::max<std::int64_t>(2 * extent - 2, 1);
    return gathered(x, axis,
                    index_map::tabulated(x.shape[axis] + ends[0] + ends[1], [&](std::size_t i) {
                        const std::int64_t place = signed_size(i) - signed_size(ends[0]);
                        const std::int64_t turned = (place % period + period) % period;
                        if (mode == 2) return std::clamp<std::int64_t>(place, 0, extent - 1);
                        return turned < extent ? turned : period - turned;
                    }));
}

inline results import_pad(const call& at) {
    tensor x = at.flow();
    const integers pads = at.list(1);
    const extents axes = at.has(3) ? axes_in(at.list(3), x.rank()) : all_axes(x.rank());
    if (pads.size() != 2 * axes.size()) fail("expected two pads for each axis");
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::int64_t before = pads[i];
        const std::int64_t after = pads[i + axes.size()];
        if (std::min(before, after) < 0)
            x = slice_of(x, axes[i], std::max<std::int64_t>(-before, 0),
                         after < 0 ? after : signed_size(x.shape[axes[i]]), 1);
        if (std::max(before, after) > 0)
            x = padded_axis(
                at, x, axes[i],
                extents_in({std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0)}));
    }
    return x;
}

} // namespace nnet::detail::importing
