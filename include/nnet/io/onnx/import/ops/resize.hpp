// Imports Resize: as nnet's layer if that has the same weights, and else axis by axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/ops/images.hpp"
#include "nnet/io/onnx/import/products.hpp"
#include "nnet/layer/image/resize.hpp"

namespace nnet::detail::importing {

struct resized_axis {
    std::size_t input;
    std::size_t output;
    double scale = 1;

    /// The place in the input that a place in the output stands for.
    [[nodiscard]] double source(const std::string& mode, std::size_t place) const {
        const auto at = static_cast<double>(place);
        const auto size = static_cast<double>(input);
        if (mode == "asymmetric") return at / scale;
        if (mode == "align_corners")
            return output == 1 ? 0 : at * (size - 1) / static_cast<double>(output - 1);
        if (mode == "pytorch_half_pixel" && output == 1) return 0;
        if (mode == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
        const double margin =
            mode == "half_pixel_symmetric" ? (size - static_cast<double>(output) / scale) / 2 : 0;
        return margin + (at + 0.5) / scale - 0.5;
    }
};

/// The input's places that one place of the output reads, with their weights.
using taps = std::map<std::size_t, double>;

inline double nearest_place(const std::string& mode, double place) {
    place = static_cast<float>(place); // as runtimes round it, which decides ties
    if (mode == "floor") return std::floor(place);
    if (mode == "ceil") return std::ceil(place);
    return mode == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
}

inline taps taps_at(const call& at, const resized_axis& axis, std::size_t place) {
    const double source =
        axis.source(at.word("coordinate_transformation_mode", "half_pixel"), place);
    const auto last = static_cast<double>(axis.input - 1);
    const auto inside = [&](double index) {
        return static_cast<std::size_t>(std::clamp(index, 0.0, last));
    };
    const std::string mode = at.word("mode", "nearest");
    if (mode == "nearest") return {{inside(nearest_place(at.word("nearest_mode", ""), source)), 1}};
    const double a = at.real("cubic_coeff_a", -0.75);
    const auto weight_at = [&](double d) {
        if (mode == "linear") return std::max(1 - d, 0.0);
        return d <= 1 ? ((a + 2) * d - a - 3) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
    };
    taps all;
    double sum = 0;
    for (const int step : {-1, 0, 1, 2}) {
        const double index = std::floor(source) + step;
        if (at.flag("exclude_outside") && (index < 0 || index > last)) continue;
        if (const double weight = weight_at(std::abs(source - index)); weight != 0) {
            all[inside(index)] += weight;
            sum += weight;
        }
    }
    for (auto& [index, weight] : all) weight /= sum;
    return all;
}

inline std::vector<taps> taps_of(const call& at, const resized_axis& axis) {
    work_limit::spend(64 * axis.output);
    std::vector<taps> all;
    while (all.size() < axis.output) all.push_back(taps_at(at, axis, all.size()));
    return all;
}

inline bool has_weights_of(const std::vector<taps>& wanted, std::size_t input,
                           const extents& sizes) {
    const axis_runs runs = any_resizing<false>::runs(0, input, wanted.size(), sizes);
    return std::ranges::equal(wanted, runs, [](taps left, const weighted_run& run) {
        for (std::size_t index = run.first; const float weight : run.weights)
            left[index++] -= weight;
        return std::ranges::all_of(left,
                                   [](const auto& tap) { return std::abs(tap.second) < 1e-6; });
    });
}

inline std::vector<resized_axis> resized_axes(const call& at) {
    const extents& shape = at.x().shape;
    const bool has_sizes = at.has(3) && at.x(3).size() > 0;
    const std::vector<double> given = values_of<double>(at.constant(has_sizes ? 3 : 2));
    const extents axes =
        at.has("axes") ? axes_in(at.list("axes"), shape.size()) : all_axes(shape.size());
    if (given.size() != axes.size() || at.x().size() == 0)
        fail("expected a scale or a size for each axis");
    std::vector<resized_axis> all;
    for (const std::size_t extent : shape) all.push_back({extent, extent});
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const auto input = static_cast<double>(shape[axes[i]]);
        const std::size_t output =
            checked_extent(whole(has_sizes ? given[i] : static_cast<float>(input * given[i])));
        if (output == 0) fail("its output is empty");
        if (!has_sizes && at.word("coordinate_transformation_mode", "") == "align_corners" &&
            !is_near(input * given[i], static_cast<double>(output), 1e-3))
            fail("runtimes disagree on align_corners with a scale that gives no whole size; export "
                 "it with sizes");
        all[axes[i]] = {shape[axes[i]], output, has_sizes ? given[i] / input : given[i]};
    }
    return all;
}

inline std::optional<tensor> resized_image(const call& at, const tensor& x,
                                           const std::vector<resized_axis>& axes) {
    const auto is_kept = [](const resized_axis& axis) { return axis.scale == 1; };
    if (!x.is_flow() || (x.rank() != 3 && x.rank() != 4) || !is_kept(axes[0]) || !is_kept(axes[1]))
        return std::nullopt;
    const resized_axis down = x.rank() == 4 ? axes[2] : resized_axis{1, 1};
    const resized_axis across = axes.back();
    const bool grows = down.output % down.input == 0 && across.output % across.input == 0;
    for (std::size_t how = 0; how <= static_cast<std::size_t>(interpolation::bilinear_corners);
         ++how) {
        const extents sizes{down.output, across.output, how};
        if (has_weights_of(taps_of(at, down), down.input, sizes) &&
            has_weights_of(taps_of(at, across), across.input, sizes))
            return on_images(
                at.g, x,
                {grows ? "upsample" : "resize",
                 {},
                 {x.shape[1], {down.output, across.output}},
                 grows ? extents{down.output / down.input, across.output / across.input, how}
                       : sizes});
    }
    return std::nullopt;
}

inline results import_resize(const call& at) {
    tensor x = at.flow();
    const std::vector<resized_axis> axes = resized_axes(at);
    if (!is_real(x.type) && at.word("mode", "nearest") != "nearest")
        fail("it interpolates integers");
    if (const auto made = resized_image(at, x, axes)) return *made;
    for (std::size_t axis = 0, last = x.rank() - 1; axis < x.rank(); ++axis) {
        if (axes[axis].scale == 1) continue;
        std::vector<taps> all = taps_of(at, axes[axis]);
        if (at.word("mode", "nearest") == "nearest") {
            x = gathered(x, axis, index_map::tabulated(all.size(), [&](std::size_t i) {
                             return all[i].begin()->first;
                         }));
            continue;
        }
        const tensor weights =
            tabulated({axes[axis].input, all.size()}, element_type::float32, [&](std::size_t i) {
                const auto found = all[i % all.size()].find(i / all.size());
                return found == all[i % all.size()].end() ? 0 : found->second;
            });
        x = axis_moved(matrix_product(at.g, axis_moved(x, axis, last), weights), last, axis);
    }
    return x;
}

} // namespace nnet::detail::importing
