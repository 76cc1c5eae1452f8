// The operations of expression trees on vectors. `exp` and `tanh` are nnet's own. Highway's
// functions hold on a finite range; these add what the C library gives for infinities, NaN and
// arguments outside the domain.
#pragma once

#include <array>
#include <numbers>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/ieee_vectors.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/expr/operations.hpp"

namespace nnet::detail::inline NNET_ISA {

struct vector_math {
    using vec = float_vector;
    using mask = hn::Mask<float_tag>;

    // clang-format off
    NNET_ALWAYS_INLINE static vec all(float value) { return hn::Set(float_tag{}, value); }

    NNET_ALWAYS_INLINE static vec apply(op::mark /*f*/, vec a)   { return a; }
    NNET_ALWAYS_INLINE static vec apply(op::negate /*f*/, vec a) { return hn::Neg(a); }
    NNET_ALWAYS_INLINE static vec apply(op::abs /*f*/, vec a)    { return hn::Abs(a); }
    NNET_ALWAYS_INLINE static vec apply(op::floor /*f*/, vec a)  { return hn::Floor(a); }
    NNET_ALWAYS_INLINE static vec apply(op::sqrt /*f*/, vec a)   { return ieee::root(a); }
    NNET_ALWAYS_INLINE static vec apply(op::tanh /*f*/, vec a)   { return tanh_of(a); }
    NNET_ALWAYS_INLINE static vec apply(op::sin /*f*/, vec a)    { return periodic<op::sin>(a, hn::Sin(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::cos /*f*/, vec a)    { return periodic<op::cos>(a, hn::Cos(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::log /*f*/, vec a)    { return log_of(a); }
    NNET_ALWAYS_INLINE static vec apply(op::log1p /*f*/, vec a)  { return log1p_of(a); }
    NNET_ALWAYS_INLINE static vec apply(op::exp /*f*/, vec a)    { return exp_of(a); }

    NNET_ALWAYS_INLINE static vec apply(op::add /*f*/, vec a, vec b)      { return ieee::add(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::subtract /*f*/, vec a, vec b) { return ieee::subtract(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::multiply /*f*/, vec a, vec b) { return ieee::multiply(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::divide /*f*/, vec a, vec b)   { return ieee::divide(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::max /*f*/, vec a, vec b)      { return ieee::larger(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::min /*f*/, vec a, vec b)      { return ieee::smaller(a, b); }

    NNET_ALWAYS_INLINE static mask apply(op::less /*f*/, vec a, vec b)       { return ieee::less(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::less_equal /*f*/, vec a, vec b) { return ieee::less_equal(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::equal /*f*/, vec a, vec b)      { return ieee::equal(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::both /*f*/, mask a, mask b)     { return hn::And(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::either /*f*/, mask a, mask b)   { return hn::Or(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::opposite /*f*/, mask a)         { return hn::Not(a); }
    NNET_ALWAYS_INLINE static vec apply(op::where /*f*/, mask c, vec a, vec b) { return hn::IfThenElse(c, a, b); }

    NNET_ALWAYS_INLINE static float fold(op::add /*f*/, vec a) { return hn::GetLane(hn::SumOfLanes(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static float fold(op::max /*f*/, vec a) { return hn::GetLane(hn::MaxOfLanes(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static float fold(op::min /*f*/, vec a) { return hn::GetLane(hn::MinOfLanes(float_tag{}, a)); }
    // clang-format on

    /// erfc z = t P(t) e^(-z z) for z >= 0, where t = 1 / (1 + z / 2). P is a least-squares fit
    /// with a relative error below 1e-7 up to z = 10.4, beyond which the result underflows.
    NNET_ALWAYS_INLINE static vec apply(op::erfc /*f*/, vec a) {
        constexpr std::array fit{-0.060190849F, 0.289836317F,   -0.497613728F,
                                 0.289382637F,  -0.0339745879F, 0.205593988F,
                                 0.242423013F,  0.282461226F,   0.282081962F};
        const vec t = ieee::divide(all(1), ieee::multiply_add(hn::Abs(a), all(0.5F), all(1)));
        vec polynomial = all(0);
        NNET_UNROLL(9)
        for (const float coefficient : fit)
            polynomial = ieee::multiply_add(polynomial, t, all(coefficient));
        const vec tail = ieee::multiply(ieee::multiply(t, polynomial),
                                        apply(op::exp{}, hn::Neg(ieee::multiply(a, a))));
        return hn::IfThenElse(ieee::less(a, all(0)), ieee::subtract(all(2), tail), tail);
    }

    /// 1 - erfc cancels near 0, so below 1/2 Taylor's series takes over.
    NNET_ALWAYS_INLINE static vec apply(op::erf /*f*/, vec a) {
        const vec square = ieee::multiply(a, a);
        vec series = all(0);
        NNET_UNROLL(6)
        for (const float divisor : {-1320.F, 216.F, -42.F, 10.F, -3.F, 1.F})
            series = ieee::multiply_add(series, square,
                                        all(2 * std::numbers::inv_sqrtpi_v<float> / divisor));
        const vec beyond = ieee::subtract(all(1), apply(op::erfc{}, hn::Abs(a)));
        return hn::IfThenElse(ieee::less(square, all(0.25F)), ieee::multiply(a, series),
                              hn::CopySign(beyond, a));
    }

    /// exp(b ln a) would lose two digits, so the C library takes all but the commonest exponents.
    NNET_ALWAYS_INLINE static vec apply(op::pow /*f*/, vec a, vec b) {
        const float exponent = hn::GetLane(b);
        if (exponent == 1) return a;
        if (exponent == 2) return ieee::multiply(a, a);
        if (exponent == 3) return ieee::multiply(ieee::multiply(a, a), a);
        return lane_by_lane<op::pow>(a, exponent);
    }

private:
    /// e^x = 2 half_scale (1 + rest), where the scale is a power of 2 and |rest| < 0.42.
    struct exponential {
        vec half_scale; ///< So that the largest results need no infinite factor.
        vec rest;
    };

    /// With x = n ln 2 + r, rest = r + r² P(r), where P is a minimax fit for |r| <= ln 2 / 2.
    /// It holds from x = -87.6, where the scale becomes 0, up to 89.
    NNET_ALWAYS_INLINE static exponential split_exp(vec x) {
        const vec n = hn::Round(ieee::multiply(x, all(std::numbers::log2e_v<float>)));
        // ln 2 in two parts, of which n times the first is exact.
        // NOLINTNEXTLINE(modernize-use-std-numbers)
        const vec coarse = ieee::multiply_add(n, all(-0.693359375F), x);
        const vec r = ieee::multiply_add(n, all(2.12194440e-4F), coarse);
        const vec square = ieee::multiply(r, r);
        const vec low = ieee::multiply_add(r, all(0.166665435F), all(0.49999997F));
        const vec high =
            ieee::multiply_add(square, all(0.00138825178F),
                               ieee::multiply_add(r, all(0.00836653821F), all(0.0416672006F)));
        // Added to 2^23, a whole number is the low bits of the sum.
        const word_vector exponent = bits_of(ieee::add(n, all(0x1p23F + 126)));
        return {from_bits(hn::ShiftLeft<23>(exponent)),
                ieee::multiply_add(square, ieee::multiply_add(square, high, low), r)};
    }

    /// Results below 2^-125 may be 0.
    NNET_ALWAYS_INLINE static vec exp_of(vec x) {
        const auto [half_scale, rest] =
            split_exp(apply(op::min{}, apply(op::max{}, x, all(-87.5F)), all(89)));
        return ieee::multiply(half_scale, ieee::multiply_add(rest, all(2), all(2)));
    }

    /// tanh |x| = m / (m + 1), where m = (e^2|x| - 1) / 2 keeps its precision near 0.
    NNET_ALWAYS_INLINE static vec tanh_of(vec x) {
        const vec size = apply(op::min{}, hn::Abs(x), all(10));
        const auto [half_scale, rest] = split_exp(ieee::add(size, size));
        const vec m = ieee::multiply_add(half_scale, rest, ieee::subtract(half_scale, all(0.5F)));
        return hn::CopySignToAbs(ieee::divide(m, ieee::add(m, all(1))), x);
    }

    /// Highway reduces angles correctly up to this size. The C library takes the rare others,
    /// and nearly all where the compiler may regroup the steps of the reduction.
    static constexpr float widest_angle =
        NNET_FAST_MATH != 0 && !has_fused_multiply_add ? 1 : 39000;

    template <class Op>
    NNET_ALWAYS_INLINE static vec periodic(vec argument, vec value) {
        const mask in_range = ieee::less_equal(hn::Abs(argument), all(widest_angle));
        if (hn::AllTrue(float_tag{}, in_range)) return value;
        return hn::IfThenElse(in_range, value, lane_by_lane<Op>(argument));
    }

    template <class Op>
    [[NNET_COLD, NNET_NOINLINE]] static vec lane_by_lane(vec argument, auto... constants) {
        std::array<float, lane_count> lanes{};
        hn::StoreU(argument, float_tag{}, lanes.data());
        for (float& lane : lanes) lane = Op::of(lane, constants...);
        return hn::LoadU(float_tag{}, lanes.data());
    }

    NNET_ALWAYS_INLINE static vec log_of(vec x) {
        vec value = hn::IfThenElse(ieee::is_finite(x), hn::Log(float_tag{}, ieee::as_is(x)), x);
        value = hn::IfThenElse(ieee::equal(x, all(0)), all(-infinite<float>()), value);
        return hn::IfThenElse(ieee::less(x, all(0)), all(not_a_number<float>()), value);
    }

    /// With y = 1 + x as rounded, the factor x / (y - 1) makes up for that rounding.
    NNET_ALWAYS_INLINE static vec log1p_of(vec x) {
        const vec y = ieee::add(x, all(1));
        const vec near_x = ieee::subtract(y, all(1));
        const vec value = log_of(y);
        const vec mended = ieee::multiply(value, ieee::divide(x, near_x));
        return hn::IfThenElse(ieee::equal(near_x, all(0)), x,
                              hn::IfThenElse(ieee::is_finite(y), mended, value));
    }
};

} // namespace nnet::detail::inline NNET_ISA
