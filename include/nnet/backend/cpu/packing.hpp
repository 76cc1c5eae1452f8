// Copies blocks of a product's sides into the order in which the tile kernels read them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/terms.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail::inline NNET_ISA {

// In each, k counts the terms of a sum, and w the words that hold them.

/// to[w][c] = from[k][c]. Rows of `to` are `stride` apart, and padded to whole vectors with zeros.
template <class Terms>
void pack_across(matrix_view<const float> from, float* to, std::size_t stride) {
    for (std::size_t k = 0; k < from.rows(); k += Terms::per_word, to += stride) {
        vector_team{0, from.columns()}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            hn::Store(Terms::across(lanes, &from(k, 0), from.stride(), from.rows() - k),
                      float_tag{}, to + lanes.column);
        });
    }
    if constexpr (Terms::in_squares) {
        const std::size_t words = words_for<Terms>(from.rows());
        std::fill_n(to, (round_up(words, lane_count) - words) * stride, 0.0F);
    }
}

/// to[w][c] = from[c][k].
template <class Terms>
void pack_transposing(matrix_view<const float> from, float* to, std::size_t stride) {
    constexpr std::size_t step = lane_count * Terms::per_word;
    const auto turn = [&](std::size_t first, std::size_t k, std::size_t rows,
                          std::size_t terms) NNET_ALWAYS_INLINE {
        std::array<float_vector, lane_count> square; // NOLINT(*-member-init): set below
        NNET_UNROLL(16)
        for (std::size_t c = 0; c < lane_count; ++c)
            square[c] = c < rows ? Terms::along(&from(first + c, k), terms) : hn::Zero(float_tag{});
        transpose(square);
        NNET_UNROLL(16)
        for (std::size_t w = 0; w < lane_count; ++w)
            if (w < packed_words<Terms>(terms))
                hn::Store(square[w], float_tag{}, to + (k / Terms::per_word + w) * stride + first);
    };
    for (std::size_t first = 0; first < from.rows(); first += lane_count) {
        std::size_t k = 0;
        for (; first + lane_count <= from.rows() && k + step <= from.columns(); k += step)
            turn(first, k, lane_count, step);
        for (; k < from.columns(); k += step)
            turn(first, k, from.rows() - first, from.columns() - k);
    }
}

/// to[r][w] = from[r][k]. Rows of `to` are `stride` apart, a multiple of the vector's width.
template <class Terms>
void pack_along(matrix_view<const float> from, float* to, std::size_t stride) {
    for (std::size_t row = 0; row < from.rows(); ++row, to += stride)
        for (std::size_t k = 0; k < from.columns(); k += lane_count * Terms::per_word)
            hn::Store(Terms::along(&from(row, k), from.columns() - k), float_tag{},
                      to + k / Terms::per_word);
}

/// to[r][w] = from[k][r]: what `pack_along` gives, for a transposed left side.
template <class Terms>
void pack_turning(matrix_view<const float> from, float* to, std::size_t stride) {
    for (std::size_t first = 0; first < from.rows(); first += lane_count * Terms::per_word) {
        vector_team{0, from.columns()}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            std::array<float_vector, lane_count> square; // NOLINT(*-member-init): set below
            NNET_UNROLL(16)
            for (std::size_t w = 0; w < lane_count; ++w) {
                const std::size_t k = first + w * Terms::per_word;
                square[w] = k < from.rows()
                                ? Terms::across(lanes, &from(k, 0), from.stride(), from.rows() - k)
                                : hn::Zero(float_tag{});
            }
            transpose(square);
            NNET_UNROLL(16)
            for (std::size_t r = 0; r < lane_count; ++r)
                if (r < lanes.count)
                    hn::Store(square[r], float_tag{},
                              to + (lanes.column + r) * stride + first / Terms::per_word);
        });
    }
}

/// to[r / height][w][r % height] = from[k][r], for a transposed left side.
template <class Terms>
void pack_strips(matrix_view<const float> from, float* to) {
    const std::size_t words = words_for<Terms>(from.rows());
    const std::size_t whole = from.columns() - from.columns() % strip_height;
    for (std::size_t k = 0; k < from.rows(); k += Terms::per_word, to += strip_height) {
        const auto copy = [&](std::size_t row, std::size_t rows) NNET_ALWAYS_INLINE {
            vector_team{0, rows}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
                lanes.store(to + row * words, Terms::across(lanes, &from(k, 0) + row, from.stride(),
                                                            from.rows() - k));
            });
        };
        for (std::size_t row = 0; row < whole; row += strip_height) copy(row, strip_height);
        copy(whole, from.columns() - whole);
    }
}

} // namespace nnet::detail::inline NNET_ISA
