// The largest value or the mean of each window of an image, channel by channel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/expr/stencils.hpp"
#include "nnet/layer/image/axis_table.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

struct pool_options {
    sides stride = 0;    ///< 0 stands for the kernel's size.
    margins padding = 0; ///< Less than the kernel. It is never the largest value.
    /// Whether a last window may reach beyond the padding, as with PyTorch's `ceil_mode`.
    bool rounds_up = false;
    /// Whether the padding counts among a mean's terms, as zeros.
    bool counts_padding = true;
};

struct pool1d_options {
    std::size_t stride = 0;
    margin padding = 0;
    bool rounds_up = false;
    bool counts_padding = true;
};

namespace detail {

/// Its own two sizes are `rounds_up` and `counts_padding`.
constexpr sliding_window window_of(sides kernel, const pool_options& all) {
    const auto axis = [](std::size_t size, std::size_t stride, margin padding) {
        return window_axis{size, stride == 0 ? size : stride, 1, padding};
    };
    return {axis(kernel.height, all.stride.height, all.padding.down),
            axis(kernel.width, all.stride.width, all.padding.across),
            {all.rounds_up ? 1U : 0U, all.counts_padding ? 1U : 0U}};
}

constexpr pool_options along_lines(const pool1d_options& all) {
    return {{1, all.stride}, {0, all.padding}, all.rounds_up, all.counts_padding};
}

/// With the further padding that rounding up implies. No window starts beyond the image.
constexpr window_axis rounded_up(window_axis axis, std::size_t input) {
    if (axis.padded(input) + axis.stride <= axis.kernel) return axis;
    const std::size_t last =
        std::min((axis.padded(input) + axis.stride - 1 - axis.kernel) / axis.stride,
                 (input + axis.padding.before - 1) / axis.stride);
    if (const std::size_t end = last * axis.stride + axis.kernel; end > axis.padded(input))
        axis.padding.after += end - axis.padded(input);
    return axis;
}

/// A layer without sizes pools its whole image.
constexpr sliding_window pooling_window(image_size input, layer_sizes sizes) {
    if (sizes.empty()) return {{input.height}, {input.width}};
    const sliding_window window = sliding_window::in(sizes).over(input);
    if (window.own[0] == 0) return window;
    return {rounded_up(window.down, input.height), rounded_up(window.across, input.width),
            window.own};
}

struct pooling_axes {
    pooling_axis down;
    pooling_axis across;

    static constexpr pooling_axes of(image_size from, image_size to, layer_sizes sizes) {
        const sliding_window window = pooling_window(from, sizes);
        const auto axis = [](const window_axis& own, std::size_t input, std::size_t output) {
            return pooling_axis{input, output, own.kernel, own.padding.before, divisor{own.stride}};
        };
        return {axis(window.down, from.height, to.height),
                axis(window.across, from.width, to.width)};
    }
};

struct any_pooling {
    static constexpr auto sizes = any_sizes;

    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (given.size() == 1 && given[0] == dynamic) return {{widths.input, unknown_image}};
        if (given.size() != sliding_window::size_count) return bad_sizes;
        const sliding_window window = sliding_window::in(given);
        for (const window_axis& axis : {window.down, window.across})
            if (std::max(axis.padding.before, axis.padding.after) >= axis.kernel ||
                axis.dilation != 1)
                return bad_sizes;
        if (!window.is_in_range()) return bad_sizes;
        if (!input.is_known()) return {{widths.input, unknown_image}};
        return pooling_window(input, given).output(input, widths.input);
    }
};

struct any_max_pool : any_pooling {
    static constexpr std::string_view name = "max_pool";

    static void emit(auto& ops) { add_window_maxima(ops); }
};

struct any_average_pool : any_pooling, weighing_layer<any_average_pool> {
    static constexpr std::string_view name = "average_pool";

    static axis_runs runs(std::size_t which, std::size_t input, std::size_t output,
                          layer_sizes given) {
        const sliding_window window = sliding_window::in(given);
        const window_axis axis = (which == 0 ? window.down : window.across).over(input);
        const std::size_t before = axis.padding.before;
        axis_runs all;
        for (std::size_t start = 0; all.size() < output; start += axis.stride) {
            const std::size_t padded_end = std::min(start + axis.kernel, axis.padded(input));
            const std::size_t first = std::max(start, before) - before;
            const std::size_t count = std::min(padded_end - before, input) - first;
            const std::size_t terms = window.own[1] != 0 ? padded_end - start : count;
            all.push_back({first, std::vector(count, 1 / static_cast<float>(terms))});
        }
        return all;
    }
};

/// Window i of n runs from i `input` / n, rounded down, to (i + 1) `input` / n, rounded up.
template <class Layer>
struct adaptive_means : weighing_layer<Layer> { // NOLINT(bugprone-crtp-constructor-accessibility)
    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (given.empty()) return {{widths.input, {1, 1}}};
        return given[0] == 0 ? bad_sizes : image_output{{widths.input, {given[0], given[1]}}};
    }

    static axis_runs runs(std::size_t /*which*/, std::size_t input, std::size_t output,
                          layer_sizes /*given*/) {
        axis_runs all;
        for (std::size_t place = 0; place < output; ++place) {
            const std::size_t first = place * input / output;
            const std::size_t count = divide_up((place + 1) * input, output) - first;
            all.push_back({first, std::vector(count, 1 / static_cast<float>(count))});
        }
        return all;
    }
};

} // namespace detail

// In the first two, a `dynamic` kernel leaves the options to run time too: see `pool_widths`.

/// A NaN in a window is its result. Of equal values, the first gets the gradient.
template <sides Kernel, pool_options Options = pool_options{}>
struct max_pool : detail::any_max_pool {
    static constexpr auto sizes = detail::sizes_of < Kernel.width ==
                                  dynamic > (detail::window_of(Kernel, Options));
};

template <sides Kernel, pool_options Options = pool_options{}>
struct average_pool : detail::any_average_pool {
    static constexpr auto sizes = detail::sizes_of < Kernel.width ==
                                  dynamic > (detail::window_of(Kernel, Options));
};

// Along each line of an image.
template <std::size_t Kernel, pool1d_options Options = pool1d_options{}>
using max_pool1d = max_pool<sides{1, Kernel}, detail::along_lines(Options)>;
template <std::size_t Kernel, pool1d_options Options = pool1d_options{}>
using average_pool1d = average_pool<sides{1, Kernel}, detail::along_lines(Options)>;

/// Means that make an image of this size from one of any.
template <std::size_t Height, std::size_t Width>
struct adaptive_average_pool : detail::adaptive_means<adaptive_average_pool<Height, Width>> {
    static constexpr std::array sizes{Height, Width};
};

// These two give an image of one pixel.

struct global_average_pool : detail::adaptive_means<global_average_pool> {};

struct global_max_pool {
    static constexpr detail::image_output over_image(image_size input, layer_widths widths,
                                                     layer_sizes /*none*/) {
        return input.is_image() ? detail::image_output{{widths.input, {1, 1}}}
                                : detail::no_image(widths);
    }

    static void emit(auto& ops) { add_window_maxima(ops); }
};

template <sides Kernel, pool_options Options>
struct detail::width_free<max_pool<Kernel, Options>> : std::type_identity<any_max_pool> {};
template <sides Kernel, pool_options Options>
struct detail::width_free<average_pool<Kernel, Options>> : std::type_identity<any_average_pool> {};

} // namespace nnet
