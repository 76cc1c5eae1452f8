// Spells a layer of a file as a C++ type.
#pragma once

#include <algorithm>
#include <array>
#include <iomanip>
#include <nnet/core/floats.hpp>
#include <nnet/io/architecture.hpp>
#include <nnet/io/lookup.hpp>
#include <nnet/layer/attention/attention.hpp>
#include <nnet/layer/encoding/hash_grid.hpp>
#include <nnet/layer/recurrence.hpp>
#include <nnet/layer/splice.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "image_types.hpp"
#include "names.hpp"

namespace tools {

using nnet::detail::layer_record;
using nnet::detail::text;

/// The headers besides nnet.hpp that the types so far need.
struct needs {
    bool kaldi = false;
    bool nnet2 = false;
    bool mish = false;
    bool images = false;
    bool sequences = false;
    bool transformers = false;
    bool encodings = false;
    bool tables = false;
    bool math = false;
    bool own_layers = false;
};

std::string listed(const auto& values) {
    std::string list;
    for (const auto& value : values) list += text(list.empty() ? "" : ", ", value);
    return list;
}

/// In `type`, $o stands for the output's width, $s for the sizes, $f for a splice's offsets, $v for
/// the settings, in the order of their names, $a for attention's arguments and $g for a grid's.
/// $k is a lone setting, or nothing if no literal spells it. image_types.hpp has $b, $c, $p and $r.
struct spelling {
    std::string_view name;
    std::string_view type;
};

// Those from gain on are in math.hpp, and those from conv1d on in images.hpp.
// clang-format off
inline constexpr auto spellings = std::to_array<spelling>({
    {"affine", "affine<$o>"}, {"linear", "linear<$o>"}, {"embedding", "embedding<$s>"},
    {"identity", "identity"}, {"sigmoid", "sigmoid"}, {"tanh", "tanh"}, {"relu", "relu"},
    {"leaky_relu", "leaky_relu<$v>"}, {"gelu", "gelu"}, {"silu", "silu"},
    {"elu", "elu"}, {"relu6", "relu6"}, {"hard_sigmoid", "hard_sigmoid"}, {"hard_swish", "hard_swish"},
    {"gelu_tanh", "gelu_tanh"}, {"mish", "mish"}, {"prelu", "prelu"}, {"rms_norm", "rms_norm"},
    {"softmax", "softmax"}, {"log_softmax", "log_softmax"}, {"block_softmax", "block_softmax<$s>"},
    {"class_softmax", "class_softmax<$s>"}, {"layer_norm", "layer_norm"},
    {"dropout", "dropout<$v>"}, {"plain_dropout", "dropout<$v, nnet::scaling::at_evaluation>"},
    {"lstm", "lstm<$s>"}, {"peephole_lstm", "lstm<$s, 0, nnet::peepholes::yes>"},
    {"projected_lstm", "lstm<$s>"}, {"projected_peephole_lstm", "lstm<$s, nnet::peepholes::yes>"},
    {"gru", "gru<$o>"}, {"tanh_rnn", "rnn<$o>"}, {"relu_rnn", "rnn<$o, nnet::relu>"},
    {"sigmoid_rnn", "rnn<$o, nnet::sigmoid>"}, {"splice", "splice<$f>"},
    {"padded_splice", "padded_splice<$f>"}, {"slice", "input<$o>"}, {"slice_columns", "slice_columns<$s>"},
    {"add_shift", "kaldi::nnet1::add_shift"}, {"rescale", "kaldi::nnet1::rescale"},
    {"parametric_relu", "kaldi::nnet1::parametric_relu"}, {"length_norm", "kaldi::nnet1::length_norm"},
    {"sentence_mean", "kaldi::nnet1::sentence_mean"}, {"kl_hmm", "kaldi::nnet1::kl_hmm<$o>"},
    {"copy_columns", "kaldi::nnet1::copy_columns<$s>"}, {"frame_pooling", "kaldi::nnet1::frame_pooling<$s>"},
    {"basis_mixture", "kaldi::nnet1::basis_mixture<$s>"}, {"convolutional", "kaldi::nnet1::convolutional<$s>"},
    {"max_pooling", "kaldi::nnet1::max_pooling<$s>"}, {"average_pooling", "kaldi::nnet1::average_pooling<$s>"},
    {"pnorm", "pnorm<$o, $v>"}, {"maxout", "maxout<$o>"}, {"sum_group", "sum_group<$s>"},
    {"normalise", "normalise"}, {"block_affine", "block_affine<$s>"}, {"window", "window<$s>"},
    {"soft_hinge", "kaldi::nnet2::soft_hinge"}, {"power", "kaldi::nnet2::power<$v>"},
    {"scale", "kaldi::nnet2::scale<$v>"}, {"scaled_dropout", "kaldi::nnet2::scaled_dropout<$v>"},
    {"additive_noise", "kaldi::nnet2::additive_noise<$v>"}, {"first_max", "kaldi::nnet2::first_max<$s>"},
    {"speaker_once", "kaldi::nnet2::speaker_once<$s>"}, {"scalar_prelu", "scalar_prelu"},
    {"mean_over_time", "mean_over_time"}, {"max_over_time", "max_over_time"},
    {"first_frame", "first_frame"}, {"last_frame", "last_frame"},
    {"attention", "attention<$a>"}, {"learnt_positions", "learnt_positions<$s>"},
    {"sinusoidal_positions", "sinusoidal_positions<$s>"},
    {"hash_grid", "hash_grid<$g>"}, {"frequency_encoding", "frequency_encoding<$s>"}, {"sine", "sine<$v>"},
    {"free_parameter", "free_parameter<$o>"}, {"standardise", "standardise"}, {"unstandardise", "unstandardise"},
    {"sum_over_time", "sum_over_time"},

    {"gain", "gain"}, {"shift", "shift"}, {"choose", "choose"}, {"argmax", "argmax<$s>"},
    {"as_strided", "as_strided<$s>"}, {"take", "take<$s>"}, {"batched_product", "batched_product<$s>"},
    {"math.exp", "math::exp"}, {"math.log", "math::log"}, {"math.sqrt", "math::sqrt"},
    {"math.abs", "math::abs"}, {"math.square", "math::square"}, {"math.reciprocal", "math::reciprocal"},
    {"math.sin", "math::sin"}, {"math.cos", "math::cos"}, {"math.erf", "math::erf"},
    {"math.softplus", "math::softplus"}, {"math.sign", "math::sign"}, {"math.floor", "math::floor"},
    {"math.times", "math::times<$k>"}, {"math.plus", "math::plus<$k>"},
    {"math.power", "math::power<$k>"}, {"math.at_least", "math::at_least<$k>"},
    {"math.at_most", "math::at_most<$k>"}, {"math.greater", "math::greater<$k>"},
    {"math.less", "math::less<$k>"}, {"math.equal", "math::equal<$k>"},

    {"conv1d", "conv1d<$o, $c>"}, {"transposed_conv1d", "transposed_conv1d<$o, $c>"},
    {"conv2d", "conv2d<$o, $c>"}, {"transposed_conv2d", "transposed_conv2d<$o, $c>"},
    {"max_pool", "max_pool<$p>"}, {"average_pool", "average_pool<$p>"},
    {"global_max_pool", "global_max_pool"}, {"global_average_pool", "global_average_pool"},
    {"adaptive_average_pool", "adaptive_average_pool<$s>"}, {"resize", "resize<$r>"}, {"upsample", "upsample<$r>"},
    {"reshape", "reshape<$s>"}, {"crop", "crop<$s>"}, {"pad", "pad<$b>"},
    {"flatten", "flatten"}, {"unflatten", "unflatten<$s>"},
    {"batch_norm", "batch_norm"}, {"unweighted_batch_norm", "without_weights<nnet::batch_norm>"},
    {"group_norm", "group_norm<$s>"}, {"unweighted_group_norm", "without_weights<nnet::group_norm<$s>>"},
    {"instance_norm", "instance_norm"}, {"unweighted_instance_norm", "without_weights<nnet::instance_norm>"},
    {"unweighted_layer_norm", "without_weights<nnet::layer_norm>"},
    {"unweighted_rms_norm", "without_weights<nnet::rms_norm>"},
});
// clang-format on

inline std::string attention_arguments(const layer_record& layer) {
    if (layer.sizes.size() != nnet::detail::attention_size_count)
        nnet::detail::fail(layer.name, ": expected ", nnet::detail::attention_size_count,
                           " sizes, found ", layer.sizes.size());
    const nnet::attention_options given = nnet::detail::attention_options_in(layer.sizes);
    const auto dropout = layer.settings.find("dropout");
    std::vector<std::string> options;
    const auto add = [&options](bool differs, const char* name, const auto& value) {
        if (differs) options.push_back(text('.', name, " = ", value));
    };
    add(given.causal, "causal", "true");
    add(given.window > 0, "window", given.window);
    add(given.key_value_heads != layer.sizes[0], "key_value_heads", given.key_value_heads);
    add(given.head_width > 0, "head_width", given.head_width);
    add(given.rotary > 0, "rotary", given.rotary);
    add(!given.bias, "bias", "false");
    if (dropout != layer.settings.end() && nnet::detail::is_finite(dropout->second))
        add(dropout->second != 0, "dropout", nnet::detail::real_text(dropout->second));
    add(given.cross, "cross", "true");
    add(given.masked, "masked", "true");
    return text(layer.sizes[0],
                options.empty() ? "" : text(", nnet::attention_options{", listed(options), '}'));
}

inline std::string grid_arguments(const layer_record& layer) {
    static_cast<void>(nnet::detail::grid_layer::constants(layer.sizes)); // checks them
    const nnet::grid_options given = nnet::detail::grid_options_in(layer.sizes);
    return text(layer.sizes[0], ", nnet::grid_options{.levels = ", given.levels,
                ", .features = ", given.features, ", .entries = ", given.entries,
                ", .cells = ", given.cells, ", .growth = ", std::setprecision(10), given.growth,
                given.smooth ? ", .smooth = true}" : "}");
}

inline std::string argument(char sign, const layer_record& layer) {
    if (sign == 'o') return text(layer.widths.output);
    if (sign == 's') return listed(layer.sizes);
    if (sign == 'f') return listed(nnet::offsets_in(layer.sizes));
    if (sign == 'a') return attention_arguments(layer);
    if (sign == 'g') return grid_arguments(layer);
    if (sign == 'b') return padding_arguments(layer);
    if (sign == 'c') return convolution_arguments(layer);
    if (sign == 'p') return pooling_arguments(layer);
    if (sign == 'r') return resizing_arguments(layer);
    if (const std::size_t count = layer.name == "scaled_dropout" ? 2 : 1;
        layer.settings.size() != count)
        nnet::detail::fail(layer.name, ": expected ", count, count == 1 ? " setting" : " settings",
                           ", found ", layer.settings.size());
    std::vector<std::string> values;
    for (const auto& [name, value] : layer.settings) {
        if (sign == 'k' && !nnet::detail::is_finite(value)) return {}; // loading sets it
        if (!nnet::detail::is_finite(value))
            nnet::detail::fail(layer.name, ": expected a finite setting, found ", value);
        values.push_back(nnet::detail::real_text(value));
    }
    return listed(values);
}

inline std::string own_type(const layer_record& layer) {
    return text(identifier(layer.name, "layer_"), " /* ", layer.widths.output, " outputs",
                layer.sizes.empty() ? "" : ", sizes " + listed(layer.sizes), " */");
}

inline std::string type_of(const layer_record& layer, needs& wanted) {
    using nnet::detail::reversed_prefix;
    const bool reversed = layer.name.starts_with(reversed_prefix);
    const std::string name = layer.name.substr(reversed ? reversed_prefix.size() : 0);
    const auto* const known = nnet::detail::entry_with(spellings, &spelling::name, name);
    if (known == nullptr || !may_be_built_in(layer)) {
        wanted.own_layers = true;
        return own_type(layer);
    }
    wanted.kaldi = wanted.kaldi || known->type.starts_with("kaldi::nnet1");
    wanted.nnet2 = wanted.nnet2 || known->type.starts_with("kaldi::nnet2");
    wanted.images =
        wanted.images || known >= std::ranges::find(spellings, "conv1d", &spelling::name);
    wanted.math = wanted.math || (known >= std::ranges::find(spellings, "gain", &spelling::name) &&
                                  known < std::ranges::find(spellings, "conv1d", &spelling::name));
    wanted.sequences = wanted.sequences || name.ends_with("_over_time") || name.ends_with("_frame");
    wanted.transformers =
        wanted.transformers || name == "attention" || name.ends_with("_positions");
    wanted.encodings =
        wanted.encodings || name == "hash_grid" || name == "frequency_encoding" || name == "sine";
    wanted.tables = wanted.tables || name.ends_with("standardise");
    wanted.mish = wanted.mish || name == "mish";
    std::string type = text("nnet::", known->type);
    for (std::size_t place = 0; (place = type.find('$', place)) != std::string::npos;)
        type.replace(place, 2, argument(type[place + 1], layer));
    return reversed ? "nnet::reversed<" + type + '>' : type;
}

} // namespace tools
