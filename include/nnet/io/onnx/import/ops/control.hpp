// Imports the operators that have subgraphs, by tracing those in line.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"

namespace nnet::detail::importing {

inline results import_if(const call& at) {
    return at.trace(at.subgraph(at.number(0) != 0 ? "then_branch" : "else_branch"), {});
}

inline results import_scan(const call& at) {
    const file_graph& body = at.subgraph("body");
    const std::size_t scanned = at.count("num_scan_inputs");
    const std::size_t carried = at.inputs.size() - std::min(scanned, at.inputs.size());
    if (scanned > at.inputs.size() || body.outputs.size() < carried)
        fail("its body does not suit its inputs");
    const auto entry = [&](const std::string& name, std::size_t which) -> std::int64_t {
        const integers all = at.list(name);
        return which < all.size() ? all[which] : 0;
    };
    const auto axis_of = [&](std::size_t which) {
        return place_in(entry("scan_input_axes", which), at.x(carried + which).rank());
    };
    const std::size_t steps = at.x(carried).shape[axis_of(0)];
    if (steps == 0) fail("it has no steps");
    check_layer_count(steps);

    tensors given = at.all_inputs();
    std::vector<tensors> collected(body.outputs.size() - carried);
    for (std::size_t step = 0; step < steps; ++step) {
        given.resize(carried);
        for (std::size_t k = 0; k < scanned; ++k)
            given.push_back(
                picked(at.x(carried + k), axis_of(k),
                       entry("scan_input_directions", k) != 0 ? steps - 1 - step : step));
        given = at.trace(body, given);
        for (std::size_t k = 0; k < collected.size(); ++k)
            collected[k].push_back(given[carried + k]);
    }
    for (std::size_t k = 0; k < collected.size(); ++k) {
        if (entry("scan_output_directions", k) != 0) std::ranges::reverse(collected[k]);
        given[carried + k] = stacked(
            at.g, collected[k], place_in(entry("scan_output_axes", k), collected[k][0].rank() + 1));
    }
    return given;
}

} // namespace nnet::detail::importing
