// The parametric rectifier (He, Zhang, Ren and Sun, 2015).
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/layer/build.hpp"

namespace nnet {

/// x above 0, and below 0, x times a slope that each column learns.
struct prelu {
    static constexpr auto build(auto& layer, auto x) {
        return x *
               where(x > expr::zero, expr::one, layer.gain("weight", x.width(), {.centre = 0.25F}));
    }
};

/// The same with one slope for all the columns, as PyTorch's `PReLU()` has.
struct scalar_prelu {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    static std::array<parameter, 1> parameters(layer_widths /*widths*/) {
        return {{{"weight", parameter_role::gain, {1, 1}, {.centre = 0.25F}}}};
    }

    /// For each row's term of the slope's gradient.
    static std::size_t saved_width(layer_widths /*widths*/) { return 1; }

    static void forward(const auto& pass) {
        evaluate(pass.backend, pass.output, pass.input * slope(pass));
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient, pass.output_gradient * slope(pass));
    }

    static void parameter_gradients(const auto& pass) {
        run(pass.backend, pass.input.shape(),
            assign(detail::column_of(pass.saved, 0),
                   row_sum(pass.output_gradient * min(pass.input, expr::zero))));
        sum_columns(pass.backend, pass.saved.shape(), pass.saved,
                    add_to(pass.gradients[0], expr::result));
    }

private:
    static auto slope(const auto& pass) {
        using scalar = typename decltype(pass.input)::value_type;
        return where(pass.input > expr::zero, expr::one,
                     detail::row_weights<scalar>{{}, pass.parameters[0].data(), 0});
    }
};

} // namespace nnet
