// Writes a model as a header with its weights as constants, for `nnet codegen --embed`.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <nnet/io/plain_model.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "embedded_weights.hpp"
#include "names.hpp"
#include "port_text.hpp"
#include "type_writer.hpp"

namespace tools {

/// The layers that <nnet/embedded.hpp> runs, besides joins, slices and those of `math`.
inline constexpr auto embeddable_names = std::to_array<std::string_view>({"affine",
                                                                          "linear",
                                                                          "block_affine",
                                                                          "embedding",
                                                                          "free_parameter",
                                                                          "identity",
                                                                          "sigmoid",
                                                                          "tanh",
                                                                          "relu",
                                                                          "leaky_relu",
                                                                          "gelu",
                                                                          "silu",
                                                                          "elu",
                                                                          "relu6",
                                                                          "hard_sigmoid",
                                                                          "hard_swish",
                                                                          "gelu_tanh",
                                                                          "mish",
                                                                          "sine",
                                                                          "prelu",
                                                                          "scalar_prelu",
                                                                          "dropout",
                                                                          "plain_dropout",
                                                                          "softmax",
                                                                          "log_softmax",
                                                                          "block_softmax",
                                                                          "layer_norm",
                                                                          "rms_norm",
                                                                          "batch_norm",
                                                                          "unweighted_layer_norm",
                                                                          "unweighted_rms_norm",
                                                                          "unweighted_batch_norm",
                                                                          "normalise",
                                                                          "standardise",
                                                                          "unstandardise",
                                                                          "lstm",
                                                                          "peephole_lstm",
                                                                          "projected_lstm",
                                                                          "projected_peephole_lstm",
                                                                          "gru",
                                                                          "tanh_rnn",
                                                                          "relu_rnn",
                                                                          "sigmoid_rnn",
                                                                          "splice",
                                                                          "padded_splice",
                                                                          "mean_over_time",
                                                                          "sum_over_time",
                                                                          "max_over_time",
                                                                          "first_frame",
                                                                          "last_frame",
                                                                          "pnorm",
                                                                          "maxout",
                                                                          "sum_group",
                                                                          "gain",
                                                                          "shift",
                                                                          "choose",
                                                                          "argmax",
                                                                          "as_strided",
                                                                          "take",
                                                                          "batched_product",
                                                                          "conv1d",
                                                                          "conv2d",
                                                                          "transposed_conv1d",
                                                                          "transposed_conv2d",
                                                                          "max_pool",
                                                                          "average_pool",
                                                                          "global_max_pool",
                                                                          "global_average_pool",
                                                                          "adaptive_average_pool",
                                                                          "resize",
                                                                          "upsample",
                                                                          "reshape",
                                                                          "crop",
                                                                          "pad",
                                                                          "flatten",
                                                                          "unflatten"});

/// Pooling over time does not, since it can give its result so far.
inline bool reads_later_frames(const detail::graph& network, std::size_t layer) {
    const nnet::sequence_needs& time = network.nodes[layer].time;
    return network.wired[layer].over_time() && time.looks_ahead && !time.pools;
}

/// Throws for the first layer that cannot be embedded.
inline void check_embeddable(const detail::plain_model& model) {
    const detail::graph& network = model.network();
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const layer_record& record = model.described().layers[layer];
        const detail::wired_layer& wired = network.wired[layer];
        if (wired.traits.joins() || wired.traits.slices) continue;
        const auto refuse = [&](const char* reason) {
            detail::fail("layer ", layer, " (", harmless(record.name),
                         ") cannot be embedded: ", reason);
        };
        needs wanted;
        type_of(record, wanted);
        if (wanted.own_layers) refuse("it is none of nnet's own layers");
        std::string_view name = record.name;
        if (name.starts_with(detail::reversed_prefix))
            name.remove_prefix(detail::reversed_prefix.size());
        if (!name.starts_with("math.") && std::ranges::count(embeddable_names, name) == 0)
            refuse("this kind of layer has no embedded form");
        if (reads_later_frames(network, layer))
            refuse("it reads later frames, and an embedded model takes one frame at a time. With "
                   "an ONNX file, --size can fix the length");
    }
}

/// Exact, whatever the compiler's rounding.
inline std::string float_literal(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if (!detail::is_finite(value)) return text("std::bit_cast<float>(std::uint32_t{", bits, "})");
    const std::uint32_t size = bits & 0x7FFF'FFFFU;
    const int exponent = static_cast<int>(size >> 23U);
    // The seventh digit from the end is the 1 before the point, which a subnormal number lacks.
    std::array<char, 8> digits{};
    std::to_chars(digits.data(), digits.data() + digits.size(),
                  ((size & 0x7F'FFFFU) | 0x80'0000U) << 1U, 16);
    std::string literal = bits == size ? "" : "-";
    if (size == 0) return literal + "0.0F";
    literal += exponent == 0 ? "0x0." : "0x1.";
    return literal + &digits[1] + 'p' + std::to_string(std::max(exponent, 1) - 127) + 'F';
}

inline std::string values_code(std::span<const float> values) {
    constexpr std::size_t in_a_line = 5;
    std::string code;
    for (std::size_t index = 0; index < values.size(); ++index)
        code += (index % in_a_line == 0 ? "\n        " : " ") + float_literal(values[index]) + ',';
    return code;
}

inline std::string tensor_code(const placed_tensor& one) {
    return text("{\"", one.name, "\", ", one.first, ", ", one.shape.rows, ", ", one.shape.columns,
                '}');
}

inline std::string layer_code(const placed_layer& layer) {
    std::vector<std::string> tensors(layer.tensors.size());
    std::ranges::transform(layer.tensors, tensors.begin(), tensor_code);
    std::vector<std::string> settings;
    settings.reserve(layer.settings.size());
    for (const auto& [name, value] : layer.settings)
        settings.push_back(text("{\"", in_ascii(name), "\", ", float_literal(value), '}'));
    std::vector<std::string> members;
    if (layer.folded) members.emplace_back(".folded = true");
    if (!tensors.empty()) members.push_back(".tensors = {{" + listed(tensors) + "}}");
    if (!settings.empty()) members.push_back(".settings = {{" + listed(settings) + "}}");
    if (layer.constants) members.push_back(".constants = " + tensor_code(*layer.constants));
    if (layer.saved_width > 0) members.push_back(text(".saved_width = ", layer.saved_width));
    return '{' + listed(members) + '}';
}

/// Where the inputs and outputs of an ONNX file lie.
inline std::string port_comments(const nnet::onnx::ports& all) {
    std::string lines = "//\n// The ONNX file's inputs and outputs:\n";
    for (std::size_t first = 0; const nnet::onnx::feed& one : all.feeds) {
        if (one.input >= all.inputs.size()) detail::fail("the ports do not belong to this model");
        lines += text("//   columns ", first, " to ", first + one.width - 1, ": ",
                      port_text(all.inputs[one.input]),
                      one.columns.empty() ? "" : "; its columns " + listed(one.columns), '\n');
        first += one.width;
    }
    for (const nnet::onnx::port& input : all.inputs)
        if (!input.state.empty()) lines += text("//   state: ", port_text(input), '\n');
    for (const nnet::onnx::port& output : all.outputs)
        lines += text("//   ", output.head ? text("head ", *output.head) : "state", ": ",
                      port_text(output), '\n');
    return lines +
           (all.longest > 0 ? text("// It holds for at most ", all.longest, " frames.\n") : "");
}

/// The header defines `embedded::NAME::model`, where NAME is made of `name`.
inline std::string embedded_header(const detail::plain_model& model, std::string_view name,
                                   const std::optional<nnet::onnx::ports>& ports = std::nullopt) {
    check_embeddable(model);
    const detail::graph& network = model.network();
    const embedded_weights weights{model};
    std::vector<std::string> shapes;
    while (shapes.size() <= network.layers.size())
        shapes.push_back(text(network.shape_of(shapes.size())));
    std::string heads;
    for (const nnet::head_info& head : network.heads)
        heads += (heads.empty() ? "" : ", and then ") + shapes[head.end_layer];
    std::string layers;
    for (std::size_t layer = 0; layer < weights.layers.size(); ++layer)
        layers += text("        ", layer_code(weights.layers[layer]), ", // ", network.title(layer),
                       '\n');
    const std::string space = "embedded::" + identifier(name, "model_");
    return text("// A model with its weights as constants, written by `nnet codegen --embed`.\n"
                "// The floats of each ",
                network.over_time ? "frame" : "example", ". Input: ", shapes[0],
                ". Output: ", heads, ".\n", ports ? port_comments(*ports) : "",
                "#pragma once\n\n#include <nnet/embedded.hpp>\n\n"
                "// clang-format off\n// NOLINTBEGIN\nnamespace ",
                space,
                " {\n\n"
                "using network = ",
                type_writer{model.described(), shapes}.whole(),
                "\n\n"
                "struct description {\n"
                "    using network = ::",
                space,
                "::network;\n"
                "    static constexpr int format = ",
                detail::embedded_format,
                ";\n\n"
                "    static constexpr nnet::detail::embedded_layer layers[] = {\n",
                layers,
                "    };\n\n"
                "    static constexpr float values[] = {",
                values_code(weights.values),
                "\n    };\n};\n\n"
                "using model = nnet::embedded_model<description>;\n\n"
                "} // namespace ",
                space, "\n// NOLINTEND\n// clang-format on\n");
}

} // namespace tools
