// Makes the schedule of a model. This is where its network's type is last seen.
#pragma once

#include <cstddef>
#include <span>

#include "nnet/core/extent.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/fusion.hpp"
#include "nnet/exec/pass_context.hpp"
#include "nnet/exec/schedule.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/lowering.hpp"

namespace nnet::detail {

/// Takes a model's type apart without its members, because nvcc can use the aliases below while
/// the class is still incomplete.
template <class Model>
struct model_traits;

template <template <class, class, fusion> class Model, class Network, class Backend, fusion Steps>
struct model_traits<Model<Network, Backend, Steps>> {
    using network = network_traits<Network>;
    static constexpr std::size_t longest_chain = Steps.epilogues && network::typed ? dynamic : 1;
};

template <class Model>
using layers_of = typename model_traits<Model>::network::layers;

template <class Model, std::size_t Order>
using target_of = op_target<pass_context<typename Model::backend_type>, Order>;

/// `absorbed` is as for `lower`. For a typed network, `Absorbed` says the same.
template <class Target, bool... Absorbed, class Model>
op_graph lower_model(const Model& model, std::span<const bool> absorbed = {}) {
    const shared_graph& network = inside(model.parameters()).graph;
    if (!network) fail("the model was moved from");
    // A tangent reads the values between the layers of a chain, which then have gradients too.
    constexpr std::size_t longest_chain =
        Target::tangents > 0 ? 1 : model_traits<Model>::longest_chain;
    if constexpr (model_traits<Model>::network::typed)
        return lower(
            network,
            typed_lowering<typename Model::network_type, longest_chain, Target, Absorbed...>::table,
            basic_ops::of<Target>(), absorbed);
    else
        return lower(network, runtime_lowering<Target>(inside(model).layers),
                     basic_ops::of<Target>(), absorbed);
}

/// For a workspace, or with an `Order` above 0, for a tape.
template <std::size_t Order, class Context, class Model>
schedule schedule_of(const Model& model, bool everything = false) {
    return {lower_model<op_target<Context, Order>>(model),
            {.order = Order,
             .epilogues = Model::fusion_steps.epilogues,
             .input_gradient = Order > 0,
             .copies_input = Order > 0,
             .everything = everything}};
}

} // namespace nnet::detail
