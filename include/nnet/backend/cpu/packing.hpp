// Copies blocks of a product's sides into the order in which the tile kernels read them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

/// panel[k][c] = from[k][c]. Rows of the panel are `stride` apart, and padded with zeros.
inline void pack_panel(const float* from, std::size_t from_stride, std::size_t depth,
                       std::size_t columns, float* panel, std::size_t stride) {
    for (std::size_t k = 0; k < depth; ++k) {
        vector_team{0, columns}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            hn::Store(lanes.load(from + k * from_stride), float_tag{},
                      panel + k * stride + lanes.column);
        });
    }
}

/// panel[k][c] = from[c][k]. The panel must have room for `depth` rounded up to whole vectors.
inline void pack_transposed_panel(const float* from, std::size_t from_stride, std::size_t depth,
                                  std::size_t columns, float* panel, std::size_t stride) {
    for (std::size_t first = 0; first < columns; first += lane_count) {
        const std::size_t count = columns - first;
        vector_team{0, depth}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            std::array<float_vector, lane_count> square; // NOLINT(*-member-init): set below
#pragma GCC unroll 16
            for (std::size_t c = 0; c < lane_count; ++c)
                square[c] = c < count ? lanes.load(from + (first + c) * from_stride)
                                      : hn::Zero(float_tag{});
            transpose(square);
#pragma GCC unroll 16
            for (std::size_t k = 0; k < lane_count; ++k)
                hn::Store(square[k], float_tag{}, panel + (lanes.column + k) * stride + first);
        });
    }
}

/// strips[r / height][k][r % height] = from[k][r], for a transposed left side.
inline void pack_strips(const float* from, std::size_t from_stride, std::size_t depth,
                        std::size_t rows, float* strips) {
    const std::size_t whole = rows - rows % strip_height;
    for (std::size_t k = 0; k < depth; ++k) {
        const float* const source = from + k * from_stride;
        float* const to = strips + k * strip_height;
        for (std::size_t row = 0; row < whole; row += strip_height)
            std::memcpy(to + row * depth, source + row, strip_height * sizeof(float));
        vector_team{0, rows - whole}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            lanes.store(to + whole * depth, lanes.load(source + whole));
        });
    }
}

} // namespace nnet::detail::inline NNET_ISA
