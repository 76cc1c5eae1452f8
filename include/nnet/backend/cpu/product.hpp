// The cache-blocked matrix product: one thread's block of the result.
//
// For each block of k and each panel of columns, the panel of the right side is packed once and
// stays in L1 or L2 while every strip of rows passes over it. A row-major left side is read where
// it lies. Block sizes are constants; they affect speed alone, never the result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/epilogue.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/packing.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

constexpr std::size_t block_rows = 12 * strip_height;
constexpr std::size_t block_columns = 1024;
constexpr std::size_t block_depth = 512;

/// One thread's memory for products.
struct product_scratch {
    aligned_buffer<float> panel;  ///< The packed right side.
    aligned_buffer<float> strips; ///< The packed left side.
    aligned_buffer<float> sums;   ///< Sums that wait for the next block of k, panel by panel.

    void reserve(product_size size) {
        const std::size_t rows = std::min(round_up(size.rows, strip_height), block_rows);
        const std::size_t columns = std::min(round_up(size.columns, panel_width), block_columns);
        const std::size_t depth = std::min(round_up(size.depth, lane_count), block_depth);
        grow(panel, depth * panel_width);
        grow(strips, rows * depth);
        if (size.depth > block_depth) grow(sums, rows * columns);
    }

private:
    static void grow(aligned_buffer<float>& buffer, std::size_t size) {
        if (buffer.size() < size) buffer = aligned_buffer<float>(size);
    }
};

/// Packs a block of a right side, at most a panel wide, into rows of whole vectors.
inline void pack_right(const factor<float>& side, const block& panel, float* to) {
    const auto pack = side.transposed ? pack_transposed_panel : pack_panel;
    pack(side.at(panel.row, panel.column), side.view.stride(), panel.rows, panel.columns, to,
         round_up(panel.columns, lane_count));
}

/// Where the panel that starts at a column lies in a held side. Each has all the rows.
inline std::size_t held_offset(const factor<float>& side, std::size_t column) {
    return column * round_up(side.rows(), lane_count);
}

struct product {
    factor<float> a;
    factor<float> b;
    strip_epilogue epilogue;

    /// `part` is at most `block_rows` x `block_columns`, and starts on a panel's edge.
    void compute(const block& part, product_scratch& scratch) const {
        const std::size_t depth = a.columns();
        if (a.rows() <= few_rows && !a.transposed && b.transposed && b.held == nullptr &&
            depth > 0) {
            compute_by_dots(part);
            return;
        }
        const std::size_t blocks = std::max<std::size_t>(divide_up(depth, block_depth), 1);
        const std::size_t step = round_up(divide_up(depth, blocks), lane_count);
        std::size_t k = 0;
        do {
            add_depth(part, k, std::min(step, depth - k), scratch);
            k += step;
        } while (k < depth);
    }

private:
    static constexpr std::size_t few_rows = 3;

    /// Rows further apart than this crowd into a few cache sets, and are worth packing.
    static constexpr std::size_t near_stride = 128;

    void compute_by_dots(const block& part) const {
        alignas(cache_line) std::array<float, few_rows * panel_width> sums; // NOLINT(*-init)
        const std::size_t end = part.column + part.columns;
        for (std::size_t column = part.column; column < end; column += panel_width) {
            const std::size_t columns = std::min(panel_width, end - column);
            for (std::size_t c = 0; c < columns; c += lane_count)
                for (std::size_t r = 0; r < part.rows; ++r)
                    dot_rows(a.at(part.row + r, 0), b.at(0, column + c), b.view.stride(),
                             columns - c, a.columns(), &sums[r * panel_width + c]);
            epilogue(sums.data(), {part.row, part.rows, column, columns});
        }
    }

    /// Adds the terms from `k` to `k + depth`, and runs the epilogue if they are the last.
    void add_depth(const block& part, std::size_t k, std::size_t depth,
                   product_scratch& scratch) const {
        alignas(cache_line) std::array<float, strip_height * panel_width> own; // NOLINT(*-init)
        const bool whole = depth == a.columns();
        const bool last = k + depth == a.columns();
        const bool packs_left = a.transposed && a.view.stride() > near_stride && depth > 0;
        if (packs_left)
            pack_strips(a.at(part.row, k), a.view.stride(), depth, part.rows,
                        scratch.strips.data());

        strip_product strip{};
        strip.a_row_step = depth > 0 ? a.row_step() : 0; // with no terms, `strip.a` stays null
        strip.a_depth_step = packs_left ? strip_height : a.column_step();
        strip.depth = depth;
        strip.resume = k > 0;
        for (std::size_t c = 0; c < part.columns; c += panel_width) {
            const std::size_t columns = std::min(panel_width, part.columns - c);
            const auto kernel = strip_kernel(columns);
            if (depth > 0) choose_panel(strip, {k, depth, part.column + c, columns}, scratch);
            for (std::size_t r = 0; r < part.rows; r += strip_height) {
                if (depth > 0)
                    strip.a = packs_left ? &scratch.strips[r * depth] : a.at(part.row + r, k);
                strip.rows = std::min(strip_height, part.rows - r);
                strip.sums = whole ? own.data() : &scratch.sums[c * part.rows + r * panel_width];
                kernel(strip);
                if (last)
                    epilogue(strip.sums, {part.row + r, strip.rows, part.column + c, columns});
            }
        }
    }

    /// Points the strip at a block of the right side, packed unless it is good as it lies.
    void choose_panel(strip_product& strip, const block& panel, product_scratch& scratch) const {
        strip.b_stride = round_up(panel.columns, lane_count);
        if (b.held != nullptr) {
            strip.b = b.held + held_offset(b, panel.column) + panel.row * strip.b_stride;
            return;
        }
        const std::size_t stride = b.view.stride();
        if (!b.transposed && panel.columns % lane_count == 0 &&
            (stride <= near_stride || a.rows() <= few_rows)) {
            strip.b = b.at(panel.row, panel.column);
            strip.b_stride = stride;
            return;
        }
        strip.b = scratch.panel.data();
        pack_right(b, panel, scratch.panel.data());
    }
};

} // namespace nnet::detail::inline NNET_ISA
