// Leaves that know where a frame stands in its stream, counted over all the stream's chunks.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

template <class T>
struct stream_positions {
    frame_grid<T> grid;
    /// A stream's row ends with the count of its earlier frames. If empty, every stream starts
    /// here.
    matrix_view<const T> state;
    /// As in `timeline`. Rows are found through these, since `grid` knows only one order.
    std::uint32_t frame_step;
    std::uint32_t stream_step;

    [[nodiscard]] NNET_KERNEL_INLINE frame_place place_of(std::size_t row) const {
        if (stream_step == 1) return grid.place_of(row);
        const auto index = static_cast<std::uint32_t>(row);
        return {static_cast<int>(index % stream_step), grid.frames, index / stream_step};
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t row_of(int frame, std::size_t stream) const {
        return static_cast<std::size_t>(frame) * frame_step + stream * stream_step;
    }

    /// The frames that a stream has in this chunk.
    [[nodiscard]] NNET_KERNEL_INLINE int length(std::size_t stream) const {
        return grid.place_of(stream).length;
    }

    [[nodiscard]] NNET_KERNEL_INLINE int before(std::size_t stream) const {
        return state.data() == nullptr ? 0 : static_cast<int>(state(stream, state.columns() - 1));
    }

    [[nodiscard]] NNET_KERNEL_INLINE int of(frame_place now) const {
        return before(now.stream) + now.frame;
    }
};

/// For a row for each stream: the count of its frames after the chunk.
template <class T>
struct frames_so_far : expr::operand<frames_so_far<T>> {
    static constexpr unsigned features = feature::none;
    stream_positions<T> positions;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(positions.before(here.row) + positions.length(here.row));
    }
};

/// Each row's own row of a table, and zeros in the padding.
template <class T>
struct position_rows : expr::operand<position_rows<T>> {
    static constexpr unsigned features = feature::by_column;
    stream_positions<T> positions;
    matrix_view<const T> table;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const frame_place now = positions.place_of(here.row);
        if (now.frame >= now.length) return Lanes::broadcast(0);
        return here.lanes.load(&table(static_cast<std::size_t>(positions.of(now)), 0));
    }
};

/// The reverse of `position_rows`: for each position, the sum of the rows of `slopes` that are
/// there.
template <class T>
struct position_sums : expr::operand<position_sums<T>> {
    static constexpr unsigned features = feature::by_column;
    stream_positions<T> positions;
    matrix_view<const T> slopes;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        auto sum = Lanes::broadcast(0);
        for (std::size_t stream = 0; stream < positions.grid.streams; ++stream)
            if (const int frame = static_cast<int>(here.row) - positions.before(stream);
                frame >= 0 && frame < positions.length(stream))
                sum = Lanes::apply(op::add{}, sum,
                                   here.lanes.load(&slopes(positions.row_of(frame, stream), 0)));
        return sum;
    }
};

/// Each row's position, times each column's frequency.
///
/// In floats that product would be useless late in a long stream. So whole laps of 4,096 positions
/// are counted apart, with an angle from which the full turns have been taken out.
template <class T>
struct position_angles : expr::operand<position_angles<T>> {
    static constexpr unsigned features = feature::by_column;
    static constexpr int lap = 4096;

    stream_positions<T> positions;
    matrix_view<const T> steps; ///< The angles of one position, and below them those of one lap.

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const int position = positions.of(positions.place_of(here.row));
        const int laps = position / lap;
        return Lanes::apply(
            op::add{},
            Lanes::apply(op::multiply{}, Lanes::broadcast(position - laps * lap),
                         here.lanes.load(&steps(0, 0))),
            Lanes::apply(op::multiply{}, Lanes::broadcast(laps), here.lanes.load(&steps(1, 0))));
    }
};

/// Sets a column of `position_angles::steps` to the frequency `base`^-`exponent`.
inline void set_frequency(matrix<float>& steps, std::size_t column, std::size_t base,
                          double exponent) {
    steps(0, column) = static_cast<float>(std::pow(static_cast<double>(base), -exponent));
    steps(1, column) = static_cast<float>(std::remainder(
        static_cast<double>(steps(0, column)) * position_angles<float>::lap, 2 * std::numbers::pi));
}

/// Over the columns of half a head, the statement that turns each head of `heads`, in place. Column
/// i of a head and column i of its second half are a point's two coordinates.
template <class T>
struct turn_heads {
    static constexpr unsigned features = feature::none;
    position_angles<T> angles;
    matrix_view<T> heads;
    double direction = 1;

    /// A GPU's thread takes one column and not a quad, whose sines and cosines would spill.
    template <class Lanes>
        requires(!requires { Lanes::width; })
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const auto angle = angles(here);
        const auto cos = Lanes::apply(op::cos{}, angle);
        const auto sin = Lanes::apply(op::multiply{}, Lanes::apply(op::sin{}, angle),
                                      Lanes::broadcast(direction));
        const std::size_t half = angles.steps.columns();
        for (std::size_t first = 0; first < heads.columns(); first += 2 * half) {
            T* const head = &heads(here.row, first);
            const auto x = here.lanes.load(head);
            const auto y = here.lanes.load(head + half);
            here.lanes.store(head,
                             Lanes::apply(op::subtract{}, Lanes::apply(op::multiply{}, x, cos),
                                          Lanes::apply(op::multiply{}, y, sin)));
            here.lanes.store(head + half,
                             Lanes::apply(op::add{}, Lanes::apply(op::multiply{}, y, cos),
                                          Lanes::apply(op::multiply{}, x, sin)));
        }
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
