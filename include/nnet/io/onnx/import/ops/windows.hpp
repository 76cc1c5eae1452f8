// The windows of convolutions and pooling, and their plain form for what no layer computes: three
// axes or more, dilated pooling, and constant inputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/ops/reductions.hpp"
#include "nnet/layer/image/convolution.hpp"
#include "nnet/layer/image/pooling.hpp"

namespace nnet::detail::importing {

using window_axes = std::vector<window_axis>;

/// An attribute with `each` numbers for each axis after the channels.
inline extents by_side(const call& at, const std::string& name, std::size_t usual,
                       std::size_t each = 1) {
    if (at.x().rank() < 3 || at.x().size() == 0)
        fail("expected a signal or an image, found ", shape_text(at.x().shape));
    const std::size_t count = each * (at.x().rank() - 2);
    extents given = at.has(name) ? extents_in(at.list(name)) : extents(count, usual);
    if (given.size() != count) fail("expected ", count, " numbers for ", name);
    return given;
}

/// Splits the padding of an axis as `auto_pad` says.
inline margin split_padding(const call& at, std::size_t all) {
    return at.word("auto_pad", "") == "SAME_UPPER" ? margin{all / 2, all - all / 2}
                                                   : margin{all - all / 2, all / 2};
}

inline window_axes axes_of(const call& at, const extents& kernel) {
    const extents strides = by_side(at, "strides", 1);
    const extents dilations = by_side(at, "dilations", 1);
    const extents pads = by_side(at, "pads", 0, 2);
    const extents extra = by_side(at, "output_padding", 0);
    const bool is_same = at.word("auto_pad", "").starts_with("SAME");
    window_axes all;
    for (std::size_t side = 0; side < kernel.size(); ++side) {
        const std::size_t input = at.x().shape[side + 2];
        window_axis made{kernel[side],
                         strides[side],
                         dilations[side],
                         {pads[side], pads[side + kernel.size()]},
                         extra[side]};
        if (!made.is_in_range()) fail("a kernel, a stride or a dilation is out of range");
        if (at.operation() == "ConvTranspose" && (is_same || at.has("output_shape"))) {
            const std::size_t wanted =
                at.has("output_shape") ? by_side(at, "output_shape", 1)[side] : input * made.stride;
            made.padding = 0;
            made.extra += wanted - std::min(wanted, widened(made, input));
            made.padding = split_padding(at, widened(made, input) - wanted);
        } else if (is_same) {
            made.padding = same;
            made.padding = split_padding(at, made.over(input).padded(0));
        }
        all.push_back(made);
    }
    return all;
}

inline bool rounds_up(const call& at) {
    return at.flag("ceil_mode") && at.word("auto_pad", "NOTSET") == "NOTSET";
}

inline tensor with_margins(layer_graph& g, tensor x, const window_axes& axes, double fill) {
    for (std::size_t axis = 2; const window_axis& own : axes) {
        const auto margin = [&](std::size_t size) {
            return filled(replaced(x.shape, axis, size), fill, x.type);
        };
        x = concatenated(g, {margin(own.padding.before), x, margin(own.padding.after)}, axis);
        ++axis;
    }
    return x;
}

/// Of a tensor that has its margins: batch x channels x the windows' places x the taps of each.
inline tensor windows_in(const tensor& x, const window_axes& axes) {
    loops places = loops_of(x.shape);
    loops taps;
    for (std::size_t axis = 2; const window_axis& own : axes) {
        const auto [extent, stride] = places[axis];
        if (extent < own.span()) fail("its window is larger than its image");
        places[axis++] = {(extent - own.span()) / own.stride + 1, own.stride * stride};
        taps.push_back({own.kernel, own.dilation * stride});
    }
    places.insert(places.end(), taps.begin(), taps.end());
    const tensor all = viewed(x, places);
    return reshaped(all, part_of(all.shape, 0, x.rank()) +
                             extents{size_of(part_of(all.shape, x.rank(), all.rank()))});
}

inline tensor plain_convolution(const call& at, const tensor& x, const window_axes& axes,
                                std::size_t groups) {
    const tensor windows = windows_in(with_margins(at.g, x, axes, 0), axes);
    const tensor rows = axis_moved(windows, 1, x.rank() - 1);
    const extents places = part_of(rows.shape, 0, x.rank() - 1);
    const tensor inputs =
        reshaped(rows, places + extents{groups, rows.size() / size_of(places) / groups});
    const tensor weights =
        reshaped(at.x(1), {groups, at.x(1).shape[0] / groups, inputs.shape.back()});
    tensors parts;
    for (std::size_t group = 0; group < groups; ++group)
        parts.push_back(matrix_product(at.g, picked(inputs, places.size(), group),
                                       last_axes_swapped(picked(weights, 0, group))));
    const tensor sums = axis_moved(concatenated(at.g, parts, places.size()), places.size(), 1);
    return at.has(2) ? at.add(sums, by_channel(at.x(2), sums)) : sums;
}

inline tensor plain_pool(const call& at, const tensor& x, const window_axes& axes) {
    window_axes beyond(axes.size()); // the further margins of a last window that is rounded up
    for (std::size_t side = 0; side < axes.size() && rounds_up(at); ++side) {
        const window_axis spanned{axes[side].span(), axes[side].stride, 1, axes[side].padding};
        beyond[side].padding.after =
            rounded_up(spanned, x.shape[side + 2]).padding.after - spanned.padding.after;
    }
    const auto pooled = [&](reduction how, const tensor& values, double fill, double far_fill) {
        const tensor windows = windows_in(
            with_margins(at.g, with_margins(at.g, values, axes, fill), beyond, far_fill), axes);
        return without_axes(reduced(at.g, how, windows, {x.rank()}), {x.rank()});
    };
    if (at.operation() == "MaxPool")
        return pooled(reduction::max, x, -infinite<double>(), -infinite<double>());
    const tensor ones = filled(extents{1, 1} + part_of(x.shape, 2, x.rank()), 1);
    return at.divide(pooled(reduction::sum, x, 0, 0),
                     pooled(reduction::sum, ones, at.flag("count_include_pad") ? 1 : 0, 0));
}

/// Each channel over a power of the squares of the channels around it.
inline results import_response_norm(const call& at) {
    const tensor& x = at.x();
    if (x.rank() < 2) fail("expected an axis of channels");
    const std::size_t size = at.count("size");
    const std::size_t channels = x.shape[1];
    const tensor band = tabulated({channels, channels}, element_type::float32, [&](std::size_t i) {
        return i / channels + (size - 1) / 2 >= i % channels &&
               i / channels <= i % channels + size / 2;
    });
    const tensor sums = axis_moved(
        matrix_product(at.g, axis_moved(at.apply("math.square", x), 1, x.rank() - 1), band),
        x.rank() - 1, 1);
    const tensor base = at.plus(at.times(sums, at.real("alpha", 1e-4) / static_cast<double>(size)),
                                at.real("bias", 1));
    return at.multiply(x, at.power(base, scalar(-at.real("beta", 0.75))));
}

/// Of a real signal, as a product of its frames with windowed waves.
inline results import_short_time_transform(const call& at) {
    const tensor& x = at.x();
    if (x.rank() < 2 || x.size() == 0 || x.size() != x.shape[0] * x.shape[1])
        fail("expected real signals");
    const std::size_t length =
        at.has(2) ? at.constant(2).size() : checked_extent(whole(at.number(3)));
    const window_axis axis{length, checked_extent(whole(at.number(1)))};
    if (!axis.is_in_range() || (at.has(3) && at.number(3) != static_cast<double>(length)))
        fail("its frames have a wrong length or step");
    const std::size_t bins = at.flag("onesided", true) ? length / 2 + 1 : length;
    const tensor waves = tabulated({length, 2 * bins}, element_type::float32, [&](std::size_t i) {
        const std::size_t tap = i / (2 * bins);
        const double angle = -2 * std::numbers::pi *
                             static_cast<double>(tap * (i / 2 % bins) % length) /
                             static_cast<double>(length);
        return (at.has(2) ? at.x(2)[tap] : 1) * (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
    });
    const tensor spectra =
        matrix_product(at.g, windows_in(reshaped(x, {x.shape[0], 1, x.shape[1]}), {axis}), waves);
    return reshaped(spectra, {x.shape[0], spectra.shape[2], bins, 2});
}

} // namespace nnet::detail::importing
