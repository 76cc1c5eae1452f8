// Finds the function that exports each layer.
#pragma once

#include <cstddef>
#include <map>
#include <string_view>

#include "nnet/io/layer_names.hpp"
#include "nnet/io/onnx/attention.hpp"
#include "nnet/io/onnx/encodings.hpp"
#include "nnet/io/onnx/export_context.hpp"
#include "nnet/io/onnx/formula.hpp"
#include "nnet/io/onnx/grouping_layers.hpp"
#include "nnet/io/onnx/image_layers.hpp"
#include "nnet/io/onnx/image_shapes.hpp"
#include "nnet/io/onnx/kaldi_layers.hpp"
#include "nnet/io/onnx/math_layers.hpp"
#include "nnet/io/onnx/recurrent_layers.hpp"
#include "nnet/io/onnx/row_layers.hpp"
#include "nnet/io/onnx/splices.hpp"
#include "nnet/io/onnx/time_pooling.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail::ir {

/// Of one of nnet's own layers. It is empty if there is none, as for most activations.
inline exporter exporter_named(std::string_view name) {
    // clang-format off
    static const std::map<std::string_view, exporter> all{
        {"affine", export_product},             {"linear", export_product},
        {"embedding", export_embedding},
        {"relu", as_operator("Relu")},          {"leaky_relu", export_leaky_relu},
        {"softmax", as_operator("Softmax")},    {"log_softmax", as_operator("LogSoftmax")},
        {"block_softmax", export_block_softmax}, {"class_softmax", export_class_softmax},
        {"layer_norm", export_layer_norm},      {"concat", export_concat},
        {"prelu", with_tensor("PRelu", "weight")},
        {"residual", as_operator("Sum")},       {"average", as_operator("Mean")},
        {"sum", as_operator("Sum")},            {"product", export_branch_product},
        {"lstm", export_lstm},                  {"projected_lstm", export_lstm},
        {"peephole_lstm", export_lstm},         {"projected_peephole_lstm", export_lstm},
        {"gru", gru_exporter()},                {"tanh_rnn", rnn_exporter("Tanh")},
        {"relu_rnn", rnn_exporter("Relu")},     {"sigmoid_rnn", rnn_exporter("Sigmoid")},
        {"splice", splice_exporter{true}},      {"padded_splice", splice_exporter{false}},
        {"window", export_window},              {"normalise", export_normalise},
        {"pnorm", export_pnorm},                {"maxout", export_maxout},
        {"sum_group", export_sum_group},        {"block_affine", export_block_affine},
        {"scalar_prelu", with_tensor("PRelu", "weight")},
        {"frequency_encoding", export_frequencies},

        {"mean_over_time", export_mean_over_time},  {"max_over_time", export_max_over_time},
        {"first_frame", export_first_frame},        {"last_frame", export_last_frame},
        {"attention", attention_exporter::run},     {"learnt_positions", export_learnt_positions},
        {"sinusoidal_positions", export_sinusoidal_positions},

        {"conv1d", export_convolution},         {"transposed_conv1d", export_convolution},
        {"conv2d", export_convolution},         {"transposed_conv2d", export_convolution},
        {"max_pool", export_max_pool},          {"global_max_pool", on_planes("GlobalMaxPool")},
        {"average_pool", export_average_pool},  {"global_average_pool", on_planes("GlobalAveragePool")},
        {"adaptive_average_pool", export_by_weights<global_average_pool>},
        {"resize", export_resize},              {"upsample", export_resize},
        {"flatten", export_flatten},            {"unflatten", export_unflatten},
        {"batch_norm", export_batch_norm},      {"unweighted_batch_norm", export_batch_norm},
        {"group_norm", export_group_norm},      {"unweighted_group_norm", export_group_norm},
        {"instance_norm", export_group_norm},   {"unweighted_instance_norm", export_group_norm},

        {"gain", with_tensor("Mul", "scale")},  {"shift", with_tensor("Add", "shift")},
        {"choose", export_choose},              {"as_strided", export_row_gather<strided_columns>},
        {"argmax", export_argmax},              {"take", export_row_gather<listed_runs>},
        {"reshape", export_reshape},            {"batched_product", export_batched_product},
        {"crop", export_crop},                  {"sum_over_time", export_sum_over_time},
        {"pad", export_pad},

        {"add_shift", with_tensor("Add", "shift")},     {"rescale", with_tensor("Mul", "scale")},
        {"parametric_relu", export_parametric_relu},    {"length_norm", export_length_norm},
        {"copy_columns", export_copy_columns},          {"convolutional", export_convolutional},
        {"max_pooling", export_max_pooling},            {"frame_pooling", export_frame_pooling},
        {"average_pooling", export_average_pooling},    {"kl_hmm", export_kl_hmm},
        {"basis_mixture", export_basis_mixture},        {"sentence_mean", export_sentence_mean},
        {"first_max", export_first_max},                {"speaker_once", export_speaker_once},
    };
    // clang-format on
    if (name.starts_with(reversed_prefix)) name.remove_prefix(reversed_prefix.size());
    const auto found = all.find(name);
    return found == all.end() ? exporter{} : found->second;
}

template <class Layer>
exporter exporter_for([[maybe_unused]] const Layer& layer) {
    exporter found = is_built_in<Layer> ? exporter_named(name_of<Layer>()) : exporter{};
    if constexpr (elementwise_layer<Layer> || formula_layer<Layer>)
        if (!found) found = by_formula(layer);
    return found;
}

} // namespace nnet::detail::ir
