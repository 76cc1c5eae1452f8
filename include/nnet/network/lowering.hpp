// From a network's layers to an op graph. The layers' types decide which kernels exist, so a
// network costs a table of functions, and no code of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/activations.hpp"
#include "nnet/graph/ops/copy.hpp"
#include "nnet/graph/ops/custom.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/formula_emitter.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

/// Adds the ops of a layer, or of the chain of activations that it starts. It is null for the
/// later layers of a chain.
using layer_lowering = void (*)(op_graph&, std::size_t layer);

/// The activations from `first` on that share one kernel. Folded layers are in none.
constexpr std::size_t chain_length(std::span<const wired_layer> layers, std::size_t first,
                                   std::size_t longest) {
    std::size_t end = first;
    while (end < layers.size() && end - first < longest && layers[end].traits.elementwise &&
           !layers[end].folded && (end == first || layers[end].follows))
        ++end;
    return end - first;
}

inline void add_chain(op_graph& ops, const op_kind* chain, std::size_t first, std::size_t count) {
    op_node node{
        .kind = chain, .layer = first, .inputs = {ops.input_of(first)}, .layer_count = count};
    for (std::size_t layer = first; layer < first + count; ++layer)
        node.outputs.push_back(ops.output_of(layer));
    ops.add(node);
}

template <class Target, class... Layers>
void lower_chain(op_graph& ops, std::size_t first) {
    constexpr bool noisy = Target::order > 0 && (noisy_layer<Layers> || ...);
    add_chain(ops, op_of<chain_op<noisy, Layers...>, Target>, first, sizeof...(Layers));
}

/// A layer with both a `build` and its own passes runs those, except for second derivatives.
template <class Target, class Layer>
void lower_layer(op_graph& ops, std::size_t layer) {
    if constexpr (elementwise_layer<Layer>) {
        lower_chain<Target, Layer>(ops, layer);
    } else if constexpr (formula_layer<Layer> &&
                         (Target::has_second_derivatives || !declares_forward<Layer>)) {
        formula_emitter<Layer, Target>{ops, layer}.emit();
    } else if constexpr (emits_ops<Layer>) {
        layer_emitter<Target> emitter{ops, layer};
        Layer::emit(emitter);
    } else {
        ops.add({op_of<custom_op<Layer>, Target>,
                 layer,
                 {ops.input_of(layer)},
                 {ops.output_of(layer)}});
    }
}

/// The ops that the graph itself needs.
struct basic_ops {
    const op_kind* copy = nullptr;
    const op_kind* send = nullptr;

    template <class Target>
    static constexpr basic_ops of() {
        basic_ops made;
        if constexpr (Target::order > 0) made.copy = copy_for<Target>;
        if constexpr (Target::context::on_device) made.send = op_of<send_op, Target>;
        return made;
    }
};

/// Sends a value to each other device that reads it, before its own goes on.
inline void send_to_readers(op_graph& ops, const op_kind* send, std::size_t value) {
    const graph& network = *ops.network;
    for (std::size_t site = 0; site < network.site_count() && network.site_count() > 1; ++site) {
        for (std::size_t layer = value; layer < network.layers.size(); ++layer) {
            if (network.nodes[layer].site != site || !network.reads_from_afar(layer, value))
                continue;
            ops.add({.kind = send,
                     .layer = value == 0 ? 0 : value - 1,
                     .inputs = {ops.whole(value)},
                     .outputs = {ops.add_copy_on(site, value)},
                     .site = network.site_of_value(value)});
            break;
        }
    }
}

/// Forward alone. `absorbed` says for each head, if not empty, whether its last layer is the loss's
/// to run.
inline op_graph lower(const shared_graph& network, std::span<const layer_lowering> layers,
                      basic_ops basics, std::span<const bool> absorbed) {
    op_graph ops{network};
    ops.copy = basics.copy;
    send_to_readers(ops, basics.send, 0);
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        const wired_layer& wired = network->wired[layer];
        const bool left_out = wired.ends_head && !absorbed.empty() && absorbed[ops.heads.size()];
        if (layers[layer] != nullptr && !wired.folded && !left_out) layers[layer](ops, layer);
        if (wired.ends_head)
            ops.heads.push_back({left_out ? layer : layer + 1, network->nodes[layer].site,
                                 network->is_pooled(layer + 1)});
        send_to_readers(ops, basics.send, layer + 1);
    }
    return ops;
}

/// For each layer, how many layers its entry in the table stands for. Heads beyond the end of
/// `absorbed` keep their last layer.
template <std::size_t Layers, std::size_t Heads>
constexpr std::array<std::size_t, Layers> entry_counts(std::array<wired_layer, Layers> wired,
                                                       std::array<bool, Heads> absorbed,
                                                       std::size_t longest_chain) {
    for (wired_layer& layer : wired)
        layer.folded = layer.ends_head && layer.first_head < Heads && absorbed[layer.first_head];
    std::array<std::size_t, Layers> each{};
    for (std::size_t layer = 0; layer < Layers; layer += std::max<std::size_t>(each[layer], 1))
        if (!wired[layer].folded)
            each[layer] = std::max<std::size_t>(chain_length(wired, layer, longest_chain), 1);
    return each;
}

/// The table of a typed network. `Absorbed` is as for `lower`.
template <class Network, std::size_t Longest, class Target, bool... Absorbed>
class typed_lowering {
    using traits = network_traits<Network>;
    using objects = typename traits::objects;

    static constexpr auto counts = entry_counts(
        traits::inferred.wired, std::array<bool, sizeof...(Absorbed) + 1>{Absorbed...}, Longest);

    template <std::size_t First, std::size_t... Link>
    static constexpr layer_lowering entry(std::index_sequence<Link...> /*chain*/) {
        if constexpr (sizeof...(Link) == 0)
            return nullptr;
        else if constexpr (sizeof...(Link) == 1)
            return &lower_layer<Target, typename width_free<type_at<First, objects>>::type>;
        else
            return &lower_chain<Target, type_at<First + Link, objects>...>;
    }

    template <std::size_t... Layer>
    static constexpr auto entries(std::index_sequence<Layer...> /*all*/) {
        return std::array<layer_lowering, sizeof...(Layer)>{
            entry<Layer>(std::make_index_sequence<counts[Layer]>{})...};
    }

public:
    static constexpr auto table = entries(std::make_index_sequence<objects::count>{});
};

/// The table of a network that is made at run time. It has a kernel for each single activation.
template <class Target, class... Layers>
lean_vector<layer_lowering> runtime_lowering(const std::vector<std::variant<Layers...>>& layers) {
    static constexpr std::array<layer_lowering, sizeof...(Layers)> by_type{
        &lower_layer<Target, typename width_free<Layers>::type>...};
    lean_vector<layer_lowering> table;
    for (const auto& layer : layers) table.push_back(by_type[layer.index()]);
    return table;
}

} // namespace nnet::detail
