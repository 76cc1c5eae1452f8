// The ops of the encodings, whose `emit` finds these functions by its argument.
#pragma once

#include <cstddef>
#include <numbers>

#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/ops/grid.hpp"
#include "nnet/graph/ops/repeat.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

template <std::size_t Dimensions, std::size_t Features, bool Smooth, class Target>
void add_grid(const layer_emitter<Target>& layer) {
    layer.ops().add(grid_inputs{layer.input(), layer.parameter(0), {}, {}}.node(
        op_of<grid_op<grid_form{Dimensions, Features, Smooth}>, Target>, layer.layer(),
        layer.output()));
}

struct sine_and_cosine {
    static constexpr std::size_t arity = 1;
    static constexpr bool is_gradient = false;
    static constexpr std::size_t lone_gradient = no_index;

    static auto trees(const formula_scope& /*scope*/) {
        return make_pack(sin(argument<0>{}), cos(argument<0>{}));
    }
};

template <class Target>
void add_frequencies(const layer_emitter<Target>& layer) {
    op_graph& ops = layer.ops();
    const operand output = layer.output();
    const operand angles = ops.add_value_like(output, output.count / 2);
    ops.add({.kind = repeat_for<Target>,
             .layer = layer.layer(),
             .inputs = {layer.input()},
             .outputs = {angles},
             .factor = std::numbers::pi,
             .index = 1});
    ops.add({op_of<formula_op<sine_and_cosine>, Target>,
             layer.layer(),
             {angles},
             {output.columns(0, angles.count), output.columns(angles.count, angles.count)}});
}

} // namespace nnet::detail
