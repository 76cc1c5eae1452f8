// The names and the fields of nnet2's components, in files and in configs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/nnet2/description.hpp"
#include "nnet/io/kaldi/words.hpp"
#include "nnet/io/lookup.hpp"

namespace nnet::detail::net2 {

using kaldi::nnet2::component;
using kaldi::nnet2::description;
using kaldi::nnet2::kind;

struct form {
    std::string_view name;
    /// The tokens in a file's order. Old files may lack those that end in "?".
    std::string_view tokens;
    /// The keys of a config. Those that end in "?" keep the value that a `component` starts with,
    /// and those with "=" have that default.
    std::string_view keys;
};

inline constexpr std::string_view statistics = "Dim ValueSum DerivSum Count";

// clang-format off
/// In the order of `kind`.
inline constexpr auto forms = std::to_array<form>({
    {"SigmoidComponent", statistics, "dim"},
    {"TanhComponent", statistics, "dim"},
    {"RectifiedLinearComponent", statistics, "dim"},
    {"SoftHingeComponent", statistics, "dim"},
    {"SoftmaxComponent", statistics, "dim"},
    {"LogSoftmaxComponent", statistics, "dim"},
    {"NormalizeComponent", statistics, "dim"},
    {"PnormComponent", "InputDim OutputDim P", "input-dim output-dim p?"},
    {"MaxoutComponent", "InputDim OutputDim", "input-dim output-dim"},
    {"MaxpoolingComponent", "InputDim OutputDim PoolSize PoolStride", "input-dim output-dim pool-size pool-stride"},
    {"PowerComponent", "InputDim OutputDim Power", "dim? input-dim? power?"},
    {"ScaleComponent", "Dim Scale", "dim scale"},
    {"SumGroupComponent", "Sizes", "sizes"},
    {"PermuteComponent", "Reorder", "dim"},
    {"FixedLinearComponent", "CuMatrix", ""},
    {"FixedAffineComponent", "LinearParams BiasParams", ""},
    {"FixedScaleComponent", "Scales", ""},
    {"FixedBiasComponent", "Bias", ""},
    {"DctComponent", "Dim DctDim Reorder DctKeepDim?", "dim dct-dim reorder dct-keep-dim?"},
    {"SpliceComponent", "InputDim Context ConstComponentDim", "input-dim const-component-dim?"},
    {"SpliceMaxComponent", "Dim Context", "dim"},
    {"DropoutComponent", "Dim DropoutScale DropoutProportion", "dim dropout-proportion? dropout-scale?"},
    {"AdditiveNoiseComponent", "Dim Stddev", "dim stddev=1"},
    {"AffineComponent", "LearningRate LinearParams BiasParams IsGradient?", ""},
    {"AffineComponentPreconditioned", "LearningRate LinearParams BiasParams Alpha MaxChange?", "alpha=0.1 max-change?"},
    {"AffineComponentPreconditionedOnline",
     "LearningRate LinearParams BiasParams RankIn RankOut UpdatePeriod? NumSamplesHistory Alpha MaxChangePerSample",
     "rank-in? rank-out? update-period? num-samples-history? alpha? max-change-per-sample=0.1"},
    {"BlockAffineComponent", "LearningRate NumBlocks LinearParams BiasParams", "num-blocks"},
    {"BlockAffineComponentPreconditioned", "LearningRate NumBlocks LinearParams BiasParams Alpha IsGradient", "num-blocks alpha?"},
    {"Convolutional1dComponent", "LearningRate PatchDim PatchStep PatchStride AppendedConv? FilterParams BiasParams IsGradient?",
     "patch-dim patch-step patch-stride appended-conv?"},
});

using member = std::variant<std::size_t component::*, float component::*, double component::*, bool component::*,
                            matrix<> component::*, std::vector<float> component::*,
                            std::vector<double> component::*, std::vector<std::int32_t> component::*>;

/// A member, and the tokens and keys that stand for it.
struct field {
    member place;
    std::string_view names;
};

inline constexpr auto fields = std::to_array<field>({
    {&component::inputs, "Dim InputDim dim input-dim"},
    {&component::outputs, "OutputDim output-dim"},
    {&component::weights, "LinearParams FilterParams CuMatrix"},
    {&component::bias, "BiasParams Bias Scales"},
    {&component::integers, "Context Sizes context sizes"},
    {&component::learn_rate, "LearningRate learning-rate"},
    {&component::is_gradient, "IsGradient"},
    {&component::alpha, "Alpha alpha"},
    {&component::max_change, "MaxChange MaxChangePerSample max-change max-change-per-sample"},
    {&component::history, "NumSamplesHistory num-samples-history"},
    {&component::rank_in, "RankIn rank-in"},
    {&component::rank_out, "RankOut rank-out"},
    {&component::update_period, "UpdatePeriod update-period"},
    {&component::power, "P Power p power"},
    {&component::scale, "Scale DropoutScale Stddev scale dropout-scale stddev"},
    {&component::proportion, "DropoutProportion dropout-proportion"},
    {&component::speaker, "ConstComponentDim const-component-dim"},
    {&component::blocks, "NumBlocks num-blocks"},
    {&component::size, "PoolSize PatchDim DctDim pool-size patch-dim dct-dim"},
    {&component::step, "PatchStep patch-step"},
    {&component::stride, "PoolStride PatchStride pool-stride patch-stride"},
    {&component::kept, "DctKeepDim dct-keep-dim"},
    {&component::interleaved, "Reorder AppendedConv reorder appended-conv"},
    {&component::value_sums, "ValueSum"},
    {&component::slope_sums, "DerivSum"},
    {&component::count, "Count"},
});
// clang-format on

inline const form& form_of(kind type) { return forms.at(static_cast<std::size_t>(type)); }

/// Nothing if no component has that name.
inline std::optional<kind> kind_named(std::string_view name) {
    const auto* const found = entry_with(forms, &form::name, name);
    if (found == nullptr) return std::nullopt;
    return static_cast<kind>(found - forms.data());
}

inline std::vector<std::string_view> words_of(std::string_view all) {
    std::vector<std::string_view> words = ark::parts_of(all, ark::spaces);
    std::erase(words, std::string_view{});
    return words;
}

/// Calls `visit(value)` with the member that a token or a key stands for.
void with_field(auto& c, std::string_view name, const auto& visit) {
    if (c.type == kind::permute && name == "Reorder") return visit(c.integers);
    for (const field& one : fields)
        if (std::ranges::count(words_of(one.names), name) > 0)
            return std::visit([&](auto place) { visit(c.*place); }, one.place);
}

/// "component 3 (TanhComponent)", for messages.
inline std::string title(std::size_t index, kind type) {
    return text("component ", index, " (", form_of(type).name, ')');
}

} // namespace nnet::detail::net2
