// What a user has set on a model about which layers run and train.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnet/network/layout.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail {

/// Flags that can be read through a span, as those of `std::vector<bool>` cannot.
using flags = std::vector<std::uint8_t>;

inline bool feeds_any(const wired_layer& layer, const flags& heads) {
    for (std::size_t head = layer.first_head; head < layer.end_head; ++head)
        if (heads[head] != 0) return true;
    return false;
}

/// Layers that share parameters have the same options.
struct controls {
    std::vector<training_options> options;
    flags heads_on;
    flags in_use; ///< Of each layer that owns parameters: whether a head that is on needs them.

    explicit controls(const layout& network)
        : options(network.layers.size()), heads_on(network.heads.size(), 1),
          in_use(network.layers.size(), 1) {}

    [[nodiscard]] bool trains(std::size_t layer) const {
        return !options[layer].frozen && in_use[layer] != 0;
    }

    void set_options(const layout& network, std::size_t layer, const training_options& given) {
        check_options(network.title(layer), given);
        for (std::size_t other = 0; other < options.size(); ++other)
            if (network.layers[other].owner == network.layers[layer].owner) options[other] = given;
    }

    void switch_head(const layout& network, std::size_t head, bool on) {
        network.check_head(head);
        heads_on[head] = on ? 1 : 0;
        in_use = owners_for(network, heads_on);
    }

    /// Leaves alone what the head shares with others.
    void freeze_head(const layout& network, std::size_t head, bool frozen) {
        network.check_head(head);
        flags others(heads_on.size(), 1);
        others[head] = 0;
        const flags needed = owners_for(network, others);
        for (std::size_t layer = network.heads[head].first_layer;
             layer < network.heads[head].end_layer; ++layer)
            if (needed[network.layers[layer].owner] == 0) options[layer].frozen = frozen;
    }

private:
    static flags owners_for(const layout& network, const flags& heads) {
        flags owners(network.layers.size());
        for (const wired_layer& layer : network.wired)
            if (feeds_any(layer, heads)) owners[layer.owner] = 1;
        return owners;
    }
};

} // namespace nnet::detail
