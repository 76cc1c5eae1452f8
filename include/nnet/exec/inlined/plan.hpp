// Which typed networks have an inlined form, and where that form keeps their values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nnet/graph/wiring.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/layer/splice.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet::detail {

enum class inlined_as : std::uint8_t {
    nothing,
    product,
    activation,
    slice,
    join,
    splice,
    cell,
    own_pass
};

template <class Layer>
inline constexpr bool is_splice = false;
template <auto... Offsets>
inline constexpr bool is_splice<splice<Offsets...>> = true;
template <auto... Offsets>
inline constexpr bool is_splice<padded_splice<Offsets...>> = true;

template <class Layer>
constexpr inlined_as inlined_kind() {
    constexpr layer_traits traits = rule_of<Layer>.traits;
    if constexpr (is_splice<Layer>) {
        const bool causal = std::ranges::max(Layer::sizes) == Layer::sizes[0];
        return causal ? inlined_as::splice : inlined_as::nothing;
    } else if constexpr (cell_form_of<Layer>.gates > 0) {
        return Layer::reversible ? inlined_as::cell : inlined_as::nothing;
    } else {
        if (traits.elementwise) return inlined_as::activation;
        if (traits.slices) return inlined_as::slice;
        if (traits.joins()) return inlined_as::join;
        if (traits.row_wise && !traits.over_time && declares_forward<Layer>)
            return inlined_as::own_pass;
        return traits.affine ? inlined_as::product : inlined_as::nothing;
    }
}

/// The floats that a stream carries from frame to frame, for a cell or a splice.
template <class Layer>
constexpr std::size_t inlined_state_width([[maybe_unused]] layer_widths widths) {
    constexpr cell_form form = cell_form_of<Layer>;
    if constexpr (is_splice<Layer>)
        return Layer::sizes[0] == 1 ? 0 : (Layer::sizes[0] - 1) * widths.input + 1;
    else
        return form.gates == 0 ? 0 : widths.output + (form.has_memory ? form.cells : 0);
}

/// What the limits on a network's size count of a layer.
struct inlined_layer {
    inlined_as kind = inlined_as::nothing;
    cell_form cell = {};
};

template <class... Layers>
constexpr std::array<inlined_layer, sizeof...(Layers)>
inlined_layers(layer_list<Layers...> /*all*/) {
    return {inlined_layer{inlined_kind<Layers>(), cell_form_of<Layers>}...};
}

struct weight_counts {
    std::size_t of_states = 0;
    std::size_t others = 0;
};

constexpr weight_counts count_weights(std::span<const inlined_layer> layers,
                                      std::span<const wired_layer> wired) {
    weight_counts all;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        const auto [kind, cell] = layers[layer];
        const auto [input, output] = wired[layer].widths;
        all.of_states += cell.gates * cell.cells * output;
        all.others += input * (kind == inlined_as::product ? output : cell.gates * cell.cells);
    }
    return all;
}

/// Beyond these limits the weights leave the cache, and the code grows for no gain.
constexpr bool is_small(std::span<const inlined_layer> layers, std::span<const wired_layer> wired) {
    constexpr std::size_t most_layers = 512;
    constexpr std::size_t most_columns = 512;
    constexpr std::size_t most_weights = std::size_t{1} << 17U;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        const auto [kind, cell] = layers[layer];
        const auto [input, output] = wired[layer].widths;
        if (kind == inlined_as::nothing ||
            std::max({input, output, cell.gates * cell.cells}) > most_columns)
            return false;
    }
    const weight_counts weights = count_weights(layers, wired);
    return layers.size() <= most_layers && weights.of_states + weights.others <= most_weights;
}

/// A function, since nvcc cannot make a span within a concept.
template <class Traits>
constexpr bool has_inlined_form() {
    if constexpr (dynamic_count(Traits::rules) > 0 || Traits::inferred.has_images)
        return false;
    else
        return is_small(inlined_layers(typename Traits::layers{}), Traits::inferred.wired);
}

template <class Network, class Traits = network_traits<Network>>
concept inlinable = Traits::typed && has_inlined_form<Traits>();

/// Frame by frame, the processor does a little other work for free while a cell waits for its
/// gates. Only more work than that is quicker for several frames at once.
template <inlinable Network, class Traits = network_traits<Network>>
inline constexpr bool gains_from_tiles = [] {
    const weight_counts weights =
        count_weights(inlined_layers(typename Traits::layers{}), Traits::inferred.wired);
    return 4 * weights.others >= weights.of_states;
}();

/// Values lie in a few buffers, each of which is used again after its last reader.
template <std::size_t Layers, std::size_t Parts>
struct inlined_plan {
    struct step {
        bool runs = false;
        /// It is a product that reads the frames of the splice before it where they lie.
        bool gathers = false;
        std::size_t first_source = 0; ///< In `sources`.
        std::size_t source_count = 0;
    };

    std::array<step, Layers> steps{};
    std::array<std::size_t, Parts> sources{};
    /// For each value, one more than the last layer that reads it, or 0 if none does.
    std::array<std::size_t, Layers + 1> ends{};
    std::array<std::size_t, Layers + 1> buffer_of{}; ///< For each value.
    std::size_t buffers = 1;

    constexpr inlined_plan(const wiring& network, std::span<const inlined_layer> layers) {
        for (std::size_t layer = 0, next = 0; layer < Layers; ++layer) {
            const bool gathers = layer > 0 && network.layers[layer].follows &&
                                 layers[layer].kind == inlined_as::product &&
                                 layers[layer - 1].kind == inlined_as::splice;
            const layer_sizes own = network.sources[gathers ? layer - 1 : layer];
            steps[layer] = {false, gathers, next, own.size()};
            for (const std::size_t value : own) sources[next++] = value;
        }
        for (const std::size_t value : network.outputs) ends[value] = Layers + 1;
        for (std::size_t layer = Layers; layer-- > 0;) {
            steps[layer].runs = ends[layer + 1] > 0;
            for (std::size_t i = 0; steps[layer].runs && i < steps[layer].source_count; ++i)
                ends[source(layer, i)] = std::max(ends[source(layer, i)], layer + 1);
        }
        std::array<std::size_t, Layers + 1> taken_until{ends[0]};
        for (std::size_t layer = 0; layer < Layers; ++layer) {
            if (!steps[layer].runs) continue;
            std::size_t buffer = 0;
            while (taken_until[buffer] > layer) ++buffer;
            taken_until[buffer] = ends[layer + 1];
            buffer_of[layer + 1] = buffer;
            buffers = std::max(buffers, buffer + 1);
        }
    }

    [[nodiscard]] constexpr std::size_t source(std::size_t layer, std::size_t index = 0) const {
        return sources[steps[layer].first_source + index];
    }
};

template <inlinable Network, class Traits = network_traits<Network>>
inline constexpr inlined_plan<Traits::typed_layers, 2 * Traits::rules.size()> inlined_plan_of{
    wire(Traits::rules, {}), inlined_layers(typename Traits::layers{})};

} // namespace nnet::detail
