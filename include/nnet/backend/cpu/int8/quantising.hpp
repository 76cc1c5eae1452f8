// Rounds weights and inputs to bytes, and lays them out for the tile kernel. A word is four
// neighbouring terms of one sum.
//
// A panel of weights is a row of scales, one for each output, and then a row for each word. A row
// of inputs is cut into blocks, so that one large value spoils only its neighbours. Each block is
// its scale, the number that its sums start from, and its words.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/int8/byte_dots.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/floats.hpp"

namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS {

constexpr std::size_t block_terms = 64;
constexpr std::size_t block_words = block_terms / 4;
constexpr std::size_t block_size = 2 + block_words;

/// Of each column of a panel.
constexpr std::size_t quantised_words(std::size_t terms) { return 1 + divide_up(terms, 4); }

constexpr std::size_t quantised_row_size(std::size_t terms) {
    return divide_up(terms, block_terms) * block_size;
}

/// The value of one step of a byte. It is NaN unless all the values are finite.
NNET_ALWAYS_INLINE inline float step_for(const float* values, std::size_t count) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    int_vector most = hn::Zero(int_tag{});
    vector_team{0, count}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
        most = hn::Max(most, hn::And(hn::BitCast(int_tag{}, lanes.load(values)),
                                     hn::Set(int_tag{}, 0x7FFF'FFFF)));
    });
    const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(int_tag{}, most)));
    return is_finite(largest) ? std::max(largest, 1e-30F) * (1.0F / 127) : not_a_number<float>();
}

/// Writes whole vectors of bytes, with zeros after the last value. Returns the sum of the bytes.
NNET_ALWAYS_INLINE inline std::int32_t round_to_bytes(const float* values, std::size_t count,
                                                      float step, float* words) {
    constexpr hn::Rebind<std::int8_t, int_tag> byte_tag;
    auto* const bytes = reinterpret_cast<std::int8_t*>(words);
    const float_vector factor = hn::Set(float_tag{}, 1 / step);
    int_vector total = hn::Zero(int_tag{});
    std::memset(words + (count - 1) / 4, 0, sizeof(float));
    if (!is_finite(step)) return 0;
    vector_team{0, count}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
        const int_vector rounded = hn::NearestInt(hn::Mul(lanes.load(values), factor));
        total = hn::Add(total, rounded);
        hn::StoreU(hn::DemoteTo(byte_tag, rounded), byte_tag, bytes + lanes.column);
    });
    return weight_offset == 0 ? 0 : hn::GetLane(hn::SumOfLanes(int_tag{}, total));
}

inline void quantise_row(std::span<const float> row, float* to) {
    const auto quantise = [&to](const float* values, std::size_t count) NNET_ALWAYS_INLINE {
        to[0] = step_for(values, count);
        const std::int32_t start = -weight_offset * round_to_bytes(values, count, to[0], to + 2);
        std::memcpy(to + 1, &start, sizeof start);
        to += block_size;
    };
    std::size_t done = 0;
    for (; done + block_terms <= row.size(); done += block_terms) quantise(&row[done], block_terms);
    if (done < row.size()) quantise(&row[done], row.size() - done);
}

/// Where a panel lies among the packed weights of so many outputs.
struct quantised_panel {
    std::size_t offset;
    std::size_t stride; ///< Of its rows.

    quantised_panel(shape weights, std::size_t first_output)
        : offset{first_output * quantised_words(weights.columns)},
          stride{round_up(std::min(panel_width, weights.rows - first_output), lane_count)} {}
};

constexpr std::uint32_t offset_bits = 0x0101'0101U * weight_offset;

/// For a side that is the transpose of weights with a row for each output.
inline void quantise_panel(const factor<float>& side, std::size_t first_output, float* room) {
    const matrix_view<const float> weights = side.view;
    if (weights.columns() == 0) return;
    const quantised_panel place{weights.shape(), first_output};
    aligned_buffer<float> words(round_up(weights.columns(), block_terms) / 4);
    for (std::size_t own = 0; own < std::min(panel_width, weights.rows() - first_output); ++own) {
        const float* const row = &weights(first_output + own, 0);
        float* const to = room + place.offset + own;
        *to = step_for(row, weights.columns());
        round_to_bytes(row, weights.columns(), *to, words.data());
        for (std::size_t word = 0; word < divide_up(weights.columns(), 4); ++word) {
            std::uint32_t bits = 0;
            std::memcpy(&bits, &words[word], sizeof bits);
            bits ^= offset_bits;
            std::memcpy(to + (1 + word) * place.stride, &bits, sizeof bits);
        }
    }
}

/// One row of the weights, as they were rounded.
inline void read_quantised_row(const float* packed, shape weights, std::size_t row, float* to) {
    const quantised_panel place{weights, row - row % panel_width};
    const float* const column = packed + place.offset + row % panel_width;
    const float step = *column;
    for (std::size_t first = 0; first < weights.columns; first += 4) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, column + (1 + first / 4) * place.stride, sizeof bits);
        const auto bytes = std::bit_cast<std::array<std::int8_t, 4>>(bits ^ offset_bits);
        for (std::size_t term = 0; term < 4 && first + term < weights.columns; ++term)
            to[first + term] = step * static_cast<float>(bytes[term]);
    }
}

} // namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS
