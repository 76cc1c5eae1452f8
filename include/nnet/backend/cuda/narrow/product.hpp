// One warp's share of a product of matrices of squares, with FMAs or on the tensor cores.
#pragma once

#include <nnet/backend/cuda/intrinsics.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>

#include "nnet/backend/cuda/narrow/square.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
namespace nnet::detail::gpu::narrow {

/// A matrix whose squares lie row after row, read as it is or as its transpose.
template <class Format, bool Transposed = false>
struct squares {
    const std::byte* data;
    unsigned across; ///< The squares in one row, as stored.

    __device__ __forceinline__ const std::byte* at(unsigned row, unsigned column) const {
        const unsigned index = Transposed ? column * across + row : row * across + column;
        return data + std::size_t{index * square_bytes<Format>};
    }

    /// The bytes from one square to the next on its right.
    __device__ __forceinline__ unsigned step() const {
        return (Transposed ? across : 1) * square_bytes<Format>;
    }
};

/// A warp makes two squares of a result at once, one above the other, which share their loads of B.
struct patch_pair {
    patch at[2];
};

/// Adds a b' to `sum`. Rows g and g + 8 of the instruction stand for rows 2g and 2g + 1, and its
/// two uses, `j`, make the even columns and the odd ones.
template <class Format>
__device__ __forceinline__ void add_on_tensor_cores(patch& sum, const fragment<Format>& a,
                                                    const fragment<Format>& b) {
#pragma unroll
    for (unsigned j = 0; j < 2; ++j) {
        float d[4] = {sum.at[0][j], sum.at[0][j + 2], sum.at[1][j], sum.at[1][j + 2]};
        if constexpr (std::same_as<Format, bf16>) {
            mma_bf16(d, {a.cells[0].at[0], a.cells[0].at[1], a.cells[1].at[0], a.cells[1].at[1]},
                     {b.cells[0].at[j], b.cells[1].at[j]});
        } else {
#pragma unroll
            for (unsigned k = 0; k < 2; ++k) {
                const auto& left = a.cells[k].at;
                const auto& right = b.cells[k].at;
                mma_tf32(d, {left[0], left[2], left[1], left[3]}, {right[2 * j], right[2 * j + 1]});
            }
        }
        sum.at[0][j] = d[0];
        sum.at[0][j + 2] = d[1];
        sum.at[1][j] = d[2];
        sum.at[1][j + 2] = d[3];
    }
}

/// Adds a b' to two columns of `sum`, from `column` on.
__device__ __forceinline__ void add_with_fmas(patch& sum, unsigned column, const cell<fp32>& a,
                                              const cell<fp32>& b) {
#pragma unroll
    for (unsigned i = 0; i < 8; ++i) {
        const unsigned k = i / 4;
        const unsigned row = i / 2 % 2;
        float& element = sum.at[row][column + i % 2];
        element = std::fma(__uint_as_float(a.at[2 * row + k]), __uint_as_float(b.at[i % 2 * 2 + k]),
                           element);
    }
}

template <class Format, bool TransposedA, bool TransposedB>
__device__ __forceinline__ void add_squares(patch_pair& sums, const std::byte* upper,
                                            const std::byte* lower, const std::byte* b) {
    if constexpr (std::same_as<Format, fp32>) {
#pragma unroll 2
        for (unsigned k = 0; k < side; k += 2) {
            const auto above = load_cell<fp32, TransposedA>(upper, patch_row(), k);
            const auto below = load_cell<fp32, TransposedA>(lower, patch_row(), k);
#pragma unroll
            for (unsigned column = 0; column < 4; column += 2) {
                const auto right = load_cell<fp32, TransposedB>(b, patch_column() + column, k);
                add_with_fmas(sums.at[0], column, above, right);
                add_with_fmas(sums.at[1], column, below, right);
            }
        }
    } else {
        const auto right = load_fragment<Format, TransposedB>(b);
        add_on_tensor_cores(sums.at[0], load_fragment<Format, TransposedA>(upper), right);
        add_on_tensor_cores(sums.at[1], load_fragment<Format, TransposedA>(lower), right);
    }
}

/// Which squares of a result a warp makes. If `count` is 1, the lower one repeats the upper.
struct pair_position {
    unsigned row;
    unsigned column;
    unsigned count;
};

/// Adds those squares of A B' to `sums`. Both matrices are `depth` squares wide.
template <class Format, bool TransposedA, bool TransposedB>
__device__ __forceinline__ void add_product(patch_pair& sums, squares<Format, TransposedA> a,
                                            squares<Format, TransposedB> b, pair_position where,
                                            unsigned depth) {
    const std::byte* upper = a.at(where.row, 0);
    const std::byte* lower = a.at(where.row + where.count - 1, 0);
    const std::byte* right = b.at(where.column, 0);
    // At 1 to 8 turns, the remainder of an unrolled loop costs more instructions than it saves.
#pragma unroll 1
    for (;;) {
        add_squares<Format, TransposedA, TransposedB>(sums, upper, lower, right);
        if (--depth == 0) return;
        upper += a.step();
        lower += a.step();
        right += b.step();
    }
}

} // namespace nnet::detail::gpu::narrow
// NOLINTEND(*-avoid-c-arrays)
