// The nnet1 layers that learn one or two numbers for each column.
#pragma once

#include <array>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/column_maps.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::kaldi::nnet1 {

/// y = x + shift. The shift trains at the layer's `rate_factor`, as in Kaldi.
struct add_shift : detail::column_shifts {};

/// y = x scale.
struct rescale : detail::column_scales {};

/// y = alpha x from 0 up, and beta x below. Beta trains at the layer's `bias_rate_factor`.
struct parametric_relu {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    static std::array<parameter, 2> parameters(layer_widths widths) {
        return {{{"alpha", parameter_role::gain, {1, widths.input}, {.centre = 1}},
                 {"beta", parameter_role::bias, {1, widths.input}}}};
    }

    static void forward(const auto& pass) {
        evaluate(pass.backend, pass.output, pass.input * slope(pass));
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient, pass.output_gradient * slope(pass));
    }

    static void parameter_gradients(const auto& pass) {
        const auto dy = pass.output_gradient;
        sum_columns(pass.backend, dy.shape(), dy * max(pass.input, expr::zero),
                    add_to(pass.gradients[0], expr::result));
        sum_columns(pass.backend, dy.shape(), dy * min(pass.input, expr::zero),
                    add_to(pass.gradients[1], expr::result));
    }

private:
    static auto slope(const auto& pass) {
        return where(expr::zero > pass.input, per_column(pass.parameters[1]),
                     per_column(pass.parameters[0]));
    }
};

} // namespace nnet::kaldi::nnet1
