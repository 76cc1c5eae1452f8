// Shows a model as a table, a fusion plan or a Graphviz picture.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <nnet/exec/plan_text.hpp>
#include <nnet/io/plain_model.hpp>
#include <nnet/model/inspect.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "known_layers.hpp"
#include "names.hpp"

namespace tools {

using detail::text;

/// For a safetensors file that does not say what its network is.
inline std::string tensor_list(const detail::tensor_file& file) {
    std::size_t width = 0;
    for (const auto& [name, tensor] : file.tensors) width = std::max(width, harmless(name).size());
    std::string lines = text("A safetensors file of ", file.tensors.size(),
                             file.tensors.size() == 1 ? " tensor" : " tensors",
                             " and no network, such as a state_dict for nnet::pytorch::load.\n\n");
    for (const auto& [name, tensor] : file.tensors) {
        std::string shown = harmless(name);
        shown.resize(width + 2, ' ');
        lines += text(shown, detail::tensor_text(tensor), '\n');
    }
    return lines;
}

class model_info {
public:
    explicit model_info(const detail::plain_model& model)
        : records_{model.described().layers}, network_{model.network()} {
        for (std::size_t layer = 0; detail::layer_record & record : records_) {
            lowerings_.push_back(layer_for(record).lower);
            network_.layers[layer++].name = record.name = harmless(record.name);
        }
        for (std::size_t layer = 0, end = 0; layer < records_.size(); ++layer) {
            if (!network_.wired[layer].traits.elementwise) continue;
            lowerings_[layer] = layer < end ? nullptr : &lower_whole_chain;
            if (layer >= end)
                end = layer + detail::chain_length(network_.wired, layer, nnet::dynamic);
        }
    }

    model_info(const model_info&) = delete;
    model_info& operator=(const model_info&) = delete;
    ~model_info() = default;

    /// The plan is that of the type that `codegen` prints.
    [[nodiscard]] std::string summary() const {
        const auto about_layer = [this](std::size_t layer) {
            return settings(layer, "  ") + detail::options_text(records_[layer].training);
        };
        const bool has_own = std::ranges::any_of(records_, is_own);
        return text(
            detail::layer_table(network_, about_layer, [](nnet::head /*which*/) { return ""; }),
            "\n\n", detail::plan_writer{plan(1), detail::controls{network_}}.without_trainer(),
            has_own ? "\nLayers that are not nnet's own are shown unfused.\n" : "");
    }

    /// A box for each layer, inside a grey one where layers share a kernel.
    [[nodiscard]] std::string picture() const {
        std::string lines =
            "digraph network {\n  node [shape=box, style=filled, fillcolor=white];\n"
            "  value0 [label=\"input\", shape=ellipse];\n";
        for (std::size_t layer = 0; layer < records_.size(); ++layer) lines += box(layer);
        const detail::schedule forward = plan(0);
        for (const detail::kernel_call call : forward.calls) {
            const detail::op_node& last = forward.ops.nodes[call.node];
            const std::size_t first = call.product == detail::no_index
                                          ? last.layer
                                          : forward.ops.nodes[call.product].layer;
            if (first == last.layer && last.layer_count == 1) continue;
            lines +=
                text("  subgraph cluster", last.layer, " {\n  style=filled; color=lightgrey;\n");
            if (first != last.layer) lines += text("  value", first + 1, ";\n");
            for (std::size_t link = 0; link < last.layer_count; ++link)
                lines += text("  value", last.layer + link + 1, ";\n");
            lines += "  }\n";
        }
        for (std::size_t value = 1; const nnet::layer_info& layer : network_.layers) {
            for (const std::size_t source : layer.sources)
                lines += arrow(source, text("value", value));
            if (layer.owner + 1 != value)
                lines += text("  value", layer.owner + 1, " -> value", value,
                              " [label=\"shares\", style=dashed, constraint=false];\n");
            ++value;
        }
        for (std::size_t index = 0; const nnet::head_info& head : network_.heads) {
            lines += text("  head", index, " [label=\"",
                          network_.heads.size() == 1 ? "output" : text("head ", index),
                          "\", shape=ellipse];\n", arrow(head.end_layer, text("head", index)));
            ++index;
        }
        return lines + "}\n";
    }

private:
    /// Without kernels, one op stands for any chain of activations.
    static void lower_whole_chain(detail::op_graph& ops, std::size_t first) {
        detail::add_chain(ops, detail::op_of<detail::chain_op<false, nnet::identity>, plan_target>,
                          first, detail::chain_length(ops.network->wired, first, nnet::dynamic));
    }

    [[nodiscard]] detail::schedule plan(std::size_t order) const {
        return {detail::lower(std::make_shared<const detail::graph>(network_), lowerings_,
                              detail::basic_ops::of<plan_target>(), {}),
                {.order = order, .input_gradient = order > 0}};
    }

    /// Inside quotes, Graphviz still acts on backslashes and on HTML's entities.
    static std::string label(std::string_view lines) {
        std::string quoted = "\"";
        for (const char letter : lines) {
            if (letter == '"' || letter == '\\') quoted += '\\';
            quoted += letter == '\n' ? "\\n" : std::string{letter};
            if (letter == '&') quoted += "amp;";
        }
        return quoted + '"';
    }

    [[nodiscard]] std::string settings(std::size_t layer, std::string_view separator) const {
        std::string list;
        for (const auto& [name, value] : records_[layer].settings)
            list += text(separator, harmless(name), ' ', value);
        return list;
    }

    [[nodiscard]] std::string box(std::size_t layer) const {
        std::string lines = text(layer, ' ', records_[layer].name);
        for (const nnet::parameter& tensor : network_.layers[layer].parameters)
            lines += text('\n', harmless(tensor.name), ' ',
                          detail::shape_text(detail::stored_shape(tensor)));
        return text("  value", layer + 1, " [label=", label(lines + settings(layer, "\n")), "];\n");
    }

    [[nodiscard]] std::string arrow(std::size_t value, const std::string& to) const {
        return text("  value", value, " -> ", to, " [label=\" ", network_.shape_of(value),
                    "\"];\n");
    }

    std::vector<detail::layer_record> records_;
    detail::graph network_; ///< Its names point into the records.
    std::vector<detail::layer_lowering> lowerings_;
};

} // namespace tools
