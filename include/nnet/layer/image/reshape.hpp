// Gives an example another shape, and leaves its values in their order in memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// From a row or an image, to a row of one size, or to an image of a height, a width and channels.
/// A lone `dynamic` takes either list.
template <std::size_t... Sizes>
struct reshape {
    static constexpr std::array sizes{Sizes...};

    static constexpr detail::image_output over_image(image_size input, layer_widths widths,
                                                     layer_sizes given) {
        if (given.size() != 1 && given.size() != 3)
            detail::fail("reshape: expected 1 or 3 sizes, found ", given.size());
        if (given.size() == 1 && given[0] == dynamic) return {{dynamic, detail::unknown_image}};
        const detail::value_shape made{
            given.back(), given.size() == 3 ? image_size{given[0], given[1]} : image_size{}};
        if (std::ranges::count(given, std::size_t{0}) > 0) return detail::bad_sizes;
        if (detail::is_unknown(input, given) || widths.input == dynamic) return {made};
        const std::size_t values = input.pixels() * widths.input;
        if (values % made.width != 0 || values / made.width != made.image.pixels())
            detail::fail("reshape: expected a shape of ", values, " values, found ", made);
        return {made};
    }

    static void emit(auto& ops) { add_reshaping(ops); }
};

template <std::size_t... Sizes>
struct detail::width_free<reshape<Sizes...>> : std::type_identity<reshape<dynamic>> {};

} // namespace nnet
