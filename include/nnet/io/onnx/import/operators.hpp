// The operators that nnet imports, and what it honours of each. All else is refused.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "nnet/io/onnx/import/ops/attention.hpp"
#include "nnet/io/onnx/import/ops/control.hpp"
#include "nnet/io/onnx/import/ops/elementwise.hpp"
#include "nnet/io/onnx/import/ops/functions.hpp"
#include "nnet/io/onnx/import/ops/images.hpp"
#include "nnet/io/onnx/import/ops/indexing.hpp"
#include "nnet/io/onnx/import/ops/matrices.hpp"
#include "nnet/io/onnx/import/ops/recurrent.hpp"
#include "nnet/io/onnx/import/ops/reductions.hpp"
#include "nnet/io/onnx/import/ops/resize.hpp"
#include "nnet/io/onnx/import/ops/shapes.hpp"

namespace nnet::detail::importing {

struct known_operator {
    std::function<results(const call&)> import;
    std::size_t inputs = 1; ///< At most.
    /// Its attributes, between spaces. One that is followed by =a|b may have only those values.
    std::string attributes = {};
    std::size_t outputs = 1;
};

inline const std::map<std::string_view, known_operator>& known_operators() {
    constexpr std::size_t any = max_nodes;
    const auto layer = [](const char* kind) -> known_operator {
        return {[kind](const call& at) -> results { return at.apply(kind, at.x()); }};
    };
    const auto gelu = [](const call& at) -> results {
        return at.apply(at.word("approximate", "") == "tanh" ? "gelu_tanh" : "gelu", at.x());
    };
    const auto swish = [](const call& at) -> results {
        return at.multiply(at.x(), at.apply("sigmoid", at.times(at.x(), at.real("alpha", 1))));
    };
    const auto tangent = [](const call& at) -> results {
        return at.divide(at.apply("math.sin", at.x()), at.apply("math.cos", at.x()));
    };
    const auto power = [](const call& at) -> results { return at.power(at.x(), at.x(1)); };
    const auto where = [](const call& at) -> results { return at.where(at.x(), at.x(1), at.x(2)); };
    const auto product = [](const call& at) -> results {
        return matrix_product(at.g, at.x(), at.x(1));
    };
    const auto reduce = [] {
        return known_operator{import_reduce, 2, "axes keepdims noop_with_empty_axes"};
    };
    constexpr const char* window =
        "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID kernel_shape pads strides ";
    constexpr const char* cells = "activations=Sigmoid|Tanh|Relu clip "
                                  "direction=forward|reverse|bidirectional hidden_size layout ";
    // Only casts to 8-bit floats saturate or choose their rounding, and those are refused.
    constexpr const char* cast = "to saturate round_mode";
    // clang-format off
    static const std::map<std::string_view, known_operator> all{
        {"Abs", layer("math.abs")},     {"Cos", layer("math.cos")},        {"Erf", layer("math.erf")},
        {"Exp", layer("math.exp")},     {"Floor", layer("math.floor")},    {"HardSwish", layer("hard_swish")},
        {"Log", layer("math.log")},     {"Mish", layer("mish")},           {"Reciprocal", layer("math.reciprocal")},
        {"Relu", layer("relu")},        {"Sigmoid", layer("sigmoid")},     {"Sign", layer("math.sign")},
        {"Sin", layer("math.sin")},     {"Sqrt", layer("math.sqrt")},      {"Softplus", layer("math.softplus")},
        {"Tanh", layer("tanh")},        {"Tan", {tangent}},                {"Ceil", {import_ceil}},
        {"Sinh", {import_hyperbolic}},  {"Cosh", {import_hyperbolic}},     {"Asinh", {import_area}},
        {"Acosh", {import_area}},       {"Atanh", {import_area}},
        {"Atan", {import_arc}},         {"Asin", {import_arc}},            {"Acos", {import_arc}},
        {"Round", {import_round}},      {"Softsign", {import_softsign}},   {"PRelu", {import_prelu, 2}},
        {"Elu", {import_elu, 1, "alpha"}},            {"Celu", {import_elu, 1, "alpha"}},
        {"Selu", {import_elu, 1, "alpha gamma"}},     {"LeakyRelu", {import_leaky_relu, 1, "alpha"}},
        {"Swish", {swish, 1, "alpha"}},               {"Gelu", {gelu, 1, "approximate=none|tanh"}},
        {"HardSigmoid", {import_hard_sigmoid, 1, "alpha beta"}},
        {"ThresholdedRelu", {import_thresholded_relu, 1, "alpha"}},

        {"Add", {import_arithmetic, 2}},    {"Sub", {import_arithmetic, 2}},    {"Mul", {import_arithmetic, 2}},
        {"Div", {import_arithmetic, 2}},    {"Neg", {import_arithmetic}},       {"Sum", {import_arithmetic, any}},
        {"Mean", {import_arithmetic, any}}, {"Max", {import_extreme, any}},     {"Min", {import_extreme, any}},
        {"Pow", {power, 2}},                {"Mod", {import_mod, 2, "fmod"}},   {"Clip", {import_clip, 3}},
        {"Equal", {import_comparison, 2}},  {"Less", {import_comparison, 2}},   {"Greater", {import_comparison, 2}},
        {"LessOrEqual", {import_comparison, 2}},      {"GreaterOrEqual", {import_comparison, 2}},
        {"Not", {import_logic}},            {"And", {import_logic, 2}},         {"Or", {import_logic, 2}},
        {"Xor", {import_logic, 2}},         {"Where", {where, 3}},              {"IsNaN", {import_is_nan}},
        {"IsInf", {import_is_inf, 1, "detect_negative detect_positive"}},
        {"Cast", {import_cast, 1, cast}},   {"CastLike", {import_cast, 2, cast}},
        {"Identity", {import_identity}},    {"Dropout", {import_dropout, 3, "ratio seed", 2}},

        {"Constant", {import_constant, 0, "value value_float value_floats value_int value_ints"}},
        {"ConstantOfShape", {import_constant_of_shape, 1, "value"}},
        {"Range", {import_range, 3, "stash_type=1"}}, {"EyeLike", {import_eye_like, 1, "dtype k"}},
        {"Shape", {import_shape, 1, "start end"}},    {"Size", {import_shape}},
        {"Reshape", {import_reshape, 2, "allowzero"}}, {"Flatten", {import_flatten, 1, "axis"}},
        {"Squeeze", {import_squeeze, 2, "axes"}},     {"Unsqueeze", {import_unsqueeze, 2, "axes"}},
        {"Transpose", {import_transpose, 1, "perm"}}, {"Expand", {import_expand, 2}},
        {"Tile", {import_tile, 2}},
        {"DepthToSpace", {import_depth_to_space, 1, "blocksize mode=DCR|CRD"}},
        {"SpaceToDepth", {import_depth_to_space, 1, "blocksize mode=DCR|CRD"}},

        {"Concat", {import_concat, any, "axis"}},     {"Split", {import_split, 2, "axis split num_outputs", any}},
        {"Slice", {import_slice, 5}},                 {"Pad", {import_pad, 4, "mode=constant|reflect|edge|wrap"}},
        {"Gather", {import_gather, 2, "axis"}},       {"GatherElements", {import_gather_elements, 2, "axis"}},
        {"GatherND", {import_gather_nd, 2, "batch_dims"}},
        {"ScatterND", {import_scatter, 3, "reduction=none"}},
        {"ScatterElements", {import_scatter, 3, "axis reduction=none"}},
        {"Trilu", {import_trilu, 2, "upper"}},        {"OneHot", {import_one_hot, 3, "axis"}},

        {"ReduceSum", reduce()},   {"ReduceMean", reduce()},   {"ReduceMax", reduce()},       {"ReduceMin", reduce()},
        {"ReduceProd", reduce()},  {"ReduceL1", reduce()},     {"ReduceL2", reduce()},        {"ReduceSumSquare", reduce()},
        {"ReduceLogSum", reduce()}, {"ReduceLogSumExp", reduce()},
        {"ArgMax", {import_arg_extreme, 1, "axis keepdims select_last_index"}},
        {"ArgMin", {import_arg_extreme, 1, "axis keepdims select_last_index"}},
        {"TopK", {import_top_k, 2, "axis largest sorted", 2}},
        {"CumSum", {import_cumulative_sum, 2, "exclusive reverse"}},
        {"Softmax", {import_softmax, 1, "axis"}},     {"LogSoftmax", {import_softmax, 1, "axis"}},
        {"LayerNormalization", {import_layer_norm, 3, "axis epsilon stash_type=1", 3}},
        {"RMSNormalization", {import_rms_norm, 2, "axis epsilon stash_type=1"}},
        {"GroupNormalization", {import_group_norm, 3, "epsilon num_groups stash_type=1"}},
        {"InstanceNormalization", {import_group_norm, 3, "epsilon"}},
        {"BatchNormalization", {import_batch_norm, 5, "epsilon momentum training_mode"}},
        {"LpNormalization", {import_lp_norm, 1, "axis p=1|2"}},

        {"MatMul", {product, 2}},                     {"Gemm", {import_gemm, 3, "alpha beta transA transB"}},
        {"Einsum", {import_einsum, any, "equation"}},
        {"Attention", {import_attention, 4, "is_causal kv_num_heads q_num_heads scale softcap=0 softmax_precision=1 qk_matmul_output_mode=0"}},
        {"RotaryEmbedding", {import_rotary_embedding, 4, "interleaved num_heads rotary_embedding_dim"}},

        {"Conv", {import_convolution, 3, text(window, "dilations group")}},
        {"ConvTranspose", {import_convolution, 3, text(window, "dilations group output_padding output_shape")}},
        {"MaxPool", {import_pool, 1, text(window, "ceil_mode dilations storage_order=0")}},
        {"AveragePool", {import_pool, 1, text(window, "ceil_mode dilations count_include_pad")}},
        {"LRN", {import_response_norm, 1, "alpha beta bias size"}},
        {"STFT", {import_short_time_transform, 4, "onesided"}},
        {"GlobalAveragePool", {import_global_pool}},  {"GlobalMaxPool", {import_global_pool}},
        // Only the mode tf_crop_and_resize reads a region of interest or extrapolates.
        {"Resize", {import_resize, 4, "antialias=0 axes cubic_coeff_a exclude_outside extrapolation_value "
                    "keep_aspect_ratio_policy=stretch mode=nearest|linear|cubic "
                    "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil coordinate_transformation_mode="
                    "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn"}},

        {"LSTM", {import_recurrence, 8, text(cells, "input_forget"), 3}},
        {"GRU", {import_recurrence, 6, text(cells, "linear_before_reset"), 2}},
        {"RNN", {import_recurrence, 6, cells, 2}},
        {"If", {import_if, 1, "then_branch else_branch", any}},
        {"Scan", {import_scan, any, "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions", any}},
    };
    // clang-format on
    return all;
}

inline void check_attribute(const known_operator& known, const std::string& name,
                            const file_attribute& given) {
    const std::string all = text(' ', known.attributes, ' ');
    const bool is_word = name.find_first_of(" =") == std::string::npos && !name.empty();
    if (is_word && all.find(text(' ', name, ' ')) != std::string::npos) return;
    std::size_t first = all.find(text(' ', name, '='));
    if (!is_word || first == std::string::npos)
        fail("nnet does not honour its attribute \"", printable(name), '"');
    first += name.size() + 2;
    const std::string allowed = all.substr(first, all.find(' ', first) - first);
    const auto check = [&](const std::string& value) {
        if (value.find('|') != std::string::npos ||
            text('|', allowed, '|').find(text('|', value, '|')) == std::string::npos)
            fail("nnet honours only ", name, " = ", allowed, ", found ", printable(value));
    };
    std::ranges::for_each(given.words, check);
    for (const double number : given.numbers) check(text(number));
}

/// Throws for what can be refused without knowing the node's inputs.
inline const known_operator& operator_for(const file_node& source) {
    const auto found = known_operators().find(source.operation);
    if (found == known_operators().end()) fail("nnet does not have this operator");
    const known_operator& known = found->second;
    for (const auto& [name, given] : source.attributes) check_attribute(known, name, given);
    for (std::size_t input = known.inputs; input < source.inputs.size(); ++input)
        if (!source.inputs[input].empty())
            fail("nnet does not take its input \"", printable(source.inputs[input]), '"');
    for (std::size_t output = known.outputs; output < source.outputs.size(); ++output)
        if (!source.outputs[output].empty())
            fail("nnet does not give its output \"", printable(source.outputs[output]), '"');
    return known;
}

} // namespace nnet::detail::importing
