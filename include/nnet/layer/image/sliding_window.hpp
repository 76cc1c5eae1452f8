// A window that slides over an image, as a convolution's or a pooling layer's `sizes` describe it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>

#include "nnet/core/extent.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// One number for both axes, or `{height, width}`.
struct sides {
    std::size_t height;
    std::size_t width;

    constexpr sides(std::size_t both) : height{both}, width{both} {}
    constexpr sides(std::size_t down, std::size_t across) : height{down}, width{across} {}
};

/// The padding that makes the output the input's size over the stride, rounded up. If it is odd,
/// the end gets more.
struct same_padding {};
inline constexpr same_padding same;

/// The padding of one axis: one number for both ends, `{before, after}`, or `same`.
struct margin {
    std::size_t before = 0;
    std::size_t after = 0;
    bool is_same = false;

    constexpr margin(std::size_t both) : before{both}, after{both} {}
    constexpr margin(std::size_t first, std::size_t last) : before{first}, after{last} {}
    /// nvcc hands a template argument to the host's compiler member by member.
    constexpr margin(std::size_t first, std::size_t last, bool keeps_size)
        : before{first}, after{last}, is_same{keeps_size} {}
    constexpr margin(same_padding /*same*/) : is_same{true} {}
};

/// One number for all four edges, `same`, or a `margin` for each axis: `{1, 2}`, `{{0, 1}, {0,
/// 1}}`.
struct margins {
    margin down;
    margin across;

    constexpr margins(std::size_t all) : down{all}, across{all} {}
    constexpr margins(same_padding all) : down{all}, across{all} {}
    constexpr margins(margin vertical, margin horizontal) : down{vertical}, across{horizontal} {}
};

namespace detail {

/// The `sizes` of a layer of the same code as others, whatever they are.
inline constexpr std::array<std::size_t, 1> any_sizes{dynamic};

inline constexpr image_size unknown_image{dynamic, dynamic};

constexpr bool is_unknown(image_size input, layer_sizes sizes) {
    return !input.is_known() || std::ranges::count(sizes, dynamic) > 0;
}

struct window_axis {
    std::size_t kernel = 1;
    std::size_t stride = 1;
    std::size_t dilation = 1;
    margin padding = 0;
    std::size_t extra = 0; ///< The output padding of a transposed convolution.

    static constexpr std::size_t size_count = 7;

    static constexpr window_axis in(layer_sizes sizes) {
        return {sizes[0], sizes[1], sizes[2], {sizes[3], sizes[4], sizes[5] != 0}, sizes[6]};
    }

    [[nodiscard]] constexpr std::size_t span() const { return (kernel - 1) * dilation + 1; }

    [[nodiscard]] constexpr bool is_in_range() const {
        return std::min({kernel, stride, dilation}) > 0 &&
               std::max({kernel, stride, dilation, padding.before, padding.after, extra}) <=
                   max_pixels &&
               span() <= max_pixels;
    }

    /// With numbers in place of `same`.
    [[nodiscard]] constexpr window_axis over(std::size_t input) const {
        window_axis axis = *this;
        if (!padding.is_same) return axis;
        const std::size_t reach = (divide_up(input, stride) - 1) * stride + span();
        const std::size_t all = reach > input ? reach - input : 0;
        axis.padding = {all / 2, all - all / 2};
        return axis;
    }

    [[nodiscard]] constexpr std::size_t padded(std::size_t input) const {
        return input + padding.before + padding.after;
    }

    [[nodiscard]] constexpr std::size_t windows(std::size_t input) const {
        return (padded(input) - span()) / stride + 1;
    }
};

/// The sizes are those of each axis, and then two that each kind of layer has its own use for.
struct sliding_window {
    window_axis down;
    window_axis across;
    std::array<std::size_t, 2> own = {};

    static constexpr std::size_t size_count = 2 * window_axis::size_count + 2;

    static constexpr sliding_window in(layer_sizes sizes) {
        return {window_axis::in(sizes),
                window_axis::in(sizes.subspan(window_axis::size_count)),
                {sizes[size_count - 2], sizes[size_count - 1]}};
    }

    [[nodiscard]] constexpr std::array<std::size_t, size_count> sizes() const {
        std::array<std::size_t, size_count> all{};
        std::size_t next = 0;
        for (const window_axis& axis : {down, across})
            for (const std::size_t size :
                 {axis.kernel, axis.stride, axis.dilation, axis.padding.before, axis.padding.after,
                  std::size_t{axis.padding.is_same ? 1U : 0U}, axis.extra})
                all[next++] = size;
        for (const std::size_t size : own) all[next++] = size;
        return all;
    }

    [[nodiscard]] constexpr bool is_in_range() const {
        return down.is_in_range() && across.is_in_range() &&
               down.kernel * across.kernel <= max_pixels;
    }

    [[nodiscard]] constexpr sliding_window over(image_size input) const {
        return {down.over(input.height), across.over(input.width), own};
    }

    /// Once it is `over` that image.
    [[nodiscard]] constexpr image_output output(image_size input, std::size_t channels) const {
        const image_size padded{down.padded(input.height), across.padded(input.width)};
        if (padded.height < down.span() || padded.width < across.span())
            return {{channels, padded}, image_output::fault::kernel, {down.span(), across.span()}};
        return {{channels, {down.windows(input.height), across.windows(input.width)}}};
    }
};

/// The `sizes` of a layer with this window. A `dynamic` kernel leaves them all to run time.
template <bool Dynamic>
constexpr auto sizes_of([[maybe_unused]] const sliding_window& window) {
    if constexpr (Dynamic)
        return any_sizes;
    else
        return window.sizes();
}

inline constexpr image_output bad_sizes{.what = image_output::fault::sizes};

constexpr image_output no_image(layer_widths widths) {
    return {{widths.input}, image_output::fault::no_image};
}

} // namespace detail
} // namespace nnet
