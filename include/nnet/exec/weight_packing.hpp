// Packs a frozen model's weights, and drops the plain ones that nothing else reads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "nnet/backend/cpu/frozen_cpu.hpp"
#include "nnet/backend/cpu/packed_weights.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet::detail::inline NNET_ISA {

/// `only_multiplies` has a flag for each layer. A dropped tensor keeps an address, by which
/// products find its packed form, but has no values there.
inline packed_weights pack_weights(tensor_storage<frozen_cpu>& tensors,
                                   const flags& only_multiplies,
                                   lean_vector<aligned_buffer<float>> filters) {
    graph network = *tensors.graph;
    const bool quantises = kernels_of(tensors.backend).products().quantised != nullptr;
    flags packs(network.slots.size());
    flags stays(network.slots.size());
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const layer_traits& user = network.wired[layer].traits;
        std::size_t slot = network.nodes[layer].first_slot;
        for (const parameter& declared : network.layers[layer].parameters) {
            const bool weight = declared.role == parameter_role::weight;
            const bool is_pointwise = user.convolves && filters[layer].empty();
            const bool packed_table = user.looks_up && quantises && !suits_dots(declared.shape);
            if (packed_table || (weight && (user.has_build || user.over_time || is_pointwise)))
                packs[slot] = 1;
            if (!packed_table &&
                (!weight || only_multiplies[layer] == 0 || suits_dots(declared.shape)))
                stays[slot] = 1;
            ++slot;
        }
    }
    network.buffer_sizes[0] = 0;
    for (std::size_t index = 0; tensor_slot & slot : network.slots) {
        slot.offset = network.buffer_sizes[0];
        network.buffer_sizes[0] +=
            round_up(stays[index++] != 0 ? slot.declared.shape.size() : 1, element_alignment);
    }
    tensor_storage<frozen_cpu> left{std::make_shared<const graph>(std::move(network)),
                                    tensors.backend};
    lean_vector<packed_weights::source> weights;
    for (std::size_t index = 0; index < stays.size(); ++index) {
        const auto from = std::as_const(tensors).view(tensors.graph->slots[index]);
        const auto to = left.view(left.graph->slots[index]);
        if (stays[index] != 0) std::copy_n(from.data(), from.size(), to.data());
        if (packs[index] != 0) weights.push_back({to, from});
    }
    packed_weights packed{weights, kernels_of(left.backend).products()};
    packed.filters = std::move(filters);
    tensors = std::move(left);
    return packed;
}

template <class Model>
packed_weights pack_weights(Model& model) {
    auto& tensors = inside(model.parameters());
    flags only_multiplies;
    lean_vector<aligned_buffer<float>> filters(model.layers().size());
    for_each_layer(inside(model).layers, [&]<class Layer>([[maybe_unused]] std::size_t index,
                                                          [[maybe_unused]] const Layer& layer) {
        constexpr bool convolves = std::derived_from<Layer, convolution_tag>;
        const bool built = formula_layer<Layer> && !declares_forward<Layer>;
        only_multiplies.push_back(
            built || convolves || traits_of<Layer>().attends || cell_form_of<Layer>.gates > 0 ? 1
                                                                                              : 0);
        if constexpr (convolves)
            filters[index] = packed_filters(kernels_of(tensors.backend), *tensors.graph, index,
                                            tensors.of_layer(index)[0], layer);
    });
    return pack_weights(tensors, only_multiplies, std::move(filters));
}

} // namespace nnet::detail::inline NNET_ISA
