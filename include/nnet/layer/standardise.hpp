// Layers that move columns to and from a mean of 0 and a standard deviation of 1.
#pragma once

#include "nnet/expr/functions.hpp"
#include "nnet/layer/build.hpp"

namespace nnet {

/// (x - mean) / deviation in each column. `fit_standardise` sets both rows, and training leaves
/// them alone. Until then the layer changes nothing.
struct standardise {
    static constexpr auto build(auto& layer, auto x) {
        return (x - layer.statistic("mean", x.width())) /
               layer.statistic("deviation", x.width(), {.centre = 1});
    }
};

/// The inverse, as the last layer of a regression: x deviation + mean, with those of the targets.
struct unstandardise {
    static constexpr auto build(auto& layer, auto x) {
        return x * layer.statistic("deviation", x.width(), {.centre = 1}) +
               layer.statistic("mean", x.width());
    }
};

} // namespace nnet
