// Lanes of one vector, and the loop that carries them across a row.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/vector_math.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/random.hpp"
#include "nnet/expr/operations.hpp"

namespace nnet::detail::inline NNET_ISA {

/// Reads `count` floats and no more. The other lanes are zero.
NNET_ALWAYS_INLINE inline float_vector load_first(const float* from, std::size_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
    std::array<float, lane_count> padded{};
    for (std::size_t lane = 0; lane < lane_count; ++lane)
        if (lane < count) padded[lane] = from[lane];
    return hn::LoadU(float_tag{}, padded.data());
#else
    return hn::MaskedLoad(hn::FirstN(float_tag{}, count), float_tag{}, from);
#endif
}

NNET_ALWAYS_INLINE inline void store_first(float* to, float_vector value, std::size_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
    std::array<float, lane_count> padded{};
    hn::StoreU(value, float_tag{}, padded.data());
    for (std::size_t lane = 0; lane < lane_count; ++lane)
        if (lane < count) to[lane] = padded[lane];
#else
    hn::BlendedStore(value, hn::FirstN(float_tag{}, count), float_tag{}, to);
#endif
}

/// In tile.hpp, which builds on these lanes.
inline void dot_rows(const float* a, const float* b, std::size_t b_stride, std::size_t count,
                     std::size_t depth, float* sums);

enum class fill : std::uint8_t { whole, partial };

template <fill Fill>
struct vector_lanes : vector_math {
    using scalar = float;
    using vector = float_vector;

    std::size_t column = 0;
    std::size_t count = lane_count;

    template <class Number>
    NNET_ALWAYS_INLINE static vector broadcast(Number value) {
        return all(static_cast<float>(value));
    }

    NNET_ALWAYS_INLINE static float first(vector value) { return hn::GetLane(value); }

    [[nodiscard]] NNET_ALWAYS_INLINE vector load(const float* row) const {
        if constexpr (Fill == fill::whole)
            return hn::LoadU(float_tag{}, row + column);
        else
            return load_first(row + column, count);
    }

    [[nodiscard]] vector load(const std::int32_t* row) const {
        std::array<float, lane_count> values{};
        for (std::size_t lane = 0; lane < count; ++lane)
            values[lane] = static_cast<float>(row[column + lane]);
        return hn::LoadU(float_tag{}, values.data());
    }

    template <class Source>
    [[nodiscard]] NNET_ALWAYS_INLINE vector each(const Source& source, std::size_t row) const {
        alignas(sizeof(vector)) std::array<float, lane_count> values{};
        for (std::size_t lane = 0; lane < count; ++lane)
            values[lane] = source.at(row, column + lane);
        return hn::Load(float_tag{}, values.data());
    }

// A debug build's check of the indices would need Highway's library, and SSE2 has no such lookup.
#if !HWY_IS_DEBUG_BUILD && !NNET_BORROWS_SSSE3
    /// From a row of `size` values, each of which stands for `times` columns.
    [[nodiscard]] NNET_ALWAYS_INLINE vector load_repeated(const float* row, std::size_t size,
                                                          std::uint32_t times) const {
        const std::size_t first = static_cast<std::uint32_t>(column) / times;
        const vector values = first + lane_count <= size ? hn::LoadU(float_tag{}, row + first)
                                                         : load_first(row + first, size - first);
        // Counted from the next value's first column, the places are small, so floats are exact.
        const auto before =
            static_cast<float>(std::min<std::size_t>((first + 1) * times - column, lane_count));
        const vector places = hn::Add(vector_lanes<fill::whole>{}.indices(), all(0.5F - before));
        const vector later = hn::MulAdd(
            places, all(1 / static_cast<float>(std::min<std::size_t>(times, lane_count))), all(1));
        const auto lanes = hn::ConvertTo(hn::RebindToSigned<float_tag>{}, later);
        return hn::TableLookupLanes(values, hn::IndicesFromVec(float_tag{}, lanes));
    }
#endif

    [[nodiscard]] vector dots(const float* a, const float* b, std::size_t rows,
                              std::size_t depth) const {
        alignas(sizeof(vector)) std::array<float, lane_count> sums{};
        dot_rows(a, b + column * depth, depth, rows - column, depth, sums.data());
        return hn::Load(float_tag{}, sums.data());
    }

    NNET_ALWAYS_INLINE void store(float* row, vector value) const {
        if constexpr (Fill == fill::whole)
            hn::StoreU(value, float_tag{}, row + column);
        else
            store_first(row + column, value, count);
    }

    /// `value`, with `filler` in the lanes beyond the row's end.
    [[nodiscard]] NNET_ALWAYS_INLINE vector pad(vector value, vector filler) const {
        if constexpr (Fill == fill::whole)
            return value;
        else
            return hn::IfThenElse(hn::FirstN(float_tag{}, count), value, filler);
    }

    [[nodiscard]] NNET_ALWAYS_INLINE bool all_finite(vector value) const {
        return hn::AllTrue(float_tag{}, ieee::is_finite(pad(value, all(0))));
    }

    [[nodiscard]] NNET_ALWAYS_INLINE vector indices() const { return to_float(columns()); }

    [[nodiscard]] NNET_ALWAYS_INLINE vector random_bits(random_key row) const {
        return to_float(
            detail::random_bits(row, columns(), [](std::uint32_t word) NNET_ALWAYS_INLINE {
                return hn::Set(word_tag{}, word);
            }));
    }

private:
    [[nodiscard]] NNET_ALWAYS_INLINE word_vector columns() const {
        static constexpr std::array<std::uint32_t, 16> steps{0, 1, 2,  3,  4,  5,  6,  7,
                                                             8, 9, 10, 11, 12, 13, 14, 15};
        static_assert(lane_count <= steps.size());
        return hn::Add(hn::LoadU(word_tag{}, steps.data()),
                       hn::Set(word_tag{}, static_cast<std::uint32_t>(column)));
    }

    NNET_ALWAYS_INLINE static vector to_float(word_vector value) {
        return hn::ConvertTo(float_tag{}, hn::BitCast(hn::RebindToSigned<float_tag>{}, value));
    }
};

/// Folds that take values in turn, so that each operation need not wait for the one before.
struct four_folds {
    float_vector a, b, c, d;

    NNET_ALWAYS_INLINE static four_folds from(float_vector start) {
        return {start, start, start, start};
    }

    NNET_ALWAYS_INLINE void take(auto op, float_vector value) {
        *this = {b, c, d, vector_math::apply(op, a, value)};
    }

    [[nodiscard]] NNET_ALWAYS_INLINE float_vector joined(auto op) const {
        return vector_math::apply(op, vector_math::apply(op, a, b), vector_math::apply(op, c, d));
    }
};

/// The team of `row_runner`, for the columns from `begin` to `end`. Callers cut rows only at
/// multiples of the vector width, so an element meets the same instructions however work is shared.
struct vector_team {
    using lanes = vector_lanes<fill::whole>;

    std::size_t begin = 0;
    std::size_t end = 0;

    template <class Visit>
    NNET_ALWAYS_INLINE void sweep(const Visit& visit) const {
        std::size_t column = begin;
        for (; column + lane_count <= end; column += lane_count) visit(lanes{{}, column});
        if constexpr (lane_count > 1)
            if (column < end) visit(vector_lanes<fill::partial>{{}, column, end - column});
    }

    template <class Op, class Value>
    [[nodiscard]] NNET_ALWAYS_INLINE float reduce(Op op, const Value& value) const {
        const float_vector identity = lanes::broadcast(op::identity<Op>());
        four_folds folds = four_folds::from(identity);
        sweep([&](auto position)
                  NNET_ALWAYS_INLINE { folds.take(op, position.pad(value(position), identity)); });
        return lanes::fold(op, folds.joined(op));
    }

    static void store_once(float* to, float value) { *to = value; }
};

} // namespace nnet::detail::inline NNET_ISA
