// Exports a sequence layer that reads the pixels of each image as a stream.
#pragma once

#include "nnet/core/extent.hpp"
#include "nnet/io/onnx/export_context.hpp"
#include "nnet/io/onnx/graph_builder.hpp"
#include "nnet/io/onnx/splices.hpp"

namespace nnet::detail::ir {

/// `over_frames` is the layer's exporter for streams.
inline exported export_over_pixels(export_context at, const exporter& over_frames) {
    graph_builder& g = at.g;
    const image_size image = at.info().input_image;
    const value pixels = g.list({0, to_signed(image.pixels()), to_signed(at.widths().input)});
    at.inputs = {first_axes_swapped(g, g("Reshape", {at.x(), pixels}))};
    const value streams = first_axes_swapped(g, over_frames(at).output);
    return g("Reshape", {streams, g.list({0, to_signed(image.height), to_signed(image.width),
                                          to_signed(at.widths().output)})});
}

} // namespace nnet::detail::ir
