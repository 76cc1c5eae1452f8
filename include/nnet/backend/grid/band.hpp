// The cells of many points on one level, worked out together in loops that compilers vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/grid/cell.hpp"
#include "nnet/core/attributes.hpp"

namespace nnet::detail {

template <class T, grid_form Form>
class cell_band { // NOLINT(*-member-init): `find` sets what is read
    static constexpr std::size_t size = 64;
    static constexpr std::size_t corners = grid_points<T, Form>::corners;

public:
    /// One of the cells, with the calls of a `grid_cell`.
    struct cell {
        const cell_band* band;
        std::size_t lane;

        // clang-format off
        [[nodiscard]] NNET_KERNEL_INLINE std::uint32_t row(std::size_t corner) const { return band->rows_[corner][lane]; }
        [[nodiscard]] NNET_KERNEL_INLINE T weight(std::size_t corner) const          { return band->weights_[corner][lane]; }
        // clang-format on
    };

    /// Calls `visit(cell, row)` for the points from `first` up to `end`.
    NNET_ALWAYS_INLINE static void for_each(const grid_points<T, Form>& at, std::size_t number,
                                            std::size_t first, std::size_t end, const auto& visit) {
        const grid_level<T> level{at.levels, number};
        cell_band band;
        for (; first < end; first += size) {
            const std::size_t count = std::min(size, end - first);
            band.load(at, first, count);
            band.find(level);
            for (std::size_t lane = 0; lane < count; ++lane) visit(cell{&band, lane}, first + lane);
        }
    }

private:
    NNET_ALWAYS_INLINE void load(const grid_points<T, Form>& at, std::size_t first,
                                 std::size_t count) {
        for (std::size_t which = 0; which <= Form.order; ++which) {
            const matrix_view<const T> from = which == 0 ? at.points : at.directions[which - 1];
            for (std::size_t lane = 0; lane < count; ++lane) {
                NNET_UNROLL(4)
                for (std::size_t axis = 0; axis < Form.dimensions; ++axis)
                    given_[which][axis][lane] = from(first + lane, axis);
            }
        }
    }

    NNET_ALWAYS_INLINE void find(const grid_level<T>& level) {
        std::uint32_t largest = 0;
        for (std::size_t lane = 0; lane < size; ++lane) {
            const grid_cell<T, Form.dimensions, Form.smooth, Form.order> found{
                level, [&](std::size_t axis) NNET_ALWAYS_INLINE { return given_[0][axis][lane]; },
                [&](std::size_t direction, std::size_t axis)
                    NNET_ALWAYS_INLINE { return given_[direction + 1][axis][lane]; }};
            NNET_UNROLL(16)
            for (std::size_t corner = 0; corner < corners; ++corner) {
                const std::uint32_t index = found.index(corner);
                largest =
                    index > largest ? index : largest; // NOLINT(*-use-std-min-max): no reference
                rows_[corner][lane] = level.first + index;
                weights_[corner][lane] = found.weight(corner);
            }
        }
        if (largest < level.entries) return;
        for (auto& of_corner : rows_)
            for (std::uint32_t& row : of_corner)
                row = level.first + wrapped_index(row - level.first, level.entries);
    }

    /// The points, and then each direction, axis by axis.
    std::array<std::array<std::array<T, size>, Form.dimensions>, Form.order + 1> given_{};
    std::array<std::array<std::uint32_t, size>, corners> rows_;
    std::array<std::array<T, size>, corners> weights_;
};

} // namespace nnet::detail
