// The cache-blocked matrix product: one thread's block of the result.
//
// For each block of k and each panel of columns, the panel of the right side is packed once and
// stays in L1 or L2 while every strip of rows passes over it. Meanwhile the kernel fetches what
// will be packed next, and what the epilogue will touch. Block sizes are constants; they affect
// speed alone, never the result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/epilogue.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/packing.hpp"
#include "nnet/backend/cpu/prefetch.hpp"
#include "nnet/backend/cpu/terms.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/function_ref.hpp"

namespace nnet::detail::inline NNET_ISA {

constexpr std::size_t block_rows = 12 * strip_height;
constexpr std::size_t block_columns = 1024;
constexpr std::size_t block_depth = 512; ///< In words.

/// One thread's memory for products.
struct product_scratch {
    aligned_buffer<float> panel; ///< The packed right side.
    aligned_buffer<float> left;  ///< The packed left side.
    aligned_buffer<float> sums;  ///< Sums that wait for the next block of k, panel by panel.

    void reserve(product_size size) {
        const std::size_t rows = std::min(round_up(size.rows, strip_height), block_rows);
        const std::size_t columns = std::min(round_up(size.columns, panel_width), block_columns);
        const std::size_t depth = std::min(round_up(size.depth, 2 * lane_count), block_depth);
        grow(panel, depth * panel_width);
        // In int8 a block of k is the whole row, of which at least one must fit.
        grow(left, std::max(rows * left_stride(depth), size.depth / 2));
        if (size.depth > block_depth) grow(sums, rows * columns);
    }

    /// An odd number of cache lines, so that the rows spread over the cache's sets.
    static std::size_t left_stride(std::size_t words) { return round_up(words, 16) | 16U; }

private:
    static void grow(aligned_buffer<float>& buffer, std::size_t size) {
        if (buffer.size() < size) buffer = aligned_buffer<float>(size);
    }
};

/// The part of a side's view that holds a block of the side. It is cut off at the side's edges.
inline matrix_view<const float> stored_block(const factor<float>& side, block part) {
    if (part.row >= side.rows() || part.column >= side.columns()) return {};
    const std::size_t rows = std::min(part.rows, side.rows() - part.row);
    const std::size_t columns = std::min(part.columns, side.columns() - part.column);
    return {side.at(part.row, part.column), side.transposed ? columns : rows,
            side.transposed ? rows : columns, side.view.stride()};
}

/// Packs a block of a right side, at most a panel wide, into rows of whole vectors.
template <class Terms>
void pack_right(const factor<float>& side, const block& panel, float* to) {
    const auto pack = side.transposed ? pack_transposing<Terms> : pack_across<Terms>;
    pack(stored_block(side, panel), to, round_up(panel.columns, lane_count));
}

/// Where the panel that starts at a column lies in a prepacked side. Each has all the rows.
template <class Terms>
std::size_t prepacked_offset(const factor<float>& side, std::size_t column) {
    return column * packed_words<Terms>(side.rows());
}

/// Packs the panel that starts at a column into its place in a prepacked side.
template <class Terms>
void prepack_panel(const factor<float>& side, std::size_t column, float* room) {
    pack_right<Terms>(side,
                      {0, side.rows(), column, std::min(panel_width, side.columns() - column)},
                      room + prepacked_offset<Terms>(side, column));
}

struct product {
    factor<float> a;
    factor<float> b;
    strip_epilogue epilogue;
};

/// Computes one block, of at most `block_rows` x `block_columns`, which starts on a panel's edge.
template <class Terms>
class block_product : product {
public:
    static void compute(const product& job, const block& part, product_scratch& scratch) {
        block_product{job, part, scratch}.run();
    }

private:
    using view = matrix_view<const float>;

    static constexpr bool rounds = Terms::rounds;
    using stored = typename Terms::stored;
    static constexpr std::size_t few_rows = 3;

    /// Rows further apart than this crowd into a few cache sets, and are worth packing.
    static constexpr std::size_t near_stride = 128;

    block_product(const product& job, const block& part, product_scratch& scratch)
        : product{job}, part_{part}, scratch_{&scratch} {}

    void run() {
        const std::size_t depth = a.columns();
        if constexpr (!rounds)
            if (a.rows() <= few_rows && !a.transposed && b.transposed && b.prepacked == nullptr &&
                depth > 0)
                return by_dots();
        const std::size_t blocks =
            std::max<std::size_t>(divide_up(words_for<Terms>(depth), block_depth), 1);
        step_ = round_up(divide_up(depth, blocks), lane_count * stored::per_word);
        std::size_t k = 0;
        do {
            add_depth(k, std::min(step_, depth - k));
            k += step_;
        } while (k < depth);
    }

    void by_dots() const {
        alignas(cache_line) std::array<float, few_rows * panel_width> sums; // NOLINT(*-init)
        const std::size_t end = part_.column + part_.columns;
        for (std::size_t column = part_.column; column < end; column += panel_width) {
            const std::size_t columns = std::min(panel_width, end - column);
            for (std::size_t c = 0; c < columns; c += lane_count)
                for (std::size_t r = 0; r < part_.rows; ++r)
                    dot_rows(a.at(part_.row + r, 0), b.at(0, column + c), b.view.stride(),
                             columns - c, a.columns(), &sums[r * panel_width + c]);
            epilogue(sums.data(), {part_.row, part_.rows, column, columns});
        }
    }

    /// Adds the terms from `k` to `k + depth`, and runs the epilogue if they are the last.
    void add_depth(std::size_t k, std::size_t depth) {
        alignas(cache_line) std::array<float, strip_height * panel_width> own; // NOLINT(*-init)
        const bool whole = depth == a.columns();
        const bool last = k + depth == a.columns();
        std::optional<touched_views> results;
        if (last && is_large(a.rows() * b.columns())) results = epilogue.views();
        prefetch_list prefetches; // NOLINT(*-member-init)
        strip_product strip{
            .depth = words_for<Terms>(depth), .resume = k > 0, .prefetches = &prefetches};
        const left_block left = depth > 0 ? choose_left(strip, k, depth) : left_block{};
        const std::size_t strips = divide_up(part_.rows, strip_height);
        const std::size_t all_strips = strips * divide_up(part_.columns, panel_width);
        const bool packed = left.first == scratch_->left.data();
        const auto next_left = packed && is_large(a.view.size()) ? left_after(k, last) : view{};
        // Much of a side that is read where it lies was written by other cores.
        const bool fetches_strips = !packed && !a.transposed && depth > near_stride;
        const bool crowded = panel_width * sizeof(float) > cache_line && b.columns() % 512 == 0;

        for (std::size_t c = 0; c < part_.columns; c += panel_width) {
            const block panel{k, depth, part_.column + c, std::min(panel_width, part_.columns - c)};
            const auto kernel = strip_kernel<Terms>(panel.columns);
            if (depth > 0) choose_panel(strip, panel);
            const view next_right = panel_after(panel, last);
            for (std::size_t r = 0; r < part_.rows; r += strip_height) {
                strip.a = left.first + r * left.strip_step;
                strip.rows = std::min(strip_height, part_.rows - r);
                strip.sums = whole ? own.data()
                                   : &scratch_->sums[c * strips * strip_height + r * panel_width];
                const block place{part_.row + r, strip.rows, panel.column, panel.columns};
                prefetches.clear();
                prefetches.add(next_left, c / panel_width * strips + r / strip_height, all_strips);
                if (fetches_strips && c == 0)
                    prefetches.add(
                        stored_block(a, {place.row + strip_height, strip_height, k, depth}));
                prefetches.add(next_right, r / strip_height, strips);
                if (results) results->prefetch(place, prefetches);
                kernel(strip);
                if (last) epilogue(strip.sums, place, crowded);
            }
        }
    }

    /// Whether a matrix of so many elements is unlikely to be in L2 already.
    static bool is_large(std::size_t size) { return size > std::size_t{1} << 16U; }

    /// The strip that starts in row r of the block is at `first + r * strip_step`.
    struct left_block {
        const float* first = nullptr;
        std::size_t strip_step = 0;
    };

    /// Packs a block of the left side, unless it is good as it lies.
    left_block choose_left(strip_product& strip, std::size_t k, std::size_t depth) const {
        const matrix_view from = stored_block(a, {part_.row, part_.rows, k, depth});
        float* const to = scratch_->left.data();
        if (!Terms::in_squares && a.transposed && (rounds || from.stride() > near_stride)) {
            pack_strips<Terms>(from, to);
            strip.a_row_step = 1;
            strip.a_depth_step = strip_height;
            return {to, strip.depth};
        }
        if constexpr (rounds) {
            strip.a_row_step = product_scratch::left_stride(strip.depth);
            strip.a_depth_step = 1;
            auto pack = pack_along<Terms>;
            if constexpr (Terms::in_squares)
                if (a.transposed) pack = pack_turning<Terms>;
            pack(from, to, strip.a_row_step);
            return {to, strip.a_row_step};
        }
        strip.a_row_step = a.row_step();
        strip.a_depth_step = a.column_step();
        return {from.data(), a.row_step()};
    }

    /// Points the strip at a block of the right side, packed unless it is good as it lies.
    void choose_panel(strip_product& strip, const block& panel) const {
        strip.b_stride = round_up(panel.columns, lane_count);
        if (b.prepacked != nullptr) {
            strip.b = b.prepacked + prepacked_offset<stored>(b, panel.column) +
                      panel.row / stored::per_word * strip.b_stride;
            if constexpr (stored::per_word != Terms::per_word) {
                Terms::unpack(strip.b, panel.rows, strip.b_stride, scratch_->panel.data());
                strip.b = scratch_->panel.data();
            }
            return;
        }
        const std::size_t stride = b.view.stride();
        if (!rounds && !b.transposed && panel.columns % lane_count == 0 &&
            (stride <= near_stride || a.rows() <= few_rows)) {
            strip.b = b.at(panel.row, panel.column);
            strip.b_stride = stride;
            return;
        }
        strip.b = scratch_->panel.data();
        pack_right<Terms>(b, panel, scratch_->panel.data());
    }

    // What this thread is likely to read next. Beyond its own block, that is a guess.

    [[nodiscard]] matrix_view<const float> panel_after(const block& now, bool last) const {
        if (!is_large(b.view.size())) return {};
        const bool goes_right = now.column + panel_width < part_.column + part_.columns;
        block next{now.row, now.rows, now.column + panel_width, panel_width};
        if (!goes_right && last) next = {0, step_, next.column, panel_width};
        if (!goes_right && !last) next = {now.row + step_, step_, part_.column, panel_width};
        if (b.prepacked == nullptr) return stored_block(b, next);
        if (next.row >= b.rows() || next.column + panel_width > b.columns()) return {};
        return {b.prepacked + prepacked_offset<stored>(b, next.column) +
                    next.row / stored::per_word * panel_width,
                std::min(next.rows, b.rows() - next.row) / stored::per_word, panel_width};
    }

    [[nodiscard]] matrix_view<const float> left_after(std::size_t k, bool last) const {
        if (!last) return stored_block(a, {part_.row, part_.rows, k + step_, step_});
        if (part_.column + part_.columns < b.columns()) return {};
        return stored_block(a, {part_.row + part_.rows, part_.rows, 0, step_});
    }

    block part_;
    product_scratch* scratch_;
    std::size_t step_ = 0; ///< The terms in a block of k.
};

/// A block of x W', for packed weights of so many `outputs`.
struct quantised_product {
    matrix_view<const float> inputs; ///< The block's own rows.
    const float* packed = nullptr;
    std::size_t outputs = 0;
    block part;
    std::span<float> room;
};

/// What only packed weights of int8 have.
struct quantised_kernels {
    /// Calls `deliver(sums, place)` as a product calls its epilogue.
    void (*multiply)(const quantised_product&, function_ref<void(const float*, const block&)>);
    void (*read_row)(const float* packed, shape weights, std::size_t row, float* to);
};

/// What a backend's precision decides. A program compiles only the ones that it names.
struct product_kernels {
    void (*compute)(const product&, const block&, product_scratch&);
    void (*prepack)(const factor<float>&, std::size_t column, float* room);
    std::size_t (*words)(std::size_t terms); ///< Of each column of a packed side.
    bool rounds;                             ///< To bf16 or to int8.
    const quantised_kernels* quantised = nullptr;
    std::uint64_t instruction_set = instruction_set_id;

    /// Inside a type of the user's own, a model can get past the linker to code with other flags.
    void check_instruction_set() const {
        if (instruction_set != instruction_set_id)
            fail("this model was made by code that was compiled for other vectors than ",
                 instruction_set_name(), "; use one -march for both, or pass a file between them");
    }
};

template <class Terms>
inline constexpr product_kernels products_of{&block_product<Terms>::compute,
                                             &prepack_panel<typename Terms::stored>,
                                             &packed_words<typename Terms::stored>, Terms::rounds};

} // namespace nnet::detail::inline NNET_ISA
