// A first program: trains a classifier of clothes on Fashion-MNIST, saves it, loads it and uses it.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <exception>

#include <iomanip>
#include <iostream>
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>

#include <string>
#include <vector>

#include "data.hpp"

namespace {

using fashion::data_set, fashion::read_data, fashion::side;

constexpr std::array class_names{"T-shirt", "trousers", "pullover", "dress", "coat",
                                 "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

// A network is a type. Each layer states only its output width; the compiler works out the rest,
// and fuses each bias and ReLU into the matrix product before it.
// clang-format off
using classifier = nnet::sequential<
    nnet::input<side * side>,
    nnet::affine<256>, nnet::relu,
    nnet::affine<128>, nnet::relu,
    nnet::affine<class_names.size()>, nnet::softmax>;
// clang-format on

nnet::model<classifier> train(const data_set& training, const data_set& test) {
    // A model is a network with parameters. The seed fixes their first values and the order of
    // the examples, so every run on this machine gives the same result.
    nnet::model<classifier> model{nnet::seed{1}};
    std::cout << nnet::summary(model) << '\n' << std::flush;

    // A trainer joins the model to a loss and an optimiser. Add `.threads = 2` for a second core.
    nnet::trainer trainer{
        model, nnet::cross_entropy{}, nnet::adam{.learn_rate = 1e-3F}, {.batch = 128}};
    trainer.on_progress(nnet::progress_bar{});

    constexpr int epochs = 10;
    const auto start = std::chrono::steady_clock::now();
    for (int epoch = 1; epoch <= epochs; ++epoch) {
        // The optimiser's options may change at any time. Smaller steps let the last three settle.
        if (epoch > epochs - 3) trainer.optimiser().learn_rate /= 2;
        trainer.epoch(training.images, training.labels);
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const double speed = epochs * static_cast<double>(training.labels.size()) / time.count();

    // `evaluate` scores images that the model has never seen, and learns nothing from them.
    const nnet::loss_statistics score = trainer.evaluate(test.images, test.labels);
    std::cout << std::fixed << "\ninstruction set  " << nnet::cpu::instruction_set()
              << "\nspeed            " << std::setprecision(0) << speed << " images/s"
              << "\ntest accuracy    " << std::setprecision(2) << 100 * score.accuracy() << " %\n";
    return model;
}

void classify(const nnet::model<classifier>& model, const data_set& test) {
    // Inference leaves the model untouched and allocates nothing: what it writes goes to a
    // workspace. Threads can share a model if each has its own workspace.
    nnet::workspace work{model, nnet::max_rows{1}};
    for (std::size_t image = 0; image < std::min<std::size_t>(test.labels.size(), 5); ++image) {
        const auto probabilities = model.forward(test.images.row(image), work).row(0);
        const auto best = std::ranges::max_element(probabilities);
        const auto guess = static_cast<std::size_t>(best - probabilities.begin());
        const auto truth = static_cast<std::size_t>(test.labels[image]);
        std::cout << "  test image " << image << ": " << class_names.at(guess) << " ("
                  << std::setprecision(1) << 100 * *best << " %), labelled "
                  << class_names.at(truth) << '\n';
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.empty() || arguments.size() > 2 || arguments[0].starts_with('-')) {
        std::cerr << "Usage: fashion_mnist MODEL_TO_WRITE [DATA_FOLDER]\n";
        return 2;
    }
    const std::string& file = arguments[0];
    const std::string folder = arguments.size() == 2 ? arguments[1] : fashion::usual_folder;
    const data_set training = read_data(folder, "train");
    const data_set test = read_data(folder, "t10k");

    // The file is ordinary safetensors, so PyTorch can open it too.
    nnet::save(train(training, test), file);

    // A program that only classifies would start here.
    const auto model = nnet::load<nnet::model<classifier>>(file);
    std::cout << "\nSaved to " << file << " and loaded again:\n";
    classify(model, test);
} catch (const std::exception& error) {
    std::cerr << "fashion_mnist: " << error.what() << '\n';
    return 1;
}
