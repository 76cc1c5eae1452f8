// Parameters that no input reaches.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/layer/build.hpp"

namespace nnet {

/// Gives every row the same `Width` numbers, which are trained and start at `Initial`. As a head of
/// a split, it holds what a loss needs besides the network, such as a policy's log deviation.
template <std::size_t Width, auto Initial = 0>
struct free_parameter {
    static constexpr std::string_view name = "free_parameter";
    static constexpr std::size_t output_width = Width;

    static constexpr auto build(auto& layer, auto /*x*/) {
        return layer.gain("value", layer.output_width(), {.centre = static_cast<float>(Initial)});
    }
};

} // namespace nnet
