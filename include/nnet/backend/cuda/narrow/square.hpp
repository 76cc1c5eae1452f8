// How the narrow kernel holds a matrix: in squares of 16 x 16 elements, of which each lane of a
// warp owns a patch of 2 x 4.
//
// With g = lane / 4 and t = lane % 4, a lane's patch is rows 2g and 2g + 1, columns 4t to 4t + 3.
// A product does not care how its rows, columns and depth are numbered, so this one shape can stand
// for both operands of a tensor-core product and for its result: an epilogue stores a patch just as
// the next product will load it.
//
// Backward needs the same squares transposed. So they are made of 8 x 8 cells of 2 x 2 elements,
// and a patch is two cells: side by side, or for the transpose one above the other. Cells lie row
// after row, with an XOR that keeps both kinds of access free of bank conflicts without any
// padding.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <nnet/backend/cuda/intrinsics.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "nnet/core/attributes.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
namespace nnet::detail::gpu::narrow {

inline constexpr unsigned side = 16;
inline constexpr unsigned square_size = side * side;

NNET_KERNEL_INLINE constexpr unsigned squares_for(unsigned width) {
    return (width + side - 1) / side;
}

// The formats of operands. An element is rounded to its format once, when it is stored.
// clang-format off
struct fp32 { static constexpr unsigned element_bytes = 4; };
struct tf32 { static constexpr unsigned element_bytes = 4; };
struct bf16 { static constexpr unsigned element_bytes = 2; };
// clang-format on

template <class Format>
inline constexpr unsigned square_bytes = square_size * Format::element_bytes;

__device__ __forceinline__ unsigned own_lane() { return threadIdx.x % 32; }

inline constexpr unsigned all_lanes = 0xFFFFFFFFU;

/// The shuffle shows the compiler that all the lanes agree, so that branches on the result need no
/// code for divergence. The whole warp must call it.
__device__ __forceinline__ unsigned own_warp() {
    return __shfl_sync(all_lanes, threadIdx.x / 32, 0);
}

// Where in a square this lane's patch starts.
__device__ __forceinline__ unsigned patch_row() { return own_lane() / 4 * 2; }
__device__ __forceinline__ unsigned patch_column() { return own_lane() % 4 * 4; }

struct patch {
    float at[2][4];
};

/// Moves to or from memory in one instruction.
template <unsigned Count>
struct alignas(4 * Count) words {
    std::uint32_t at[Count];
};

/// Its first row, then its second.
template <class Format>
using cell = words<Format::element_bytes>;

/// A patch as it is stored: its left cell, then its right.
template <class Format>
struct alignas(16) fragment {
    cell<Format> cells[2];
};

/// The bytes before the cell that holds an element of a square.
template <class Format>
__device__ __forceinline__ unsigned cell_offset(unsigned row, unsigned column) {
    constexpr unsigned cell_bytes = sizeof(cell<Format>);
    const unsigned swizzle = std::same_as<Format, bf16> ? row / 4 * 4 : row / 2;
    return ((row / 2 * 8 + column / 2) ^ swizzle) * cell_bytes;
}

template <class T>
__device__ __forceinline__ const T& object_at(const std::byte* address) {
    return *reinterpret_cast<const T*>(address);
}

template <class T>
__device__ __forceinline__ T& object_at(std::byte* address) {
    return *reinterpret_cast<T*>(address);
}

template <class To, class From>
__device__ __forceinline__ To same_bits(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
    return to;
}

/// A cell of a square, or of its transpose.
template <class Format, bool Transposed>
__device__ __forceinline__ cell<Format> load_cell(const std::byte* square, unsigned row,
                                                  unsigned column) {
    if constexpr (Transposed) {
        // NOLINTNEXTLINE(readability-suspicious-call-argument)
        const auto c = load_cell<Format, false>(square, column, row);
        if constexpr (std::same_as<Format, bf16>) {
            // This form takes two instructions, where shifts and masks take four.
            const auto top = same_bits<__nv_bfloat162>(c.at[0]);
            const auto bottom = same_bits<__nv_bfloat162>(c.at[1]);
            return {{same_bits<std::uint32_t>(__nv_bfloat162{top.x, bottom.x}),
                     same_bits<std::uint32_t>(__nv_bfloat162{top.y, bottom.y})}};
        } else {
            return {{c.at[0], c.at[2], c.at[1], c.at[3]}};
        }
    } else {
        return object_at<cell<Format>>(square + cell_offset<Format>(row, column));
    }
}

/// This lane's patch of a square, or of its transpose.
template <class Format, bool Transposed = false>
__device__ __forceinline__ fragment<Format> load_fragment(const std::byte* square) {
    if constexpr (std::same_as<Format, bf16> && !Transposed) // The cells are neighbours.
        return object_at<fragment<bf16>>(square + cell_offset<bf16>(patch_row(), patch_column()));
    else
        return {{load_cell<Format, Transposed>(square, patch_row(), patch_column()),
                 load_cell<Format, Transposed>(square, patch_row(), patch_column() + 2)}};
}

template <class Format>
__device__ __forceinline__ patch load_patch(const std::byte* square) {
    const fragment<Format> stored = load_fragment<Format>(square);
    patch values;
#pragma unroll
    for (unsigned i = 0; i < 8; ++i) {
        const unsigned row = i / 4;
        const unsigned column = i % 4;
        const cell<Format>& c = stored.cells[column / 2];
        if constexpr (std::same_as<Format, bf16>)
            values.at[row][column] =
                __uint_as_float(column % 2 == 0 ? c.at[row] << 16U : c.at[row] & ~0xFFFFU);
        else
            values.at[row][column] = __uint_as_float(c.at[2 * row + column % 2]);
    }
    return values;
}

template <class Format>
__device__ __forceinline__ std::uint32_t word_of(float value) {
    return std::same_as<Format, tf32> ? to_tf32(value) : __float_as_uint(value);
}

__device__ __forceinline__ std::uint32_t word_of(float low, float high) {
    return same_bits<std::uint32_t>(__floats2bfloat162_rn(low, high));
}

template <class Format>
__device__ __forceinline__ void store_patch(std::byte* square, const patch& values) {
    const auto& [top, bottom] = values.at;
    if constexpr (std::same_as<Format, bf16>) {
        object_at<words<4>>(square + cell_offset<bf16>(patch_row(), patch_column())) = {
            {word_of(top[0], top[1]), word_of(bottom[0], bottom[1]), word_of(top[2], top[3]),
             word_of(bottom[2], bottom[3])}};
    } else {
#pragma unroll
        for (unsigned i = 0; i < 4; i += 2)
            object_at<words<4>>(square + cell_offset<Format>(patch_row(), patch_column() + i)) = {
                {word_of<Format>(top[i]), word_of<Format>(top[i + 1]), word_of<Format>(bottom[i]),
                 word_of<Format>(bottom[i + 1])}};
    }
}

/// `column` may lie in any of the squares that follow `square`.
template <class Format>
__device__ __forceinline__ void store_element(std::byte* square, unsigned row, unsigned column,
                                              float value) {
    const unsigned offset = column / side * square_bytes<Format> +
                            cell_offset<Format>(row, column % side) +
                            (row % 2 * 2 + column % 2) * Format::element_bytes;
    if constexpr (std::same_as<Format, bf16>)
        object_at<__nv_bfloat16>(square + offset) = __float2bfloat16_rn(value);
    else
        object_at<std::uint32_t>(square + offset) = word_of<Format>(value);
}

/// This lane's patch of the square that starts at `corner` in a row-major matrix, where `rows` and
/// `columns` are left from there on. Beyond them it is zero.
__device__ __forceinline__ patch fetch_patch(const float* corner, std::size_t stride, unsigned rows,
                                             unsigned columns) {
    patch values;
#pragma unroll
    for (unsigned i = 0; i < 8; ++i) {
        const unsigned row = patch_row() + i / 4;
        const unsigned column = patch_column() + i % 4;
        values.at[i / 4][i % 4] =
            row < rows && column < columns ? corner[row * stride + column] : 0;
    }
    return values;
}

} // namespace nnet::detail::gpu::narrow
// NOLINTEND(*-avoid-c-arrays)
