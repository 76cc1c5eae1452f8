// The product of a single row and a prepacked right side.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <span>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/ieee_vectors.hpp"
#include "nnet/backend/cpu/packing.hpp"
#include "nnet/backend/cpu/terms.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

/// One panel. The words are dealt to several sums, so that there are enough to hide the latency.
template <class Terms, std::size_t Vectors>
NNET_ALWAYS_INLINE inline void multiply_row_panel(const float* x, std::size_t words,
                                                  const float* panel, float* sums) {
    constexpr float_tag tag;
    constexpr std::size_t ways = 8 / Vectors;
    std::array<float_vector, ways * Vectors> parts; // NOLINT(*-member-init): set below
    NNET_UNROLL(8)
    for (float_vector& part : parts) part = hn::Zero(tag);
    const auto add = [&](std::size_t way) NNET_ALWAYS_INLINE {
        const float_vector left = hn::Set(tag, *x++);
        NNET_UNROLL(4)
        for (std::size_t v = way * Vectors; v < (way + 1) * Vectors; ++v, panel += lane_count)
            parts[v] = Terms::multiply_add(left, hn::Load(tag, panel), parts[v]);
    };
    for (; words >= ways; words -= ways) {
        NNET_UNROLL(8)
        for (std::size_t way = 0; way < ways; ++way) add(way);
    }
    for (; words > 0; --words) add(0);
    NNET_UNROLL(8)
    for (std::size_t i = 0; i + Vectors < parts.size(); ++i) {
        // Each round adds the second half of what is left to the first.
        const std::size_t from = parts.size() - 1 - i;
        const std::size_t to = from - std::bit_floor(from / Vectors) * Vectors;
        parts[to] = ieee::add(parts[to], parts[from]);
    }
    NNET_UNROLL(4)
    for (std::size_t v = 0; v < Vectors; ++v) hn::Store(parts[v], tag, sums + v * lane_count);
}

/// sums = x times a prepacked side. `room` takes the row, if it has to be rounded.
template <class Terms>
void multiply_row(std::span<const float> x, const float* prepacked, std::size_t panel_size,
                  std::size_t columns, float* sums, [[maybe_unused]] float* room) {
    const std::size_t words = words_for<Terms>(x.size());
    if constexpr (Terms::per_word > 1) pack_along<Terms>({x.data(), 1, x.size()}, room, 0);
    const float* const left = Terms::per_word > 1 ? room : x.data();
    std::size_t vectors = divide_up(columns, lane_count);
    for (; vectors >= panel_vectors; vectors -= panel_vectors, sums += panel_width) {
        multiply_row_panel<Terms, panel_vectors>(left, words, prepacked, sums);
        prepacked += panel_size;
    }
    if (vectors == 1) multiply_row_panel<Terms, 1>(left, words, prepacked, sums);
    if constexpr (panel_vectors > 2) {
        if (vectors == 2) multiply_row_panel<Terms, 2>(left, words, prepacked, sums);
        if (vectors == 3) multiply_row_panel<Terms, 3>(left, words, prepacked, sums);
    }
}

} // namespace nnet::detail::inline NNET_ISA
