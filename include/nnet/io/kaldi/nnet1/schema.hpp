// What each kind of component is called in a file, and which options and arrays it has.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/lookup.hpp"

namespace nnet::detail::net1 {

using kaldi::nnet1::component, kaldi::nnet1::description, kaldi::nnet1::kind,
    kaldi::nnet1::settings;

/// How deep descriptions may nest, so that no file can exhaust the stack.
inline constexpr std::size_t max_depth = 32;

struct spelling {
    kind type;
    std::string_view marker;
};

/// The first for each kind is the one that is written.
inline constexpr auto spellings = std::to_array<spelling>({
    {kind::affine, "<AffineTransform>"},
    {kind::linear, "<LinearTransform>"},
    {kind::sigmoid, "<Sigmoid>"},
    {kind::tanh, "<Tanh>"},
    {kind::softmax, "<Softmax>"},
    {kind::hidden_softmax, "<HiddenSoftmax>"},
    {kind::length_norm, "<LengthNormComponent>"},
    {kind::block_softmax, "<BlockSoftmax>"},
    {kind::dropout, "<Dropout>"},
    {kind::parametric_relu, "<ParametricRelu>"},
    {kind::add_shift, "<AddShift>"},
    {kind::rescale, "<Rescale>"},
    {kind::splice, "<Splice>"},
    {kind::copy, "<Copy>"},
    {kind::lstm, "<LstmProjected>"},
    {kind::lstm, "<LstmProjectedStreams>"},
    {kind::blstm, "<BlstmProjected>"},
    {kind::blstm, "<BlstmProjectedStreams>"},
    {kind::recurrent, "<RecurrentComponent>"},
    {kind::convolutional, "<ConvolutionalComponent>"},
    {kind::max_pooling, "<MaxPoolingComponent>"},
    {kind::average_pooling, "<AveragePoolingComponent>"},
    {kind::frame_pooling, "<FramePoolingComponent>"},
    {kind::rbm, "<Rbm>"},
    {kind::kl_hmm, "<KlHmm>"},
    {kind::simple_sentence_averaging, "<SimpleSentenceAveragingComponent>"},
    {kind::sentence_averaging, "<SentenceAveragingComponent>"},
    {kind::parallel, "<ParallelComponent>"},
    {kind::multi_basis, "<MultiBasisComponent>"},
});

inline std::string_view marker_of(kind type) {
    const auto* const found = entry_with(spellings, &spelling::type, type);
    if (found == nullptr) fail("there is no kind of component ", static_cast<int>(type));
    return found->marker;
}

/// Ignores letter case.
inline std::optional<kind> kind_of(std::string_view marker) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    for (const spelling& known : spellings)
        if (std::ranges::equal(known.marker, marker, {}, lower, lower)) return known.type;
    return std::nullopt;
}

/// "component 2 (<Sigmoid>)", counted from 1 as in Kaldi's programs.
inline std::string title(std::size_t index, kind type) {
    return text("component ", index + 1, " (", marker_of(type), ')');
}

/// A token, and the setting that follows it.
struct field {
    std::string_view token;
    std::variant<float settings::*, std::size_t settings::*, bool settings::*> member;
};

/// In the order in which they are written.
inline std::vector<field> fields_of(kind type) {
    const field rate{"<LearnRateCoef>", &settings::learn_rate_coef};
    const field bias_rate{"<BiasLearnRateCoef>", &settings::bias_learn_rate_coef};
    const field max_norm{"<MaxNorm>", &settings::max_norm};
    const field diff_clip{"<DiffClip>", &settings::diff_clip};
    const field grad_clip{"<GradClip>", &settings::grad_clip};
    switch (type) {
    case kind::affine: return {rate, bias_rate, max_norm};
    case kind::linear:
    case kind::add_shift:
    case kind::rescale: return {rate};
    case kind::dropout: return {{"<DropoutRate>", &settings::dropout_rate}};
    case kind::parametric_relu:
        return {{"<AlphaLearnRateCoef>", &settings::alpha_learn_rate_coef},
                {"<BetaLearnRateCoef>", &settings::beta_learn_rate_coef}};
    case kind::lstm:
    case kind::blstm:
        return {{"<CellDim>", &settings::cell_dim},
                rate,
                bias_rate,
                {"<CellClip>", &settings::cell_clip},
                diff_clip,
                {"<CellDiffClip>", &settings::cell_diff_clip},
                grad_clip};
    case kind::recurrent: return {grad_clip, diff_clip, rate, bias_rate};
    case kind::convolutional:
        return {{"<PatchDim>", &settings::patch_dim},
                {"<PatchStep>", &settings::patch_step},
                {"<PatchStride>", &settings::patch_stride},
                rate,
                bias_rate,
                max_norm};
    case kind::max_pooling:
    case kind::average_pooling:
        return {{"<PoolSize>", &settings::pool_size},
                {"<PoolStep>", &settings::pool_step},
                {"<PoolStride>", &settings::pool_stride}};
    case kind::frame_pooling:
        return {
            {"<FeatureDim>", &settings::feature_dim}, rate, {"<Normalize>", &settings::normalize}};
    case kind::simple_sentence_averaging:
        return {{"<GradientBoost>", &settings::gradient_boost},
                {"<Shrinkage>", &settings::shrinkage},
                {"<OnlySumming>", &settings::only_summing}};
    case kind::multi_basis:
        return {{"<SelectorLearnRateCoef>", &settings::selector_learn_rate_coef}};
    default: return {};
    }
}

struct array_form {
    std::string name;
    shape size;
    bool is_vector = false;
};

inline array_form vector_form(const std::string& name, std::size_t length) {
    return {name, {1, length}, true};
}

inline std::vector<array_form> lstm_forms(const component& c) {
    const bool both = c.type == kind::blstm;
    const std::size_t cells = c.settings.cell_dim;
    const std::size_t outputs = both ? c.outputs / 2 : c.outputs;
    std::vector<array_form> forms;
    for (const std::string side : {both ? "forward " : "", "backward "}) {
        forms.insert(forms.end(), {{side + "input weight", {4 * cells, c.inputs}},
                                   {side + "recurrent weight", {4 * cells, outputs}},
                                   vector_form(side + "bias", 4 * cells),
                                   vector_form(side + "input peephole", cells),
                                   vector_form(side + "forget peephole", cells),
                                   vector_form(side + "output peephole", cells),
                                   {side + "projection", {outputs, cells}}});
        if (!both) break;
    }
    return forms;
}

inline std::size_t patch_count(const settings& s) {
    return 1 + (s.patch_stride - s.patch_dim) / s.patch_step;
}

/// The component has passed `check_settings`. Only its arrays know the lengths of frame pools.
inline std::vector<array_form> forms_of(const component& c) {
    const array_form weight{"weight", {c.outputs, c.inputs}};
    const array_form bias = vector_form("bias", c.outputs);
    switch (c.type) {
    case kind::affine: return {weight, bias};
    case kind::linear: return {weight};
    case kind::parametric_relu:
        return {vector_form("alpha", c.outputs), vector_form("beta", c.outputs)};
    case kind::add_shift: return {vector_form("shift", c.outputs)};
    case kind::rescale: return {vector_form("scale", c.outputs)};
    case kind::lstm:
    case kind::blstm: return lstm_forms(c);
    case kind::recurrent:
        return {{"input weight", weight.size}, {"recurrent weight", {c.outputs, c.outputs}}, bias};
    case kind::convolutional: {
        const std::size_t filters = c.outputs / patch_count(c.settings);
        const std::size_t frames = c.inputs / c.settings.patch_stride;
        return {{"filters", {filters, frames * c.settings.patch_dim}},
                vector_form("bias", filters)};
    }
    case kind::frame_pooling: {
        std::vector<array_form> forms(c.integers.size());
        for (std::size_t i = 0; i < forms.size(); ++i)
            forms[i] =
                vector_form(text("pool ", i + 1), i < c.arrays.size() ? c.arrays[i].size() : 0);
        return forms;
    }
    case kind::rbm:
        return {weight, vector_form("visible bias", c.inputs),
                vector_form("hidden bias", c.outputs)};
    default: return {};
    }
}

} // namespace nnet::detail::net1
