// The training loop. It takes the steps itself, because a recipe sets the optimiser for each one.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <iostream>
#include <nnet/nnet.hpp>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "examples.hpp"
#include "network.hpp"
#include "recipes.hpp"
#include "vocabulary.hpp"

namespace lm {

struct training_options {
    std::size_t epochs = 2;
    std::size_t threads = 1;
};

/// The output that each example should raise: its word's own, or the one for all other words.
inline std::vector<token> labels_of(const examples& text, nnet::short_list list) {
    std::vector<token> labels = text.targets();
    for (token& label : labels) label = list.output_of(label);
    return labels;
}

/// Prints a line for each epoch.
template <class Recipe>
void train(model& net, const vocabulary& words, const examples& training,
           const examples& validation, const training_options& options) {
    Recipe::prepare(net, words);
    // With a class softmax, the trainer sees to it that only each label's class is computed.
    nnet::trainer trainer{net,
                          nnet::cross_entropy{},
                          typename Recipe::optimiser{},
                          {.batch = Recipe::batch, .threads = options.threads}};
    const std::vector<token> labels = labels_of(training, short_list_of(net));
    const std::vector<token> validation_labels = labels_of(validation, short_list_of(net));

    std::vector<std::size_t> order(training.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::mt19937_64 random{net.seed().value};
    nnet::matrix<token> batch(Recipe::batch, context::length);
    std::vector<token> batch_labels(Recipe::batch);
    moment now;

    for (std::size_t epoch = 1; epoch <= options.epochs; ++epoch) {
        std::ranges::shuffle(order, random);
        trainer.reset_statistics();
        const auto start = std::chrono::steady_clock::now();
        const std::clock_t cpu_start = std::clock();

        nnet::progress_bar bar;
        for (std::size_t done = 0; done < order.size();) {
            now.rows = std::min(Recipe::batch, order.size() - done);
            now.rows_seen += now.rows;
            for (std::size_t row = 0; row < now.rows; ++row, ++done) {
                std::ranges::copy(training.contexts().row(order[done]), batch.row(row).begin());
                batch_labels[row] = labels[order[done]];
            }
            // An optimiser is only options. What it remembers, such as Adam's moments, stays.
            trainer.optimiser() = Recipe::at(now);
            trainer.step(batch.slice_rows(0, now.rows), std::span{batch_labels}.first(now.rows));
            now.done = static_cast<double>((epoch - 1) * order.size() + done) /
                       static_cast<double>(options.epochs * order.size());

            if (trainer.steps() % 16 == 0 || done == order.size()) {
                const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
                const nnet::progress shown{.epoch = epoch,
                                           .steps = trainer.steps(),
                                           .rows_done = done,
                                           .rows = order.size(),
                                           .finished = done == order.size(),
                                           .seconds = time.count(),
                                           .rows_per_second =
                                               static_cast<double>(done) / time.count(),
                                           .statistics = {&trainer.statistics(), 1}};
                bar(shown);
            }
        }

        const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
        const nnet::loss_statistics score =
            trainer.evaluate(validation.contexts(), validation_labels);
        now.rows_seen += validation.size();
        std::cout << "epoch " << epoch << ": training perplexity "
                  << trainer.statistics().perplexity() << ", validation " << score.perplexity()
                  << ", " << cpu_seconds << " CPU s\n"
                  << std::flush;
    }
}

} // namespace lm
