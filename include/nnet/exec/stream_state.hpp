// What the sequence layers of a model remember of each stream from one chunk to the next.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet {

/// What to do about a layer that reads later frames, which a chunk may not hold.
enum class look_ahead : std::uint8_t {
    refused,      ///< So any chunks give what the whole sequence gives.
    within_chunk, ///< It takes the end of each chunk for the end of the stream.
};

struct state_options {
    std::size_t streams = 1;
    nnet::look_ahead look_ahead = look_ahead::refused;
    /// The frames of each stream that a key-value cache holds, unless its layer has a window. By
    /// default, those of the network's table of positions, or else 2,048.
    std::size_t frames = 0;
};

namespace detail {

/// Its address names a backend's type.
template <class Backend>
inline char backend_tag = 0; // NOLINT(*-avoid-non-const-global-variables): constants may be merged

/// Lets a `row_info` point to the state of any backend.
struct any_stream_state {
    const char* backend_type;
};

template <class Backend>
struct state_storage {
    using scalar = typename Backend::scalar;

    shared_graph graph;
    std::size_t streams;
    std::size_t cached_frames = 0;
    mutable std::vector<Backend> sites = {};
    std::vector<typename kernels_type<Backend>::buffer> layers = {};

    /// The values that a layer has for each stream.
    [[nodiscard]] std::size_t width(std::size_t layer) const {
        const sequence_needs& needs = graph->nodes[layer].time;
        return needs.state_width +
               needs.cached_width * (needs.window > 0 ? needs.window : cached_frames);
    }

    /// Empty for a layer that has no state.
    [[nodiscard]] matrix_view<scalar> view(std::size_t layer) { return view_in(*this, layer); }
    [[nodiscard]] matrix_view<const scalar> view(std::size_t layer) const {
        return view_in(*this, layer);
    }

    [[nodiscard]] auto& kernels(std::size_t layer) const {
        return kernels_of(sites[graph->nodes[layer].site]);
    }

    void clear(auto& with, std::size_t layer, std::size_t first, std::size_t count) {
        if (view(layer).size() == 0) return;
        const auto rows = view(layer).slice_rows(first, count);
        with.map(rows.shape(), assign(rows, expr::zero));
    }

private:
    static auto view_in(auto& self, std::size_t layer) {
        const std::size_t width = self.width(layer);
        return matrix_view{width == 0 ? nullptr : self.layers[layer].data(),
                           width == 0 ? 0 : self.streams, width};
    }
};

inline std::size_t cached_frames_for(const graph& network, std::size_t wanted) {
    if (wanted > max_cached_frames)
        fail("stream_state: a cache holds at most ", max_cached_frames, " frames, found ", wanted);
    if (wanted > 0) return wanted;
    std::size_t table = max_frames;
    for (const graph_node& node : network.nodes)
        if (node.time.positions > 0) table = std::min(table, node.time.positions);
    return table == max_frames ? 2048 : std::min(table, max_cached_frames);
}

} // namespace detail

/// A value, which starts as zeros: a copy goes on from where its original was. It serves the model
/// that it was made for and any copy of it, with any workspace, tape or trainer.
template <backend Backend>
class stream_state : public detail::any_stream_state {
public:
    using scalar = typename Backend::scalar;

    /// For a frozen model, which shows no parameters.
    template <class Frozen>
        requires requires { typename Frozen::frozen_type; }
    explicit stream_state(const Frozen& frozen, const state_options& options = {})
        : stream_state{detail::inside(frozen)->model, options} {}

    template <class Model>
        requires requires(const Model& model) { model.parameters(); }
    explicit stream_state(const Model& model, const state_options& options = {})
        : stream_state{
              detail::inside(model.parameters()).graph,
              [&](std::size_t site) { return detail::inside(model.parameters()).backend_at(site); },
              options} {}

    /// For a trainer. `backend_at(site)` gives the backend of each of the model's devices.
    stream_state(detail::shared_graph layers, const auto& backend_at, const state_options& options)
        : any_stream_state{&detail::backend_tag<Backend>},
          inside_{std::move(layers), options.streams} {
        if (options.streams == 0 || options.streams > detail::max_frames)
            detail::fail("stream_state: expected 1 to ", detail::max_frames, " streams, found ",
                         options.streams);
        const detail::graph& network = graph();
        inside_.cached_frames = detail::cached_frames_for(network, options.frames);
        for (std::size_t site = 0; site < network.site_count(); ++site)
            inside_.sites.push_back(backend_at(site));
        for (std::size_t layer = 0; layer < network.nodes.size(); ++layer) {
            const sequence_needs& needs = network.nodes[layer].time;
            if (needs.looks_ahead && options.look_ahead == look_ahead::refused)
                detail::fail("stream_state: ", network.title(layer),
                             " reads later frames, so chunks would not give what a whole sequence "
                             "gives; to accept that, pass look_ahead::within_chunk");
            inside_.layers.push_back(inside_.kernels(layer).allocate(
                detail::checked_size({options.streams, inside_.width(layer)})));
        }
    }

    [[nodiscard]] std::size_t streams() const { return inside_.streams; }

    /// Makes every stream, or one, start afresh.
    void reset() { clear(0, streams()); }

    void reset(std::size_t stream) {
        if (stream >= streams())
            detail::fail("there is no stream ", stream, ": the state has streams 0 to ",
                         streams() - 1);
        clear(stream, 1);
    }

    /// A copy of a layer's state, with a row for each stream. It is empty if the layer has none.
    [[nodiscard]] matrix<scalar> get(std::size_t layer) const {
        graph().check_index(layer);
        return detail::downloaded(inside_.kernels(layer), inside_.view(layer));
    }

    /// Only for a recurrent layer, for which any values make sense.
    void set(std::size_t layer, matrix_view<const scalar> values) {
        graph().check_index(layer);
        if (!graph().nodes[layer].time.settable)
            detail::fail(graph().title(layer), " has no state that can be set");
        const auto target = inside_.view(layer);
        if (values.shape() != target.shape())
            detail::fail(graph().title(layer), ": expected a state of ", target.shape(), ", found ",
                         values.shape());
        inside_.kernels(layer).upload(target, values);
    }

private:
    friend detail::access;

    [[nodiscard]] const detail::graph& graph() const {
        if (!inside_.graph) detail::fail("the stream_state was moved from");
        return *inside_.graph;
    }

    void clear(std::size_t first, std::size_t count) {
        for (std::size_t layer = 0; layer < graph().nodes.size(); ++layer)
            inside_.clear(inside_.kernels(layer), layer, first, count);
    }

    detail::state_storage<Backend> inside_;
};

template <class Model>
    requires requires { typename Model::backend_type; }
stream_state(const Model&, const state_options& = {}) -> stream_state<typename Model::backend_type>;

} // namespace nnet
