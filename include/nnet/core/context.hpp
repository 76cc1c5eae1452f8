// The frames around a labelled one, and the two ways to give them to a time-delay network.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet {

/// The frames before and after the present one that an output depends on.
struct context {
    std::size_t left = 0;
    std::size_t right = 0;

    [[nodiscard]] constexpr std::size_t frames() const { return left + 1 + right; }

    friend bool operator==(context, context) = default;
};

namespace detail {

/// Writes `count` frames from `present - before` on, each followed by the speaker's vector. Beyond
/// the ends it repeats the first and the last.
inline void put_frames(matrix_view<const float> frames, std::span<const float> speaker,
                       std::size_t present, std::size_t before, std::size_t count, float* to) {
    for (std::size_t t = present; t < present + count; ++t) {
        const auto frame = frames.row(std::min(std::max(t, before) - before, frames.rows() - 1));
        to = std::ranges::copy(speaker, std::ranges::copy(frame, to).out).out;
    }
}

} // namespace detail

/// The input of a `windowed` network for each frame of an utterance. The first and the last frame
/// stand in beyond its ends, and each frame is followed by the speaker's vector, if there is one.
inline matrix<float> windows_of(matrix_view<const float> utterance, context reach,
                                std::span<const float> speaker = {}) {
    matrix<float> rows(utterance.rows(), reach.frames() * (utterance.columns() + speaker.size()));
    for (std::size_t t = 0; t < rows.rows(); ++t)
        detail::put_frames(utterance, speaker, t, reach.left, reach.frames(), rows.row(t).data());
    return rows;
}

/// The utterance with such stand-ins before and after it. From row `reach.left` on, a network
/// without the window then gives the same outputs, and computes each hidden frame only once.
inline matrix<float> with_context(matrix_view<const float> utterance, context reach,
                                  std::span<const float> speaker = {}) {
    matrix<float> rows(utterance.rows() == 0 ? 0 : reach.left + utterance.rows() + reach.right,
                       utterance.columns() + speaker.size());
    detail::put_frames(utterance, speaker, 0, reach.left, rows.rows(), rows.data());
    return rows;
}

} // namespace nnet
