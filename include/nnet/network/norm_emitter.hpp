// The ops of the layers in channel_norms.hpp, whose `emit` finds these functions by their argument.
#pragma once

#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/norm.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

template <bool PerExample, class Target>
void add_norm(const layer_emitter<Target>& layer) {
    op_graph& ops = layer.ops();
    const auto tensor = [&](const char* name) { return tensor_named(ops, layer.layer(), name); };
    const operand moments = ops.add_value({{norm_moments<float>::blocks * layer.input().count,
                                            PerExample ? row_kind::example : row_kind::batch},
                                           ops.values[layer.output().value].site});
    ops.add({last_op_of<moments_op<PerExample>, Target>,
             layer.layer(),
             {layer.input(), tensor("weight"), tensor("running_mean"), tensor("running_var")},
             {moments}});
    ops.add({linear_op_of<normalise_op<PerExample>, Target>,
             layer.layer(),
             {layer.input(), moments, tensor("bias")},
             {layer.output()}});
}

template <class Target>
void add_batch_norm(const layer_emitter<Target>& layer) {
    add_norm<false>(layer);
}

template <class Target>
void add_group_norm(const layer_emitter<Target>& layer) {
    // Behind a window, an example's rows are frames, each of which stands for itself.
    if (layer.ops().network->times(layer.layer() + 1).size() > 1)
        fail(layer.ops().network->title(layer.layer()), " cannot follow a window");
    add_norm<true>(layer);
}

} // namespace nnet::detail
