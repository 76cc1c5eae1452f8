// Element-wise layers of the input and one number, their setting `value`.
#pragma once

#include <array>
#include <string_view>

#include "nnet/expr/functions.hpp"
#include "nnet/expr/powers.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::math {

template <auto Value = 1>
struct times : activation<times<Value>> {
    static constexpr std::string_view name = "math.times";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const { return x * value; }
    static constexpr auto settings() { return std::array{setting{"value", &times::value}}; }
};

template <auto Value = 0>
struct plus : activation<plus<Value>> {
    static constexpr std::string_view name = "math.plus";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const { return x + value; }
    static constexpr auto settings() { return std::array{setting{"value", &plus::value}}; }
};

/// As `std::pow`: a negative x needs a whole exponent.
template <auto Value = 1>
struct power : activation<power<Value>> {
    static constexpr std::string_view name = "math.power";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const { return detail::raised(x, value); }
    static constexpr auto settings() { return std::array{setting{"value", &power::value}}; }
};

/// max(x, value), with the slope 0 where they are equal.
template <auto Value = 0>
struct at_least : activation<at_least<Value>> {
    static constexpr std::string_view name = "math.at_least";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const { return max(x, value); }
    [[nodiscard]] constexpr auto slope_from_output(auto y) const {
        return where(y > value, expr::one, expr::zero);
    }
    static constexpr auto settings() { return std::array{setting{"value", &at_least::value}}; }
};

/// min(x, value), with the slope 0 where they are equal.
template <auto Value = 0>
struct at_most : activation<at_most<Value>> {
    static constexpr std::string_view name = "math.at_most";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const { return min(x, value); }
    [[nodiscard]] constexpr auto slope_from_output(auto y) const {
        return where(y < value, expr::one, expr::zero);
    }
    static constexpr auto settings() { return std::array{setting{"value", &at_most::value}}; }
};

// The comparisons give 1 or 0, and 0 for NaN.

template <auto Value = 0>
struct greater : activation<greater<Value>> {
    static constexpr std::string_view name = "math.greater";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const {
        return where(x > value, expr::one, expr::zero);
    }
    static constexpr auto slope(auto /*x*/) { return expr::zero; }
    static constexpr auto settings() { return std::array{setting{"value", &greater::value}}; }
};

template <auto Value = 0>
struct less : activation<less<Value>> {
    static constexpr std::string_view name = "math.less";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const {
        return where(x < value, expr::one, expr::zero);
    }
    static constexpr auto slope(auto /*x*/) { return expr::zero; }
    static constexpr auto settings() { return std::array{setting{"value", &less::value}}; }
};

template <auto Value = 0>
struct equal : activation<equal<Value>> {
    static constexpr std::string_view name = "math.equal";
    float value = static_cast<float>(Value);

    [[nodiscard]] constexpr auto formula(auto x) const {
        return where(expr::equal(x, value), expr::one, expr::zero);
    }
    static constexpr auto slope(auto /*x*/) { return expr::zero; }
    static constexpr auto settings() { return std::array{setting{"value", &equal::value}}; }
};

} // namespace nnet::math
