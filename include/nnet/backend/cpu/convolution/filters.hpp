// Moves filters into the order in which the kernels read them, and their gradient back.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/backend/cpu/packing.hpp"

namespace nnet::detail::inline NNET_ISA {

/// to[tap][source][target], for the taps of one walk and the targets of one panel.
inline void pack_filter_panel(const convolution_shape& all, matrix_view<const float> filters,
                              const image_walk& walk, std::size_t group, std::size_t panel,
                              float* to) {
    const filter_layout layout = filter_layout::of(all);
    const std::size_t first = panel * panel_width;
    const std::size_t columns = layout.columns(panel);
    const std::size_t stride = round_up(columns, lane_count);
    if (!all.is_transposed())
        return pack_transposing<fp32_terms>(
            filters.slice_rows(group * layout.targets + first, columns), to, stride);
    for (std::size_t tap = 0; tap < walk.taps(); ++tap, to += layout.sources * stride) {
        const std::size_t own = walk.kernel_tap(tap);
        if (all.is_depthwise())
            for (std::size_t column = 0; column < stride; ++column)
                to[column] = column < columns ? filters(first + column, own) : 0;
        else
            pack_across<fp32_terms>(filters.slice_rows(group * layout.sources, layout.sources)
                                        .slice_columns(own * layout.targets + first, columns),
                                    to, stride);
    }
}

inline void pack_plain_filters(const cpu_kernels& kernels, const convolution_shape& all,
                               matrix_view<const float> filters, float* to) {
    const filter_layout layout = filter_layout::of(all);
    for_each_walk(all, [&](const image_walk& walk) {
        kernels.share(
            layout.groups * layout.panels(), [&](std::size_t task, std::size_t /*worker*/) {
                const std::size_t group = task / layout.panels();
                const std::size_t panel = task % layout.panels();
                pack_filter_panel(all, filters, walk, group, panel,
                                  to + layout.offset(group, walk.taps_before, walk.taps(), panel));
            });
    });
}

/// Adds up the shards in their order, and hands on the gradient with a row for each filter.
inline void deliver_gradient(const cpu_kernels& kernels, const gradient_layout& layout, float* sums,
                             const strip_epilogue& epilogue) {
    kernels.share(layout.groups * layout.panels(), [&](std::size_t task, std::size_t /*worker*/) {
        const std::size_t group = task / layout.panels();
        const std::size_t panel = task % layout.panels();
        const matrix_view total{sums + layout.offset(0, group, panel), layout.depth(),
                                layout.columns(panel), panel_width};
        for (std::size_t shard = 1; shard < layout.shards; ++shard) {
            const float* term = sums + layout.offset(shard, group, panel);
            for (std::size_t row = 0; row < total.rows(); ++row, term += panel_width)
                vector_team{0, round_up(total.columns(), lane_count)}.sweep([&](auto lanes) {
                    float* const sum = &total(row, 0);
                    lanes.store(sum, ieee::add(lanes.load(sum), lanes.load(term)));
                });
        }
        alignas(cache_line) std::array<float, lane_count * panel_width> turned; // NOLINT(*-init)
        for (std::size_t filter = 0; filter < total.columns(); filter += lane_count) {
            const std::size_t rows = std::min(lane_count, total.columns() - filter);
            for (std::size_t first = 0; first < total.rows(); first += panel_width) {
                const std::size_t columns = std::min(panel_width, total.rows() - first);
                pack_transposing<fp32_terms>(
                    total.slice_rows(first, columns).slice_columns(filter, rows), turned.data(),
                    panel_width);
                epilogue(turned.data(), {group * layout.targets + panel * panel_width + filter,
                                         rows, first, columns});
            }
        }
    });
}

} // namespace nnet::detail::inline NNET_ISA
