// Leaves that fold the frames of each stream into one row, and that take its gradient back.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

enum class time_fold : std::uint8_t { sum, mean, max, first, last };

/// For a row for each stream: the fold of its frames, or zeros if it has none.
template <time_fold Fold, class T>
struct pooled_frames : expr::operand<pooled_frames<Fold, T>> {
    static constexpr unsigned features = feature::by_column;
    frame_grid<T> grid;
    matrix_view<const T> frames;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const int length = grid.place_of(here.row).length;
        if (length == 0) return Lanes::broadcast(0);
        const int start = Fold == time_fold::last ? length - 1 : 0;
        const int end = Fold == time_fold::first ? 1 : length;
        auto result = here.lanes.load(&frames(grid.row_of(start, here.row), 0));
        for (int frame = start + 1; frame < end; ++frame) {
            const auto value = here.lanes.load(&frames(grid.row_of(frame, here.row), 0));
            if constexpr (Fold == time_fold::max)
                result = Lanes::apply(op::where{}, Lanes::apply(op::equal{}, value, value),
                                      Lanes::apply(op::max{}, result, value), value);
            else
                result = Lanes::apply(op::add{}, result, value);
        }
        if constexpr (Fold == time_fold::mean)
            result = Lanes::apply(op::divide{}, result, Lanes::broadcast(length));
        return result;
    }
};

/// For a row for each stream, the statement that shares its slopes among its frames. Of equal
/// maxima, the first gets them.
template <time_fold Fold, class T>
struct unpool_frames {
    static constexpr unsigned features = feature::none;
    frame_grid<T> grid;
    matrix_view<const T> slopes;
    matrix_view<const T> frames; ///< Only a maximum needs these two.
    matrix_view<const T> pooled;
    matrix_view<T> to;

    template <class Lanes>
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const int length = grid.place_of(here.row).length;
        const auto zero = Lanes::broadcast(0);
        auto slope = here.lanes.load(&slopes(here.row, 0));
        if (Fold == time_fold::mean && length > 0)
            slope = Lanes::apply(op::divide{}, slope, Lanes::broadcast(length));
        for (int frame = 0; frame < grid.frames; ++frame) {
            const std::size_t row = grid.row_of(frame, here.row);
            auto share = takes_part(frame, length) ? slope : zero;
            if constexpr (Fold == time_fold::max) {
                const auto wins = Lanes::apply(op::equal{}, here.lanes.load(&frames(row, 0)),
                                               here.lanes.load(&pooled(here.row, 0)));
                share = Lanes::apply(op::where{}, wins, share, zero);
                slope = Lanes::apply(op::where{}, wins, zero, slope);
            }
            here.lanes.store(&to(row, 0), share);
        }
    }

private:
    NNET_KERNEL_INLINE static bool takes_part(int frame, int length) {
        if (Fold == time_fold::last) return frame + 1 == length;
        return frame < length && (Fold != time_fold::first || frame == 0);
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
