// Shows the named inputs and outputs of a model that came from an ONNX file.
#pragma once

#include <cstddef>
#include <nnet/io/onnx/ports_record.hpp>
#include <nnet/io/tensor_file.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "names.hpp"

namespace tools {

using nnet::detail::text;

inline std::optional<nnet::onnx::ports> ports_in(const nnet::detail::tensor_file& file) {
    const auto found = file.metadata.find(nnet::detail::ports_key);
    return found == file.metadata.end() ? std::nullopt
                                        : std::optional{nnet::detail::parse_ports(found->second)};
}

/// Its name, type and shape, and the order of its axes in the network if that differs.
inline std::string port_text(const nnet::onnx::port& one) {
    std::string shape;
    std::string order;
    for (std::size_t axis = 0; const auto& [size, name] : one.shape) {
        shape += text(axis == 0 ? "" : " x ", name.empty() ? text(size) : in_ascii(name));
        if (axis < one.order.size()) order += text(axis == 0 ? "" : ", ", one.order[axis]);
        ++axis;
    }
    std::string layers;
    for (std::set<std::size_t> seen; const nnet::onnx::state_column place : one.state)
        if (seen.insert(place.layer).second) layers += text(' ', place.layer);
    return text('"', in_ascii(one.name), "\", ", nnet::detail::facts_of(one.type).name, ' ',
                shape.empty() ? "scalar" : shape,
                std::ranges::is_sorted(one.order) ? ""
                                                  : ", here with its axes in the order " + order,
                layers.empty() ? "" : ", in the stream_state of layer" + layers);
}

inline std::string port_table(const nnet::onnx::ports& all) {
    std::string lines;
    for (const nnet::onnx::port& input : all.inputs)
        lines += text("input   ", port_text(input), '\n');
    for (const nnet::onnx::port& output : all.outputs)
        lines += text("output  ", port_text(output), '\n');
    return lines + (all.longest > 0 ? text("At most ", all.longest, " frames.\n") : "");
}

/// Constants for the first column of each input, and for the head of each output.
inline std::string port_code(const nnet::onnx::ports& all) {
    std::set<std::string> used;
    const auto unique = [&used](const std::string& name) {
        std::string word = identifier(name, "port_");
        const std::string stem = word.ends_with('_') ? word : word + '_';
        for (std::size_t copy = 2; !used.insert(word).second; ++copy) word = text(stem, copy);
        return word;
    };
    std::string code =
        text("/// The first column of each, among the tokens or the reals of ",
             all.over_time ? "a frame" : "a row or a pixel", ".\nnamespace inputs {\n");
    for (const nnet::onnx::port& input : all.inputs)
        if (!input.state.empty()) code += text("// ", port_text(input), '\n');
    for (std::vector<std::size_t> firsts{0, 0}; const nnet::onnx::feed& one : all.feeds) {
        if (one.input >= all.inputs.size())
            nnet::detail::fail("the ports do not belong to this model");
        std::size_t& first = firsts[one.are_tokens ? 1 : 0];
        code += text("/// ", port_text(all.inputs[one.input]), ": ", one.width,
                     one.are_tokens ? " token" : " real", one.width == 1 ? "" : "s",
                     one.columns.empty() ? "" : text(", from its column ", one.columns[0]),
                     one.is_binary ? ", 0 or 1" : "", ".\ninline constexpr std::size_t ",
                     unique(all.inputs[one.input].name), " = ",
                     std::exchange(first, first + one.width), ";\n");
    }
    code += "} // namespace inputs\n\nnamespace outputs {\n";
    used.clear();
    for (const nnet::onnx::port& output : all.outputs)
        code += output.head ? text("/// ", port_text(output), ".\ninline constexpr nnet::head ",
                                   unique(output.name), '{', *output.head, "};\n")
                            : text("// ", port_text(output), '\n');
    return code + "} // namespace outputs\n";
}

} // namespace tools
