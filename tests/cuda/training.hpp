// A network that is too wide for the narrow kernel, trained side by side on CUDA and in doubles.
#pragma once

#include <nnet/cuda.hpp>

#include <cstddef>
#include <vector>

#include "support/values.hpp"

namespace test {

using wide_network = nnet::sequential<nnet::input<9>, nnet::affine<130>, nnet::tanh,
                                      nnet::dropout<0.25>, nnet::affine<5>, nnet::softmax>;
using wide_model = nnet::model<wide_network, nnet::cuda>;

/// A large epsilon keeps Adam from magnifying the rounding of gradients that are nearly zero.
inline constexpr nnet::adam steady_adam{.learn_rate = 0.01F, .epsilon = 1e-3F};

struct labelled_rows {
    nnet::matrix<float> inputs;
    std::vector<int> labels;

    labelled_rows(generator& random, std::size_t rows)
        : inputs{random.floats(rows, 9)}, labels{random.labels(rows, 5)} {}
};

template <class Backend>
struct learner {
    nnet::model<wide_network, Backend> model;
    nnet::trainer<decltype(model), nnet::cross_entropy<>, nnet::adam> trainer;

    explicit learner(const Backend& backend = {}, std::size_t batch = 16)
        : model{nnet::seed{3}, backend}, trainer{model, {}, steady_adam, {.batch = batch}} {}

    void step(const labelled_rows& rows) {
        trainer.step(nnet::matrix<typename Backend::scalar>{rows.inputs}, rows.labels);
    }

    [[nodiscard]] table parameters() const { return exact(model.parameters().flat()); }
};

} // namespace test
