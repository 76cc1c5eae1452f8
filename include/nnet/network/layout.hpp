// A network's layers and tensors once all its widths are known. Nothing here depends on its type.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/width_rules.hpp"

namespace nnet {

struct layer_info {
    std::string_view name;
    layer_widths widths;
    std::vector<parameter> parameters;

    [[nodiscard]] std::size_t parameter_count() const {
        std::size_t count = 0;
        for (const parameter& tensor : parameters) count += tensor.shape.size();
        return count;
    }

    friend bool operator==(const layer_info&, const layer_info&) = default;
};

namespace detail {

/// Tensors and rows of activations start on multiples of this many elements.
inline constexpr std::size_t element_alignment = 16;

struct layout {
    std::vector<layer_info> layers;
    std::vector<std::size_t> saved_widths;
    std::vector<std::size_t> first_slots{0}; ///< For each layer, and one more for the end.
    std::vector<tensor_slot> slots;
    std::size_t buffer_size = 0; ///< With the padding between tensors.
    std::size_t parameter_count = 0;
    nnet::widths dynamic_widths;

    /// Value 0 is the network's input, and value i + 1 the output of layer i.
    [[nodiscard]] std::size_t width(std::size_t value) const {
        return value == 0 ? layers[0].widths.input : layers[value - 1].widths.output;
    }

    [[nodiscard]] std::size_t widest() const {
        std::size_t most = width(0);
        for (const layer_info& layer : layers) most = std::max(most, layer.widths.output);
        return most;
    }

    [[nodiscard]] std::span<const tensor_slot> slots_of(std::size_t layer) const {
        return std::span{slots}.subspan(first_slots[layer],
                                        first_slots[layer + 1] - first_slots[layer]);
    }

    /// "layer 3 (affine)", for messages.
    [[nodiscard]] std::string title(std::size_t layer) const {
        check_index(layer);
        return text("layer ", layer, " (", layers[layer].name, ')');
    }

    void check_index(std::size_t layer) const {
        if (layer >= layers.size())
            fail("there is no layer ", layer, ": the network has layers 0 to ", layers.size() - 1);
    }

    [[nodiscard]] const tensor_slot& find(std::size_t layer, std::string_view name) const {
        check_index(layer);
        for (const tensor_slot& slot : slots_of(layer))
            if (slot.declared.name == name) return slot;
        std::string names;
        for (const tensor_slot& slot : slots_of(layer))
            names += text(names.empty() ? "" : ", ", slot.declared.name);
        fail(title(layer), " has no parameter \"", name, "\"; it has ",
             names.empty() ? "none" : names);
    }

    void add(layer_info layer, std::size_t saved_width) {
        for (const parameter& declared : layer.parameters) {
            slots.push_back({declared, layers.size(), buffer_size});
            parameter_count += checked_size(declared.shape);
            buffer_size += round_up(declared.shape.size(), element_alignment);
        }
        layers.push_back(std::move(layer));
        saved_widths.push_back(saved_width);
        first_slots.push_back(slots.size());
    }
};

using shared_layout = std::shared_ptr<const layout>;

/// Throws unless `part` was made for a model with the layers and widths of `model`.
inline void check_same_layout(const shared_layout& model, const shared_layout& part,
                              std::string_view what) {
    if (!model || !part) fail("the model or the ", what, " was moved from");
    if (model != part && model->layers != part->layers)
        fail("the ", what, " was made for a model with other layers or widths");
}

inline void check_input(const layout& network, shape input) {
    if (input.columns != network.width(0) && input != shape{})
        fail("input: the network expects ", network.width(0), " columns, found ", input.columns);
}

/// Runs a layer's own check of its settings, and says which layer complained.
template <class Layer>
[[gnu::noinline]] void check_layer(const layout& network, std::size_t index, const Layer& layer) {
    try {
        check_settings(layer);
    } catch (const argument_error& fault) {
        fail(network.title(index), ": ", fault.what());
    }
}

template <class Layer>
void add_layer(layout& to, layer_widths widths) {
    layer_info info{name_of<Layer>(), widths, {}};
    if constexpr (has_parameters<Layer>)
        for (const parameter& declared : Layer::parameters(widths))
            info.parameters.push_back(declared);
    std::size_t saved_width = 0; // NOLINT(misc-const-correctness): for some layers
    if constexpr (requires { Layer::saved_width(widths); })
        saved_width = Layer::saved_width(widths);
    to.add(std::move(info), saved_width);
}

using layer_adder = void (*)(layout&, layer_widths);

inline shared_layout make_layout(std::span<const width_rule> rules,
                                 std::span<const layer_adder> adders, const widths& given) {
    layout result;
    result.dynamic_widths = given;
    auto next = given.values.begin();
    const auto next_dynamic = [&next] {
        if (*next >= std::size_t{1} << 48U) fail("a width of ", *next, " is too large");
        return *next++;
    };
    const width_fault fault = infer_widths(rules, next_dynamic, [&](layer_widths both) {
        adders[result.layers.size()](result, both);
    });
    if (fault.found && fault.expected == 0) fail("layer ", fault.layer, " has a width of 0");
    if (fault.found)
        fail("layer ", fault.layer, " expects the width ", fault.expected, ", but is given ",
             fault.given);
    return std::make_shared<const layout>(std::move(result));
}

template <class... Layers>
constexpr std::array<layer_adder, sizeof...(Layers)> adders_of(layer_list<Layers...> /*list*/) {
    return {&add_layer<Layers>...};
}

template <class Network>
shared_layout make_layout(const widths& given) {
    using traits = network_traits<Network>;
    traits::check();
    if (given.values.size() != traits::inferred.dynamic_count)
        fail("the network has ", traits::inferred.dynamic_count, " dynamic widths, but ",
             given.values.size(), " were given");
    return make_layout(traits::rules, adders_of(typename traits::layers{}), given);
}

} // namespace detail
} // namespace nnet
