// An nnet1 model as plain data: what its file holds, with nothing that runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnet/core/matrix.hpp"

// NOLINTBEGIN(misc-no-recursion): components hold descriptions
namespace nnet::kaldi::nnet1 {

/// With I inputs and O outputs; the comments list a component's `arrays`.
enum class kind : std::uint8_t {
    affine, ///< weight O x I, bias
    linear, ///< weight O x I
    sigmoid,
    tanh,
    softmax,
    hidden_softmax,
    length_norm,
    block_softmax,
    dropout,
    parametric_relu, ///< alpha, beta: the slopes above and below 0
    add_shift,       ///< shift
    rescale,         ///< scale
    splice,
    copy,
    /// With C cells: input weight 4C x I, recurrent weight 4C x O, bias 4C, the peepholes of the
    /// input, forget and output gates, projection O x C. The four blocks are g, i, f, o.
    lstm,
    blstm,         ///< Those of a forward and then of a backward LSTM, each with O / 2 outputs.
    recurrent,     ///< input weight O x I, recurrent weight O x O, bias
    convolutional, ///< filters, with a row for each; bias
    max_pooling,
    average_pooling,
    frame_pooling, ///< The weights of each pool.
    rbm,           ///< weight O x I, visible bias, hidden bias
    kl_hmm,
    simple_sentence_averaging,
    sentence_averaging,
    parallel,
    multi_basis,
};

/// Every option that a file stores, with Kaldi's default. A kind uses only those that its file has.
struct settings {
    float learn_rate_coef = 1;
    float bias_learn_rate_coef = 1;
    float max_norm = 0;
    float dropout_rate = 0.5F;
    float alpha_learn_rate_coef = 0;
    float beta_learn_rate_coef = 0;
    std::size_t cell_dim = 0;
    float cell_clip = 50;
    float diff_clip = 1;
    float cell_diff_clip = 0;
    float grad_clip = 250;
    std::size_t patch_dim = 0;
    std::size_t patch_step = 0;
    std::size_t patch_stride = 0;
    std::size_t pool_size = 0;
    std::size_t pool_step = 0;
    std::size_t pool_stride = 0;
    std::size_t feature_dim = 0;
    bool normalize = false;
    bool gaussian_visible = false; ///< An RBM's units are otherwise Bernoulli.
    bool gaussian_hidden = false;
    float gradient_boost = 100;
    float shrinkage = 0;
    bool only_summing = false;
    float selector_learn_rate_coef = 1;

    friend bool operator==(const settings&, const settings&) = default;
};

/// The settings of a component whose file names none.
constexpr settings default_settings(kind type) {
    if (type == kind::recurrent) return {.diff_clip = 0, .grad_clip = 0};
    if (type == kind::frame_pooling) return {.learn_rate_coef = 0.01F};
    return {};
}

struct component;

/// Components in a row. A valid one has at least one.
struct description {
    std::vector<component> components;

    [[nodiscard]] std::size_t inputs() const;
    [[nodiscard]] std::size_t outputs() const;
    friend inline bool operator==(const description& a, const description& b);
};

struct component {
    kind type = kind::sigmoid;
    std::size_t inputs = 0;
    std::size_t outputs = 0;
    nnet1::settings settings = default_settings(type);
    /// In the file's order, which `kind` lists. A vector is one row.
    std::vector<matrix<>> arrays = {};
    /// The sizes of a softmax's blocks; the frame offsets of a splice; the columns that a copy
    /// takes, counted from 1; the first frame of each of frame pooling's pools.
    std::vector<std::int32_t> integers = {};
    matrix<double> counts = {}; ///< A KL-HMM's, O x I.
    /// The branches of a parallel component; the network that is averaged over a sentence; a
    /// selector and then its bases.
    std::vector<description> nested = {};

    friend bool operator==(const component&, const component&) = default;
};

inline std::size_t description::inputs() const {
    return components.empty() ? 0 : components.front().inputs;
}

inline std::size_t description::outputs() const {
    return components.empty() ? 0 : components.back().outputs;
}

inline bool operator==(const description& a, const description& b) {
    return a.components == b.components;
}

} // namespace nnet::kaldi::nnet1
// NOLINTEND(misc-no-recursion)
