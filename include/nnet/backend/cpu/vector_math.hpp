// The operations of expression trees on vectors. `exp` and `tanh` are nnet's own. Highway's
// functions hold on a finite range; these add what the C library gives for infinities, NaN and
// arguments outside the domain.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/expr/operations.hpp"

namespace nnet::detail::inline NNET_ISA {

struct vector_math {
    using vec = float_vector;
    using mask = hn::Mask<float_tag>;

    /// x86's maximum and minimum give their second operand if either is NaN.
    static constexpr bool ordered_extremes = HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_SSSE3;

    // clang-format off
    NNET_ALWAYS_INLINE static vec all(float value) { return hn::Set(float_tag{}, value); }

    NNET_ALWAYS_INLINE static vec apply(op::mark /*f*/, vec a)   { return a; }
    NNET_ALWAYS_INLINE static vec apply(op::negate /*f*/, vec a) { return hn::Neg(a); }
    NNET_ALWAYS_INLINE static vec apply(op::abs /*f*/, vec a)    { return hn::Abs(a); }
    NNET_ALWAYS_INLINE static vec apply(op::sqrt /*f*/, vec a)   { return hn::Sqrt(a); }
    NNET_ALWAYS_INLINE static vec apply(op::tanh /*f*/, vec a)   { return tanh_of(a); }
    NNET_ALWAYS_INLINE static vec apply(op::sin /*f*/, vec a)    { return periodic<op::sin>(a, hn::Sin(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::cos /*f*/, vec a)    { return periodic<op::cos>(a, hn::Cos(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::log /*f*/, vec a)    { return logarithm(a, hn::Log(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::log1p /*f*/, vec a)  { return logarithm(hn::Add(a, all(1)), hn::Log1p(float_tag{}, a)); }
    NNET_ALWAYS_INLINE static vec apply(op::exp /*f*/, vec a)    { return exp_of(a); }

    NNET_ALWAYS_INLINE static vec apply(op::add /*f*/, vec a, vec b)      { return hn::Add(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::subtract /*f*/, vec a, vec b) { return hn::Sub(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::multiply /*f*/, vec a, vec b) { return hn::Mul(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::divide /*f*/, vec a, vec b)   { return hn::Div(a, b); }
    NNET_ALWAYS_INLINE static vec apply(op::max /*f*/, vec a, vec b)      { return ordered_extremes ? hn::Max(b, a) : hn::IfThenElse(hn::Lt(a, b), b, a); }
    NNET_ALWAYS_INLINE static vec apply(op::min /*f*/, vec a, vec b)      { return ordered_extremes ? hn::Min(b, a) : hn::IfThenElse(hn::Lt(b, a), b, a); }

    NNET_ALWAYS_INLINE static mask apply(op::less /*f*/, vec a, vec b)       { return hn::Lt(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::less_equal /*f*/, vec a, vec b) { return hn::Le(a, b); }
    NNET_ALWAYS_INLINE static mask apply(op::equal /*f*/, vec a, vec b)      { return hn::Eq(a, b); }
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
        const vec t = hn::Div(all(1), hn::MulAdd(hn::Abs(a), all(0.5F), all(1)));
        vec polynomial = all(0);
#pragma GCC unroll 9
        for (const float coefficient : fit)
            polynomial = hn::MulAdd(polynomial, t, all(coefficient));
        const vec tail = hn::Mul(hn::Mul(t, polynomial), apply(op::exp{}, hn::Neg(hn::Mul(a, a))));
        return hn::IfThenElse(hn::Lt(a, all(0)), hn::Sub(all(2), tail), tail);
    }

private:
    using limits = std::numeric_limits<float>;

    /// e^x = 2 half_scale (1 + rest), where the scale is a power of 2 and |rest| < 0.42.
    struct exponential {
        vec half_scale; ///< So that the largest results need no infinite factor.
        vec rest;
    };

    /// With x = n ln 2 + r, rest = r + r² P(r), where P is a minimax fit for |r| <= ln 2 / 2.
    /// It holds from x = -87.6, where the scale becomes 0, up to 89.
    NNET_ALWAYS_INLINE static exponential split_exp(vec x) {
        const vec n = hn::Round(hn::Mul(x, all(std::numbers::log2e_v<float>)));
        // ln 2 in two parts, of which n times the first is exact.
        // NOLINTNEXTLINE(modernize-use-std-numbers)
        const vec r = hn::MulAdd(n, all(2.12194440e-4F), hn::MulAdd(n, all(-0.693359375F), x));
        const vec square = hn::Mul(r, r);
        const vec low = hn::MulAdd(r, all(0.166665435F), all(0.49999997F));
        const vec high = hn::MulAdd(square, all(0.00138825178F),
                                    hn::MulAdd(r, all(0.00836653821F), all(0.0416672006F)));
        // Added to 2^23, a whole number is the low bits of the sum.
        const word_vector exponent = bits_of(hn::Add(n, all(0x1p23F + 126)));
        return {from_bits(hn::ShiftLeft<23>(exponent)),
                hn::MulAdd(square, hn::MulAdd(square, high, low), r)};
    }

    /// Results below 2^-125 may be 0.
    NNET_ALWAYS_INLINE static vec exp_of(vec x) {
        const auto [half_scale, rest] =
            split_exp(apply(op::min{}, apply(op::max{}, x, all(-87.5F)), all(89)));
        return hn::Mul(half_scale, hn::MulAdd(rest, all(2), all(2)));
    }

    /// tanh |x| = m / (m + 1), where m = (e^2|x| - 1) / 2 keeps its precision near 0.
    NNET_ALWAYS_INLINE static vec tanh_of(vec x) {
        const vec size = apply(op::min{}, hn::Abs(x), all(10));
        const auto [half_scale, rest] = split_exp(hn::Add(size, size));
        const vec m = hn::MulAdd(half_scale, rest, hn::Sub(half_scale, all(0.5F)));
        return hn::CopySignToAbs(hn::Div(m, hn::Add(m, all(1))), x);
    }

    /// Highway reduces angles correctly up to this size. The C library takes the rare others.
    static constexpr float widest_angle = 39000;

    template <class Op>
    NNET_ALWAYS_INLINE static vec periodic(vec argument, vec value) {
        const mask in_range = hn::Le(hn::Abs(argument), all(widest_angle));
        if (hn::AllTrue(float_tag{}, in_range)) return value;
        return hn::IfThenElse(in_range, value, lane_by_lane<Op>(argument));
    }

    template <class Op>
    [[gnu::cold, gnu::noinline]] static vec lane_by_lane(vec argument) {
        std::array<float, lane_count> lanes{};
        hn::StoreU(argument, float_tag{}, lanes.data());
        for (float& lane : lanes) lane = Op::of(lane);
        return hn::LoadU(float_tag{}, lanes.data());
    }

    NNET_ALWAYS_INLINE static vec logarithm(vec argument, vec value) {
        value = hn::IfThenElse(hn::IsFinite(argument), value, argument);
        value = hn::IfThenElse(hn::Eq(argument, all(0)), all(-limits::infinity()), value);
        return hn::IfThenElse(hn::Lt(argument, all(0)), all(limits::quiet_NaN()), value);
    }
};

} // namespace nnet::detail::inline NNET_ISA
