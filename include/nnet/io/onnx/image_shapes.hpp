// Exports the layers that change an image's shape or its borders, and compute nothing.
#pragma once

#include <cstddef>

#include "nnet/io/onnx/export_context.hpp"
#include "nnet/layer/image/borders.hpp"

namespace nnet::detail::ir {

inline exported export_reshape(const export_context& at) {
    integers shape(at.has_frames() ? 2 : 1, 0);
    for (const std::size_t extent : at.sizes()) shape.push_back(to_signed(extent));
    return at.g("Reshape", {at.x(), at.g.list(shape)});
}

inline exported export_crop(const export_context& at) {
    const integers sizes(at.sizes().begin(), at.sizes().end());
    return at.g("Slice",
                {at.x(), at.g.list({sizes[0], sizes[1]}),
                 at.g.list({sizes[0] + sizes[2], sizes[1] + sizes[3]}), at.g.list({-3, -2})});
}

/// ONNX's Pad wraps round only in later operator sets, and runtimes reflect only once.
inline exported export_pad(const export_context& at) {
    const integers sizes(at.sizes().begin(), at.sizes().end());
    if (static_cast<pad_mode>(sizes[4]) == pad_mode::zeros) {
        const integers margins{0, sizes[0], sizes[2], 0, 0, sizes[1], sizes[3], 0};
        return at.g("Pad", {at.x(), at.g.list(margins)});
    }
    const auto along = [&](const value& x, std::size_t which, std::size_t input,
                           std::size_t output) {
        integers places;
        for (const weighted_run& run : image_padding::runs(which, input, output, at.sizes()))
            places.push_back(to_signed(run.first));
        return at.g("Gather", {x, at.g.list(places)}, {{"axis", static_cast<int>(which) - 3}});
    };
    const image_size from = at.info().input_image;
    const image_size to = at.info().output_image;
    return along(along(at.x(), 0, from.height, to.height), 1, from.width, to.width);
}

} // namespace nnet::detail::ir
