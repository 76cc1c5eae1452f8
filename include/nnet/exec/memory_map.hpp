// Lays out the values of a schedule in one block of memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/exec/buffer_pool.hpp"
#include "nnet/exec/liveness.hpp"
#include "nnet/exec/schedule.hpp"
#include "nnet/graph/graph.hpp"

namespace nnet::detail {

/// For one site. A matrix that is never stored there has no columns.
class memory_map {
public:
    struct place {
        std::size_t offset = 0;
        std::size_t columns = 0;
        std::size_t stride = 0;
        std::size_t rows = 1;  ///< For each row of the input,
        bool of_batch = false; ///< or for all of them.
    };

    lean_vector<place> values;
    lean_vector<place> saved; ///< For each layer that runs its own passes.
    place lengths;            ///< Of the streams.
    place live_weights;       ///< Row weights, with zeros in the padding.
    std::size_t spare = 0;    ///< Where the scratch memory of sequence layers starts.
    std::size_t size = 0;
    std::size_t input_room = 0; ///< The size of value 0's buffer.

    [[NNET_NOINLINE]] memory_map(const schedule& plan, std::size_t rows, std::size_t site)
        : values(plan.ops.values.size()), saved(plan.ops.network->layers.size()), rows_{rows} {
        const graph& network = *plan.ops.network;
        for (std::size_t layer = 0; layer < saved.size(); ++layer) {
            const graph_node& node = network.nodes[layer];
            const std::size_t width =
                std::max(node.saved_width, plan.options.order > 0 ? node.time.training_width : 0);
            if (node.site == site) own(saved[layer] = {0, width, width, network.rows(layer + 1)});
        }
        if (network.over_time) {
            own(lengths = {0, 1, 1});
            own(live_weights = {0, 1, 1});
        }
        place_spare(network, site);
        place_in_pool(plan, site);
    }

private:
    [[nodiscard]] std::size_t size_of(const place& matrix) const {
        const std::size_t each = checked_size({matrix.rows, matrix.stride});
        return round_up(checked_size({matrix.of_batch ? 1 : rows_, each}), element_alignment);
    }

    void own(place& matrix) {
        matrix.offset = std::exchange(size, checked_sum(size, size_of(matrix)));
    }

    void place_spare(const graph& network, std::size_t site) {
        spare = size;
        for (const graph_node& node : network.nodes)
            if (node.site == site)
                size = std::max(size, spare + round_up(node.time.spare, element_alignment));
    }

    /// Kernels read the caller's rows where they lie, unless those need a copy. In inference, an
    /// output may come back as the input: see `site_memory::clear_of`.
    static live_range input_range(const schedule& plan, live_range reads) {
        const graph& network = *plan.ops.network;
        if (plan.options.copies_input || network.gathers_input() || network.input_image.is_image())
            return live_range::always();
        const bool may_be_output = std::ranges::any_of(network.heads, [&](const head_info& head) {
            return head.width >= network.input_width;
        });
        return plan.options.order == 0 && may_be_output ? reads : live_range{};
    }

    /// Each buffer is used again after its last reader.
    void place_in_pool(const schedule& plan, std::size_t site) {
        lean_vector<live_range> live = liveness{plan}.values;
        live[0] = input_range(plan, live[0]);
        // Lists of the values that each call is the first to write. Time 0 has all the others.
        std::vector<std::size_t> first_at(plan.calls.size() + 2, no_index);
        std::vector<std::size_t> next(live.size());
        for (std::size_t value = live.size(); value-- > 0;) {
            if (!live[value].is_stored || plan.ops.values[value].site != site ||
                !plan.ops.in_workspace(plan.ops.whole(value)))
                continue;
            if (live[value].first >= first_at.size()) live[value].first = 0;
            next[value] = std::exchange(first_at[live[value].first], value);
        }

        // Until the pool is complete, an offset holds the number of a buffer.
        buffer_pool pool;
        for (const std::size_t first : first_at)
            for (std::size_t value = first; value != no_index; value = next[value])
                values[value] = take(pool, plan.ops.values[value], live[value]);
        const std::vector<std::size_t> offsets = pool.offsets(size);
        if (values[0].columns > 0)
            input_room = offsets[values[0].offset + 1] - offsets[values[0].offset];
        for (place& matrix : values) matrix.offset = offsets[matrix.offset];
        size = offsets.back();
    }

    place take(buffer_pool& pool, const op_value& value, const live_range& live) const {
        const auto [width, row, rows] = value.type;
        place matrix{0, width, value.dense ? width : padded_stride(width), rows,
                     row == row_kind::batch};
        if (row == row_kind::pixel) matrix = {0, checked_size({rows, width}), rows * width};
        matrix.offset =
            live.overwrites != no_index && values[live.overwrites].stride == matrix.stride
                ? pool.take_over(values[live.overwrites].offset, size_of(matrix), live)
                : pool.take(size_of(matrix), live);
        return matrix;
    }

    std::size_t rows_;
};

} // namespace nnet::detail
