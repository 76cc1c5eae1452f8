// Draws a model's first parameters.
#pragma once

#include <cmath>
#include <cstddef>

#include "nnet/core/matrix.hpp"
#include "nnet/core/random.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

/// Each value depends on the seed, the layer, the tensor and its place there. It is rounded once,
/// to a float, so every backend and instruction set starts from the same numbers.
template <class Backend>
void initialise(tensor_storage<Backend>& parameters, seed origin) {
    for (std::size_t layer = 0; layer < parameters.graph->layers.size(); ++layer) {
        if (parameters.graph->layers[layer].owner != layer) continue;
        std::size_t tensor = 0;
        for (const tensor_slot& slot : parameters.graph->slots_of(layer)) {
            const random_key key = key_for(origin, random_use::parameters)[layer][tensor++];
            const initial_values initial = slot.declared.initial;
            for_each_band(slot.declared, [&](std::size_t first, std::size_t count) {
                matrix<typename Backend::scalar> values(1, count);
                for (std::size_t element = first; auto& value : values.flat())
                    value =
                        std::fma(initial.spread, 2 * key[element++].uniform() - 1, initial.centre);
                parameters.set_elements(slot, first, values.flat());
            });
        }
    }
}

} // namespace nnet::detail
