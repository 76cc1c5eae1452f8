// Two ways to train the same network. Each sets the first parameters, an optimiser and its
// schedule.
#pragma once

#include <cmath>
#include <cstddef>
#include <nnet/nnet.hpp>
#include <numeric>
#include <span>
#include <vector>

#include "network.hpp"
#include "vocabulary.hpp"

namespace lm {

/// Where a step stands, for a schedule.
struct moment {
    std::size_t rows = 0;      ///< In this batch.
    std::size_t rows_seen = 0; ///< By the network so far, with this batch and validation.
    double done = 0;           ///< The share of all training that came before this batch.
};

/// AdamW, at a rate that falls in a straight line to zero.
struct tuned_recipe {
    using optimiser = nnet::adamw;

    static constexpr std::size_t batch = 512;

    static void prepare(model& net, const vocabulary& words) {
        // A step updates only the rows of the table that it looked up, so rare words get few
        // updates. Larger ones make up for that.
        net.set_training(table_layer, {.rate_factor = 4});
        start_from_unigram(net, words);
    }

    static optimiser at(const moment& now) {
        return {.learn_rate = static_cast<float>(3e-3 * (1 - now.done)), .weight_decay = 0.15F};
    }

private:
    /// With these biases the network knows how frequent each output is before its first step.
    static void start_from_unigram(model& net, const vocabulary& words) {
        const nnet::short_list list = short_list_of(net);
        std::vector<double> shares(list.output_width());
        for (std::size_t rank = 0; const double share : words.unigram())
            shares[list.output_of(rank++)] += share;
        float* bias = net.parameters().view(output_layer, "bias").data();
        for (const double share : shares) *bias++ = static_cast<float>(std::log(share));

        // A class softmax also has a bias for each class. Its `sizes` are those of the classes.
        std::span<const double> rest = shares;
        for (std::size_t i = 0; const std::size_t size : net.layers()[output_layer].sizes) {
            const auto members = rest.first(size);
            const double share = std::accumulate(members.begin(), members.end(), 0.0);
            net.parameters().view(output_layer, "class_bias")(0, i++) =
                static_cast<float>(std::log(share));
            rest = rest.subspan(size);
        }
    }
};

/// The settings of the CSLM toolkit's baseline: plain SGD.
struct cslm_recipe {
    using optimiser = nnet::sgd;

    static constexpr std::size_t batch = 128;

    /// nnet draws weights from +-1 / sqrt(inputs), and CSLM from +-1 / sqrt(inputs + outputs).
    static void prepare(model& net, const vocabulary& /*words*/) {
        for (const std::size_t layer : {hidden_layer, output_layer}) {
            const auto weight = net.parameters().view(layer, "weight");
            const auto inputs = static_cast<double>(weight.columns());
            const double factor = std::sqrt(inputs / (inputs + static_cast<double>(weight.rows())));
            nnet::cpu backend;
            nnet::evaluate(backend, weight, weight * factor);
            nnet::evaluate(backend, net.parameters().view(layer, "bias"), nnet::expr::zero);
        }
    }

    /// CSLM sums the loss over a batch and divides its rate by sqrt(rows); nnet takes the mean.
    static optimiser at(const moment& now) {
        const auto rows = static_cast<double>(now.rows);
        const double lrate = 0.1 / (1 + 1e-6 * static_cast<double>(now.rows_seen));
        return {.learn_rate = static_cast<float>(lrate * std::sqrt(rows)),
                .l2 = static_cast<float>(0.01 / rows)};
    }
};

} // namespace lm
