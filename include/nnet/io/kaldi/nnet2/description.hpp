// An nnet2 model as plain data: all that its file holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "nnet/core/context.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/transition_model.hpp"

namespace nnet::kaldi::nnet2 {

// clang-format off
enum class kind : std::uint8_t {
    // Those with statistics.
    sigmoid, tanh, relu, soft_hinge, softmax, log_softmax, normalize,
    // Others that do not train.
    pnorm, maxout, maxpooling, power, scale, sum_group, permute, fixed_linear, fixed_affine,
    fixed_scale, fixed_bias, dct, splice, splice_max, dropout, additive_noise,
    // Those that do.
    affine, affine_preconditioned, affine_online, block_affine, block_preconditioned, convolutional,
};
// clang-format on

/// Each kind uses the members that its file has, and leaves the others as they are here.
struct component {
    kind type = kind::affine;
    std::size_t inputs = 0;
    std::size_t outputs = 0;

    matrix<> weights = {};
    std::vector<float> bias = {};            ///< Of `fixed_scale`, the scales.
    std::vector<std::int32_t> integers = {}; ///< A context, the sizes of groups, or a permutation.

    float learn_rate = 0.001F; ///< For a gradient that is summed over the frames.
    bool is_gradient = false;
    float alpha = 4;
    float max_change = 0; ///< Of `affine_online`, for each frame.
    float history = 2000;
    std::size_t rank_in = 30;
    std::size_t rank_out = 80;
    std::size_t update_period = 1;

    float power = 2;
    float scale = 0; ///< Also dropout's, and the width of `additive_noise`.
    float proportion = 0.5F;
    std::size_t speaker = 0; ///< The last columns of a splice's input, which it passes on once.
    std::size_t blocks = 1;
    std::size_t size = 0; ///< Of a pool, a patch or a cosine transform.
    std::size_t step = 0;
    std::size_t stride = 0;
    std::size_t kept = 0;     ///< The outputs of each cosine transform.
    bool interleaved = false; ///< `<Reorder>` or `<AppendedConv>`.

    // What training has seen, which mixing up and `nnet-am-fix` read. Empty at first.
    std::vector<double> value_sums = {};
    std::vector<double> slope_sums = {};
    double count = 0;

    [[nodiscard]] bool has_statistics() const { return type <= kind::normalize; }
    [[nodiscard]] bool trains() const { return type >= kind::affine; }
    [[nodiscard]] bool splices() const { return type == kind::splice || type == kind::splice_max; }

    friend bool operator==(const component&, const component&) = default;
};

/// A raw net, or with a transition model a `.mdl`.
struct description {
    std::vector<component> components;
    std::optional<transition_model> transitions = std::nullopt;
    std::vector<float> priors = {}; ///< Of a `.mdl`, once they have been set.

    [[nodiscard]] std::size_t inputs() const { return components.at(0).inputs; }
    [[nodiscard]] std::size_t outputs() const {
        return components.at(components.size() - 1).outputs;
    }

    [[nodiscard]] nnet::context context() const {
        nnet::context reach;
        for (const component& c : components) {
            if (!c.splices()) continue;
            reach.left += static_cast<std::size_t>(-c.integers.at(0));
            reach.right += static_cast<std::size_t>(c.integers.back());
        }
        return reach;
    }

    friend bool operator==(const description&, const description&) = default;
};

} // namespace nnet::kaldi::nnet2
