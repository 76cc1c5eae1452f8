// The operations of expression trees, each with its meaning on single numbers.
#pragma once

#include <cmath>
#include <concepts>

#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail::op {

// clang-format off
/// Marks the argument that `derivative` differentiates by.
struct mark       { NNET_KERNEL_INLINE static auto of(auto a) { return a; } };
struct negate     { NNET_KERNEL_INLINE static auto of(auto a) { return -a; } };
struct abs        { NNET_KERNEL_INLINE static auto of(auto a) { return std::abs(a); } };
struct sqrt       { NNET_KERNEL_INLINE static auto of(auto a) { return std::sqrt(a); } };
struct exp        { NNET_KERNEL_INLINE static auto of(auto a) { return std::exp(a); } };
struct log        { NNET_KERNEL_INLINE static auto of(auto a) { return std::log(a); } };
struct log1p      { NNET_KERNEL_INLINE static auto of(auto a) { return std::log1p(a); } };
struct tanh       { NNET_KERNEL_INLINE static auto of(auto a) { return std::tanh(a); } };
struct erfc       { NNET_KERNEL_INLINE static auto of(auto a) { return std::erfc(a); } };
struct erf        { NNET_KERNEL_INLINE static auto of(auto a) { return std::erf(a); } };
struct floor      { NNET_KERNEL_INLINE static auto of(auto a) { return std::floor(a); } };
struct sin        { NNET_KERNEL_INLINE static auto of(auto a) { return std::sin(a); } };
struct cos        { NNET_KERNEL_INLINE static auto of(auto a) { return std::cos(a); } };
struct add        { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return as_rounded(a + b); } };
struct subtract   { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return as_rounded(a - b); } };
struct multiply   { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return a * b; } };
struct divide     { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return as_rounded(a / b); } };
/// The exponent is a constant.
struct pow        { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return std::pow(a, b); } };
struct less       { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return a < b && comparable(a, b); } };
struct less_equal { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return a <= b && comparable(a, b); } };
struct equal      { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return a == b && comparable(a, b); } };
struct max        { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return less::of(a, b) ? b : a; } };
struct min        { NNET_KERNEL_INLINE static auto of(auto a, auto b) { return less::of(b, a) ? b : a; } };
struct both       { NNET_KERNEL_INLINE static auto of(bool a, bool b) { return a && b; } };
struct either     { NNET_KERNEL_INLINE static auto of(bool a, bool b) { return a || b; } };
struct opposite   { NNET_KERNEL_INLINE static auto of(bool a) { return !a; } };
struct where      { NNET_KERNEL_INLINE static auto of(bool c, auto a, auto b) { return c ? a : b; } };
// clang-format on

// Compound operations are written once, in terms of a backend's others. They are nodes of their own
// because differentiating their formulas would give inf / inf for large arguments.

struct sigmoid {
    template <class Lanes, class Vector>
    NNET_KERNEL_INLINE static Vector with(Vector x) {
        if constexpr (requires { Lanes::sigmoid(x); }) {
            return Lanes::sigmoid(x);
        } else {
            const Vector one = Lanes::broadcast(1);
            const Vector decay = Lanes::apply(exp{}, Lanes::apply(negate{}, x));
            return Lanes::apply(divide{}, one, Lanes::apply(add{}, one, decay));
        }
    }
};

/// max(x, 0) + ln(1 + e^-|x|).
struct softplus {
    template <class Lanes, class Vector>
    NNET_KERNEL_INLINE static Vector with(Vector x) {
        const Vector decay = Lanes::apply(exp{}, Lanes::apply(negate{}, Lanes::apply(abs{}, x)));
        return Lanes::apply(add{}, Lanes::apply(max{}, x, Lanes::broadcast(0)),
                            Lanes::apply(log1p{}, decay));
    }
};

template <class Op>
concept compound = std::same_as<Op, sigmoid> || std::same_as<Op, softplus>;

/// The value that a reduction starts from.
template <class Op>
NNET_KERNEL_INLINE float identity() {
    if constexpr (std::same_as<Op, max>) return -infinite<float>();
    if constexpr (std::same_as<Op, min>) return infinite<float>();
    return 0;
}

} // namespace nnet::detail::op
NNET_END_SHARED_CODE
