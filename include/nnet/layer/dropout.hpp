// Dropout.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// When dropout makes up for the elements that it zeroes.
enum class scaling : std::uint8_t {
    in_training,   ///< Divides the others by 1 - rate, as in PyTorch. Inference does nothing.
    at_evaluation, ///< Inference multiplies by 1 - rate, as in CSLM.
};

/// In training, zeroes each element with the probability `rate`.
template <auto Rate = 0.5, scaling Scaling = scaling::in_training>
struct dropout : activation<dropout<Rate, Scaling>> {
    static constexpr std::string_view name =
        Scaling == scaling::in_training ? "dropout" : "plain_dropout";

    static_assert(Rate >= 0 && Rate < 1, "nnet: a dropout rate is at least 0 and below 1");

    float rate = static_cast<float>(Rate);

    [[nodiscard]] constexpr auto formula(auto x) const {
        if constexpr (Scaling == scaling::in_training)
            return x;
        else
            return x * (1 - static_cast<double>(rate));
    }

    [[nodiscard]] constexpr auto training_formula(auto x, auto noise) const {
        if constexpr (Scaling == scaling::in_training)
            return where(noise < rate, expr::zero, x * (1 / (1 - static_cast<double>(rate))));
        else
            return where(noise < rate, expr::zero, x);
    }

    static constexpr auto settings() { return std::array{setting{"rate", &dropout::rate}}; }

    void check() const { detail::check_fraction({}, "rate", rate); }
};

namespace detail {

template <class Layer>
inline constexpr bool is_dropout = false;
template <auto Rate, scaling Scaling>
inline constexpr bool is_dropout<dropout<Rate, Scaling>> = true;

} // namespace detail
} // namespace nnet
