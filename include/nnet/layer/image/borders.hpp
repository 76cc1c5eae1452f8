// Moves an image's borders: inwards, to crop it, or outwards, to pad it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/image/axis_table.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// What stands to the left of the pixels a b c.
enum class pad_mode : std::uint8_t {
    zeros,
    reflect,   ///< c b
    replicate, ///< a a
    circular,  ///< b c
};

namespace detail {

struct cropping : weighing_layer<cropping> {
    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (given.size() == 1 && given[0] == dynamic) return {{widths.input, unknown_image}};
        if (given.size() != 4) fail("crop: expected 4 sizes, found ", given.size());
        const image_size made{given[2], given[3]};
        if (made.height == 0 || made.width == 0) return bad_sizes;
        if (const image_size reach{given[0] + made.height, given[1] + made.width};
            !is_unknown(input, given) && (reach.height > input.height || reach.width > input.width))
            fail("crop: expected an image of at least ", reach, ", found ", input);
        return {{widths.input, made}};
    }

    static axis_runs runs(std::size_t which, std::size_t /*input*/, std::size_t output,
                          layer_sizes given) {
        axis_runs all;
        for (std::size_t place = 0; place < output; ++place)
            all.push_back({given[which] + place, {1}});
        return all;
    }
};

struct image_padding : weighing_layer<image_padding> {
    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes given) {
        if (!input.is_image()) return no_image(widths);
        if (is_unknown(input, given)) return {{widths.input, unknown_image}};
        if (given.size() != 5) fail("pad: expected 5 sizes, found ", given.size());
        if (given[4] > static_cast<std::size_t>(pad_mode::circular))
            fail("pad: expected a mode from 0 to 3, found ", given[4]);
        return {{widths.input,
                 {given[0] + input.height + given[1], given[2] + input.width + given[3]}}};
    }

    static axis_runs runs(std::size_t which, std::size_t input, std::size_t output,
                          layer_sizes given) {
        axis_runs all;
        for (std::size_t place = 0; place < output; ++place)
            all.push_back(run_at(place, given[2 * which], input, static_cast<pad_mode>(given[4])));
        return all;
    }

private:
    static weighted_run run_at(std::size_t place, std::size_t before, std::size_t input,
                               pad_mode mode) {
        if (place >= before && place - before < input) return {place - before, {1}};
        if (mode == pad_mode::zeros) return {};
        if (mode == pad_mode::replicate || input == 1) return {place < before ? 0 : input - 1, {1}};
        const std::size_t period = mode == pad_mode::circular ? input : 2 * (input - 1);
        const std::size_t phase = (place + period - before % period) % period;
        return {phase < input ? phase : period - phase, {1}};
    }
};

} // namespace detail

/// Its sizes are the top and the left of the part that it keeps, and that part's height and width.
/// A lone `dynamic` takes a list.
template <std::size_t... Sizes>
struct crop : detail::cropping {
    static constexpr std::array sizes{Sizes...};
};

/// Adds so many pixels on each side, which may be more than the image has. `pad<dynamic>` takes a
/// list of all five sizes.
template <std::size_t Top, std::size_t Bottom = Top, std::size_t Left = Top,
          std::size_t Right = Left, pad_mode Mode = pad_mode::zeros>
struct pad : detail::image_padding {
    static constexpr std::array sizes{Top, Bottom, Left, Right, static_cast<std::size_t>(Mode)};
};

template <>
struct pad<dynamic> : detail::image_padding {
    static constexpr auto sizes = detail::any_sizes;
};

template <std::size_t... Sizes>
struct detail::width_free<crop<Sizes...>> : std::type_identity<crop<dynamic>> {};
template <std::size_t Top, std::size_t Bottom, std::size_t Left, std::size_t Right, pad_mode Mode>
struct detail::width_free<pad<Top, Bottom, Left, Right, Mode>> : std::type_identity<pad<dynamic>> {
};

} // namespace nnet
