// The bases of the layers that add, or multiply by, a number that each column learns.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

/// y = x + shift.
struct column_shifts {
    static constexpr std::size_t shift_parameter = 0;
    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool row_wise = true;

    static std::array<parameter, 1> parameters(layer_widths widths) {
        return {{{"shift", parameter_role::gain, {1, widths.input}}}};
    }

    static void forward(const auto& pass) {
        evaluate(pass.backend, pass.output, pass.input + per_column(pass.parameters[0]));
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient, pass.output_gradient);
    }

    static void parameter_gradients(const auto& pass) {
        sum_columns(pass.backend, pass.output_gradient.shape(), pass.output_gradient,
                    add_to(pass.gradients[0], expr::result));
    }
};

/// y = x scale.
struct column_scales {
    static constexpr std::size_t scale_parameter = 0;
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    static std::array<parameter, 1> parameters(layer_widths widths) {
        return {{{"scale", parameter_role::gain, {1, widths.input}, {.centre = 1}}}};
    }

    static void forward(const auto& pass) {
        evaluate(pass.backend, pass.output, pass.input * per_column(pass.parameters[0]));
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient,
                 pass.output_gradient * per_column(pass.parameters[0]));
    }

    static void parameter_gradients(const auto& pass) {
        sum_columns(pass.backend, pass.input.shape(), pass.output_gradient * pass.input,
                    add_to(pass.gradients[0], expr::result));
    }
};

} // namespace nnet::detail
