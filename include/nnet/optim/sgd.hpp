// Stochastic gradient descent, with Kaldi's momentum and penalties.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {

/// With r the tensor's rate, and n the rows of a summed loss (1 for an averaged one):
///
///     v = momentum v + gradient
///     w = w - r n l2 w
///     w = w - r n l1 sign(w), or w = v = 0 if this and the next line would take w across 0
///     w = w - r v
///
/// Then each row of weights is shortened to `max_norm`, if that is above 0. The penalties act on
/// weights alone, and stay outside the momentum.
struct sgd {
    float learn_rate = 0.01F;
    float momentum = 0;
    float l1 = 0;
    float l2 = 0;
    float max_norm = 0;

    [[nodiscard]] std::size_t state_count() const { return momentum == 0 && l1 == 0 ? 0 : 1; }

    template <class T>
    void update(const tensor_update<T>& tensor, const auto& run) const {
        using expr::assign;
        const double rate = learn_rate * tensor.rate_factor;
        const double penalty =
            tensor.role == parameter_role::weight ? rate * tensor.summed_rows : 0;
        const auto decayed = tensor.value - penalty * l2 * tensor.value;
        if (state_count() == 0) return run(assign(tensor.value, decayed - rate * expr::result));

        constexpr auto v = expr::variable<1>;
        constexpr auto w = expr::variable<2>;
        constexpr auto next = expr::variable<3>;
        const auto shrink = penalty * l1 * sign(w);
        const auto crosses =
            !equal(shrink, expr::zero) &&
            ((w > expr::zero && next <= expr::zero) || (w < expr::zero && next > expr::zero));
        run(expr::program(assign(v, momentum * tensor.state[0] + expr::result), assign(w, decayed),
                          assign(next, w - shrink - rate * v),
                          assign(tensor.state[0], where(crosses, expr::zero, v)),
                          assign(tensor.value, where(crosses, expr::zero, next))));
    }

    static constexpr auto settings() {
        return std::array{setting{"learn_rate", &sgd::learn_rate},
                          setting{"momentum", &sgd::momentum}, setting{"l1", &sgd::l1},
                          setting{"l2", &sgd::l2}, setting{"max_norm", &sgd::max_norm}};
    }

    void check() const {
        detail::check_not_negative("sgd", "learn_rate", learn_rate);
        detail::check_fraction("sgd", "momentum", momentum);
        detail::check_not_negative("sgd", "l1", l1);
        detail::check_not_negative("sgd", "l2", l2);
        detail::check_not_negative("sgd", "max_norm", max_norm);
    }
};

} // namespace nnet
