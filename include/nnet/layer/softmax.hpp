// Softmax and its logarithm, with their true Jacobians. At the end of a network, cross-entropy
// takes either one into its own kernel.
#pragma once

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {
namespace detail {

/// The softmax of a row, in pieces. The largest logit is taken off first, so nothing overflows.
template <class Logits>
struct softmax_of {
    static constexpr auto top = expr::row_variable<6>;
    static constexpr auto sum = expr::row_variable<7>;

    Logits x;

    [[nodiscard]] constexpr auto find_top() const { return expr::assign(top, row_max(x)); }
    [[nodiscard]] constexpr auto unscaled() const { return exp(x - top); }

    /// After `find_top`, leaves ln(sum) in `sum`, ready for `log_probability`.
    [[nodiscard]] constexpr auto find_log_sum() const {
        return expr::assign(sum, log(row_sum(unscaled())));
    }
    [[nodiscard]] constexpr auto log_probability() const { return x - top - sum; }
};

template <class Logits>
softmax_of(Logits) -> softmax_of<Logits>;

/// `x` may be `y` itself.
template <class T>
void run_softmax(auto& backend, matrix_view<T> y, const auto& x) {
    const softmax_of row{x};
    run(backend, y.shape(),
        expr::program(row.find_top(), assign(y, row.unscaled()),
                      assign(row.sum, expr::one / row_sum(y)), assign(y, y * row.sum)));
}

/// The gradient at the logits, from the output and its gradient.
constexpr auto softmax_slope(const auto& y, const auto& dy) { return y * (dy - row_sum(dy * y)); }

} // namespace detail

struct softmax {
    static constexpr needs backward_needs = needs::output;
    static constexpr bool row_wise = true;
    static constexpr bool one_distribution = true;

    static void forward(const auto& pass) {
        detail::run_softmax(pass.backend, pass.output, pass.input);
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient,
                 detail::softmax_slope(pass.output, pass.output_gradient));
    }
};

struct log_softmax {
    static constexpr needs backward_needs = needs::output;
    static constexpr bool row_wise = true;
    static constexpr bool one_distribution = true;

    static void forward(const auto& pass) {
        const detail::softmax_of row{pass.input};
        run(pass.backend, pass.output.shape(),
            expr::program(row.find_top(), row.find_log_sum(),
                          assign(pass.output, row.log_probability())));
    }

    static void backward(const auto& pass) {
        const auto dy = pass.output_gradient;
        evaluate(pass.backend, pass.input_gradient, dy - exp(pass.output) * row_sum(dy));
    }
};

} // namespace nnet
