// The ops of an attention layer, whose `emit` finds this function by its argument.
#pragma once

#include <cstddef>
#include <string_view>

#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/attention.hpp"
#include "nnet/graph/ops/product.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

template <class Target>
void add_attention(const layer_emitter<Target>& layer) {
    op_graph& ops = layer.ops();
    const attention_form form{layer.info().widths, layer.info().sizes};
    const auto value = [&](std::size_t width) { return ops.add_value_like(layer.output(), width); };
    std::size_t tensor = 0;
    const auto project = [&](operand from, operand to, std::string_view name) {
        const operand weight = layer.parameter(tensor++);
        ops.add({.kind = linear_op_of<product_op, Target>,
                 .layer = layer.layer(),
                 .inputs = {from, weight, form.bias ? layer.parameter(tensor++) : operand{}},
                 .outputs = {to},
                 .name = name,
                 .transposed = true});
        return to;
    };

    const operand x = layer.input().columns(0, form.width);
    const operand mask = layer.input().columns(form.width + form.memory_width, 1);
    const std::size_t query_width = form.query_width();
    const std::size_t stored_width = 2 * form.key_width();
    const operand projected = form.cross ? project(x, value(query_width), "q_proj")
                                         : project(x, value(query_width + stored_width), "in_proj");
    const operand stored = form.cross
                               ? project(layer.input().columns(form.width, form.memory_width),
                                         value(stored_width), "kv_proj")
                               : projected.columns(query_width, stored_width);
    const operand mixed = value(query_width);
    const operand levels = value(form.heads);
    ops.add({.kind = linear_op_of<attention_op, Target>,
             .layer = layer.layer(),
             .inputs = {projected.columns(0, query_width), stored, form.masked ? mask : operand{}},
             .outputs = {levels, mixed},
             .name = "out_proj"});
    const operand result =
        project(mixed, form.bias ? value(form.width) : layer.output(), "out_proj");
    if (form.bias)
        ops.add({.kind = linear_op_of<unseeing_rows_op, Target>,
                 .layer = layer.layer(),
                 .inputs = {result, levels},
                 .outputs = {layer.output()},
                 .name = "padding"});
}

} // namespace nnet::detail
