// Scales each row to a root mean square of 1.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// y = x / sqrt(mean(x x)), with no parameters. It keeps an unbounded activation, such as `pnorm`,
/// from growing layer by layer. The mean has a floor of 2^-66, so a row of zeros stays so.
struct normalise {
    static constexpr needs backward_needs = needs::output;
    static constexpr bool row_wise = true;
    static constexpr double floor = 0x1p-66;

    /// The mean square.
    static std::size_t saved_width(layer_widths /*widths*/) { return 1; }

    static void forward(const auto& pass) {
        constexpr auto power = expr::row_variable<0>;
        run(pass.backend, pass.input.shape(),
            expr::program(assign(power, mean(square(pass.input), pass.input)),
                          assign(detail::column_of(pass.saved, 0), power),
                          assign(power, scale(power)), assign(pass.output, pass.input * power)));
    }

    static void backward(const auto& pass) {
        constexpr auto along = expr::row_variable<0>;
        constexpr auto factor = expr::row_variable<1>;
        const auto power = detail::column_of(pass.saved, 0);
        const auto y = pass.output;
        const auto dy = pass.output_gradient;
        run(pass.backend, y.shape(),
            expr::program(assign(along, where(power < floor, expr::zero, mean(dy * y, y))),
                          assign(factor, scale(power)),
                          assign(pass.input_gradient, (dy - y * along) * factor)));
    }

private:
    static auto mean(const auto& terms, const auto& rows) {
        return row_sum(terms) / static_cast<double>(rows.columns());
    }
    static auto scale(const auto& power) { return expr::one / sqrt(max(power, floor)); }
};

} // namespace nnet
