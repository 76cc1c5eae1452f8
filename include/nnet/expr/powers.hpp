// Powers with a constant exponent, and their derivative.
#pragma once

#include "nnet/expr/derivative.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/operations.hpp"

namespace nnet::detail {

/// As `std::pow`.
constexpr auto raised(const expression auto& x, const auto& exponent) {
    return make_node<op::pow>(x, exponent);
}

constexpr auto rule(op::pow /*f*/, const auto& a, const auto& b, const auto& da,
                    const auto& /*db*/) {
    return times(where(equal(b, expr::zero), expr::zero, b * raised(a, b - expr::one)), da);
}

} // namespace nnet::detail
