// Gathers the layers and branches of a network into the components of a description.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/parts.hpp"
#include "nnet/layer/splice.hpp"

// NOLINTBEGIN(misc-no-recursion): branches nest at most `max_fork_depth` deep
namespace nnet::detail::net1 {

class contraction {
public:
    /// Throws `argument_error` for what nnet1 cannot express.
    static description of(const parts& network, std::size_t inputs) {
        description model = contraction{network}.take_sequence(inputs).body;
        name_softmaxes(model, true);
        check_description(model, 0);
        return model;
    }

private:
    struct branch {
        description body;
        std::size_t inputs;
        bool sliced = false;
        const part* only = nullptr; ///< Its layer, if that is all it has.
    };

    explicit contraction(const parts& network) : next_{network.begin()}, end_{network.end()} {}

    [[noreturn]] static void refuse(const part& layer, const char* reason) {
        fail(layer.place, ": ", reason);
    }

    /// Kaldi's `<Softmax>` leaves its derivative to the loss, so it suits only the network's end.
    static void name_softmaxes(description& model, bool ends_network) {
        for (component& c : model.components) {
            const bool last = ends_network && &c == &model.components.back();
            if (c.type == kind::softmax && !last) c.type = kind::hidden_softmax;
            for (description& inner : c.nested)
                name_softmaxes(inner, last && c.type == kind::parallel);
        }
    }

    static component repetition(std::size_t inputs, std::size_t times) {
        component copy{kind::copy, inputs, inputs * times};
        for (std::size_t i = 0; i < copy.outputs; ++i)
            copy.integers.push_back(static_cast<std::int32_t>(i % inputs + 1));
        return copy;
    }

    branch take_sequence(std::size_t inputs) {
        branch found{{}, inputs};
        if (next_->what == role::slice) found = {{}, next_++->widths.output, true};
        const auto first = next_;
        std::vector<component>& all = found.body.components;
        while (next_ != end_ && next_->mark != part_kind::branch_end) {
            if (!next_->is_layer())
                take_branches(all, all.empty() ? found.inputs : all.back().outputs);
            else if (next_->what == role::reversed_lstm && next_ == first && next_ + 1 != end_ &&
                     next_[1].mark == part_kind::branch_end)
                ++next_; // for `take_branches` to pair, or to refuse
            else
                all.push_back(component_of(*next_++));
        }
        if (next_ == first + 1) found.only = &*first;
        return found;
    }

    void take_branches(std::vector<component>& to, std::size_t inputs) {
        std::vector<branch> all;
        for (++next_; all.empty() || !closes(*next_); ++next_) all.push_back(take_sequence(inputs));
        const part& join = *next_++;
        if (join.is_layer() && join.what != role::concat)
            refuse(join, "nnet1 joins branches only side by side");
        const bool pair = join.is_layer() && all.size() == 2;
        if (pair && is_only(all[0], role::lstm) && is_only(all[1], role::reversed_lstm))
            return to.push_back(blstm(*all[0].only, *all[1].only));
        for (const branch& one : all)
            if (is_only(one, role::reversed_lstm)) component_of(*one.only);
        if (pair && averages_sentence(all[0], all[1])) {
            all[0].body.components.pop_back();
            return to.push_back({.type = kind::sentence_averaging,
                                 .inputs = inputs,
                                 .outputs = join.widths.output,
                                 .nested = {all[0].body}});
        }
        if (!all[0].sliced) to.push_back(repetition(inputs, all.size()));
        to.push_back(side_by_side(std::move(all)));
        if (next_ != end_ && next_->what == role::basis_mixture) mix(*next_++, to.back());
    }

    static bool closes(const part& next) {
        return next.mark == part_kind::split_end || (next.is_layer() && next.joins);
    }

    static bool is_only(const branch& one, role what) {
        return one.only != nullptr && one.only->what == what;
    }

    static bool averages_sentence(const branch& mean, const branch& rest) {
        const std::vector<component>& all = mean.body.components;
        return !mean.sliced && rest.body.components.empty() && all.size() > 1 &&
               all.back().type == kind::simple_sentence_averaging &&
               all.back().settings.shrinkage == 0 && !all.back().settings.only_summing;
    }

    static component side_by_side(std::vector<branch> all) {
        component c{kind::parallel};
        for (branch& one : all) {
            if (one.body.components.empty()) one.body = {{repetition(one.inputs, 1)}};
            c.inputs += one.inputs;
            c.outputs += one.body.outputs();
            c.nested.push_back(std::move(one.body));
        }
        return c;
    }

    static component blstm(const part& forward, const part& backward) {
        if (forward.sizes != backward.sizes || forward.settings != backward.settings ||
            forward.training != backward.training || forward.widths != backward.widths)
            refuse(backward, "in nnet1 both directions have the same sizes, clips and rates");
        component c = component_of(forward);
        c.type = kind::blstm;
        c.outputs *= 2;
        store_tensors(backward, c);
        return c;
    }

    /// Turns the parallel component before a mixture, of its bases and its selector, into one.
    static void mix(const part& mixture, component& c) {
        if (c.nested.size() != 2 || c.nested[0].components.size() != 2 ||
            c.nested[0].components[0].type != kind::copy ||
            c.nested[0].components[1].type != kind::parallel)
            component_of(mixture);
        std::vector<description> bases = std::move(c.nested[0].components[1].nested);
        c.nested.erase(c.nested.begin());
        std::ranges::move(bases, std::back_inserter(c.nested));
        c.type = kind::multi_basis;
        c.outputs = mixture.widths.output;
    }

    static kind kind_for(const part& layer) {
        switch (layer.what) {
        case role::affine: return kind::affine;
        case role::linear: return kind::linear;
        case role::sigmoid: return kind::sigmoid;
        case role::tanh: return kind::tanh;
        case role::relu:
        case role::leaky_relu:
        case role::parametric_relu: return kind::parametric_relu;
        case role::softmax: return kind::softmax;
        case role::block_softmax: return kind::block_softmax;
        case role::dropout: return kind::dropout;
        case role::splice: return kind::splice;
        case role::lstm: return kind::lstm;
        case role::rnn: return kind::recurrent;
        case role::length_norm: return kind::length_norm;
        case role::add_shift: return kind::add_shift;
        case role::rescale: return kind::rescale;
        case role::copy_columns: return kind::copy;
        case role::convolutional: return kind::convolutional;
        case role::max_pooling: return kind::max_pooling;
        case role::average_pooling: return kind::average_pooling;
        case role::frame_pooling: return kind::frame_pooling;
        case role::kl_hmm: return kind::kl_hmm;
        case role::sentence_mean: return kind::simple_sentence_averaging;
        case role::reversed_lstm: refuse(layer, "nnet1 has it only in a bidirectional pair");
        case role::basis_mixture:
            refuse(layer, "nnet1 has it only after a parallel of its bases and its selector");
        default: refuse(layer, "nnet1 has no such component");
        }
    }

    static void set_rates(const part& layer, component& c) {
        const training_options own =
            layer.training.frozen ? training_options{0, 0} : layer.training;
        for (const auto& [token, member] : fields_of(c.type)) {
            const auto* const real = std::get_if<float settings::*>(&member);
            if (token == "<LearnRateCoef>" || token == "<AlphaLearnRateCoef>")
                c.settings.** real = layer.tensors.empty() ? 0 : own.rate_factor;
            if (token == "<BiasLearnRateCoef>" || token == "<BetaLearnRateCoef>")
                c.settings.** real = layer.tensors.empty() ? 0 : own.bias_rate_factor;
            if (token == "<MaxNorm>") c.settings.** real = own.max_norm;
        }
    }

    static component component_of(const part& layer) {
        component c{kind_for(layer), layer.widths.input, layer.widths.output};
        settings& s = c.settings;
        const std::vector<std::size_t>& sizes = layer.sizes;
        set_rates(layer, c);
        store_tensors(layer, c);
        switch (layer.what) {
        case role::relu:
        case role::leaky_relu:
            c.arrays = {matrix<>(1, c.outputs, 1),
                        matrix<>(1, c.outputs, layer.settings.empty() ? 0 : layer.settings[0])};
            break;
        case role::block_softmax:
        case role::copy_columns:
            for (const std::size_t size : sizes)
                c.integers.push_back(static_cast<std::int32_t>(size));
            break;
        case role::splice: c.integers = offsets_in(sizes); break;
        case role::dropout: s.dropout_rate = layer.settings[0]; break;
        case role::rnn: s.diff_clip = layer.settings[0]; break;
        case role::lstm:
            s.cell_dim = sizes[0];
            s.cell_clip = layer.settings[0];
            s.diff_clip = layer.settings[1];
            s.cell_diff_clip = layer.settings[2];
            break;
        case role::convolutional:
            s.patch_dim = sizes[1];
            s.patch_step = sizes[2];
            s.patch_stride = sizes[3];
            break;
        case role::max_pooling:
        case role::average_pooling:
            s.pool_size = sizes[0];
            s.pool_step = sizes[1];
            s.pool_stride = sizes[2];
            break;
        case role::frame_pooling:
            s.feature_dim = sizes[0];
            for (std::size_t i = 1; i < sizes.size(); i += 2)
                c.integers.push_back(static_cast<std::int32_t>(sizes[i] - 1));
            break;
        case role::sentence_mean:
            s.gradient_boost = 1;
            s.shrinkage = layer.settings[0];
            s.only_summing = layer.settings[1] != 0;
            break;
        default: break;
        }
        return c;
    }

    parts::const_iterator next_;
    parts::const_iterator end_;
};

} // namespace nnet::detail::net1
// NOLINTEND(misc-no-recursion)
