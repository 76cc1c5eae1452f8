// Several softmaxes in one row.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/layer/layer.hpp"
#include "nnet/layer/softmax.hpp"

namespace nnet {

/// Cuts a row into blocks of these sizes, and takes the softmax of each. `block_softmax<dynamic>`
/// takes the list when the model is built.
template <std::size_t... Sizes>
struct block_softmax {
    static_assert(sizeof...(Sizes) > 0, "nnet: block_softmax needs the size of each block");

    static constexpr needs backward_needs = needs::output;
    static constexpr bool row_wise = true;
    static constexpr bool has_blocks = true;
    static constexpr std::array sizes{Sizes...};

    static constexpr std::size_t input_width(layer_sizes blocks) { return detail::sum_of(blocks); }

    static void forward(const auto& pass) {
        detail::for_each_block(pass.sizes, [&](const auto& block) {
            detail::run_softmax(pass.backend, block(pass.output), block(pass.input));
        });
    }

    static void backward(const auto& pass) {
        detail::for_each_block(pass.sizes, [&](const auto& block) {
            evaluate(pass.backend, block(pass.input_gradient),
                     detail::softmax_slope(block(pass.output), block(pass.output_gradient)));
        });
    }
};

} // namespace nnet
