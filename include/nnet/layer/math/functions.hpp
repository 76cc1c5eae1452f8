// The functions of <cmath> and their like, as element-wise layers. Outside its domain each gives
// NaN.
#pragma once

#include <numbers>
#include <string_view>

#include "nnet/expr/functions.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::math {

struct exp : activation<exp> {
    static constexpr std::string_view name = "math.exp";
    static constexpr auto formula(auto x) { return expr::exp(x); }
    static constexpr auto slope_from_output(auto y) { return y; }
};

struct log : activation<log> {
    static constexpr std::string_view name = "math.log";
    static constexpr auto formula(auto x) { return expr::log(x); }
};

struct sqrt : activation<sqrt> {
    static constexpr std::string_view name = "math.sqrt";
    static constexpr auto formula(auto x) { return expr::sqrt(x); }
    static constexpr auto slope_from_output(auto y) { return 0.5 / y; }
};

/// The slope at 0 is 0.
struct abs : activation<abs> {
    static constexpr std::string_view name = "math.abs";
    static constexpr auto formula(auto x) { return expr::abs(x); }
};

struct square : activation<square> {
    static constexpr std::string_view name = "math.square";
    static constexpr auto formula(auto x) { return x * x; }
};

struct reciprocal : activation<reciprocal> {
    static constexpr std::string_view name = "math.reciprocal";
    static constexpr auto formula(auto x) { return expr::one / x; }
    static constexpr auto slope_from_output(auto y) { return -(y * y); }
};

struct sin : activation<sin> {
    static constexpr std::string_view name = "math.sin";
    static constexpr auto formula(auto x) { return expr::sin(x); }
};

struct cos : activation<cos> {
    static constexpr std::string_view name = "math.cos";
    static constexpr auto formula(auto x) { return expr::cos(x); }
};

struct erf : activation<erf> {
    static constexpr std::string_view name = "math.erf";
    static constexpr auto formula(auto x) { return detail::make_node<detail::op::erf>(x); }
    static constexpr auto slope(auto x) {
        return 2 * std::numbers::inv_sqrtpi * expr::exp(-(x * x));
    }
};

/// ln(1 + e^x).
struct softplus : activation<softplus> {
    static constexpr std::string_view name = "math.softplus";
    static constexpr auto formula(auto x) { return expr::softplus(x); }
};

/// -1, 0 or 1, and NaN for NaN.
struct sign : activation<sign> {
    static constexpr std::string_view name = "math.sign";
    static constexpr auto formula(auto x) {
        return where(x > expr::zero, expr::one, where(x < expr::zero, -1, x));
    }
    static constexpr auto slope(auto /*x*/) { return expr::zero; }
};

struct floor : activation<floor> {
    static constexpr std::string_view name = "math.floor";
    static constexpr auto formula(auto x) { return detail::make_node<detail::op::floor>(x); }
    static constexpr auto slope(auto /*x*/) { return expr::zero; }
};

} // namespace nnet::math
