// Exports the layers that work on each row alone.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "nnet/io/onnx/export_context.hpp"
#include "nnet/layer/embedding.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail::ir {

inline exporter as_operator(std::string_view name) {
    return [name](const export_context& at) { return at.g(name, at.inputs); };
}

inline exported export_product(const export_context& at) {
    const value weight = at.tensor("weight");
    const value bias = at.has("bias") ? at.tensor("bias") : value{};
    if (at.row_axes().size() > 1) return at.product(at.x(), weight, bias);
    values factors{at.x(), weight};
    if (!bias.empty()) factors.push_back(bias);
    return at.g("Gemm", factors, {{"transB", 1}});
}

/// Gather would take the null token for the table's last row.
inline exported export_embedding(const export_context& at) {
    graph_builder& g = at.g;
    const value real = g("GreaterOrEqual", {g("Unsqueeze", {at.x(), g.list({-1})}), g.integer(0)});
    return at.flattened(at.zero_unless(real, g.looked_up(at.tensor("weight"), at.x(), null_token)));
}

inline exported export_leaky_relu(const export_context& at) {
    return at.g("LeakyRelu", {at.x()}, {{"alpha", at.setting("negative_slope")}});
}

/// A runtime may take the variance for the mean square less the squared mean, which cancels unless
/// the row is centred already.
inline exported export_layer_norm(const export_context& at) {
    const value centred = at.g("Sub", {at.x(), at.g.reduced("ReduceMean", at.x())});
    return at.g("LayerNormalization", {centred, at.tensor("weight"), at.tensor("bias")},
                {{"epsilon", at.setting("epsilon")}});
}

inline value softmax_in_blocks(const export_context& at, const value& logits) {
    values blocks = at.g.split(logits, at.sizes());
    for (value& block : blocks) block = at.g("Softmax", {block});
    return at.g.side_by_side(blocks);
}

inline exported export_block_softmax(const export_context& at) {
    return softmax_in_blocks(at, at.x());
}

inline exported export_class_softmax(const export_context& at) {
    graph_builder& g = at.g;
    integers class_of_word;
    for_each_block(at.sizes(), [&](const column_block& block) {
        class_of_word.insert(class_of_word.end(), block.count, to_signed(block.index));
    });
    const value classes =
        g("Softmax", {at.product(at.x(), at.tensor("class_weight"), at.tensor("class_bias"))});
    const value bias = g("Transpose", {at.tensor("bias")});
    const value words = softmax_in_blocks(at, at.product(at.x(), at.tensor("weight"), bias));
    return g("Mul", {words, g("Gather", {classes, g.list(class_of_word)}, {{"axis", -1}})});
}

inline exported export_branch_product(const export_context& at) {
    value so_far = at.x();
    for (const value& factor : std::span{at.inputs}.subspan(1))
        so_far = at.g("Mul", {so_far, factor});
    return so_far;
}

inline exported export_concat(const export_context& at) { return at.g.side_by_side(at.inputs); }

} // namespace nnet::detail::ir
