// One network with every kind of stage, and data for it.
#pragma once

#include <cstddef>
#include <vector>

#include "nnet/layer/activations.hpp"
#include "nnet/layer/affine.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/layer_norm.hpp"
#include "nnet/layer/softmax.hpp"
#include "nnet/network/combinators.hpp"
#include "support/values.hpp"

namespace test {

/// It has no kink, at which rounding could send two backends different ways.
using mixed_network =
    nnet::sequential<nnet::input<nnet::dynamic>,
                     nnet::dropout<0.125>, // a chain with no product before it
                     nnet::affine<nnet::dynamic>, nnet::silu,
                     nnet::dropout<0.25>, // a chain between two products
                     nnet::linear<nnet::dynamic>,
                     nnet::tanh, // a chain with no product after it
                     nnet::layer_norm, nnet::affine<nnet::dynamic>, nnet::softmax>;

/// Random inputs, labels and row weights.
struct examples {
    table inputs;
    std::vector<int> labels;
    table weights;

    examples(generator& random, std::size_t rows, const nnet::widths& widths)
        : inputs{random.values(rows, widths.values.front()[0])},
          labels{random.labels(rows, widths.values.back()[0])},
          weights{random.values(1, rows, 0, 2)} {}
};

} // namespace test
