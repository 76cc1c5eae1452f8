// A hash grid's three passes: its features, their gradient by the points, and that by the table.
//
// The host takes one level at a time, whose entries then stay in cache. A device gives each point
// and level a thread, and sums the table's gradient with `scatter`. Both add in a fixed order.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/expr/scalar_lanes.hpp"

NNET_BEGIN_UNROLLED_CODE
#include "nnet/backend/grid/band.hpp"
#include "nnet/backend/grid/cell.hpp"

namespace nnet::detail {

/// Writes the features of one point on one level. As a statement, its columns are the levels.
template <class T, grid_form Form>
struct grid_features {
    static constexpr unsigned features = feature::none;

    grid_points<T, Form> at;
    const T* table;
    matrix_view<T> output;
    bool adds;

    NNET_KERNEL_INLINE void write(const auto& cell, std::size_t number, std::size_t row) const {
        T* const to = &output(row, number * Form.features);
        const T zeros[Form.features] = {}; // NOLINT(*-avoid-c-arrays): used in device code
        const T* const start = adds ? to : zeros;
        T sums[Form.features]; // NOLINT(*-avoid-c-arrays): likewise
        NNET_UNROLL(8)
        for (std::size_t k = 0; k < Form.features; ++k) sums[k] = start[k];
        NNET_UNROLL(16)
        for (std::size_t corner = 0; corner < at.corners; ++corner) {
            const T weight = cell.weight(corner);
            const T* const entry = table + std::size_t{cell.row(corner)} * Form.features;
            NNET_UNROLL(8)
            for (std::size_t k = 0; k < Form.features; ++k) sums[k] += weight * entry[k];
        }
        NNET_UNROLL(8)
        for (std::size_t k = 0; k < Form.features; ++k) to[k] = sums[k];
    }

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<T>>& here) const {
        write(at.cell({at.levels, here.lanes.column}, here.row), here.lanes.column, here.row);
    }
};

/// The gradient by one coordinate of one point. As a statement, its columns are the axes.
template <class T, grid_form Form>
struct grid_point_gradient {
    static constexpr unsigned features = feature::none;

    grid_points<T, Form> at;
    const T* table;
    matrix_view<const T> slopes; ///< Of the features.
    matrix_view<T> output;
    bool adds;

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<T>>& here) const {
        T sum = 0;
        for (std::size_t number = 0; number < at.levels.rows(); ++number) {
            const auto cell = at.cell({at.levels, number}, here.row, here.lanes.column);
            NNET_UNROLL(16)
            for (std::size_t corner = 0; corner < at.corners; ++corner) {
                const T* const entry = table + std::size_t{cell.row(corner)} * Form.features;
                T dot = 0;
                for (std::size_t k = 0; k < Form.features; ++k)
                    dot += entry[k] * slopes(here.row, number * Form.features + k);
                sum += cell.weight(corner) * dot;
            }
        }
        T& to = output(here.row, here.lanes.column);
        to = adds ? to + sum : sum;
    }
};

/// Lists the row and the weight of each corner, level after level, for `scatter`.
template <class T, grid_form Form>
struct grid_corners {
    static constexpr unsigned features = feature::none;

    grid_points<T, Form> at;
    matrix_view<T> rows;
    matrix_view<T> weights;

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<T>>& here) const {
        const auto cell = at.cell({at.levels, here.lanes.column}, here.row);
        for (std::size_t corner = 0; corner < at.corners; ++corner) {
            const std::size_t place = here.lanes.column * at.corners + corner;
            rows(here.row, place) = static_cast<T>(cell.row(corner));
            weights(here.row, place) = cell.weight(corner);
        }
    }
};

/// The term of `scatter` for those corners.
template <class T, grid_form Form>
struct corner_terms {
    matrix_view<const T> slopes;
    matrix_view<const T> weights;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const Lanes& lanes, std::size_t row,
                                       std::size_t place) const {
        return Lanes::apply(op::multiply{},
                            lanes.load(&slopes(row, (place >> Form.dimensions) * Form.features)),
                            Lanes::broadcast(weights(row, place)));
    }
};

template <class Kernels, class T, grid_form Form>
void run_grid(Kernels& kernels, const grid_features<T, Form>& pass) {
    const shape size{pass.output.rows(), pass.at.levels.rows()};
    if constexpr (Kernels::is_device) {
        kernels.map(size, pass);
    } else {
        const std::size_t tasks =
            std::max(std::min(kernels.threads(), size.size() / 2048), divide_up(size.rows, 8192));
        kernels.share(tasks, [&](std::size_t task, std::size_t /*worker*/) {
            const grid_features<T, Form> own = pass; // a copy that no store can alias
            for (std::size_t number = 0; number < size.columns; ++number)
                cell_band<T, Form>::for_each(
                    own.at, number, size.rows * task / tasks, size.rows * (task + 1) / tasks,
                    [&](const auto& cell, std::size_t row)
                        NNET_ALWAYS_INLINE { own.write(cell, number, row); });
        });
    }
}

template <class Kernels, class T, grid_form Form>
void run_grid(Kernels& kernels, const grid_point_gradient<T, Form>& pass) {
    if constexpr (Kernels::is_device) {
        kernels.map(pass.output.shape(), pass);
    } else {
        constexpr std::size_t band = 256;
        const std::size_t rows = pass.output.rows();
        kernels.share(divide_up(rows, band), [&](std::size_t task, std::size_t /*worker*/) {
            for (std::size_t row = task * band; row < std::min(rows, (task + 1) * band); ++row)
                for (std::size_t axis = 0; axis < Form.dimensions; ++axis) pass({{axis}, row});
        });
    }
}

/// Each entry is read whole before it is written, which lets it move as one short vector.
template <grid_form Form, class T>
NNET_ALWAYS_INLINE inline void add_to_corners(T* table, const auto& cell, const T* slopes) {
    std::array<T, Form.features> slope; // NOLINT(*-member-init): set below
    std::array<T, Form.features> sum;   // NOLINT(*-member-init): likewise
    NNET_UNROLL(8)
    for (std::size_t k = 0; k < Form.features; ++k) slope[k] = slopes[k];
    NNET_UNROLL(16)
    for (std::size_t corner = 0; corner < grid_points<T, Form>::corners; ++corner) {
        const T weight = cell.weight(corner);
        T* const entry = table + std::size_t{cell.row(corner)} * Form.features;
        NNET_UNROLL(8)
        for (std::size_t k = 0; k < Form.features; ++k) sum[k] = entry[k] + weight * slope[k];
        NNET_UNROLL(8)
        for (std::size_t k = 0; k < Form.features; ++k) entry[k] = sum[k];
    }
}

/// The scratch memory that `sum_table_gradient` needs on a device.
constexpr std::size_t grid_room(grid_form form, std::size_t rows, std::size_t levels) {
    return 2 * rows * levels << form.dimensions;
}

/// Sets the table's gradient, or `adds` to it.
template <class Kernels, class T, grid_form Form>
void sum_table_gradient(Kernels& kernels, const grid_points<T, Form>& at,
                        matrix_view<const T> slopes, matrix_view<T> sums, bool adds,
                        [[maybe_unused]] T* room) {
    const shape size{slopes.rows(), at.levels.rows()};
    if constexpr (Kernels::is_device) {
        const matrix_view<T> rows{room, size.rows, size.columns * at.corners};
        const matrix_view<T> weights{room + rows.size(), rows.rows(), rows.columns()};
        if (!adds) kernels.map(sums.shape(), assign(sums, expr::zero));
        kernels.map(size, grid_corners<T, Form>{at, rows, weights});
        const matrix_view<T> entries{sums.data(), sums.size() / Form.features, Form.features};
        kernels.scatter(rows, entries.shape(), corner_terms<T, Form>{slopes, weights},
                        add_to(entries, expr::result));
    } else {
        // Levels share no entry, so each may have a thread.
        kernels.share(size.columns, [&](std::size_t number, std::size_t /*worker*/) {
            T* const table = sums.data();
            // Clearing a level just before its turn brings it into cache.
            if (const grid_level<T> level{at.levels, number}; !adds)
                std::fill_n(table + level.first * Form.features, level.entries * Form.features,
                            T{0});
            cell_band<T, Form>::for_each(at, number, 0, size.rows,
                                         [=](const auto& cell, std::size_t row) NNET_ALWAYS_INLINE {
                                             add_to_corners<Form>(
                                                 table, cell, &slopes(row, number * Form.features));
                                         });
        });
    }
}

} // namespace nnet::detail
NNET_END_UNROLLED_CODE
