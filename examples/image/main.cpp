// A small network learns a picture: given a place, it gives the colour there. It learns online,
// from pixels that are drawn as it goes, and a hash grid holds the detail.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/encodings.hpp>
#include <random>
#include <span>

#include "picture.hpp"

namespace {

// clang-format off
using painter = nnet::model<nnet::sequential<
    nnet::input<2>,
    nnet::hash_grid<2, nnet::grid_options{.levels = 8, .entries = 1U << 14U, .growth = 1.49}>,
    nnet::affine<64>, nnet::relu,
    nnet::affine<3>, nnet::sigmoid>>;
// clang-format on

// The middle of a pixel, from 0 to 1 in both directions.
void locate(const image::picture& canvas, std::size_t pixel, std::span<float> place) {
    const std::size_t line = pixel / canvas.width;
    place[0] = (static_cast<float>(pixel % canvas.width) + 0.5F) / static_cast<float>(canvas.width);
    place[1] = (static_cast<float>(line) + 0.5F) / static_cast<float>(canvas.height);
}

void learn(painter& model, const image::picture& original) {
    constexpr std::size_t batch = 1024;
    nnet::trainer trainer{model,
                          nnet::squared_error{},
                          nnet::adam{.learn_rate = 0.02F, .beta2 = 0.99F, .epsilon = 1e-15F},
                          {.batch = batch}};
    nnet::matrix<float> places(batch, 2);
    nnet::matrix<float> colours(batch, 3);
    std::mt19937_64 random{1};
    for (int step = 1; step <= 2000; ++step) {
        // There is no data set and no epoch. A renderer or a sensor could supply these rows.
        for (std::size_t row = 0; row < batch; ++row) {
            const std::size_t pixel = random() % original.pixels();
            locate(original, pixel, places.row(row));
            std::copy_n(&original.colours[3 * pixel], 3, &colours(row, 0));
        }
        trainer.step(places, colours);

        if (step % 250 != 0) continue;
        const double mean_square = trainer.statistics().average_loss() / 3;
        std::cout << "step " << step << ": " << -10 * std::log10(mean_square) << " dB\n";
        trainer.reset_statistics();
        trainer.optimiser().learn_rate *= 0.7F;
    }
}

// One line of pixels is one batch.
image::picture paint(const painter& model, std::size_t width, std::size_t height) {
    image::picture canvas{width, height};
    nnet::workspace work{model, nnet::max_rows{width}};
    nnet::matrix<float> places(width, 2);
    for (std::size_t line = 0; line < height; ++line) {
        for (std::size_t x = 0; x < width; ++x) locate(canvas, line * width + x, places.row(x));
        const auto colours = model.forward(places, work);
        for (std::size_t x = 0; x < width; ++x)
            canvas.colours.insert(canvas.colours.end(), colours.row(x).begin(),
                                  colours.row(x).end());
    }
    return canvas;
}

} // namespace

int main(int argc, char** argv) try {
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        std::cerr << "Usage: image PPM_TO_WRITE [PPM_TO_LEARN]\n";
        return 2;
    }
    const image::picture original = argc == 3 ? image::read_ppm(argv[2]) : image::julia_set(256);
    painter model{nnet::seed{1}};
    learn(model, original);
    image::write_ppm(paint(model, original.width, original.height), argv[1]);
} catch (const std::exception& error) {
    std::cerr << "image: " << error.what() << '\n';
    return 1;
}
