// Trains a convolutional network on Fashion-MNIST from scratch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <nnet/images.hpp>
#include <string>

#include "../fashion_mnist/data.hpp"

namespace vision {

using namespace nnet;

template <std::size_t Channels>
using unit =
    sequential<conv2d<Channels, 3, conv2d_options{.padding = 1, .bias = false}>, batch_norm, relu>;

// clang-format off
using cnn = sequential<
    nnet::image<fashion::side, fashion::side, 1>,
    repeat<2, unit<32>>, max_pool<2>,
    repeat<2, unit<64>>, max_pool<2>,
    flatten, affine<128>, relu, affine<10>>;
// clang-format on

inline void train_on_clothes(const std::string& folder, std::uint64_t origin, std::size_t threads) {
    const fashion::data_set training = fashion::read_data(folder, "train");
    const fashion::data_set test = fashion::read_data(folder, "t10k");
    model<cnn> network{seed{origin}};
    std::cout << summary(network) << '\n' << std::flush;

    constexpr std::size_t epochs = 2;
    constexpr std::size_t batch = 64;
    const std::size_t steps = epochs * ((training.labels.size() + batch - 1) / batch);
    trainer teacher{network,
                    cross_entropy<scores::logits>{},
                    adamw{.learn_rate = 2e-3F},
                    {.batch = batch, .threads = threads}};
    teacher.set_schedule(
        cosine_decay{.length = steps, .warm_up = std::min<std::size_t>(100, steps - 1)});
    teacher.on_progress(progress_bar{});
    teacher.fit(dataset{training.images, training.labels}, {.epochs = epochs});
    std::cout << "\ntest accuracy " << std::fixed << std::setprecision(2)
              << 100 * teacher.evaluate(test.images, test.labels).accuracy() << " %\n";
}

} // namespace vision
