// Sequences of many lengths, and run-time networks to train on them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nnet/sequences.hpp>
#include <vector>

#include "support/backend.hpp"
#include "support/values.hpp"

namespace test::speech {

using cell = nnet::gru<nnet::dynamic>;
using taps = nnet::padded_splice<nnet::dynamic>;
using dense = nnet::affine<nnet::dynamic>;
using network =
    nnet::runtime<cell, taps, dense, nnet::softmax, nnet::dropout<0.25>, nnet::mean_over_time,
                  nnet::max_over_time, nnet::first_frame, nnet::last_frame>;
using model = nnet::model<network, tested>;
using parts = nnet::blueprint<network>;
using trainer = nnet::trainer<model, nnet::cross_entropy<>, nnet::sgd>;

inline constexpr std::size_t width = 3;

inline parts trunk() {
    return parts{width}.add(taps{}, {nnet::frame_offsets({-2, 0})}).add(cell{}, {5});
}

inline parts classes() { return parts{}.add(dense{}, {3}).add(nnet::softmax{}); }
inline model tagger() { return model{nnet::seed{1}, trunk().add(classes())}; }

inline model classifier() {
    return model{nnet::seed{1}, trunk().add(nnet::mean_over_time{}).add(classes())};
}

/// Each has 1 to `longest` frames, a label for each frame, and one for the whole.
struct utterances {
    std::vector<nnet::matrix<float>> inputs;
    std::vector<std::vector<int>> labels;
    std::vector<int> topics;
    std::size_t frames = 0;

    explicit utterances(std::size_t count, std::size_t longest = 9, std::uint32_t seed = 1) {
        generator random{seed};
        while (inputs.size() < count) {
            inputs.push_back(random.floats(random.size(1, longest), width));
            labels.push_back(random.labels(inputs.back().rows(), 3));
            topics.push_back(random.labels(1, 3)[0]);
            frames += inputs.back().rows();
        }
    }

    [[nodiscard]] auto by_frame(const nnet::sequence_options& options = {}) const {
        return nnet::sequences{inputs, labels, options};
    }

    [[nodiscard]] auto whole() const { return nnet::sequences{inputs, topics}; }
};

inline table parameters_of(const model& net) { return exact(net.parameters().flat()); }

} // namespace test::speech
