// Lanes of four neighbouring columns, so that a thread moves 16 bytes with one instruction.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "nnet/backend/cuda/footprint.hpp"
#include "nnet/backend/cuda/intrinsics.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
namespace nnet::detail::gpu {

template <class T>
struct quad {
    T at[4];
};

/// Asks a kernel to write to `copy`, in bf16, whatever it stores to `original`. The copy's rows
/// start on 16 bytes, and have room for whole quads.
struct mirror {
    matrix_view<const float> original;
    matrix_view<__nv_bfloat16> copy;

    void touch(footprint memory) const { memory.writes(region::of(copy)); }
};

struct quad_lanes {
    using scalar = float;
    using vector = quad<float>;
    static constexpr unsigned width = 4;

    std::size_t column = 0;
    unsigned count = 0; ///< The lanes that lie within the row. The others load 0 and store nothing.
    const float* mirrored_row = nullptr;
    __nv_bfloat16* copy_row = nullptr;

    /// The start of a row, for a kernel that has a mirror.
    NNET_KERNEL_INLINE static quad_lanes on_row(const mirror& twin, std::size_t row) {
        return {0, 0, twin.original.data() + row * twin.original.stride(),
                twin.copy.data() + row * twin.copy.stride()};
    }

    /// Quad `index` of this row, which has that many columns.
    [[nodiscard]] NNET_KERNEL_INLINE quad_lanes at(std::size_t index, std::size_t columns) const {
        const std::size_t left = columns - index * width;
        return {index * width, left < width ? static_cast<unsigned>(left) : width, mirrored_row,
                copy_row};
    }

    template <class Number>
    NNET_KERNEL_INLINE static vector broadcast(Number number) {
        const auto value = static_cast<float>(number);
        return {{value, value, value, value}};
    }

    NNET_KERNEL_INLINE static float first(vector values) { return values.at[0]; }

    template <class Op, class... Args>
    NNET_KERNEL_INLINE static auto apply(Op /*op*/, Args... args) {
        return quad<decltype(Op::of(args.at[0]...))>{{Op::of(args.at[0]...), Op::of(args.at[1]...),
                                                      Op::of(args.at[2]...),
                                                      Op::of(args.at[3]...)}};
    }

    [[nodiscard]] NNET_KERNEL_INLINE vector load(const float* row) const {
        const float* const from = row + column;
        if (moves_at_once(from)) {
            const float4 all = *reinterpret_cast<const float4*>(from);
            return {{all.x, all.y, all.z, all.w}};
        }
        return {
            {from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, count > 3 ? from[3] : 0}};
    }

    [[nodiscard]] NNET_KERNEL_INLINE vector load(const std::int32_t* row) const {
        vector values{};
        for (unsigned i = 0; i < width; ++i)
            if (i < count) values.at[i] = lane(i).load(row);
        return values;
    }

    template <class Source>
    [[nodiscard]] NNET_KERNEL_INLINE vector each(const Source& source, std::size_t row) const {
        vector values{};
        for (unsigned i = 0; i < width; ++i)
            if (i < count) values.at[i] = source.at(row, column + i);
        return values;
    }

    [[nodiscard]] NNET_KERNEL_INLINE vector dots(const float* a, const float* b, std::size_t rows,
                                                 std::size_t depth) const {
        vector values{};
        for (unsigned i = 0; i < width; ++i)
            if (column + i < rows) values.at[i] = lane(i).dots(a, b, rows, depth);
        return values;
    }

    NNET_KERNEL_INLINE void store(float* row, vector values) const {
        if (row == mirrored_row) store_rounded(copy_row, values);
        float* const to = row + column;
        if (moves_at_once(to)) {
            store_16_bytes(to, make_float4(values.at[0], values.at[1], values.at[2], values.at[3]));
            return;
        }
        to[0] = values.at[0];
        if (count > 1) to[1] = values.at[1];
        if (count > 2) to[2] = values.at[2];
        if (count > 3) to[3] = values.at[3];
    }

    /// For a row that is laid out like a mirror's copy.
    NNET_KERNEL_INLINE void store_rounded(__nv_bfloat16* row, vector values) const {
        store_8_bytes(row + column, __floats2bfloat162_rn(values.at[0], values.at[1]),
                      __floats2bfloat162_rn(values.at[2], values.at[3]));
    }

    [[nodiscard]] NNET_KERNEL_INLINE bool all_finite(vector values) const {
        return is_finite(values.at[0]) && (count < 2 || is_finite(values.at[1])) &&
               (count < 3 || is_finite(values.at[2])) && (count < 4 || is_finite(values.at[3]));
    }

    [[nodiscard]] NNET_KERNEL_INLINE vector indices() const {
        return {{lane(0).indices(), lane(1).indices(), lane(2).indices(), lane(3).indices()}};
    }

    [[nodiscard]] NNET_KERNEL_INLINE vector random_bits(random_key row) const {
        return {{lane(0).random_bits(row), lane(1).random_bits(row), lane(2).random_bits(row),
                 lane(3).random_bits(row)}};
    }

private:
    [[nodiscard]] NNET_KERNEL_INLINE scalar_lanes<float> lane(unsigned index) const {
        return {column + index};
    }

    [[nodiscard]] NNET_KERNEL_INLINE bool moves_at_once(const float* address) const {
        return count == width && reinterpret_cast<std::uintptr_t>(address) % sizeof(float4) == 0;
    }
};

/// False for a statement that is written for `cursor<scalar_lanes<float>>` alone, and for a program
/// that has one.
template <class Part>
inline constexpr bool takes_quads = std::is_invocable_v<const Part&, cursor<quad_lanes>&> ||
                                    !std::is_invocable_v<const Part&, cursor<scalar_lanes<float>>&>;

template <class Tree>
inline constexpr bool has_sine = false;
template <class Op, class... Args>
inline constexpr bool has_sine<node<Op, Args...>> =
    std::is_same_v<Op, op::sin> || std::is_same_v<Op, op::cos> || (has_sine<Args> || ...);

/// Each sine has a branch for large angles, and four of each would spill a thread's registers.
template <class Place, class Value>
inline constexpr bool takes_quads<assignment<Place, Value>> = !has_sine<Value>;

template <class... Statements>
inline constexpr bool takes_quads<sequence<Statements...>> = (takes_quads<Statements> && ...);

} // namespace nnet::detail::gpu
// NOLINTEND(*-avoid-c-arrays)
