// Lays out the values and gradients between layers in one block of memory, as a plan asks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/plan.hpp"

namespace nnet::detail {

struct activation_needs {
    std::size_t rows = 0;
    bool backward = false;
    bool input = false;      ///< A copy of the input, and its gradient.
    bool everything = false; ///< Even what fusion leaves in registers.
};

/// For one site. A matrix that is never stored there has no columns.
class memory_map {
public:
    struct place {
        std::size_t offset = 0;
        std::size_t columns = 0;
        std::size_t stride = 0;
        std::size_t frames = 1; ///< Its rows for each row of the input.
    };

    std::vector<place> values;
    std::vector<place> gradients;
    std::vector<place> saved;
    place term;            ///< For a term of any gradient that has several.
    place table_ids;       ///< For the tokens of all the embeddings that share a table,
    place table_slopes;    ///< and for their gradients.
    place lengths;         ///< Of the streams.
    place live_weights;    ///< Row weights, with zeros in the padding.
    std::size_t spare = 0; ///< Where the scratch memory of sequence layers starts.
    std::size_t size = 0;
    std::size_t input_room = 0; ///< From value 0 on, what the first kernel does not write.

    memory_map(const layout& network, const fusion_plan& plan, activation_needs wanted,
               std::size_t site)
        : values(plan.values.size()), gradients(plan.values.size()), saved(network.layers.size()),
          network_{&network}, rows_{wanted.rows}, site_{site} {
        if (site == 0) place_input(plan, wanted);
        for (std::size_t v = 1; v < values.size(); ++v) {
            const bool kept =
                wanted.everything || (wanted.backward && plan.values[v].kept_for_backward);
            put(values, v, kept ? lifetime::lasting : plan.values[v].forward);
            const layer_room& room = network.rooms[v - 1];
            const std::size_t width =
                std::max(room.saved_width, wanted.backward ? room.time.training_width : 0);
            if (room.site == site) own(saved[v - 1] = {0, width, width, network.frames(v)});
        }
        if (network.over_time) place_streams();
        for (std::size_t v = wanted.input ? 0 : 1; wanted.backward && v < values.size(); ++v)
            put(gradients, v, wanted.everything ? lifetime::lasting : plan.values[v].backward);
        place_copies(wanted);
        if (wanted.backward) place_sums();
        place_shared();
    }

    /// Rows start on a cache line, and are not a multiple of 1 KiB apart, which would put a
    /// column's elements into few cache sets. What callers see has no gaps.
    [[nodiscard]] place shaped(std::size_t value) const {
        const std::size_t width = network_->width(value);
        if (value == 0 || network_->wired[value - 1].ends_head) return {0, width, width};
        const std::size_t stride = round_up(width, element_alignment);
        return {0, width, stride % 256 == 0 ? stride + element_alignment : stride,
                network_->frames(value)};
    }

private:
    [[nodiscard]] std::size_t size_of(const place& matrix) const {
        return round_up(checked_size({rows_, matrix.frames * matrix.stride}), element_alignment);
    }

    void own(place& matrix) { matrix.offset = std::exchange(size, size + size_of(matrix)); }

    void put(std::vector<place>& list, std::size_t value, lifetime span) {
        if (span == lifetime::none || network_->site_of_value(value) != site_) return;
        list[value] = shaped(value);
        if (span == lifetime::lasting)
            own(list[value]);
        else
            sharing_.push_back(&list[value]);
    }

    /// An output can come back as an input only if it is as wide: see `site_memory::clear_of`.
    void place_input(const fusion_plan& plan, activation_needs wanted) {
        const auto could_return = [this](const head_info& head) {
            return head.width >= network_->width(0);
        };
        if (wanted.input || network_->gathers_input())
            put(values, 0, lifetime::lasting);
        else if (!wanted.backward && std::ranges::any_of(network_->heads, could_return))
            put(values, 0, plan.values[0].forward);
        input_room = size_of(values[0]);
    }

    void place_streams() {
        own(lengths = {0, 1, 1});
        own(live_weights = {0, 1, 1});
        spare = size;
        for (const layer_room& room : network_->rooms)
            if (room.site == site_)
                size = std::max(size, spare + round_up(room.time.spare, element_alignment));
    }

    /// Of values that are made on another site.
    void place_copies(activation_needs wanted) {
        for (std::size_t layer = 0; layer < saved.size(); ++layer) {
            const auto value = network_->reads_from_afar(layer, site_);
            if (!value || values[*value].columns > 0) continue;
            own(values[*value] = shaped(*value));
            if (wanted.backward) own(gradients[*value] = shaped(*value));
        }
    }

    void place_sums() {
        std::vector<std::size_t> tokens(saved.size());
        for (const wired_layer& layer : network_->wired) {
            if (layer.forks || (layer.source == 0 && network_->site_count() > 1))
                term.stride = std::max(term.stride, shaped(layer.source).stride *
                                                        network_->frames(layer.source));
            if (layer.traits.kind != layer_kind::lookup ||
                network_->slots_of(layer.owner)[0].users == 1)
                continue;
            tokens[layer.owner] += layer.widths.input;
            table_ids.stride = std::max(table_ids.stride, tokens[layer.owner]);
            table_slopes.stride =
                std::max(table_slopes.stride,
                         tokens[layer.owner] * (layer.widths.output / layer.widths.input));
        }
        for (place* matrix : {&term, &table_ids, &table_slopes}) own(*matrix);
    }

    /// Neighbours take turns in two buffers.
    void place_shared() {
        std::array<std::size_t, 2> sizes{};
        for (std::size_t i = 0; i < sharing_.size(); ++i)
            sizes[i % 2] = std::max(sizes[i % 2], size_of(*sharing_[i]));
        for (std::size_t i = 0; i < sharing_.size(); ++i)
            sharing_[i]->offset = size + (i % 2 == 0 ? 0 : sizes[0]);
        if (!sharing_.empty() && sharing_[0] == values.data()) input_room = sizes[0];
        size += sizes[0] + sizes[1];
        sharing_ = {};
    }

    const layout* network_;
    std::size_t rows_;
    std::size_t site_;
    std::vector<place*> sharing_;
};

} // namespace nnet::detail
