// Root-mean-square normalisation (Zhang and Sennrich, 2019).
#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "nnet/backend/backend.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// y = x / sqrt(mean(x^2) + epsilon) * weight, over each row.
/// `build` defines it. Its passes compute the same, with fewer sweeps over a row.
struct rms_norm {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    float epsilon = std::numeric_limits<float>::epsilon(); ///< As in PyTorch.

    [[nodiscard]] constexpr auto standardised(auto x) const {
        return x / sqrt(row_mean(square(x)) + epsilon);
    }

    [[nodiscard]] constexpr auto build(auto& layer, auto x) const {
        return standardised(x) * layer.gain("weight", x.width());
    }

    /// The reciprocal of the root mean square.
    static std::size_t saved_width(layer_widths /*widths*/) { return 1; }

    static constexpr auto settings() { return std::array{setting{"epsilon", &rms_norm::epsilon}}; }

    void check() const { detail::check_positive({}, "epsilon", epsilon); }

    void forward(const auto& pass) const {
        const auto mean_square = detail::row_mean(square(pass.input), pass.input.columns());
        run(pass.backend, pass.input.shape(),
            expr::program(assign(scale(pass), expr::one / sqrt(mean_square + epsilon)),
                          assign(pass.output, normalised(pass) * per_column(pass.parameters[0]))));
    }

    static void backward(const auto& pass) {
        const auto d = pass.output_gradient * per_column(pass.parameters[0]);
        const auto z = normalised(pass);
        evaluate(pass.backend, pass.input_gradient,
                 (d - z * detail::row_mean(d * z, pass.input.columns())) * scale(pass));
    }

    static void parameter_gradients(const auto& pass) {
        sum_columns(pass.backend, pass.input.shape(), pass.output_gradient * normalised(pass),
                    add_to(pass.gradients[0], expr::result));
    }

private:
    static auto scale(const auto& pass) { return detail::column_of(pass.saved, 0); }
    static auto normalised(const auto& pass) { return pass.input * scale(pass); }
};

} // namespace nnet
