// Cross-entropy with label smoothing (Szegedy and others, 2016).
#pragma once

#include <array>
#include <concepts>

#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/softmax.hpp"
#include "nnet/loss/cross_entropy.hpp"
#include "nnet/loss/loss.hpp"

namespace nnet {

/// `cross_entropy` against targets that have given `smoothing` of their sum to all classes alike.
template <scores Input = scores::probabilities>
struct smoothed_cross_entropy {
    static constexpr bool classifies = true;
    static constexpr auto targets = cross_entropy<Input>::targets;

    float smoothing = 0.1F;
    nnet::reduction reduction = reduction::mean;

    [[nodiscard]] auto program(const auto& y, const auto& t, const auto& gradient) const {
        constexpr auto floor = expr::row_variable<5>;
        const auto classes = row_max(expr::column) + expr::one;
        const auto smoothed = (1 - static_cast<double>(smoothing)) * t + floor;
        return expr::program(assign(floor, smoothing * detail::mass_of(t) / classes),
                             cross_entropy<Input>::program(y, smoothed, gradient));
    }

    static constexpr auto settings() {
        return std::array{setting{"smoothing", &smoothed_cross_entropy::smoothing}};
    }

    void check() const { detail::check_fraction("smoothed_cross_entropy", "smoothing", smoothing); }

    // It meets a network's last layer as `cross_entropy` does.

    template <class Layer>
    static constexpr bool suits = cross_entropy<Input>::template suits<Layer>;

    template <class Layer>
        requires requires(const cross_entropy<Input> plain, const Layer last) {
            plain.absorbing(last);
        }
    [[nodiscard]] auto absorbing(const Layer& last) const {
        return like(cross_entropy<Input>{}.absorbing(last));
    }

    [[nodiscard]] auto following(const auto& last) const {
        return like(cross_entropy<Input>{}.following(last));
    }

private:
    template <scores Other>
    [[nodiscard]] smoothed_cross_entropy<Other> like(const cross_entropy<Other>& /*plain*/) const {
        return {smoothing, reduction};
    }

    template <class Plain>
    [[nodiscard]] auto like(const detail::blockwise<Plain>& plain) const {
        return detail::blockwise<decltype(like(plain.each))>{like(plain.each)};
    }
};

} // namespace nnet
