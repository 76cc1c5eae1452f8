// Rows whose width is a constant, and the moves between them and registers.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"

namespace nnet::detail::inline NNET_ISA {

constexpr std::size_t vectors_for(std::size_t width) { return divide_up(width, lane_count); }

/// A row in registers, as far as they go.
template <std::size_t Width>
using vector_row = std::array<float_vector, vectors_for(Width)>;

/// Writes the first `Count` lanes, in pieces that a later load can take before they reach the
/// cache. It cannot from a masked store.
template <std::size_t Count, class Tag = float_tag>
NNET_ALWAYS_INLINE inline void store_lanes([[maybe_unused]] float* to,
                                           [[maybe_unused]] hn::Vec<Tag> value) {
    constexpr std::size_t lanes = hn::MaxLanes(Tag{});
    if constexpr (Count >= lanes) {
        hn::StoreU(value, Tag{}, to);
    } else if constexpr (Count > 0) {
        using half = hn::Half<Tag>;
        store_lanes<Count, half>(to, LowerHalf(half{}, value));
        if constexpr (Count > lanes / 2)
            store_lanes<Count - lanes / 2, half>(to + lanes / 2, UpperHalf(half{}, value));
    }
}

/// Reads `Count` floats and no more. The other lanes are zero.
template <std::size_t Count, class Tag = float_tag>
NNET_ALWAYS_INLINE inline hn::Vec<Tag> load_lanes(const float* from) {
    constexpr std::size_t lanes = hn::MaxLanes(Tag{});
    if constexpr (Count >= lanes) {
        return hn::LoadU(Tag{}, from);
    } else if constexpr (Count <= lanes / 2) {
        return ZeroExtendVector(Tag{}, load_lanes<Count, hn::Half<Tag>>(from));
    } else {
        return Combine(Tag{}, load_lanes<Count - lanes / 2, hn::Half<Tag>>(from + lanes / 2),
                       load_lanes<lanes / 2, hn::Half<Tag>>(from));
    }
}

/// The vector that starts at lane `First` of `low` and goes on in `high`.
template <std::size_t First, class Vector>
NNET_ALWAYS_INLINE inline Vector lanes_from(Vector low, [[maybe_unused]] Vector high) {
    [[maybe_unused]] constexpr hn::DFromV<Vector> tag;
    [[maybe_unused]] constexpr int shift = First % 4 * sizeof(float);
    // NOLINTBEGIN(bugprone-branch-clone): discarded branches look alike
    if constexpr (First == 0) {
        return low;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    } else if constexpr (lane_count == 16) {
        // NOLINTNEXTLINE(portability-simd-intrinsics): Highway shifts only within 128 bits
        return {_mm512_castsi512_ps(_mm512_maskz_alignr_epi32(
            0xFFFF, _mm512_castps_si512(high.raw), _mm512_castps_si512(low.raw), First))};
#elif NNET_BORROWS_SSSE3
    } else if constexpr (lane_count == 4) {
        return from_bits(Or(ShiftRightBytes<shift>(word_tag{}, bits_of(low)),
                            ShiftLeftBytes<16 - shift>(word_tag{}, bits_of(high))));
#endif
    } else if constexpr (lane_count == 4) {
        return CombineShiftRightBytes<shift>(tag, high, low);
    } else if constexpr (First < 4) {
        return CombineShiftRightBytes<shift>(tag, ConcatLowerUpper(tag, high, low), low);
    } else if constexpr (First == 4) {
        return ConcatLowerUpper(tag, high, low);
    } else {
        return CombineShiftRightBytes<shift>(tag, high, ConcatLowerUpper(tag, high, low));
    }
    // NOLINTEND(bugprone-branch-clone)
}

/// The vector that starts at any column of a row. `row(index)` gives the row's own vectors, of
/// which it reads only those that hold the first `Count` lanes.
template <std::size_t Column, std::size_t Count>
NNET_ALWAYS_INLINE inline float_vector vector_at(const auto& row) {
    constexpr std::size_t first = Column / lane_count;
    constexpr bool straddles = Count > lane_count - Column % lane_count && Column % lane_count > 0;
    return lanes_from<Column % lane_count>(row(first), row(straddles ? first + 1 : first));
}

/// Calls `visit(index, count)` for each vector of a row, with the number of columns left as a
/// constant. Only the last vector has code of its own.
template <std::size_t Width>
NNET_ALWAYS_INLINE inline void for_each_vector(const auto& visit) {
    NNET_UNROLL(4)
    for (std::size_t index = 0; index != Width / lane_count; ++index)
        visit(index, index_constant<lane_count>{});
    if constexpr (Width % lane_count > 0)
        visit(Width / lane_count, index_constant<Width % lane_count>{});
}

/// Aligned rows that are padded to whole vectors. The padding may hold anything, even NaN.
template <std::size_t Width>
struct fixed_rows {
    static constexpr std::size_t width = Width;
    static constexpr std::size_t vectors = vectors_for(Width);
    static constexpr std::size_t stride = vectors * lane_count;
    static constexpr std::size_t taps = 1; ///< See `multiply_fixed`.

    float* first;

    [[nodiscard]] NNET_ALWAYS_INLINE float* row(std::size_t index, std::size_t /*tap*/ = 0) const {
        return first + index * stride;
    }

    [[nodiscard]] NNET_ALWAYS_INLINE float_vector load(std::size_t index,
                                                       std::size_t vector) const {
        return hn::Load(float_tag{}, row(index) + vector * lane_count);
    }

    NNET_ALWAYS_INLINE void store(std::size_t index, std::size_t vector, float_vector value) const {
        hn::Store(value, float_tag{}, row(index) + vector * lane_count);
    }

    /// Sets a row from memory that has no padding.
    NNET_ALWAYS_INLINE void read(std::size_t index, const float* from) const {
        for_each_vector<Width>([&](std::size_t vector, auto count) NNET_ALWAYS_INLINE {
            store(index, vector, load_lanes<count()>(from + vector * lane_count));
        });
    }

    /// Copies a row to memory that has no padding.
    NNET_ALWAYS_INLINE void write(std::size_t index, float* to) const {
        for_each_vector<Width>([&](std::size_t vector, auto count) NNET_ALWAYS_INLINE {
            store_lanes<count()>(to + vector * lane_count, load(index, vector));
        });
    }
};

} // namespace nnet::detail::inline NNET_ISA
