// The transforms of Winograd's minimal filtering (Lavin and Gray, 2016), on vectors of channels.
//
// A tile of M x M outputs is A' [(G g G') (B' d B)] A, for a filter g and M + 2 inputs d each way.
// The points are 0, 1, -1 and infinity for M = 2, and 0, +-5/8, +-3/2 and infinity for M = 4, which
// lose fewer bits than whole numbers do.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/ieee_vectors.hpp"
#include "nnet/core/attributes.hpp"

namespace nnet::detail::inline NNET_ISA {

template <std::size_t Count>
using vectors = std::array<float_vector, Count>;

/// factor x + sum.
NNET_ALWAYS_INLINE inline float_vector times_plus(float factor, float_vector x, float_vector sum) {
    return ieee::multiply_add(hn::Set(float_tag{}, factor), x, sum);
}

NNET_ALWAYS_INLINE inline float_vector times(float factor, float_vector x) {
    return ieee::multiply(hn::Set(float_tag{}, factor), x);
}

/// Each has, along one axis: `inputs` for B', `outputs` for A', `slopes` for A, and G as `filter`.
template <std::size_t Outputs>
struct winograd_axis;

template <>
struct winograd_axis<2> {
    static constexpr std::array<std::array<float, 3>, 4> filter{
        {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};

    NNET_ALWAYS_INLINE static vectors<4> inputs(const vectors<4>& d) {
        return {ieee::subtract(d[0], d[2]), ieee::add(d[2], d[1]), ieee::subtract(d[2], d[1]),
                ieee::subtract(d[3], d[1])};
    }

    NNET_ALWAYS_INLINE static vectors<2> outputs(const vectors<4>& m) {
        return {ieee::add(m[0], ieee::add(m[1], m[2])),
                ieee::add(ieee::subtract(m[1], m[2]), m[3])};
    }

    NNET_ALWAYS_INLINE static vectors<4> slopes(const vectors<2>& y) {
        return {y[0], ieee::add(y[0], y[1]), ieee::subtract(y[0], y[1]), y[1]};
    }
};

template <>
struct winograd_axis<4> {
    static constexpr float a = 0.625F;
    static constexpr float b = 1.5F;
    static constexpr float aa = a * a;
    static constexpr float bb = b * b;
    static constexpr float by_a = 2 * aa * (aa - bb);
    static constexpr float by_b = 2 * bb * (bb - aa);

    static constexpr std::array<std::array<float, 3>, 6> filter{{{1 / (aa * bb), 0, 0},
                                                                 {1 / by_a, a / by_a, aa / by_a},
                                                                 {1 / by_a, -a / by_a, aa / by_a},
                                                                 {1 / by_b, b / by_b, bb / by_b},
                                                                 {1 / by_b, -b / by_b, bb / by_b},
                                                                 {0, 0, 1}}};

    NNET_ALWAYS_INLINE static vectors<6> inputs(const vectors<6>& d) {
        const float_vector even_a = times_plus(-bb, d[2], d[4]);
        const float_vector odd_a = times_plus(-bb, d[1], d[3]);
        const float_vector even_b = times_plus(-aa, d[2], d[4]);
        const float_vector odd_b = times_plus(-aa, d[1], d[3]);
        return {times_plus(aa * bb, d[0], times_plus(-(aa + bb), d[2], d[4])),
                times_plus(a, odd_a, even_a),
                times_plus(-a, odd_a, even_a),
                times_plus(b, odd_b, even_b),
                times_plus(-b, odd_b, even_b),
                times_plus(aa * bb, d[1], times_plus(-(aa + bb), d[3], d[5]))};
    }

    NNET_ALWAYS_INLINE static vectors<4> outputs(const vectors<6>& m) {
        const float_vector even_a = ieee::add(m[1], m[2]);
        const float_vector odd_a = ieee::subtract(m[1], m[2]);
        const float_vector even_b = ieee::add(m[3], m[4]);
        const float_vector odd_b = ieee::subtract(m[3], m[4]);
        return {ieee::add(ieee::add(m[0], even_a), even_b), times_plus(a, odd_a, times(b, odd_b)),
                times_plus(aa, even_a, times(bb, even_b)),
                times_plus(aa * a, odd_a, times_plus(bb * b, odd_b, m[5]))};
    }

    NNET_ALWAYS_INLINE static vectors<6> slopes(const vectors<4>& y) {
        const float_vector even_a = times_plus(aa, y[2], y[0]);
        const float_vector odd_a = times_plus(aa, y[3], y[1]);
        const float_vector even_b = times_plus(bb, y[2], y[0]);
        const float_vector odd_b = times_plus(bb, y[3], y[1]);
        return {y[0],
                times_plus(a, odd_a, even_a),
                times_plus(-a, odd_a, even_a),
                times_plus(b, odd_b, even_b),
                times_plus(-b, odd_b, even_b),
                y[3]};
    }
};

/// G g, or if `Back`, G' g.
template <std::size_t Outputs, bool Back, std::size_t From = Back ? Outputs + 2 : 3,
          std::size_t To = Back ? 3 : Outputs + 2>
NNET_ALWAYS_INLINE inline vectors<To> winograd_filter(const vectors<From>& g) {
    vectors<To> made; // NOLINT(*-member-init): set below
    NNET_UNROLL(6)
    for (std::size_t i = 0; i < To; ++i) {
        made[i] = hn::Zero(float_tag{});
        NNET_UNROLL(6)
        for (std::size_t j = 0; j < From; ++j)
            if (const float factor = winograd_axis<Outputs>::filter[Back ? j : i][Back ? i : j];
                factor != 0)
                made[i] = times_plus(factor, g[j], made[i]);
    }
    return made;
}

/// Applies `along` down the columns of a square, and then across its rows. `load(i)` and
/// `store(row, column, value)` reach the elements.
template <std::size_t From, std::size_t To>
NNET_ALWAYS_INLINE inline void transform_square(const auto& load, const auto& along,
                                                const auto& store) {
    std::array<vectors<From>, To> half; // NOLINT(*-member-init): set below
    NNET_UNROLL(6)
    for (std::size_t x = 0; x < From; ++x) {
        vectors<From> column; // NOLINT(*-member-init): set below
        NNET_UNROLL(6)
        for (std::size_t y = 0; y < From; ++y) column[y] = load(y * From + x);
        const vectors<To> made = along(column);
        NNET_UNROLL(6)
        for (std::size_t y = 0; y < To; ++y) half[y][x] = made[y];
    }
    NNET_UNROLL(6)
    for (std::size_t y = 0; y < To; ++y) {
        const vectors<To> made = along(half[y]);
        NNET_UNROLL(6)
        for (std::size_t x = 0; x < To; ++x) store(y, x, made[x]);
    }
}

} // namespace nnet::detail::inline NNET_ISA
