// Exports the frequency encoding.
#pragma once

#include <cmath>
#include <cstddef>
#include <numbers>

#include "nnet/io/onnx/export_context.hpp"

namespace nnet::detail::ir {

inline exported export_frequencies(const export_context& at) {
    graph_builder& g = at.g;
    values octaves;
    for (std::size_t k = 0; k < at.sizes()[0]; ++k)
        octaves.push_back(
            g("Mul", {at.x(), g.real(std::ldexp(std::numbers::pi_v<float>, static_cast<int>(k)))}));
    const value angles = g.side_by_side(octaves);
    return g.side_by_side({g("Sin", {angles}), g("Cos", {angles})});
}

} // namespace nnet::detail::ir
