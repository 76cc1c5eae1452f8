// A layer of one's own.
#pragma once

#include <cmath>
#include <cstddef>
#include <nnet/nnet.hpp>
#include <numbers>

namespace image {

// Given a place as it is, a small network learns only a blur. This layer gives it the sine and the
// cosine of each input at a number of frequencies, each twice the one before.
//
// A layer says how wide its output is and what backward reads. Its formulas are expressions, so it
// runs on any backend.
template <std::size_t Octaves>
struct frequency_encoding {
    static constexpr nnet::needs backward_needs = nnet::needs::output;
    static constexpr bool row_wise = true; // so a batch may be cut into tiles that stay in cache

    static constexpr std::size_t output_width(std::size_t input) { return 2 * Octaves * input; }

    static void forward(const auto& pass) {
        for (std::size_t k = 0; k < Octaves; ++k) {
            const auto angle = pass.input * frequency(k);
            nnet::evaluate(pass.backend, block(pass.output, 2 * k), sin(angle));
            nnet::evaluate(pass.backend, block(pass.output, 2 * k + 1), cos(angle));
        }
    }

    // It is called only if something before this layer wants a gradient.
    static void backward(const auto& pass) {
        const auto y = pass.output;
        const auto dy = pass.output_gradient;
        nnet::evaluate(pass.backend, pass.input_gradient, nnet::expr::zero);
        for (std::size_t k = 0; k < Octaves; ++k) {
            const auto slope =
                block(dy, 2 * k) * block(y, 2 * k + 1) - block(dy, 2 * k + 1) * block(y, 2 * k);
            nnet::evaluate(pass.backend, pass.input_gradient,
                           pass.input_gradient + frequency(k) * slope);
        }
    }

private:
    static double frequency(std::size_t k) {
        return std::ldexp(std::numbers::pi, static_cast<int>(k));
    }

    static auto block(auto all, std::size_t index) {
        const std::size_t width = all.columns() / (2 * Octaves);
        return all.slice_columns(index * width, width);
    }
};

} // namespace image
