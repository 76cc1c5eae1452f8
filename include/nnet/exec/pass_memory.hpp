// All that one thread needs to run a network: memory for what lies between layers, and a backend
// with scratch of its own, on each of the model's devices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/exec/memory_map.hpp"
#include "nnet/exec/schedule.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

struct any_stream_state;

template <class Backend>
struct pass_context;

/// What a batch has besides padding.
struct live_counts {
    std::size_t rows = 0;
    std::size_t streams = 0;
};

/// How the rows of the latest batch form streams.
struct stream_setup {
    std::size_t count = 1;
    bool padded = false;
    any_stream_state* state = nullptr; ///< Only forward may follow it.
    live_counts live = {};

    /// Of a value, for a batch of so many.
    [[nodiscard]] std::size_t rows(std::size_t of_batch, bool pooled) const {
        return pooled && of_batch > 0 ? count : of_batch;
    }
};

template <class Backend>
class site_memory {
public:
    using scalar = typename Backend::scalar;

    Backend backend;

    site_memory(const schedule& plan, const Backend& owner, std::size_t most_rows, std::size_t site)
        : backend{owner}, map_{plan, most_rows, site}, memory_{kernels().allocate(map_.size)} {
        const graph& network = *plan.ops.network;
        const bool backward = plan.options.order > 0;
        const std::size_t widest = network.widest();
        std::size_t rows = most_rows;
        for (std::size_t value = 0; value <= network.layers.size(); ++value)
            rows = std::max(rows, most_rows * network.rows(value));
        if (network.has_images && rows >= max_width)
            fail("a batch of ", most_rows, " images has more than ", max_width - 1, " pixels");
        const std::size_t most = backward ? std::max(rows, widest) : 0;
        kernels().reserve({std::max(rows, most), widest, std::max(widest, most)});
        if (backward) kernels().reserve_ids(most_rows * network.most_ids());
        for (std::size_t layer = 0; const graph_node& node : network.nodes) {
            if (node.constants != nullptr && node.site == site) {
                const matrix<scalar> values(node.constants(network.layers[layer]).view());
                if (values.size() > 0) keep(constants_, layer, values.view());
            }
            ++layer;
        }
    }

    [[nodiscard]] auto& kernels() { return kernels_of(backend); }

    /// An input that the first kernel will not overwrite: a copy, if it is an earlier result.
    matrix_view<const scalar> clear_of(matrix_view<const scalar> input) {
        const auto among = [&](const scalar* first, std::size_t count) {
            return !std::less{}(input.data(), first) && std::less{}(input.data(), first + count);
        };
        const auto copy = value(0, input.rows());
        if (copy.size() == 0 || !among(memory_.data(), map_.size) ||
            among(copy.data(), map_.input_room))
            return input;
        kernels().upload(copy, input);
        return copy;
    }

    // Each is empty if the schedule does not store it.
    // clang-format off
    matrix_view<scalar> value(std::size_t index, std::size_t rows)    { return view(map_.values[index], rows); }
    matrix_view<scalar> saved(std::size_t layer, std::size_t rows)    { return view(map_.saved[layer], rows); }

    matrix_view<scalar> lengths(std::size_t streams)   { return view(map_.lengths, streams); }
    matrix_view<scalar> live_weights(std::size_t rows) { return view(map_.live_weights, rows); }
    scalar* spare()                                    { return memory_.data() + map_.spare; }
    scalar* room()                                     { return room_.data(); }

    matrix_view<const scalar> constants(std::size_t layer) const { return kept(constants_, layer); }
    matrix_view<const scalar> mask(std::size_t layer) const      { return kept(masks_, layer); }
    // clang-format on

    /// The scratch memory that ops use in turn.
    void make_room(std::size_t size) {
        if (size > 0) room_ = kernels().allocate(size);
    }

    /// For backward, since forward moves the state on.
    void keep_state(std::size_t layer, matrix_view<const scalar> state) {
        keep(states_, layer, state);
    }

    matrix_view<scalar> kept_state(std::size_t layer) {
        return {states_[layer].values.data(), states_[layer].size.rows,
                states_[layer].size.columns};
    }

    /// It stands in for noise, so its zeros are put below every rate, even a rate of 0.
    void set_mask(std::size_t layer, matrix_view<const scalar> values) {
        const auto noise = keep(masks_, layer, values);
        kernels().map(noise.shape(), assign(noise, 2 * noise - 1));
    }

    /// A device gets them without a wait.
    void set_lengths(std::span<const std::size_t> given) {
        const auto convert = [given](scalar* to) {
            for (const std::size_t length : given) *to++ = static_cast<scalar>(length);
        };
        const matrix_view<scalar> row{lengths(given.size()).data(), 1, given.size()};
        if constexpr (kernels_type<Backend>::is_device) {
            staged_lengths_.resize(given.size());
            convert(staged_lengths_.data());
            kernels().map(
                row.shape(),
                assign(row, kernels().receive(matrix_view<const scalar>{staged_lengths_})));
        } else {
            convert(row.data());
        }
    }

private:
    using buffer = typename kernels_type<Backend>::buffer;

    struct layer_matrix {
        shape size = {};
        buffer values = {};
    };

    matrix_view<scalar> keep(lean_vector<layer_matrix>& list, std::size_t layer,
                             matrix_view<const scalar> values) {
        if (list.size() <= layer) list.resize(layer + 1);
        if (list[layer].size != values.shape())
            list[layer] = {values.shape(), kernels().allocate(values.size())};
        const matrix_view copy{list[layer].values.data(), values.rows(), values.columns()};
        kernels().upload(copy, values);
        return copy;
    }

    static matrix_view<const scalar> kept(const lean_vector<layer_matrix>& list,
                                          std::size_t layer) {
        if (layer >= list.size() || list[layer].size.size() == 0) return {};
        return {list[layer].values.data(), list[layer].size.rows, list[layer].size.columns};
    }

    matrix_view<scalar> view(const memory_map::place& place, std::size_t rows) {
        if (place.columns == 0) return {};
        return {memory_.data() + place.offset, place.of_batch ? place.rows : rows * place.rows,
                place.columns, place.stride};
    }

    memory_map map_;
    buffer memory_;
    buffer room_ = {};
    lean_vector<layer_matrix> constants_;
    lean_vector<layer_matrix> masks_;
    lean_vector<layer_matrix> states_;
    std::vector<scalar> staged_lengths_;
};

template <class Backend>
struct pass_memory {
    shared_graph graph;
    schedule plan;
    std::size_t most_rows;
    std::vector<site_memory<Backend>> sites;
    stream_setup streams = {};
    std::shared_ptr<void> guests = guests_for(most_rows); ///< See `op_graph::make_guests`.

    /// `home` stands in for the model's own backend. Heads on other devices keep theirs.
    pass_memory(const tensor_storage<Backend>& model, const Backend& home, schedule planned,
                std::size_t rows)
        : graph{planned.ops.network}, plan{std::move(planned)}, most_rows{rows},
          sites{sites_for(model, home, rows)} {}

    /// Nothing of the last pass is left.
    void resize(const tensor_storage<Backend>& model, std::size_t rows) {
        sites = sites_for(model, backend(), rows);
        guests = guests_for(rows);
        most_rows = rows;
        streams = {};
    }

    [[nodiscard]] Backend& backend() { return sites.front().backend; }
    [[nodiscard]] const Backend& backend() const { return sites.front().backend; }

    /// It is empty if the schedule does not store the value.
    [[nodiscard]] matrix_view<typename Backend::scalar> value(std::size_t index, std::size_t rows) {
        return sites[plan.ops.values[index].site].value(index, rows);
    }

    /// Brackets one call from the user.
    [[nodiscard]] auto enter() {
        for (std::size_t site = 1; site < sites.size(); ++site)
            static_cast<void>(sites[site].kernels().enter());
        auto& home = sites.front().kernels();
        return home.enter();
    }

    /// Throws unless this was made for a model like that one, on its devices.
    void check_serves(const tensor_storage<Backend>& model, std::string_view what) const {
        if (sites.empty()) fail("the model or the ", what, " was moved from");
        for (std::size_t site = 0; site < sites.size(); ++site) {
            if (plan.options.order > 0 || site > 0)
                model.check_part(graph, sites[site].backend, what, site);
            else
                model.check_reader(graph, sites[site].backend, what, site);
        }
        // The schedule holds the kernels of the layers' types.
        for (std::size_t layer = 0; graph != model.graph && layer < graph->nodes.size(); ++layer)
            if (graph->nodes[layer].type != model.graph->nodes[layer].type)
                fail("the ", what, " was made for a model with another type of ",
                     graph->title(layer));
    }

private:
    [[nodiscard]] std::shared_ptr<void> guests_for(std::size_t rows) const {
        const auto make = plan.ops.make_guests;
        return make == nullptr ? nullptr : make(plan.ops, &backend(), rows);
    }

    [[nodiscard]] std::vector<site_memory<Backend>>
    sites_for(const tensor_storage<Backend>& model, const Backend& home, std::size_t rows) const {
        std::vector<site_memory<Backend>> all;
        all.reserve(graph->site_count());
        for (std::size_t site = 0; site < graph->site_count(); ++site) {
            auto& made =
                all.emplace_back(plan, site == 0 ? home : model.backend_at(site), rows, site);
            std::size_t threads = 1; // NOLINT(misc-const-correctness): on the host
            if constexpr (!kernels_type<Backend>::is_device) threads = made.kernels().threads();
            made.make_room(room_for(site, rows, threads));
        }
        return all;
    }

    [[nodiscard]] std::size_t room_for(std::size_t site, std::size_t rows,
                                       std::size_t threads) const {
        std::size_t most = 0;
        for (const kernel_call call : plan.calls) {
            const op_node& node =
                plan.ops.nodes[call.product != no_index ? call.product : call.node];
            if (const auto room = compiled_for<pass_context<Backend>>(node).room;
                room != nullptr && node.site == site)
                most = std::max(most, room(plan.ops, node, rows, threads));
        }
        return most;
    }
};

} // namespace nnet::detail
