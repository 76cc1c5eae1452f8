// Layer normalisation.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, over each row.
/// `build` defines it. Its passes compute the same, with fewer sweeps over a row.
struct layer_norm {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    float epsilon = 1e-5F;

    [[nodiscard]] constexpr auto standardised(auto x) const {
        const auto centred = x - row_mean(x);
        return centred / sqrt(row_mean(square(centred)) + epsilon);
    }

    [[nodiscard]] constexpr auto build(auto& layer, auto x) const {
        return standardised(x) * layer.gain("weight", x.width()) + layer.bias("bias", x.width());
    }

    /// The mean, and the reciprocal of the deviation.
    static std::size_t saved_width(layer_widths /*widths*/) { return 2; }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &layer_norm::epsilon}};
    }

    void check() const { detail::check_positive({}, "epsilon", epsilon); }

    void forward(const auto& pass) const {
        const auto x = pass.input;
        const auto variance = detail::row_mean(square(x - mean(pass)), x.columns());
        run(pass.backend, x.shape(),
            expr::program(assign(mean(pass), detail::row_mean(x, x.columns())),
                          assign(scale(pass), expr::one / sqrt(variance + epsilon)),
                          assign(pass.output, normalised(pass) * per_column(pass.parameters[0]) +
                                                  per_column(pass.parameters[1]))));
    }

    static void backward(const auto& pass) {
        const auto d = pass.output_gradient * per_column(pass.parameters[0]);
        const auto z = normalised(pass);
        const std::size_t width = pass.input.columns();
        evaluate(pass.backend, pass.input_gradient,
                 (d - detail::row_mean(d, width) - z * detail::row_mean(d * z, width)) *
                     scale(pass));
    }

    static void parameter_gradients(const auto& pass) {
        const auto dy = pass.output_gradient;
        sum_columns(pass.backend, dy.shape(), dy * normalised(pass),
                    add_to(pass.gradients[0], expr::result));
        sum_columns(pass.backend, dy.shape(), dy, add_to(pass.gradients[1], expr::result));
    }

private:
    static auto mean(const auto& pass) { return per_row(pass.saved.slice_columns(0, 1)); }
    static auto scale(const auto& pass) { return per_row(pass.saved.slice_columns(1, 1)); }
    static auto normalised(const auto& pass) { return (pass.input - mean(pass)) * scale(pass); }
};

} // namespace nnet
