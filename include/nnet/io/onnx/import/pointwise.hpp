// What each element-wise layer gives for one number: to fold constants, and to recognise a function
// that an exporter took apart.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <string_view>

#include "nnet/core/floats.hpp"

namespace nnet::detail::importing {

/// Of an element and the layer's setting.
using scalar_function = double (*)(double, double);

/// Null for any other kind of node.
inline scalar_function function_of(std::string_view kind) {
    static constexpr auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
    static constexpr auto softplus = [](double x) {
        return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    };
    static constexpr auto ramp = [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); };
    static constexpr auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
    constexpr double root_2 = std::numbers::sqrt2;
    constexpr double steepness = 2 * root_2 * std::numbers::inv_sqrtpi;
    // clang-format off
    static const std::map<std::string_view, scalar_function> all{
        {"identity",        [](double x, double) { return x; }},
        {"relu",            [](double x, double) { return std::max(x, 0.0); }},
        {"relu6",           [](double x, double) { return std::clamp(x, 0.0, 6.0); }},
        {"leaky_relu",      [](double x, double a) { return x > 0 ? x : a * x; }},
        {"elu",             [](double x, double a) { return x > 0 ? x : a * std::expm1(x); }},
        {"sigmoid",         [](double x, double) { return logistic(x); }},
        {"tanh",            [](double x, double) { return std::tanh(x); }},
        {"hard_sigmoid",    [](double x, double) { return ramp(x); }},
        {"hard_swish",      [](double x, double) { return x * ramp(x); }},
        {"silu",            [](double x, double) { return x * logistic(x); }},
        {"mish",            [](double x, double) { return x * std::tanh(softplus(x)); }},
        {"gelu",            [](double x, double) { return x * std::erfc(-x / root_2) / 2; }},
        {"gelu_tanh",       [](double x, double) { return x * logistic(steepness * x * (1 + 0.044715 * x * x)); }},
        {"math.exp",        [](double x, double) { return std::exp(x); }},
        {"math.log",        [](double x, double) { return std::log(x); }},
        {"math.sqrt",       [](double x, double) { return std::sqrt(x); }},
        {"math.abs",        [](double x, double) { return std::abs(x); }},
        {"math.square",     [](double x, double) { return x * x; }},
        {"math.reciprocal", [](double x, double) { return 1 / x; }},
        {"math.sin",        [](double x, double) { return std::sin(x); }},
        {"math.cos",        [](double x, double) { return std::cos(x); }},
        {"math.erf",        [](double x, double) { return std::erf(x); }},
        {"math.softplus",   [](double x, double) { return softplus(x); }},
        {"math.sign",       [](double x, double) { return truth(x > 0) - truth(x < 0); }},
        {"math.floor",      [](double x, double) { return std::floor(x); }},
        {"math.times",      [](double x, double a) { return x * a; }},
        {"math.plus",       [](double x, double a) { return x + a; }},
        {"math.power",      [](double x, double a) { return std::pow(x, a); }},
        {"math.at_least",   [](double x, double a) { return std::max(x, a); }},
        {"math.at_most",    [](double x, double a) { return std::min(x, a); }},
        {"math.greater",    [](double x, double a) { return truth(x > a); }},
        {"math.less",       [](double x, double a) { return truth(x < a); }},
        {"math.equal",      [](double x, double a) { return truth(x == a); }},
    };
    // clang-format on
    const auto found = all.find(kind);
    return found == all.end() ? nullptr : found->second;
}

inline bool is_near(double found, double expected, double tolerance) {
    return is_finite(found) && std::abs(found - expected) <= tolerance;
}

} // namespace nnet::detail::importing
