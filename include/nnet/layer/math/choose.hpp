// Chooses between two values, element by element.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// Its input is [condition | a | b], in equal parts. It gives b where the condition is 0, and else
/// a. The other of the two may be anything, even NaN.
struct choose {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;

    static constexpr std::size_t output_width(std::size_t input) {
        if (input % 3 != 0)
            detail::fail("choose: expected an input that is a multiple of 3, found ", input);
        return input / 3;
    }

    static void forward(const auto& pass) {
        evaluate(pass.backend, pass.output,
                 where(is_zero(pass), third(pass.input, 2), third(pass.input, 1)));
    }

    static void backward(const auto& pass) {
        const auto dx = pass.input_gradient;
        const auto dy = pass.output_gradient;
        run(pass.backend, dy.shape(),
            expr::program(expr::assign(third(dx, 0), expr::zero),
                          expr::assign(third(dx, 1), where(is_zero(pass), expr::zero, dy)),
                          expr::assign(third(dx, 2), where(is_zero(pass), dy, expr::zero))));
    }

private:
    static auto third(auto view, std::size_t index) {
        return view.slice_columns(index * (view.columns() / 3), view.columns() / 3);
    }

    static auto is_zero(const auto& pass) { return equal(third(pass.input, 0), expr::zero); }
};

} // namespace nnet
