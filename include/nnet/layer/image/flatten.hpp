// From images to plain rows, and back. A row has the channels first, as in PyTorch, so the weights
// of the layers on its other side are the same there and here.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/core/extent.hpp"
#include "nnet/layer/image/sliding_window.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// One row for each image: all the pixels of its first channel, then of the second, and so on.
struct flatten {
    static constexpr detail::image_output over_image(image_size input, layer_widths widths,
                                                     layer_sizes /*none*/) {
        return {{input.is_known() && widths.input != dynamic ? widths.input * input.pixels()
                                                             : dynamic}};
    }

    static void emit(auto& ops) { add_reordering(ops); }
};

/// The reverse, to images of this size.
template <std::size_t Height, std::size_t Width>
struct unflatten {
    static constexpr std::array sizes{Height, Width};

    static constexpr detail::image_output over_image(image_size input, layer_widths widths,
                                                     layer_sizes given) {
        const image_size made{given[0], given[1]};
        if (made.height == 0 || made.width == 0 || (input.is_known() && input.pixels() > 1))
            return detail::bad_sizes;
        if (!made.is_known() || widths.input == dynamic) return {{dynamic, made}};
        if (widths.input % made.pixels() != 0)
            return {{widths.input}, detail::image_output::fault::groups, {}, made.pixels()};
        return {{widths.input / made.pixels(), made}};
    }

    static void emit(auto& ops) { add_reordering(ops); }
};

} // namespace nnet
