// Checks what a caller says about the streams of a batch, and brings it to the layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "nnet/core/error.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/layer/timeline.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/frame.hpp"
#include "nnet/network/stream_state.hpp"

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
        check_same_layout(model.layout, state.layout, "stream_state");
        for (std::size_t site = 0; site < state.sites.size(); ++site)
            model.check_reader(state.layout, state.sites[site], "stream_state", site);
        agree("stream_state", state.streams);
    } else if (!info.resets.empty()) {
        fail("resets: there is no state to reset; pass a stream_state too");
    }
    agree("lengths", info.lengths.size());
    agree("resets", info.resets.size());
    streams = std::max<std::size_t>(streams, 1);
    if (!model.layout->over_time) refuse_lengths(info);
    if (model.layout->over_time && rows > max_frames)
        fail("input: a batch of sequences has at most ", max_frames, " rows, found ", rows);
    if (streams > 1 && rows % streams != 0)
        fail("input: ", rows, " rows are not a whole number of frames of ", streams, " streams");
    for (std::size_t stream = 0; stream < info.lengths.size(); ++stream)
        if (info.lengths[stream] > rows / streams)
            fail("lengths: stream ", stream, " has ", info.lengths[stream],
                 " frames, but the batch holds ", rows / streams, " of each");
    return streams;
}

/// Resets streams, and puts the lengths where kernels find them. `memory` has been entered.
template <class Backend, class T>
void begin_streams(activations<Backend>& memory, std::size_t streams, std::size_t rows,
                   const row_info<T>& info) {
    const bool padded = rows > 0 && !info.lengths.empty();
    memory.streams = {streams, padded, info.state};
    for (std::size_t stream = 0; stream < info.resets.size(); ++stream)
        for (std::size_t layer = 0; info.resets[stream] != 0 && layer < memory.layout->rooms.size();
             ++layer)
            state_behind<Backend>(info.state)
                .clear(memory.sites[memory.layout->rooms[layer].site].kernels(), layer, stream, 1);
    for (std::size_t site = 0; padded && site < memory.sites.size(); ++site)
        memory.sites[site].set_lengths(info.lengths);
}

/// Without the state.
template <class Backend>
timeline<typename Backend::scalar> timeline_of(const frame<Backend>& here) {
    const stream_setup& now = here.all->streams;
    return {.streams = now.count,
            .frames = here.rows() / now.count,
            .lengths = now.padded ? here.memory().lengths(now.count).data() : nullptr,
            .spare = here.memory().spare()};
}

template <class Backend>
timeline<typename Backend::scalar> forward_timeline(const frame<Backend>& here, std::size_t layer) {
    auto time = timeline_of(here);
    if (any_stream_state* const state = here.all->streams.state)
        time.state = state_behind<Backend>(state).view(layer);
    return time;
}

/// A column of the weights, or of ones if there are none, with zeros in the padding.
template <class Backend, class T>
matrix_view<const T> live_weights(const frame<Backend>& here, matrix_view<const T> given) {
    const auto weights = here.memory().live_weights(here.rows());
    here.kernels().map(weights.shape(),
                       assign(weights, where(timeline_of(here).live(),
                                             row_weights<T>{{}, given.data()}, expr::zero)));
    return weights;
}

/// Hands a layer's parameter gradients to a sink, if that wants them.
template <class Sink>
struct gradient_taker {
    Sink* sink;
    std::span<const tensor_slot> slots;

    void operator()(std::size_t index, const auto& compute) const {
        if (sink->trains(slots[index].layer)) sink->take(slots[index], compute);
    }
};

/// One call makes the input gradient and those of the parameters, since both need the same walk.
template <bool Forks, class Backend, class Layer, class Sink>
void backward_sequence(const frame<Backend>& here, std::size_t index, const Layer& layer,
                       Sink& sink) {
    if (here.rows() == 0) return;
    const bool passes_down = here.flow().wants(here.source(index));
    const auto run = [&](const frame<Backend>& there) {
        backward_pass<Backend> pass = there.backward_pass_of(index);
        if (!passes_down) pass.input_gradient = {};
        layer.backward(pass, timeline_of(there),
                       gradient_taker<Sink>{&sink, here.network().slots_of(index)});
    };
    if (Forks && passes_down)
        here.add_input_gradient(index, run);
    else
        run(here);
}

} // namespace nnet::detail
