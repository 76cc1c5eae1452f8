// The form in which networks and descriptions meet: a flat list of layers and of marks where
// branches begin and end, with no layer types.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/nnet1/body.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/part_rules.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail::net1 {

// clang-format off
enum class role : std::uint8_t {
    other, affine, linear, sigmoid, tanh, relu, leaky_relu, softmax, block_softmax, dropout, splice,
    lstm, reversed_lstm, rnn, slice, concat, length_norm, parametric_relu, add_shift, rescale,
    copy_columns, convolutional, max_pooling, average_pooling, frame_pooling, kl_hmm, sentence_mean,
    basis_mixture,
};
// clang-format on

struct part {
    part_kind mark = part_kind::layer;
    role what = role::other;
    std::string name = {}; ///< The layer's, or the marker of the component that it is part of.
    layer_widths widths = {};
    std::vector<std::size_t> sizes = {};
    std::vector<float> settings = {}; ///< In the order of the layer's `settings()`.
    training_options training = {};
    std::vector<matrix<>> tensors = {}; ///< In the order of the layer's `parameters()`.

    bool joins = false;     ///< Whether it is the layer that closes a fork.
    bool built_in = true;   ///< If not, it is a user's, and no component stands for it.
    std::string place = {}; ///< For messages.

    // For the parts of a description.
    component* origin = nullptr;
    float boost = 1; ///< What the settings of other components have multiplied its rates by.

    [[nodiscard]] bool is_layer() const { return mark == part_kind::layer; }

    /// Layers that nnet1 lacks are told apart by their names.
    [[nodiscard]] bool is(role its_role, std::string_view its_name) const {
        return what == its_role && (what != role::other || !is_layer() || name == its_name);
    }
};

using parts = std::vector<part>;

/// Kaldi raises what a KL-HMM divides by, or takes the logarithm of, to this.
inline constexpr double least_share = 1e-20;

/// Takes the values of the gates from Kaldi's order, g i f o, to i f g o, or back.
inline matrix<> swap_gates(matrix<> values, bool to_kaldi) {
    const auto all = values.flat();
    const auto gate = static_cast<std::ptrdiff_t>(all.size() / 4);
    std::rotate(all.begin(), all.begin() + (to_kaldi ? 2 : 1) * gate, all.begin() + 3 * gate);
    return values;
}

/// From the seven arrays of one direction.
inline std::vector<matrix<>> lstm_tensors(const matrix<>* arrays) {
    return {swap_gates(arrays[0], false),
            swap_gates(arrays[1], false),
            swap_gates(arrays[2], false),
            arrays[6],
            arrays[3],
            arrays[4],
            arrays[5]};
}

inline matrix<> log_shares(const matrix<double>& counts) {
    matrix<> logs(counts.rows(), counts.columns());
    for (std::size_t state = 0; state < counts.rows(); ++state) {
        const auto row = counts.row(state);
        const double sum = std::max(std::accumulate(row.begin(), row.end(), 0.0), least_share);
        for (std::size_t i = 0; i < row.size(); ++i)
            logs(state, i) = static_cast<float>(std::log(std::max(row[i] / sum, least_share)));
    }
    return logs;
}

/// Throws unless `log_shares` would give these logarithms back.
inline matrix<double> counts_from(const matrix<>& logs) {
    matrix<double> counts(logs.rows(), logs.columns());
    for (std::size_t state = 0; state < logs.rows(); ++state) {
        double sum = 0;
        for (std::size_t i = 0; i < logs.columns(); ++i)
            if (const double share = std::exp(double{logs(state, i)}); share > 1.001 * least_share)
                sum += counts(state, i) = share;
        if (sum != 0 && std::abs(sum - 1) > 1e-4)
            fail("expected a distribution for state ", state, " of kl_hmm, found a sum of ", sum);
    }
    return counts;
}

/// Puts a layer's tensors where its component keeps them.
inline void store_tensors(const part& layer, component& to) {
    const std::vector<matrix<>>& t = layer.tensors;
    if (layer.what == role::lstm || layer.what == role::reversed_lstm) {
        const std::vector arrays{swap_gates(t[0], true),
                                 swap_gates(t[1], true),
                                 swap_gates(t[2], true),
                                 t[4],
                                 t[5],
                                 t[6],
                                 t[3]};
        to.arrays.resize(to.type == kind::blstm ? 2 * lstm_arrays : lstm_arrays);
        std::ranges::copy(arrays, &to.arrays[layer.what == role::lstm ? 0 : lstm_arrays]);
    } else if (layer.what == role::frame_pooling) {
        to.arrays.clear();
        for (std::size_t i = 2, first = 0; i < layer.sizes.size(); first += layer.sizes[i], i += 2)
            to.arrays.emplace_back(t[0].view().slice_columns(first, layer.sizes[i]));
    } else if (layer.what == role::kl_hmm) {
        if (log_shares(to.counts) != t[0]) to.counts = counts_from(t[0]);
    } else if (to.type == kind::rbm && !t.empty()) {
        to.arrays = {t[0], to.arrays[1], t[1]};
    } else if (!t.empty()) {
        to.arrays = t;
    }
}

} // namespace nnet::detail::net1
