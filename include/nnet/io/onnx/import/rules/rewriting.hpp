// Applies rewrite rules to a graph. A rule replaces one node by an equal one and changes no other,
// so a rule that does not apply costs speed, and never a right result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "nnet/io/onnx/import/arrangement.hpp"

namespace nnet::detail::importing {

/// Gives whether it has replaced the node.
using rule = bool (*)(layer_graph&, std::size_t id);

/// Until none of them applies.
inline void rewrite(layer_graph& g, std::initializer_list<rule> rules) {
    for (bool changed = true; changed;) {
        g.tidy();
        changed = false;
        for (std::size_t id = 0, end = g.size(); id < end; ++id) {
            g.resolve_inputs(id);
            g.origin = g[id].origin;
            if (std::ranges::any_of(rules, [&](rule next) { return next(g, id); })) changed = true;
        }
    }
}

/// The two inputs of a sum or a product, with one of these kinds first.
inline std::optional<std::pair<std::size_t, std::size_t>>
operands_of(const layer_graph& g, std::size_t id, std::string_view join,
            std::initializer_list<std::string_view> kinds) {
    const node_list& inputs = g[id].inputs;
    if (g[id].kind != join || inputs.size() != 2) return std::nullopt;
    if (g[inputs[0]].is(kinds)) return std::pair{inputs[0], inputs[1]};
    if (g[inputs[1]].is(kinds)) return std::pair{inputs[1], inputs[0]};
    return std::nullopt;
}

} // namespace nnet::detail::importing
