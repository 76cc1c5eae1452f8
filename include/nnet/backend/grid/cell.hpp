// The arithmetic of a multi-resolution hash grid, for every backend: the corners of a point's cell,
// and their weights with any derivatives.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix_view.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
namespace nnet::detail {

/// What a grid's kernels are compiled for. `order` counts the directions of a derivative.
struct grid_form {
    std::size_t dimensions = 0;
    std::size_t features = 0;
    bool smooth = false;
    std::size_t order = 0;

    [[nodiscard]] constexpr grid_form higher() const {
        return {dimensions, features, smooth, order + 1};
    }
    [[nodiscard]] constexpr grid_form lower() const {
        return {dimensions, features, smooth, order - 1};
    }
};

/// One row of a grid's constants.
template <class T>
struct grid_level {
    T cells;               ///< Along each side.
    std::uint32_t first;   ///< Its first row in the table.
    std::uint32_t entries; ///< If it is hashed, a power of 2.
    // One of these is 0: an index is a hash or a sum of each coordinate times its step.
    std::uint32_t hash_mask;
    std::uint32_t sum_mask = 0;
    /// The hash is that of Müller, Evans, Schied and Keller (2022), with a fourth prime.
    std::uint32_t steps[4] = {1, 2654435761U, 805459861U, 3674653429U};

    NNET_KERNEL_INLINE grid_level(matrix_view<const T> all, std::size_t level)
        : cells{all(level, 0)}, first{static_cast<std::uint32_t>(all(level, 1))},
          entries{static_cast<std::uint32_t>(all(level, 2))}, hash_mask{entries - 1} {
        if (all(level, 3) != 0) return;
        hash_mask = 0;
        sum_mask = ~0U;
        steps[1] = static_cast<std::uint32_t>(cells) + 1;
        steps[2] = steps[1] * steps[1];
        steps[3] = steps[2] * steps[1];
    }
};

/// Only a point at the upper faces of the unit cube, or outside it, has an index past the entries.
NNET_KERNEL_INLINE std::uint32_t wrapped_index(std::uint32_t index, std::uint32_t entries) {
    return index < entries ? index : index % entries;
}

/// A number with its mixed derivatives along so many directions: part s is that along each
/// direction whose bit is set in s.
template <class T, std::size_t Directions>
struct mixed_jet {
    static constexpr std::size_t size = std::size_t{1} << Directions;

    T parts[size];

    /// Leibniz's rule.
    NNET_KERNEL_INLINE mixed_jet operator*(const mixed_jet& other) const {
        mixed_jet product; // NOLINT(*-member-init): set below
        NNET_UNROLL(8)
        for (std::size_t set = 0; set < size; ++set) {
            T sum = parts[0] * other.parts[set];
            NNET_UNROLL(8)
            for (std::size_t own = 1; own < size; ++own)
                if ((own & set) == own) sum += parts[own] * other.parts[set ^ own];
            product.parts[set] = sum;
        }
        return product;
    }
};

/// The cell of one level in which a point lies. Beyond the unit cube the grid goes on, and takes
/// its entries from the same table.
template <class T, std::size_t Dimensions, bool Smooth, std::size_t Order>
class grid_cell {
    using jet = mixed_jet<T, Order>;

public:
    static constexpr std::size_t corners = std::size_t{1} << Dimensions;

    /// `point(axis)` gives the coordinates, and `direction(j, axis)` the directions of the
    /// derivative.
    template <class Point, class Direction>
    NNET_KERNEL_INLINE grid_cell(const grid_level<T>& level, const Point& point,
                                 const Direction& direction)
        : first_{level.first}, entries_{level.entries}, hash_mask_{level.hash_mask},
          sum_mask_{level.sum_mask} {
        NNET_UNROLL(4)
        for (std::size_t axis = 0; axis < Dimensions; ++axis) {
            const T place = point(axis) * level.cells;
            const std::int32_t below = floor_of(place);
            const std::uint32_t step = level.steps[axis];
            offsets_[axis][0] = static_cast<std::uint32_t>(below) * step;
            offsets_[axis][1] = offsets_[axis][0] + step;

            const T f = place - static_cast<T>(below);
            // The upper corner's share, and its first three derivatives.
            const T share[] = {Smooth ? f * f * (3 - 2 * f) : f, Smooth ? 6 * f * (1 - f) : 1,
                               Smooth ? 6 - 12 * f : 0, Smooth ? -12 : 0};
            NNET_UNROLL(8)
            for (std::size_t set = 0; set < jet::size; ++set) {
                T part = share[(set & 1U) + (set >> 1U & 1U) + (set >> 2U)];
                NNET_UNROLL(3)
                for (std::size_t j = 1; j <= Order; ++j)
                    if ((set >> (j - 1) & 1U) != 0) part *= level.cells * direction(j - 1, axis);
                shares_[axis][1].parts[set] = part;
                shares_[axis][0].parts[set] = (set == 0 ? 1 : 0) - part;
            }
        }
    }

    /// Within its level, before any wrapping.
    [[nodiscard]] NNET_KERNEL_INLINE std::uint32_t index(std::size_t corner) const {
        std::uint32_t sum = 0;
        std::uint32_t hash = 0;
        NNET_UNROLL(4)
        for (std::size_t axis = 0; axis < Dimensions; ++axis) {
            const std::uint32_t offset =
                (corner >> axis & 1U) != 0 ? offsets_[axis][1] : offsets_[axis][0];
            sum += offset;
            hash ^= offset;
        }
        return (hash & hash_mask_) | (sum & sum_mask_);
    }

    /// In the table.
    [[nodiscard]] NNET_KERNEL_INLINE std::uint32_t row(std::size_t corner) const {
        return first_ + wrapped_index(index(corner), entries_);
    }

    /// The derivative of a corner's weight along all the directions.
    [[nodiscard]] NNET_KERNEL_INLINE T weight(std::size_t corner) const {
        jet product = (corner & 1U) != 0 ? shares_[0][1] : shares_[0][0];
        NNET_UNROLL(4)
        for (std::size_t axis = 1; axis < Dimensions; ++axis)
            product = product * ((corner >> axis & 1U) != 0 ? shares_[axis][1] : shares_[axis][0]);
        return product.parts[jet::size - 1];
    }

private:
    static_assert(Order <= 3);

    /// It is 0 for a place that no integer holds, and then the weights are huge or not finite.
    NNET_KERNEL_INLINE static std::int32_t floor_of(T place) {
        // In bits, since a branch would keep a loop of these from being vectorised.
        using bits = float_bits<T>;
        const auto own = std::bit_cast<bits>(place);
        constexpr std::size_t sign = 8 * sizeof(bits) - 1;
        const bits fits = ((own & ~bits{0} >> 1U) - std::bit_cast<bits>(T{0x1p30})) >> sign;
        const auto whole = static_cast<std::int32_t>(std::bit_cast<T>(own & (0 - fits)));
        return whole - static_cast<std::int32_t>(place < static_cast<T>(whole));
    }

    std::uint32_t first_;
    std::uint32_t entries_;
    std::uint32_t hash_mask_;
    std::uint32_t sum_mask_;
    std::uint32_t offsets_[Dimensions][2]; // for the lower and the upper corner
    jet shares_[Dimensions][2];
};

/// A batch of points in a grid, and the directions of a derivative at each.
template <class T, grid_form Form>
struct grid_points {
    static constexpr std::size_t corners = std::size_t{1} << Form.dimensions;

    matrix_view<const T> levels;
    matrix_view<const T> points;
    matrix_view<const T> directions[Form.order + 1]; ///< The last is unused.

    [[nodiscard]] NNET_KERNEL_INLINE auto cell(const grid_level<T>& level, std::size_t row) const {
        return grid_cell<T, Form.dimensions, Form.smooth, Form.order>{level, place{this, row, 0},
                                                                      place{this, row, 0}};
    }

    /// With one axis as a further direction.
    [[nodiscard]] NNET_KERNEL_INLINE auto cell(const grid_level<T>& level, std::size_t row,
                                               std::size_t axis) const {
        return grid_cell<T, Form.dimensions, Form.smooth, Form.order + 1>{
            level, place{this, row, axis}, place{this, row, axis}};
    }

private:
    struct place {
        const grid_points* all;
        std::size_t row;
        std::size_t unit_axis;

        NNET_KERNEL_INLINE T operator()(std::size_t axis) const { return all->points(row, axis); }

        NNET_KERNEL_INLINE T operator()(std::size_t direction, std::size_t axis) const {
            if (direction == Form.order) return axis == unit_axis ? 1 : 0;
            return all->directions[direction](row, axis);
        }
    };
};

} // namespace nnet::detail
// NOLINTEND(*-avoid-c-arrays)
