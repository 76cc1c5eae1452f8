// Convolution over images, and its transpose. The defaults and first values are PyTorch's.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nnet/backend/convolution/task.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// In place of a number of groups: one for each channel of the input.
inline constexpr std::size_t depthwise = 0;

struct conv2d_options {
    sides stride = 1;
    margins padding = 0;
    sides output_padding = 0; ///< Only of a transposed convolution.
    sides dilation = 1;
    std::size_t groups = 1;
    bool bias = true;
};

struct conv1d_options {
    std::size_t stride = 1;
    margin padding = 0;
    std::size_t output_padding = 0;
    std::size_t dilation = 1;
    std::size_t groups = 1;
    bool bias = true;
};

namespace detail {

/// Its own two sizes are the groups, and 1 if it has a bias.
constexpr sliding_window window_of(sides kernel, const conv2d_options& all) {
    return {{kernel.height, all.stride.height, all.dilation.height, all.padding.down,
             all.output_padding.height},
            {kernel.width, all.stride.width, all.dilation.width, all.padding.across,
             all.output_padding.width},
            {all.groups, all.bias ? 1U : 0U}};
}

constexpr sliding_window window_of(std::size_t kernel, const conv1d_options& all) {
    return {{},
            {kernel, all.stride, all.dilation, all.padding, all.output_padding},
            {all.groups, all.bias ? 1U : 0U}};
}

constexpr std::size_t groups_in(const sliding_window& window, layer_widths widths) {
    return window.own[0] == depthwise ? widths.input : window.own[0];
}

/// The image that a transposed convolution makes: one that the convolution would shrink to `input`.
constexpr std::size_t widened(const window_axis& axis, std::size_t input) {
    if (axis.padding.is_same) return input * axis.stride;
    const std::size_t whole = (input - 1) * axis.stride + axis.span() + axis.extra;
    return whole > axis.padded(0) ? whole - axis.padded(0) : 0;
}

/// A transposed layer is the transposed pass of the convolution from its output to its input.
constexpr convolution_shape convolution_of(bool transposed, image_size input, image_size output,
                                           layer_widths widths, layer_sizes sizes) {
    const image_size wide = transposed ? output : input;
    const image_size narrow = transposed ? input : output;
    const sliding_window window = sliding_window::in(sizes).over(wide);
    const auto axis = [](const window_axis& own, std::size_t from, std::size_t to) {
        return convolution_axis{from, to, own.kernel, own.stride, own.dilation, own.padding.before};
    };
    return {axis(window.down, wide.height, narrow.height),
            axis(window.across, wide.width, narrow.width),
            transposed ? widths.output : widths.input,
            transposed ? widths.input : widths.output,
            groups_in(window, widths),
            transposed ? convolution_pass::transposed : convolution_pass::forward};
}

inline constexpr std::array<std::array<std::string_view, 2>, 2> convolution_names{
    {{"conv1d", "conv2d"}, {"transposed_conv1d", "transposed_conv2d"}}};

template <std::size_t Rank, bool Transposed>
struct any_convolution : convolution_tag {
    static constexpr std::string_view name = convolution_names[Transposed ? 1 : 0][Rank - 1];
    static constexpr std::size_t output_width = dynamic;
    static constexpr auto sizes = any_sizes;
    static constexpr bool transposes = Transposed;

    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (given.size() == 1 && given[0] == dynamic) return {{widths.output, unknown_image}};
        if (given.size() != sliding_window::size_count) return bad_sizes;
        const sliding_window window = sliding_window::in(given);
        if (!window.is_in_range() || !suits(window.down) || !suits(window.across) ||
            (Rank == 1 && window.down.kernel != 1))
            return bad_sizes;
        const std::size_t groups = groups_in(window, widths);
        for (const std::size_t channels : {widths.input, widths.output})
            if (channels != dynamic && groups != dynamic && channels % groups != 0)
                return {{channels}, image_output::fault::groups, {}, groups};
        if (!input.is_known()) return {{widths.output, unknown_image}};
        if (!Transposed) return window.over(input).output(input, widths.output);
        const image_size made{widened(window.down, input.height),
                              widened(window.across, input.width)};
        return made.is_image() ? image_output{{widths.output, made}} : bad_sizes;
    }

    static std::vector<parameter> parameters(layer_widths widths, layer_sizes given) {
        const sliding_window window = sliding_window::in(given);
        const std::size_t filters = Transposed ? widths.input : widths.output;
        const std::size_t channels =
            (Transposed ? widths.output : widths.input) / groups_in(window, widths);
        const std::size_t size = channels * window.down.kernel * window.across.kernel;
        dimensions extents =
            Rank == 1 ? dimensions{filters, channels, window.across.kernel}
                      : dimensions{filters, channels, window.down.kernel, window.across.kernel};
        extents.channels_last = true;
        const initial_values initial{.spread = 1 / std::sqrt(static_cast<float>(size))};
        std::vector<parameter> all{
            {"weight", parameter_role::weight, {filters, size}, initial, extents}};
        if (window.own[1] != 0)
            all.push_back({"bias", parameter_role::bias, {1, widths.output}, initial});
        return all;
    }

    static void emit(auto& ops) { add_convolution(ops); }

private:
    static constexpr bool suits(const window_axis& axis) {
        const bool may_add = Transposed && !axis.padding.is_same;
        return axis.extra < (may_add ? std::max(axis.stride, axis.dilation) : 1);
    }
};

} // namespace detail

// In each, a `dynamic` kernel leaves the options to run time too: see `conv2d_widths`.

template <std::size_t Channels, sides Kernel, conv2d_options Options = conv2d_options{}>
struct conv2d : detail::any_convolution<2, false> {
    static constexpr std::size_t output_width = Channels;
    static constexpr auto sizes =
        detail::sizes_of<(Kernel.width == dynamic)>(detail::window_of(Kernel, Options));
};

/// Along each line of an image. A signal is an image of one line.
template <std::size_t Channels, std::size_t Kernel, conv1d_options Options = conv1d_options{}>
struct conv1d : detail::any_convolution<1, false> {
    static constexpr std::size_t output_width = Channels;
    static constexpr auto sizes =
        detail::sizes_of<(Kernel == dynamic)>(detail::window_of(Kernel, Options));
};

/// The gradient of a `conv2d` with the same options by its input, so a stride enlarges the image.
template <std::size_t Channels, sides Kernel, conv2d_options Options = conv2d_options{}>
struct transposed_conv2d : detail::any_convolution<2, true> {
    static constexpr std::size_t output_width = Channels;
    static constexpr auto sizes =
        detail::sizes_of<(Kernel.width == dynamic)>(detail::window_of(Kernel, Options));
};

template <std::size_t Channels, std::size_t Kernel, conv1d_options Options = conv1d_options{}>
struct transposed_conv1d : detail::any_convolution<1, true> {
    static constexpr std::size_t output_width = Channels;
    static constexpr auto sizes =
        detail::sizes_of<(Kernel == dynamic)>(detail::window_of(Kernel, Options));
};

// clang-format off
template <std::size_t Channels, sides Kernel, conv2d_options Options>
struct detail::width_free<conv2d<Channels, Kernel, Options>> : std::type_identity<any_convolution<2, false>> {};
template <std::size_t Channels, std::size_t Kernel, conv1d_options Options>
struct detail::width_free<conv1d<Channels, Kernel, Options>> : std::type_identity<any_convolution<1, false>> {};
template <std::size_t Channels, sides Kernel, conv2d_options Options>
struct detail::width_free<transposed_conv2d<Channels, Kernel, Options>> : std::type_identity<any_convolution<2, true>> {};
template <std::size_t Channels, std::size_t Kernel, conv1d_options Options>
struct detail::width_free<transposed_conv1d<Channels, Kernel, Options>> : std::type_identity<any_convolution<1, true>> {};
// clang-format on

} // namespace nnet
