// The product of a few rows and a matrix of weights, with all its sizes as constants.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "nnet/backend/cpu/fixed_rows.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/ieee_vectors.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"

namespace nnet::detail::inline NNET_ISA {

/// A right side in fp32, as `prepack_panel` leaves it.
template <std::size_t Depth, std::size_t Columns>
struct fixed_weights {
    static constexpr std::size_t vectors = vectors_for(Columns);

    const float* packed;

    [[nodiscard]] NNET_ALWAYS_INLINE float_vector at(std::size_t k, std::size_t vector) const {
        const std::size_t first = vector / panel_vectors * panel_vectors;
        const std::size_t across = std::min(panel_vectors, vectors - first);
        const std::size_t place = first * Depth + k * across + vector - first;
        return hn::Load(float_tag{}, packed + place * lane_count);
    }
};

/// A right side as a plain matrix whose rows are `Stride` apart, which suits vectors of any width.
/// A row's last vector reaches beyond it, so a vector's worth of memory must follow the matrix.
template <std::size_t Stride>
struct unpacked_weights {
    const float* first;

    [[nodiscard]] NNET_ALWAYS_INLINE float_vector at(std::size_t k, std::size_t vector) const {
        return hn::LoadU(float_tag{}, first + k * Stride + vector * lane_count);
    }
};

/// What a left side reads beyond the ends of a stream or the edges of an image.
template <std::size_t Width>
inline constexpr std::array<float, Width> zero_row{};

/// A single row that lies anywhere, as the left side of a product.
template <std::size_t Width>
struct lone_row {
    static constexpr std::size_t width = Width;
    static constexpr std::size_t taps = 1;

    const float* values;

    [[nodiscard]] NNET_ALWAYS_INLINE const float* row(std::size_t /*index*/,
                                                      std::size_t /*tap*/) const {
        return values;
    }
};

/// `Vectors` vectors of columns, from vector `first` on.
template <std::size_t Rows, std::size_t Vectors, class Left>
NNET_ALWAYS_INLINE inline void multiply_fixed_tile(const Left& left, std::size_t first_row,
                                                   auto first, const auto& weights,
                                                   const auto& start, const auto& finish) {
    constexpr std::size_t tile = Rows * Vectors;
    // The terms are dealt to several sums, so that there are enough to hide the latency.
    constexpr std::size_t ways =
        std::bit_floor(std::max<std::size_t>(std::min(divide_up(8, tile), Left::width / 2), 1));
    std::array<float_vector, ways * tile> sums; // NOLINT(*-member-init): set below
    NNET_UNROLL(32)
    for (std::size_t i = 0; i < ways * tile; ++i)
        sums[i] = i < tile ? start(i / Vectors, first + i % Vectors) : hn::Zero(float_tag{});
    for (std::size_t tap = 0; tap < Left::taps; ++tap) {
        std::array<const float*, Rows> x; // NOLINT(*-member-init): set below
        NNET_UNROLL(4)
        for (std::size_t r = 0; r < Rows; ++r) x[r] = left.row(first_row + r, tap);
        const auto add = [&](std::size_t k, std::size_t way) NNET_ALWAYS_INLINE {
            NNET_UNROLL(32)
            for (std::size_t i = 0; i < tile; ++i)
                sums[way * tile + i] =
                    ieee::multiply_add(hn::Set(float_tag{}, x[i / Vectors][k + way]),
                                       weights.at(tap * Left::width + k + way, first + i % Vectors),
                                       sums[way * tile + i]);
        };
        constexpr std::size_t whole = Left::width - Left::width % ways;
        for (std::size_t k = 0; k < whole; k += ways) {
            NNET_UNROLL(8)
            for (std::size_t way = 0; way < ways; ++way) add(k, way);
        }
        NNET_UNROLL(8)
        for (std::size_t way = 0; way != Left::width - whole; ++way) add(whole, way);
    }
    unroll<std::countr_zero(ways)>([&](auto round) NNET_ALWAYS_INLINE {
        constexpr std::size_t half = (ways >> (round() + 1)) * tile;
        NNET_UNROLL(32)
        for (std::size_t i = 0; i < half; ++i) sums[i] = ieee::add(sums[i], sums[half + i]);
    });
    NNET_UNROLL(32)
    for (std::size_t i = 0; i < tile; ++i) finish(i / Vectors, first + i % Vectors, sums[i]);
}

/// Each sum begins as `start(row, vector)`, and ends in `finish(row, vector, sum)`, with rows
/// counted from `first_row`. A row of `left` has `taps` pieces, each of `width` terms, which lie at
/// `left.row(index, tap)`.
template <std::size_t Rows, class Left, std::size_t Columns>
NNET_ALWAYS_INLINE inline void
multiply_fixed(const Left& left, std::size_t first_row,
               fixed_weights<Left::taps * Left::width, Columns> weights, const auto& start,
               const auto& finish) {
    constexpr std::size_t vectors = vectors_for(Columns);
    constexpr std::size_t tiles = divide_up(vectors, vector_registers * 3 / 4 / Rows);
    unroll<tiles>([&](auto index) NNET_ALWAYS_INLINE {
        constexpr std::size_t first = index() * vectors / tiles;
        constexpr std::size_t end = (index() + 1) * vectors / tiles;
        multiply_fixed_tile<Rows, end - first>(left, first_row, index_constant<first>{}, weights,
                                               start, finish);
    });
}

/// The same. Here all the tiles are alike, so they share their code, however wide the product is.
template <std::size_t Rows, class Left, std::size_t Columns, std::size_t Stride>
NNET_ALWAYS_INLINE inline void multiply_fixed(const Left& left, std::size_t first_row,
                                              unpacked_weights<Stride> weights, const auto& start,
                                              const auto& finish) {
    constexpr std::size_t tile = vector_registers / 2 / Rows;
    constexpr std::size_t rest = vectors_for(Columns) % tile;
    constexpr std::size_t whole = vectors_for(Columns) - rest;
    if constexpr (whole > 0) {
        NNET_UNROLL(1)
        for (std::size_t first = 0; first < whole; first += tile)
            multiply_fixed_tile<Rows, tile>(left, first_row, first, weights, start, finish);
    }
    if constexpr (rest > 0)
        multiply_fixed_tile<Rows, rest>(left, first_row, whole, weights, start, finish);
}

/// Lane c of the result is the dot product of a row of `x` and row c of the plain weights.
template <std::size_t Columns, std::size_t Depth>
NNET_ALWAYS_INLINE inline float_vector dots_fixed(fixed_rows<Depth> x, std::size_t row,
                                                  const float* weights) {
    constexpr float_tag tag;
    float_vector all = hn::Zero(tag);
    unroll<Columns>([&](auto column) NNET_ALWAYS_INLINE {
        float_vector sum = hn::Zero(tag);
        for_each_vector<Depth>([&](std::size_t vector, auto count) NNET_ALWAYS_INLINE {
            const float_vector whole = x.load(row, vector);
            const float_vector terms =
                count() < lane_count ? hn::IfThenElseZero(hn::FirstN(tag, count()), whole) : whole;
            sum = ieee::multiply_add(
                terms, load_lanes<count()>(weights + column() * Depth + vector * lane_count), sum);
        });
        sum = hn::SumOfLanes(tag, sum);
        all = column() == 0 ? sum : hn::IfThenElse(hn::FirstN(tag, column()), all, sum);
    });
    return all;
}

} // namespace nnet::detail::inline NNET_ISA
