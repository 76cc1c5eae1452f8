// Compares sequence layers on images with the same layers on streams.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>

#include "nnet/model/model.hpp"
#include "support/passes.hpp"
#include "support/values.hpp"

namespace test {

/// From a row for each image to a row for each frame of each stream.
inline table as_frames(const table& images, std::size_t pixels) {
    const std::size_t channels = images.columns() / pixels;
    return tabulate({images.rows() * pixels, channels}, [&](std::size_t row, std::size_t column) {
        return images(row % images.rows(), row / images.rows() * channels + column);
    });
}

/// For a `runtime` network of one head.
template <class Model>
outcome run_streams(const Model& model, const table& input, const table& slopes,
                    std::size_t streams) {
    const nnet::matrix<float> x{input};
    const nnet::row_info<> info{.streams = streams};
    nnet::workspace work{model, nnet::max_rows{x.rows()}};
    nnet::tape record{model, nnet::max_rows{x.rows()}};
    record.set_step(0);
    nnet::tensor_set gradient{model};
    return {exact(model.forward(x, work, info)[0]), exact(model.forward(x, record, info)[0]),
            exact(model.backward(nnet::matrix<float>{slopes}, record, gradient)),
            exact(gradient.flat())};
}

/// The two models have the same weights. `input` has a row for each image.
template <class Model>
void check_pixels_are_frames(const Model& on_images, const Model& on_streams, const table& input,
                             generator& random) {
    const std::size_t pixels = on_images.input_width() / on_streams.input_width();
    const table slopes = random.values(input.rows(), on_images.output_width());
    const outcome found = run_streams(on_images, input, slopes, 0);
    const outcome expected =
        run_streams(on_streams, as_frames(input, pixels), as_frames(slopes, pixels), input.rows());
    CHECK(error(as_frames(found.inferred, pixels), expected.inferred) <= float_tolerance);
    CHECK(error(as_frames(found.output, pixels), expected.output) <= float_tolerance);
    CHECK(error(as_frames(found.input_gradient, pixels), expected.input_gradient) <=
          float_tolerance);
    CHECK(error(found.parameter_gradient, expected.parameter_gradient) <=
          float_tolerance * std::sqrt(static_cast<double>(expected.output.rows())));
}

} // namespace test
