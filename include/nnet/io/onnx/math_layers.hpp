// Exports the layers of math.hpp that are not element-wise.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/io/onnx/export_context.hpp"
#include "nnet/layer/math/as_strided.hpp"
#include "nnet/layer/math/take.hpp"

namespace nnet::detail::ir {

inline exported export_choose(const export_context& at) {
    const std::size_t width = at.widths().output;
    const values parts = at.g.split(at.x(), std::array{width, width, width});
    return at.g("Where", {at.g("Equal", {parts[0], at.g.real(0)}), parts[2], parts[1]});
}

inline exported export_argmax(const export_context& at) {
    const value groups = at.reshaped(at.x(), {at.widths().output, at.sizes()[0]});
    return at.g("Cast", {at.g("ArgMax", {groups}, {{"axis", -1}, {"keepdims", 0}})},
                {{"to", static_cast<int>(element::real)}});
}

template <class Rule>
exported export_row_gather(const export_context& at) {
    const auto column = [&](std::size_t i, std::size_t /*only*/) {
        return Rule::source(i, at.sizes());
    };
    return at.flattened(at.picked(at.widths().output, 1, column));
}

inline exported export_batched_product(const export_context& at) {
    const layer_sizes sizes = at.sizes();
    const std::size_t first = sizes[0] * sizes[1] * sizes[2];
    const values sides = at.g.split(at.x(), std::array{first, at.widths().input - first});
    return at.flattened(at.g("MatMul", {at.reshaped(sides[0], {sizes[0], sizes[1], sizes[2]}),
                                        at.reshaped(sides[1], {sizes[0], sizes[2], sizes[3]})}));
}

} // namespace nnet::detail::ir
