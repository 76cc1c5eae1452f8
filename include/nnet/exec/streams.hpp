// Checks what a caller says about the streams of a batch, and puts it where kernels find it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "nnet/core/error.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/exec/stream_state.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet::detail {

template <class Backend>
auto& state_behind(any_stream_state* state) {
    if constexpr (requires { typename Backend::state_backend; }) {
        return state_behind<typename Backend::state_backend>(state);
    } else {
        if (state->backend_type != &backend_tag<Backend>)
            fail("the stream_state was made for a model on another backend");
        return inside(*static_cast<stream_state<Backend>*>(state));
    }
}

/// Throws unless the batch suits `info`. Returns the number of streams.
template <class Backend, class T>
std::size_t check_streams(const tensor_storage<Backend>& model, std::size_t rows,
                          const row_info<T>& info) {
    std::size_t streams = info.streams;
    const auto agree = [&streams](const char* what, std::size_t count) {
        if (streams == 0) streams = count;
        if (count != 0 && count != streams)
            fail(what, ": expected ", streams, " streams, found ", count);
    };
    if (info.state != nullptr) {
        const auto& state = state_behind<Backend>(info.state);
        check_same_graph(model.graph, state.graph, "stream_state");
        for (std::size_t site = 0; site < state.sites.size(); ++site)
            model.check_reader(state.graph, state.sites[site], "stream_state", site);
        agree("stream_state", state.streams);
    } else if (!info.resets.empty()) {
        fail("resets: there is no state to reset; pass a stream_state too");
    }
    agree("lengths", info.lengths.size());
    agree("resets", info.resets.size());
    streams = std::max<std::size_t>(streams, 1);
    if (!model.graph->over_time) refuse_lengths(info);
    if (model.graph->over_time && rows > max_frames)
        fail("input: a batch of sequences has at most ", max_frames, " rows, found ", rows);
    if (streams > 1 && rows % streams != 0)
        fail("input: ", rows, " rows are not a whole number of frames of ", streams, " streams");
    for (std::size_t stream = 0; stream < info.lengths.size(); ++stream)
        if (info.lengths[stream] > rows / streams)
            fail("lengths: stream ", stream, " has ", info.lengths[stream],
                 " frames, but the batch holds ", rows / streams, " of each");
    return streams;
}

template <class T>
live_counts count_live(std::size_t rows, const row_info<T>& info) {
    if (rows == 0) return {};
    if (info.lengths.empty()) return {rows, info.streams};
    const auto empty = static_cast<std::size_t>(std::ranges::count(info.lengths, 0U));
    return {sum_of(info.lengths), info.lengths.size() - empty};
}

/// Throws if a stream would pass the end of a layer's positions, or of its cache.
template <class Backend, class T>
void check_positions(pass_memory<Backend>& memory, std::size_t layer, shape frames_by_streams,
                     const row_info<T>& info) {
    const graph& network = *memory.graph;
    const sequence_needs& needs = network.nodes[layer].time;
    const auto [frames, streams] = frames_by_streams;
    const auto* const state = info.state == nullptr ? nullptr : &state_behind<Backend>(info.state);
    const bool may_fill = state != nullptr && needs.cached_width > 0 && needs.window == 0;
    std::array<T, 64> counts{};
    for (std::size_t stream = 0; stream < streams; ++stream) {
        if (state != nullptr && stream % counts.size() == 0) {
            const std::size_t count = std::min(counts.size(), streams - stream);
            state->kernels(layer).download(matrix_view{counts.data(), count, 1},
                                           state->view(layer)
                                               .slice_rows(stream, count)
                                               .slice_columns(state->width(layer) - 1, 1));
        }
        const bool is_reset = !info.resets.empty() && info.resets[stream] != 0;
        const std::size_t all =
            (is_reset ? 0 : static_cast<std::size_t>(counts[stream % counts.size()])) +
            (info.lengths.empty() ? frames : info.lengths[stream]);
        if (all > needs.positions)
            fail(network.title(layer), " has ", needs.positions, " positions, but stream ", stream,
                 " would have ", all, " frames");
        if (may_fill && all > state->cached_frames)
            fail(network.title(layer), ": its key-value cache holds ", state->cached_frames,
                 " frames, but stream ", stream, " would have ", all,
                 "; give the stream_state more frames, or the layer a window");
    }
}

/// Resets streams, and puts the lengths where kernels find them. `memory` has been entered.
template <class Backend, class T>
void begin_streams(pass_memory<Backend>& memory, std::size_t streams, std::size_t rows,
                   const row_info<T>& info) {
    const graph& network = *memory.graph;
    for (std::size_t layer = 0; layer < network.nodes.size(); ++layer)
        if (network.nodes[layer].time.positions > 0)
            check_positions(memory, layer, {rows / std::max<std::size_t>(streams, 1), streams},
                            info);
    const bool padded = rows > 0 && !info.lengths.empty();
    memory.streams = {streams, padded, info.state, count_live(rows, info)};
    for (std::size_t stream = 0; stream < info.resets.size(); ++stream)
        for (std::size_t layer = 0; info.resets[stream] != 0 && layer < memory.graph->nodes.size();
             ++layer)
            state_behind<Backend>(info.state)
                .clear(memory.sites[memory.graph->nodes[layer].site].kernels(), layer, stream, 1);
    for (std::size_t site = 0; padded && site < memory.sites.size(); ++site)
        memory.sites[site].set_lengths(info.lengths);
    if (info.state == nullptr || memory.plan.options.order == 0) return;
    for (std::size_t layer = 0; layer < network.nodes.size(); ++layer)
        if (const graph_node& node = network.nodes[layer]; node.time.recalls_state)
            memory.sites[node.site].keep_state(layer,
                                               state_behind<Backend>(info.state).view(layer));
}

} // namespace nnet::detail
