// Fully connected layers. They only declare their tensors: the planner runs the products.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// y = x W', where W is `Width` x inputs and starts uniform in +-1 / sqrt(inputs), as in PyTorch.
template <std::size_t Width>
struct linear : detail::product_tag {
    static constexpr std::size_t output_width = Width;

    static std::array<parameter, 1> parameters(layer_widths widths) {
        const float spread = 1 / std::sqrt(static_cast<float>(widths.input));
        return {{{.shape = {widths.output, widths.input}, .initial = {.spread = spread}}}};
    }
};

/// y = x W' + b. The bias starts in the same range as the weights.
template <std::size_t Width>
struct affine : detail::product_tag {
    static constexpr std::size_t output_width = Width;

    static std::array<parameter, 2> parameters(layer_widths widths) {
        const auto [weight] = linear<Width>::parameters(widths);
        return {weight, {"bias", parameter_role::bias, {1, widths.output}, weight.initial}};
    }
};

} // namespace nnet
