// Turns the inputs and outputs that carry the states of recurrent layers into ports of a
// `stream_state`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/io/onnx/import/rules/linear_forms.hpp"
#include "nnet/io/onnx/ports.hpp"
#include "nnet/layer/recurrence.hpp"

namespace nnet::detail::importing {

inline bool is_recurrent(const node& one) {
    return one.kind.ends_with("lstm") || one.kind.ends_with("gru") || one.kind.ends_with("_rnn");
}

[[noreturn]] inline void refuse_node(const node& one, const std::string& reason) {
    fail(one.origin, ": ", reason);
}

/// A port names a layer by its tag until the layers have their numbers.
inline std::size_t tag_of(layer_graph& g, std::size_t id) {
    if (g[id].tag == 0) {
        node tagged = g[id];
        tagged.tag = id + 1;
        g.replace(id, tagged);
    }
    return g[id].tag;
}

inline void find_state_inputs(layer_graph& g, std::size_t id, std::vector<onnx::port>& inputs) {
    for (std::size_t column = 0; const std::size_t state : without(g[id].inputs, 0)) {
        for (const terms& all : columns_of(g, state)) {
            if (all.size() != 1 || !all[0].is_plain() || g[all[0].value].kind != "input" ||
                g[all[0].value].pixels() > 1)
                refuse_node(g[id], "its first state is computed");
            std::vector<onnx::state_column>& places = inputs[g[all[0].value].sizes[0]].state;
            places.resize(g[all[0].value].shape.width);
            if (places[all[0].column].layer != 0)
                refuse_node(g[id], "its first state is that of another too");
            places[all[0].column] = {tag_of(g, id), column++};
        }
    }
    node alone = g[id];
    alone.inputs.resize(1);
    g.replace(id, alone);
}

/// Empty unless the node has part of a cell state, which no layer gives. `layers` gains its layers.
inline std::vector<onnx::state_column> state_output(layer_graph& g, std::size_t id,
                                                    node_list& layers) {
    const std::vector<terms> columns =
        g[id].pixels() == 1 ? columns_of(g, id) : std::vector<terms>{};
    const auto is_cell = [&](const terms& all) {
        return all[0].is_plain() && g[all[0].value].kind == "last_cell";
    };
    if (std::ranges::none_of(columns, is_cell)) return {};
    std::vector<onnx::state_column> places;
    for (const terms& all : columns) {
        if (all.size() != 1 || !all[0].is_plain())
            refuse_node(g[id], "it computes with a cell state");
        const node& part = g[all[0].value];
        const bool is_last =
            part.kind == "crop" && part.sizes[1] + 1 == g.input_of(all[0].value).pixels();
        const std::size_t layer = is_last || is_cell(all) ? part.inputs[0] : all[0].value;
        if (!is_recurrent(g[layer]) || g[layer].kind.starts_with(reversed_prefix))
            refuse_node(g[id], "it gives no state that a stream has");
        places.push_back({tag_of(g, layer), all[0].column + (is_cell(all) ? part.shape.width : 0)});
        layers.push_back(layer);
    }
    return places;
}

inline void find_states(layer_graph& g, onnx::ports& ports) {
    g.tidy();
    for (std::size_t id = 0; id < g.size(); ++id)
        if (is_recurrent(g[id])) find_state_inputs(g, id, ports.inputs);
    for (const onnx::port& input : ports.inputs)
        if (std::ranges::count(input.state, 0U, &onnx::state_column::layer) > 0)
            fail("input \"", printable(input.name), "\": only a part of it is a state");

    node_list heads;
    node_list layers;
    for (onnx::port& output : ports.outputs) {
        if (!output.head) continue;
        const std::size_t id = g.outputs[*output.head];
        output.state = state_output(g, id, layers);
        output.head = output.state.empty() ? std::optional{heads.size()} : std::nullopt;
        if (output.head) heads.push_back(id);
    }
    // A layer whose state alone is wanted gets a head of its own.
    std::vector<bool> is_read(g.size());
    for (const std::size_t id : heads) is_read[id] = true;
    for (std::size_t id = g.size(); id-- > 0;) {
        if (!is_read[id] && std::ranges::count(layers, id) == 0) continue;
        if (!is_read[id]) heads.push_back(id);
        for (const std::size_t input : g[id].inputs) is_read[input] = true;
    }
    g.outputs = heads;
}

} // namespace nnet::detail::importing
