// What a sequence layer is handed besides its pass.
//
// A sequence layer declares `over_time(widths, sizes)`, which gives its `sequence_needs`, and has
//
//   forward(pass, time)          sets the output, with zeros in the padding, and moves the state on
//   backward(pass, time, take)   sets the input gradient, unless that view is empty. Then, for each
//                                parameter in order, it calls `take(index, compute)`, where
//                                `compute(epilogue)` hands the gradient to that program
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/functions.hpp"

namespace nnet {

/// Row t `streams` + s of a pass's views is frame t of stream s, unless it is `stream_major`.
template <class T>
struct timeline {
    std::size_t streams = 1;
    std::size_t frames = 0;
    const T* lengths = nullptr; ///< In the backend's memory, and null if there is no padding.
    /// A row for each stream. Empty if none is carried, and in backward without `recalls_state`.
    matrix_view<T> state = {};
    T* spare = nullptr; ///< Scratch memory that all layers use in turn.
    bool reversed = false;
    /// Frame t of stream s is row s `frames` + t, as the pixels of images lie. There is then no
    /// padding and no state. Only layers with `takes_pixels` meet this order.
    bool stream_major = false;

    /// How many rows apart a stream's frames lie, and a frame's streams.
    [[nodiscard]] std::size_t frame_step() const { return stream_major ? 1 : streams; }
    [[nodiscard]] std::size_t stream_step() const { return stream_major ? frames : 1; }

    /// The frame that a recurrence reaches in that step.
    [[nodiscard]] std::size_t frame(std::size_t step) const {
        return reversed ? frames - 1 - step : step;
    }

    /// The rows of one step. An empty view stays so.
    template <class Element>
    [[nodiscard]] matrix_view<Element> at(matrix_view<Element> all, std::size_t step) const {
        if (all.data() == nullptr) return all;
        return {&all(frame(step) * frame_step(), 0), streams, all.columns(),
                all.stride() * stream_step()};
    }

    /// It numbers the rows frame by frame, whatever their order.
    [[nodiscard]] detail::frame_grid<T> grid() const {
        return {lengths, static_cast<std::uint32_t>(streams), static_cast<int>(frames)};
    }

    /// The condition that a row is no padding: for all the rows, or for those of one step.
    [[nodiscard]] auto live() const { return live_from(0); }
    [[nodiscard]] auto live(std::size_t step) const { return live_from(frame(step)); }

private:
    [[nodiscard]] auto live_from(std::size_t first) const {
        return detail::frames_left<T>{{}, grid(), static_cast<std::int64_t>(first)} > expr::zero;
    }
};

} // namespace nnet
