// Turns nnet2's components into layers: one for most, and two for some.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/kaldi/allowance.hpp"
#include "nnet/io/kaldi/nnet1/parts.hpp"
#include "nnet/io/kaldi/nnet1/roles.hpp"
#include "nnet/io/kaldi/nnet2/checks.hpp"
#include "nnet/io/kaldi/nnet2/layers.hpp"
#include "nnet/layer/block_affine.hpp"
#include "nnet/layer/grouping.hpp"
#include "nnet/layer/normalise.hpp"
#include "nnet/network/window.hpp"

namespace nnet::detail::net2 {

using net1::part;
using net1::parts;

/// The one matrix that does a `DctComponent`'s transforms and its reordering.
inline matrix<> cosine_matrix(const component& c) {
    const std::size_t count = c.inputs / c.size;
    const auto size = static_cast<double>(c.size);
    matrix<> all(c.outputs, c.inputs);
    for (std::size_t place = 0; place < (c.interleaved ? c.outputs : c.inputs); ++place) {
        const std::size_t block = place / c.size;
        const std::size_t column = c.interleaved ? place % c.kept * count + place / c.kept : place;
        const double angle = std::numbers::pi * (static_cast<double>(place % c.size) + 0.5) / size;
        for (std::size_t k = 0; k < c.kept; ++k)
            all(c.interleaved ? k * count + block : block * c.kept + k, column) =
                static_cast<float>(std::sqrt((k == 0 ? 1 : 2) / size) *
                                   std::cos(angle * static_cast<double>(k)));
    }
    return all;
}

class expansion {
public:
    parts layers;
    std::vector<std::size_t> last_layers; ///< For each component, the one that gives its output.
    std::size_t inputs;

    /// With `windowed`, the first layer is a window of the model's context. Rates become factors of
    /// the largest.
    expansion(const description& model, bool windowed) : inputs{model.inputs()} {
        kaldi::nnet2::check(model);
        for (const component& c : model.components)
            if (c.trains()) top_rate_ = std::max(top_rate_, c.learn_rate);
        if (const context reach = model.context(); windowed) {
            place_ = "the window of its context";
            width_ = inputs *= reach.frames();
            add<window<dynamic, dynamic>>(model.inputs(), {reach.frames(), reach.left + 1});
        }
        for (const component& c : model.components) {
            place_ = title(last_layers.size(), c.type);
            width_ = c.inputs;
            within(place_, [&] { expand(c); });
            if (!layers.back().tensors.empty()) set_rates(c);
            last_layers.push_back(layers.size() - 1);
        }
    }

private:
    using sizes = std::vector<std::size_t>;

    template <class Layer>
    part& add(std::size_t outputs, const sizes& given = {}) {
        layers.push_back({.what = net1::role_of<Layer>,
                          .name = std::string{name_of<Layer>()},
                          .widths = {std::exchange(width_, outputs), outputs},
                          .sizes = given,
                          .place = place_});
        return layers.back();
    }

    void set_rates(const component& c) {
        const float factor = c.trains() && top_rate_ > 0 ? c.learn_rate / top_rate_ : 1;
        layers.back().training = {
            .rate_factor = factor, .bias_rate_factor = factor, .frozen = !c.trains()};
    }

    static matrix<> row(const std::vector<float>& values) { return matrix<>{matrix_view{values}}; }

    void expand(const component& c) {
        namespace nnet1 = kaldi::nnet1;
        namespace nnet2 = kaldi::nnet2;
        constexpr std::size_t any = dynamic;
        const std::size_t n = c.outputs;
        // clang-format off
        switch (c.type) {
        case kind::sigmoid:        add<nnet::sigmoid>(n); break;
        case kind::tanh:           add<nnet::tanh>(n); break;
        case kind::relu:           add<relu>(n); break;
        case kind::soft_hinge:     add<nnet2::soft_hinge>(n); break;
        case kind::softmax:        add<softmax>(n); break;
        case kind::log_softmax:    add<log_softmax>(n); break;
        case kind::normalize:      add<normalise>(n); break;
        case kind::pnorm:          add<pnorm<any>>(n, {n}).settings = {c.power}; break;
        case kind::maxout:         add<maxout<any>>(n, {n}); break;
        case kind::maxpooling:     add<nnet1::max_pooling<any, any, any>>(n, {c.size, c.size, c.stride}); break;
        case kind::power:          add<nnet2::power<>>(n).settings = {c.power}; break;
        case kind::scale:          add<nnet2::scale<>>(n).settings = {c.scale}; break;
        case kind::sum_group:      add<sum_group<any>>(n, {c.integers.begin(), c.integers.end()}); break;
        case kind::permute:        add_copy(n, [&](std::size_t j) { return c.integers[j]; }); break;
        case kind::fixed_linear:   add<linear<any>>(n).tensors = {c.weights}; break;
        case kind::fixed_scale:    add<nnet1::rescale>(n).tensors = {row(c.bias)}; break;
        case kind::fixed_bias:     add<nnet1::add_shift>(n).tensors = {row(c.bias)}; break;
        case kind::dct:            add_cosines(c); break;
        case kind::dropout:        add<nnet2::scaled_dropout<>>(n).settings = {c.proportion, c.scale}; break;
        case kind::additive_noise: add<nnet2::additive_noise<>>(n).settings = {c.scale}; break;
        case kind::splice:
        case kind::splice_max:     add_splice(c); break;
        case kind::convolutional:  add_convolution(c); break;
        case kind::block_affine:
        case kind::block_preconditioned:
                                   add<block_affine<any, any>>(n, {n, c.blocks}).tensors = {c.weights, row(c.bias)}; break;
        default:                   add<affine<any>>(n).tensors = {c.weights, row(c.bias)};
        }
        // clang-format on
    }

    void add_cosines(const component& c) {
        implied_.take({c.outputs, c.inputs});
        add<linear<dynamic>>(c.outputs).tensors = {cosine_matrix(c)};
    }

    /// Column j goes to `target(j)`.
    void add_copy(std::size_t width, const auto& target) {
        sizes sources(width);
        for (std::size_t j = 0; j < width; ++j)
            sources[static_cast<std::size_t>(target(j))] = j + 1;
        add<kaldi::nnet1::copy_columns<dynamic>>(width, sources);
    }

    void add_splice(const component& c) {
        const std::size_t count = c.integers.size();
        add<splice<dynamic>>(count * c.inputs, frame_offsets(c.integers));
        if (c.type == kind::splice_max) add<kaldi::nnet2::first_max<dynamic>>(c.outputs, {count});
        if (c.speaker > 0)
            add<kaldi::nnet2::speaker_once<dynamic, dynamic>>(c.outputs, {count, c.speaker});
    }

    void add_convolution(const component& c) {
        const std::size_t channels = c.inputs / c.stride;
        if (c.interleaved) {
            implied_.take({1, c.inputs});
            add_copy(c.inputs,
                     [&](std::size_t j) { return j % channels * c.stride + j / channels; });
        }
        add<kaldi::nnet1::convolutional<dynamic, dynamic, dynamic, dynamic>>(
            c.outputs, {c.weights.rows(), c.size, c.step, c.stride})
            .tensors = {c.weights, row(c.bias)};
    }

    ark::allowance implied_{std::size_t{1} << 22U, "the limit on transforms and reorderings"};
    std::string place_;
    std::size_t width_ = 0;
    float top_rate_ = 0;
};

/// Puts a layer's tensors where its component keeps them. A cosine transform keeps none.
inline void store_tensors(const part& layer, component& to) {
    if (layer.tensors.empty() || to.type == kind::dct) return;
    const bool has_weights = to.type != kind::fixed_scale && to.type != kind::fixed_bias;
    if (has_weights) to.weights = layer.tensors[0];
    if (to.type != kind::fixed_linear)
        to.bias.assign(layer.tensors.back().flat().begin(), layer.tensors.back().flat().end());
}

} // namespace nnet::detail::net2
