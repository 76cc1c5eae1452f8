// Resizing, as PyTorch's `interpolate` does it without antialiasing.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/layer/image/axis_table.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

enum class interpolation : std::uint8_t {
    nearest,
    bilinear,         ///< The images' outer edges meet.
    bilinear_corners, ///< The centres of their corner pixels meet, as with `align_corners=True`.
};

namespace detail {

/// Its sizes are a height, a width and the interpolation. If `Factors`, the input's size is
/// multiplied by the first two.
template <bool Factors>
struct any_resizing : weighing_layer<any_resizing<Factors>> {
    static constexpr std::string_view name = Factors ? "upsample" : "resize";
    static constexpr std::array sizes{dynamic, dynamic, dynamic};

    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (is_unknown(Factors ? input : image_size{}, given))
            return {{widths.input, unknown_image}};
        if (given[0] == 0 || given[2] > static_cast<std::size_t>(interpolation::bilinear_corners))
            return bad_sizes;
        const image_size unit = Factors ? input : image_size{1, 1};
        return {{widths.input, {unit.height * given[0], unit.width * given[1]}}};
    }

    static axis_runs runs(std::size_t /*which*/, std::size_t input, std::size_t output,
                          layer_sizes given) {
        axis_runs all;
        for (std::size_t place = 0; place < output; ++place)
            all.push_back(run_at(place, input, output, static_cast<interpolation>(given[2])));
        return all;
    }

private:
    static weighted_run run_at(std::size_t place, std::size_t input, std::size_t output,
                               interpolation how) {
        if (how == interpolation::nearest) {
            if (output % input == 0) return {place * input / output, {1}};
            // PyTorch rounds the ratio and the product to floats, which decides some pixels.
            const auto ratio =
                static_cast<float>(static_cast<double>(input) / static_cast<double>(output));
            const auto found =
                static_cast<std::size_t>(as_rounded(static_cast<float>(place) * ratio));
            return {std::min(found, input - 1), {1}};
        }
        // The place in the input is `above` / `below`.
        const bool corners = how == interpolation::bilinear_corners;
        const std::size_t above =
            corners ? place * (input - 1) : std::max((2 * place + 1) * input, output) - output;
        const std::size_t below = corners ? std::max<std::size_t>(output - 1, 1) : 2 * output;
        if (above % below == 0 || above / below + 1 == input) return {above / below, {1}};
        const double share = static_cast<double>(above % below) / static_cast<double>(below);
        return {above / below, {static_cast<float>(1 - share), static_cast<float>(share)}};
    }
};

} // namespace detail

/// To an image of this size.
template <std::size_t Height, std::size_t Width, interpolation How = interpolation::nearest>
struct resize : detail::any_resizing<false> {
    static constexpr std::array sizes{Height, Width, static_cast<std::size_t>(How)};
};

/// To an image that is so many times as large.
template <sides Factor, interpolation How = interpolation::nearest>
struct upsample : detail::any_resizing<true> {
    static constexpr std::array sizes{Factor.height, Factor.width, static_cast<std::size_t>(How)};
};

template <std::size_t Height, std::size_t Width, interpolation How>
struct detail::width_free<resize<Height, Width, How>> : std::type_identity<any_resizing<false>> {};
template <sides Factor, interpolation How>
struct detail::width_free<upsample<Factor, How>> : std::type_identity<any_resizing<true>> {};

} // namespace nnet
