// A network's layers and tensors once all its widths are known. Nothing here depends on its type.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/core/value_name.hpp"
#include "nnet/graph/formula_check.hpp"
#include "nnet/graph/layer_objects.hpp"
#include "nnet/graph/part_kind.hpp"
#include "nnet/graph/settings.hpp"
#include "nnet/graph/wiring.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

struct layer_info {
    std::string_view name;
    layer_widths widths;
    std::vector<parameter> parameters;
    std::vector<std::size_t> sizes = {};
    /// What it reads: 0 is the network's input, and i + 1 the output of layer i.
    std::vector<std::size_t> sources = {};
    std::size_t owner = 0; ///< The layer whose parameters it uses: itself, unless they are shared.
    image_size input_image = {}; ///< If these are images, the widths are their channels.
    image_size output_image = {};

    [[nodiscard]] std::size_t parameter_count() const {
        std::size_t count = 0;
        for (const parameter& tensor : parameters) count += tensor.shape.size();
        return count;
    }

    friend bool operator==(const layer_info&, const layer_info&) = default;
};

/// The layers that serve one head alone, from `first_layer` up to `end_layer`.
struct head_info {
    std::size_t first_layer = 0;
    std::size_t end_layer = 0;
    std::size_t width = 0; ///< Of an image, all the values of its pixels.
    image_size image = {};
    bool per_sequence = false; ///< It pools over time, so it has a row for each stream.
};

namespace detail {

/// A run of the input's columns. `from` is its place among the tokens, or among the reals.
struct input_run {
    std::size_t first = 0;
    std::size_t count = 0;
    std::size_t tokens = 0; ///< The size of the smallest table that reads it, and 0 for reals.
    std::size_t from = 0;
};

inline std::string extents_text(const parameter& tensor) {
    if (!tensor.dimensions) return text(tensor.shape);
    std::string all;
    for (const std::size_t extent : tensor.dimensions->extents())
        all += text(all.empty() ? "" : " x ", extent);
    return all;
}

struct graph;

/// What a layer needs besides its tensors.
struct graph_node {
    std::size_t saved_width = 0;
    matrix<float> (*constants)(const layer_info&) = nullptr;
    std::size_t site = 0; ///< Which of the model's devices runs it. The input is on site 0.
    std::size_t first_slot = 0;
    sequence_needs time = {};
    std::size_t products = 0;    ///< Those whose gradients a `product_filter` sees.
    std::vector<int> times = {}; ///< Of its output: see `frame_times`.
    /// A window's, which finds all the times.
    void (*arrange)(graph&, std::size_t layer) = nullptr;
    std::size_t widest = 0; ///< Of the sides of the products in its `build`.
    // These are null for a layer without settings.
    void (*visit_settings)(layer_objects, std::size_t layer, setting_visitor) = nullptr;
    void (*check)(const graph&, layer_objects, std::size_t layer) = nullptr;
    bool is_dropout = false;
    double sine_frequency = 0;  ///< Of a `sine`, by which the products around it start.
    bool after_pooling = false; ///< Its input has a row for each stream, and not for each frame.
    std::string_view type = {}; ///< Layers of one name may differ, as `leaky_relu`'s do.
    /// The slot that holds its bias, if it had none before a later layer was folded into it.
    std::optional<std::size_t> lent_bias = std::nullopt;
};

struct graph {
    lean_vector<part_kind> structure;    ///< The layers and the marks of branches, in order.
    lean_vector<value_name> value_names; ///< Of each `remember` and `recall` in the structure.
    lean_vector<layer_info> layers;
    lean_vector<wired_layer> wired;
    lean_vector<graph_node> nodes;
    lean_vector<head_info> heads;
    lean_vector<input_run> input_runs;
    std::size_t input_width = 0; ///< Of an image, all the values of its pixels.
    image_size input_image = {};
    std::size_t token_count = 0; ///< Of the input's columns.
    lean_vector<tensor_slot> slots;
    std::vector<std::size_t> buffer_sizes; ///< For each site, with the padding between tensors.
    std::size_t parameter_count = 0;
    bool over_time = false; ///< Whether a layer reads the batch's rows as frames.
    bool has_images = false;

    /// Value 0 is the network's input, and value i + 1 the output of layer i.
    [[nodiscard]] std::size_t width(std::size_t value) const {
        return value == 0 ? input_width / input_image.pixels() : layers[value - 1].widths.output;
    }

    [[nodiscard]] image_size image(std::size_t value) const {
        return value == 0 ? input_image : layers[value - 1].output_image;
    }

    /// Whether a value has a row for each stream. Those are the first of its buffer.
    [[nodiscard]] bool is_pooled(std::size_t value) const {
        return value > 0 && (nodes[value - 1].after_pooling || nodes[value - 1].time.pools);
    }

    [[nodiscard]] value_shape shape_of(std::size_t value) const {
        return {width(value), image(value)};
    }

    [[nodiscard]] std::span<const int> times(std::size_t value) const {
        return value == 0 ? std::span<const int>{} : nodes[value - 1].times;
    }

    /// The rows that a value has for each row of the input: its frames, or its pixels.
    [[nodiscard]] std::size_t rows(std::size_t value) const {
        return std::max(times(value).size(), image(value).pixels());
    }

    [[nodiscard]] std::size_t widest() const {
        std::size_t most = width(0);
        for (const layer_info& layer : layers) most = std::max(most, layer.widths.output);
        for (const graph_node& node : nodes) most = std::max({most, node.time.widest, node.widest});
        return most;
    }

    [[nodiscard]] std::size_t site_count() const { return buffer_sizes.size(); }
    [[nodiscard]] std::size_t site_of_value(std::size_t value) const {
        return value == 0 ? 0 : nodes[value - 1].site;
    }
    [[nodiscard]] std::size_t site_of_head(std::size_t head) const {
        return site_of_value(heads[head].end_layer);
    }

    /// Whether a layer reads this value, and runs on another site than the one that makes it.
    [[nodiscard]] bool reads_from_afar(std::size_t layer, std::size_t value) const {
        return site_of_value(value) != nodes[layer].site &&
               std::ranges::count(layers[layer].sources, value) > 0;
    }

    /// Whether the input is always copied: to merge tokens into it, or to send it on in one piece.
    [[nodiscard]] bool gathers_input() const { return token_count > 0 || site_count() > 1; }

    /// Kernels find an image's pixels without gaps between them.
    [[nodiscard]] bool can_read_in_place(const auto& input) const {
        return !gathers_input() &&
               (!input_image.is_image() || input.rows() < 2 || input.stride() == input.columns());
    }

    /// No scatter has more ids for each row of a batch.
    [[nodiscard]] std::size_t most_ids() const {
        std::size_t tokens = 0;
        std::size_t words = 0;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            if (wired[i].traits.looks_up) tokens += layers[i].widths.input;
            if (wired[i].traits.scores_labels)
                for (const std::size_t size : layers[i].sizes) words = std::max(words, size);
        }
        return std::max(tokens, words);
    }

    [[nodiscard]] std::span<const tensor_slot> slots_of(std::size_t layer) const {
        return std::span{slots}.subspan(nodes[layer].first_slot, layers[layer].parameters.size());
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

    void check_head(std::size_t head) const {
        if (head >= heads.size())
            fail("there is no head ", head, ": the network has heads 0 to ", heads.size() - 1);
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

    /// Gives every tensor its place in the buffer of its layer's site.
    void place_tensors() {
        slots.clear();
        std::size_t sites = 1;
        for (const graph_node& node : nodes) sites = std::max(sites, node.site + 1);
        buffer_sizes = std::vector<std::size_t>(sites);
        parameter_count = 0;
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            if (layers[layer].owner == layer)
                add_tensors(layer);
            else
                share_tensors(layer);
        }
    }

private:
    void add_tensors(std::size_t layer) {
        const std::size_t site = nodes[layer].site;
        nodes[layer].first_slot = slots.size();
        for (const parameter& declared : layers[layer].parameters) {
            slots.push_back(
                {declared, layer, buffer_sizes[site], site, 1, wired[layer].traits.looks_up});
            parameter_count = checked_sum(parameter_count, checked_size(declared.shape));
            // In a gradient, a statistic is followed by its `statistic_weights`.
            const std::size_t count = declared.role == parameter_role::statistic ? 2 : 0;
            buffer_sizes[site] += round_up(declared.shape.size() + count, element_alignment);
        }
    }

    void share_tensors(std::size_t layer) {
        const std::size_t owner = layers[layer].owner;
        const auto shapes = [this](std::size_t of) {
            std::string list;
            for (const parameter& tensor : layers[of].parameters)
                list += text(list.empty() ? "" : ", ", extents_text(tensor));
            return list;
        };
        if (shapes(layer) != shapes(owner))
            fail(title(layer), " has parameters of ", shapes(layer),
                 ", so it cannot share those of ", title(owner), ", of ", shapes(owner));
        if (nodes[layer].site != nodes[owner].site)
            fail(title(layer), " shares the parameters of ", title(owner),
                 ", so they must be on one device");
        nodes[layer].first_slot = nodes[owner].first_slot;
        for (tensor_slot& slot :
             std::span{slots}.subspan(nodes[owner].first_slot, layers[owner].parameters.size())) {
            ++slot.users;
            slot.looked_up = slot.looked_up && wired[layer].traits.looks_up;
        }
    }
};

/// Where each tensor starts in `tensor_set::flat`.
inline std::vector<std::size_t> flat_offsets(const graph& network) {
    std::vector<std::size_t> offsets{0};
    for (const tensor_slot& slot : network.slots)
        offsets.push_back(offsets.back() + slot.declared.shape.size());
    return offsets;
}

using shared_graph = std::shared_ptr<const graph>;

/// The same network with its layers on the sites `site_of(layer)`.
shared_graph with_sites(const graph& network, const auto& site_of) {
    graph moved = network;
    for (std::size_t layer = 0; layer < moved.nodes.size(); ++layer)
        moved.nodes[layer].site = site_of(layer);
    moved.place_tensors();
    return std::make_shared<const graph>(std::move(moved));
}

shared_graph on_one_site(const std::same_as<shared_graph> auto& network) {
    return network->site_count() == 1
               ? network
               : with_sites(*network, [](std::size_t /*layer*/) { return std::size_t{0}; });
}

/// Throws unless `part` was made for a model with the layers and widths of `model`.
inline void check_same_graph(const shared_graph& model, const shared_graph& part,
                             std::string_view what) {
    if (!model || !part) fail("the model or the ", what, " was moved from");
    if (model == part) return;
    if (model->layers != part->layers)
        fail("the ", what, " was made for a model with other layers or widths");
    for (std::size_t layer = 0; layer < model->nodes.size(); ++layer)
        if (model->nodes[layer].site != part->nodes[layer].site)
            fail("the ", what, " was made for a model whose heads are on other devices");
}

/// Ops are emitted from a layer with its default settings, so other settings may change only the
/// numbers in its formula.
template <class Layer>
void check_own_settings(const Layer& layer, [[maybe_unused]] const layer_info& info) {
    check_settings(layer);
    if constexpr (formula_layer<Layer> && !std::is_empty_v<Layer>)
        if (formula_check{layer, info.widths, info.sizes}.form.bits !=
            formula_check{Layer{}, info.widths, info.sizes}.form.bits)
            fail("its settings change its parameters or its products; use sizes for that");
}

/// Runs those checks, and says which layer complained.
template <class Layer>
[[NNET_NOINLINE]] void check_layer(const graph& network, std::size_t index, const Layer& layer) {
    try {
        check_own_settings(layer, network.layers[index]);
    } catch (const argument_error& fault) {
        fail(network.title(index), ": ", fault.what());
    }
}

/// Returns whether any rate has changed.
inline bool set_dropout_rates(const graph& network, layer_objects layers, float rate) {
    bool changed = false;
    for (std::size_t layer = 0; layer < network.nodes.size(); ++layer) {
        if (!network.nodes[layer].is_dropout) continue;
        check_fraction(network.title(layer), "rate", rate);
        network.nodes[layer].visit_settings(
            layers, layer, [&](const setting_name& /*rate*/, double& value) {
                changed = std::exchange(value, rate) != static_cast<double>(rate) || changed;
                return true;
            });
    }
    return changed;
}

} // namespace detail
} // namespace nnet
