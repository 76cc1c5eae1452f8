// The product of inputs that are quantised as they come, and of weights in int8.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnet/backend/cpu/int8/quantising.hpp"
#include "nnet/backend/cpu/product.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/core/pack.hpp"

namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS {

/// Some rows of quantised inputs, and a panel of weights.
struct byte_strip {
    const float* inputs = nullptr;
    std::size_t row_size = 0;
    std::size_t rows = 0;
    const float* panel = nullptr;
    std::size_t words = 0;
    float* sums = nullptr;        ///< Aligned, with rows `panel_width` apart.
    const float* ahead = nullptr; ///< The weights that tall tiles fetch for later, line by line,
    const float* end = nullptr;   ///< and where those end.
};

NNET_ALWAYS_INLINE inline int_vector word_at(const float* place) {
    return hn::BitCast(int_tag{}, hn::Set(float_tag{}, *place));
}

/// sums[r][c] += the dot product of row r's word with column c's.
template <std::size_t Rows, std::size_t Vectors>
NNET_ALWAYS_INLINE inline void add_word(const float* word, std::size_t row_size,
                                        const float* weights,
                                        std::array<int_vector, Rows * Vectors>& sums) {
    std::array<int_vector, Vectors> right; // NOLINT(*-member-init): set below
    NNET_UNROLL(4)
    for (std::size_t v = 0; v < Vectors; ++v)
        right[v] = hn::BitCast(int_tag{}, hn::Load(float_tag{}, weights + v * lane_count));
    NNET_UNROLL(8)
    for (std::size_t r = 0; r < Rows; ++r) {
        const int_vector inputs = word_at(word + r * row_size);
        NNET_UNROLL(4)
        for (std::size_t v = 0; v < Vectors; ++v)
            sums[r * Vectors + v] = add_byte_dots(inputs, right[v], sums[r * Vectors + v]);
    }
}

/// Sums are exact within a block, and floats from one block to the next.
template <std::size_t Rows, std::size_t Vectors>
[[NNET_NOINLINE]] void multiply_byte_tile(byte_strip& strip, std::size_t first_row) {
    constexpr float_tag tag;
    constexpr std::size_t stride = Vectors * lane_count;
    constexpr std::size_t line = cache_line / sizeof(float);
    const std::size_t row_size = strip.row_size;
    const float* block = strip.inputs + first_row * row_size;
    const float* weights = strip.panel + stride;
    const float* ahead = strip.ahead;
    const std::size_t ahead_step = ahead < strip.end ? line : 0;
    float* const out = strip.sums + first_row * panel_width;
    const auto place = [out](std::size_t i) {
        return out + i / Vectors * panel_width + i % Vectors * lane_count;
    };
    NNET_UNROLL(32)
    for (std::size_t i = 0; i < Rows * Vectors; ++i) hn::Store(hn::Zero(tag), tag, place(i));

    for (std::size_t left = strip.words; left > 0; block += block_size) {
        std::array<int_vector, Rows * Vectors> sums; // NOLINT(*-member-init): set below
        NNET_UNROLL(32)
        for (std::size_t i = 0; i < Rows * Vectors; ++i)
            sums[i] = word_at(block + i / Vectors * row_size + 1);
        const std::size_t count = std::min(left, block_words);
        left -= count;
        const float* const end = block + 2 + count;
        NNET_UNROLL(1)
        for (const float* word = block + 2; word != end; ++word) {
            if constexpr (Rows >= 4) {
                NNET_PREFETCH(ahead, 2);
                ahead += ahead_step;
            } else { // so few rows wait for memory alone
                NNET_UNROLL(4)
                for (std::size_t done = 0; done < stride; done += line)
                    NNET_PREFETCH(weights + 64 * line + done, 2);
            }
            add_word<Rows, Vectors>(word, row_size, weights, sums);
            weights += stride;
        }
        NNET_UNROLL(32)
        for (std::size_t i = 0; i < Rows * Vectors; ++i)
            hn::Store(ieee::multiply_add(hn::ConvertTo(tag, sums[i]),
                                         hn::Set(tag, block[i / Vectors * row_size]),
                                         hn::Load(tag, place(i))),
                      tag, place(i));
    }
    NNET_UNROLL(32)
    for (std::size_t i = 0; i < Rows * Vectors; ++i)
        hn::Store(ieee::multiply(hn::Load(tag, place(i)),
                                 hn::Load(tag, strip.panel + i % Vectors * lane_count)),
                  tag, place(i));
    strip.ahead = ahead;
}

template <std::size_t Vectors>
void multiply_byte_strip(byte_strip& strip) {
    std::size_t row = 0;
    const auto take = [&]<std::size_t Rows>(index_constant<Rows> /*height*/) {
        for (; row + Rows <= strip.rows; row += Rows) multiply_byte_tile<Rows, Vectors>(strip, row);
    };
    take(index_constant<byte_tile_height>{});
    take(index_constant<2>{});
    take(index_constant<1>{});
}

/// See `quantised_kernels::multiply`.
inline void multiply_quantised(const quantised_product& job,
                               function_ref<void(const float*, const block&)> deliver) {
    static constexpr auto kernels = []<std::size_t... Index>(std::index_sequence<Index...>) {
        return std::array{&multiply_byte_strip<Index + 1>...};
    }(std::make_index_sequence<panel_vectors>{});
    alignas(cache_line) std::array<float, strip_height * panel_width> sums; // NOLINT(*-init)
    const shape weights{job.outputs, job.inputs.columns()};
    const std::size_t row_size = quantised_row_size(weights.columns);
    const std::size_t at_once = job.room.size() / std::max<std::size_t>(row_size, 1);
    const std::size_t end = job.part.column + job.part.columns;
    for (std::size_t first = 0; first < job.part.rows; first += at_once) {
        const std::size_t rows = std::min(at_once, job.part.rows - first);
        for (std::size_t row = 0; row < rows; ++row)
            quantise_row(job.inputs.row(first + row), job.room.data() + row * row_size);
        for (std::size_t column = job.part.column; column < end; column += panel_width) {
            const quantised_panel place{weights, column};
            const std::size_t panel_size = place.stride * quantised_words(weights.columns);
            byte_strip strip{.row_size = row_size,
                             .panel = job.packed + place.offset,
                             .words = divide_up(weights.columns, 4),
                             .sums = sums.data()};
            strip.ahead = strip.panel + panel_size;
            strip.end = strip.ahead + (column + panel_width < job.outputs ? panel_size : 0);
            for (std::size_t row = 0; row < rows; row += strip_height) {
                strip.inputs = job.room.data() + row * row_size;
                strip.rows = std::min(strip_height, rows - row);
                kernels[place.stride / lane_count - 1](strip);
                deliver(sums.data(), {job.part.row + first + row, strip.rows, column,
                                      std::min(panel_width, end - column)});
            }
        }
    }
}

/// Weights that were not packed stay floats.
inline void compute_quantised(const product& job, const block& part, product_scratch& scratch) {
    if (job.b.prepacked == nullptr || job.a.transposed)
        return block_product<fp32_terms>::compute(
            {job.a, {job.b.view, job.b.transposed}, job.epilogue}, part, scratch);
    multiply_quantised(
        {job.a.view.slice_rows(part.row, part.rows), job.b.prepacked, job.b.columns(), part,
         scratch.left},
        [&job](const float* sums, const block& place) { job.epilogue(sums, place); });
}

inline constexpr quantised_kernels int8_kernels{&multiply_quantised, &read_quantised_row};
inline constexpr product_kernels int8_products{&compute_quantised, &quantise_panel,
                                               &quantised_words, true, &int8_kernels};

} // namespace nnet::detail::inline NNET_ISA::inline NNET_BYTE_DOTS
