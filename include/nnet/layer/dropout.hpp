// Dropout.
#pragma once

#include <array>

#include "nnet/core/error.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// In training, zeroes each element with the probability `rate` and divides the others by
/// 1 - `rate`. In inference it does nothing.
template <auto Rate = 0.5>
struct dropout : activation<dropout<Rate>> {
    static_assert(Rate >= 0 && Rate < 1, "nnet: a dropout rate is at least 0 and below 1");

    float rate = static_cast<float>(Rate);

    static constexpr auto formula(auto x) { return x; }

    [[nodiscard]] constexpr auto training_formula(auto x, auto noise) const {
        return where(noise < rate, expr::zero, x * (1 / (1 - static_cast<double>(rate))));
    }

    static constexpr auto settings() { return std::array{setting{"rate", &dropout::rate}}; }

    void check() const {
        if (!(rate >= 0) || rate >= 1)
            detail::fail("expected a rate of at least 0 and below 1, found ", rate);
    }
};

namespace detail {

template <class Layer>
inline constexpr bool is_dropout = false;
template <auto Rate>
inline constexpr bool is_dropout<dropout<Rate>> = true;

} // namespace detail
} // namespace nnet
