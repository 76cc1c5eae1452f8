// Spells out the components of a description as layers and branches.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/parts.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"
#include "nnet/layer/splice.hpp"

// NOLINTBEGIN(misc-no-recursion): descriptions nest at most `max_depth` deep
namespace nnet::detail::net1 {

class expansion {
public:
    /// The parts point into `model`.
    static parts of(description& model) {
        check_description(model, 0);
        expansion all;
        all.add_network(model, "");
        return std::move(all.parts_);
    }

private:
    struct source {
        component* c;
        std::string place;
    };

    /// Kaldi takes a limit or a coefficient below 0 for none.
    static float positive(float value) { return std::max(value, 0.F); }

    void add_network(description& model, const std::string& around) {
        const std::size_t first = parts_.size();
        std::vector<component>& all = model.components;
        for (std::size_t i = 0; i < all.size(); ++i) {
            const bool fans_out = i + 1 < all.size() && feeds_every_branch(all[i], all[i + 1]);
            if (fans_out) ++i;
            const source from{&all[i], around + title(i, all[i].type)};
            if (all[i].type == kind::parallel)
                add_branches(from, all[i].nested, !fans_out);
            else
                add_component(from);
            if (all[i].type == kind::simple_sentence_averaging)
                boost(first, all[i].settings.gradient_boost);
        }
    }

    /// Whether a copy only hands its whole input to each branch of the parallel component after it.
    static bool feeds_every_branch(const component& copy, const component& next) {
        if (copy.type != kind::copy || next.type != kind::parallel) return false;
        for (std::size_t i = 0; i < copy.integers.size(); ++i)
            if (std::cmp_not_equal(copy.integers[i], i % copy.inputs + 1)) return false;
        return std::ranges::all_of(
            next.nested, [&](const description& one) { return one.inputs() == copy.inputs; });
    }

    /// Kaldi scales a gradient to speed up the layers that it reaches. Here their rates do that.
    void boost(std::size_t first, float factor) {
        for (part& layer : std::span{parts_}.subspan(first)) {
            if (layer.tensors.empty()) continue;
            layer.boost *= positive(factor);
            layer.training.rate_factor *= positive(factor);
            layer.training.bias_rate_factor *= positive(factor);
        }
    }

    void mark(part_kind which) { parts_.push_back({.mark = which}); }

    part& add(const source& from, role what, layer_widths widths) {
        return parts_.emplace_back(part{.what = what,
                                        .name = std::string{marker_of(from.c->type)},
                                        .widths = widths,
                                        .joins = what == role::concat,
                                        .place = from.place,
                                        .origin = from.c});
    }

    /// A layer that stands for the whole component.
    part& add(const source& from, role what) {
        const component& c = *from.c;
        part& layer = add(from, what, {c.inputs, c.outputs});
        layer.tensors = c.arrays;
        if (!c.arrays.empty())
            layer.training = {positive(c.settings.learn_rate_coef),
                              positive(c.settings.bias_learn_rate_coef),
                              positive(c.settings.max_norm)};
        return layer;
    }

    void add_nested(const source& from, description& inner) {
        add_network(inner,
                    text(from.place, ", network ", &inner - from.c->nested.data() + 1, ", "));
    }

    void add_branches(const source& from, std::span<description> branches, bool sliced) {
        mark(part_kind::fork);
        std::size_t outputs = 0;
        for (description& branch : branches) {
            if (sliced) add(from, role::slice, {from.c->inputs, branch.inputs()});
            add_nested(from, branch);
            mark(part_kind::branch_end);
            outputs += branch.outputs();
        }
        add(from, role::concat, {outputs, outputs});
    }

    void add_lstm(const source& from, role direction) {
        const component& c = *from.c;
        part& layer = add(from, direction);
        if (c.type == kind::blstm) layer.widths.output /= 2;
        layer.sizes = {c.settings.cell_dim, layer.widths.output};
        layer.settings = {positive(c.settings.cell_clip), positive(c.settings.diff_clip),
                          positive(c.settings.cell_diff_clip)};
        layer.tensors = lstm_tensors(&c.arrays[direction == role::lstm ? 0 : lstm_arrays]);
    }

    void add_blstm(const source& from) {
        mark(part_kind::fork);
        for (const role direction : {role::lstm, role::reversed_lstm}) {
            add_lstm(from, direction);
            mark(part_kind::branch_end);
        }
        add(from, role::concat, {from.c->outputs, from.c->outputs});
    }

    void add_frame_pooling(const source& from) {
        const component& c = *from.c;
        part& layer = add(from, role::frame_pooling);
        layer.sizes = {c.settings.feature_dim};
        std::vector<float> weights;
        for (std::size_t pool = 0; pool < c.arrays.size(); ++pool) {
            const auto own = c.arrays[pool].flat();
            layer.sizes.push_back(static_cast<std::size_t>(c.integers[pool]) + 1);
            layer.sizes.push_back(own.size());
            weights.insert(weights.end(), own.begin(), own.end());
        }
        layer.tensors = {matrix<>{matrix_view{weights}}};
        layer.training.frozen = c.settings.normalize;
    }

    void add_rbm(const source& from) {
        const component& c = *from.c;
        part& layer = add(from, role::affine);
        layer.tensors = {c.arrays[0], c.arrays[2]};
        layer.training.frozen = true;
        if (!c.settings.gaussian_hidden) add(from, role::sigmoid, {c.outputs, c.outputs});
    }

    void add_sentence_averaging(const source& from) {
        component& c = *from.c;
        mark(part_kind::fork);
        add_nested(from, c.nested[0]);
        add(from, role::sentence_mean, {c.nested[0].outputs(), c.nested[0].outputs()}).settings = {
            0, 0};
        mark(part_kind::branch_end);
        mark(part_kind::branch_end);
        add(from, role::concat, {c.outputs, c.outputs});
    }

    void add_multi_basis(const source& from) {
        component& c = *from.c;
        description& selector = c.nested[0];
        const std::size_t count = selector.outputs();
        const std::size_t joined = count * c.outputs + count;
        mark(part_kind::fork);
        add(from, role::slice, {c.inputs, c.inputs - selector.inputs()});
        add_branches(from, std::span{c.nested}.subspan(1), false);
        mark(part_kind::branch_end);
        add(from, role::slice, {c.inputs, selector.inputs()});
        const std::size_t first = parts_.size();
        add_nested(from, selector);
        boost(first, c.settings.selector_learn_rate_coef);
        mark(part_kind::branch_end);
        add(from, role::concat, {joined, joined});
        add(from, role::basis_mixture, {joined, c.outputs}).sizes = {count};
    }

    void add_component(const source& from) {
        const component& c = *from.c;
        const settings& s = c.settings;
        const std::vector<std::size_t> integers(c.integers.begin(), c.integers.end());
        const std::vector pools{s.pool_size, s.pool_step, s.pool_stride};
        switch (c.type) {
        case kind::affine: add(from, role::affine); break;
        case kind::linear: add(from, role::linear); break;
        case kind::sigmoid: add(from, role::sigmoid); break;
        case kind::tanh: add(from, role::tanh); break;
        case kind::softmax:
        case kind::hidden_softmax: add(from, role::softmax); break;
        case kind::length_norm: add(from, role::length_norm); break;
        case kind::add_shift: add(from, role::add_shift); break;
        case kind::rescale: add(from, role::rescale); break;
        case kind::block_softmax: add(from, role::block_softmax).sizes = integers; break;
        case kind::copy: add(from, role::copy_columns).sizes = integers; break;
        case kind::splice: add(from, role::splice).sizes = frame_offsets(c.integers); break;
        case kind::dropout: add(from, role::dropout).settings = {s.dropout_rate}; break;
        case kind::recurrent: add(from, role::rnn).settings = {positive(s.diff_clip)}; break;
        case kind::max_pooling: add(from, role::max_pooling).sizes = pools; break;
        case kind::average_pooling: add(from, role::average_pooling).sizes = pools; break;
        case kind::parametric_relu:
            add(from, role::parametric_relu).training = {positive(s.alpha_learn_rate_coef),
                                                         positive(s.beta_learn_rate_coef)};
            break;
        case kind::convolutional:
            add(from, role::convolutional).sizes = {c.arrays[0].rows(), s.patch_dim, s.patch_step,
                                                    s.patch_stride};
            break;
        case kind::simple_sentence_averaging:
            add(from, role::sentence_mean).settings = {s.shrinkage, s.only_summing ? 1.F : 0.F};
            break;
        case kind::kl_hmm:
            add(from, role::kl_hmm).tensors = {log_shares(c.counts)};
            parts_.back().training.frozen = true;
            break;
        case kind::lstm: add_lstm(from, role::lstm); break;
        case kind::blstm: add_blstm(from); break;
        case kind::frame_pooling: add_frame_pooling(from); break;
        case kind::rbm: add_rbm(from); break;
        case kind::sentence_averaging: add_sentence_averaging(from); break;
        case kind::multi_basis: add_multi_basis(from); break;
        case kind::parallel: break;
        }
    }

    parts parts_;
};

} // namespace nnet::detail::net1
// NOLINTEND(misc-no-recursion)
