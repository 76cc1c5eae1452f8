// Makes a graph from a list of parts and the values of its `dynamic` widths, and checks both.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/part_rules.hpp"
#include "nnet/network/shape_inference.hpp"

namespace nnet::detail {

/// Dimensions alone make a matrix of the first extent by all the others.
inline parameter with_shape(parameter declared) {
    if (!declared.dimensions) return declared;
    const auto extents = declared.dimensions->extents();
    std::size_t size = 1;
    for (const std::size_t extent : extents) size = checked_size({size, extent});
    const std::size_t rows = extents.size() > 1 && size > 0 ? extents[0] : 1;
    if (declared.shape == shape{}) declared.shape = {rows, size / rows};
    if (checked_size(declared.shape) != size)
        fail('"', declared.name, "\": a matrix of ", declared.shape, " is no tensor of ",
             extents_text(declared));
    return declared;
}

template <class Layer, class... Sizes>
void declare_memory([[maybe_unused]] layer_info& info, [[maybe_unused]] graph_node& node,
                    [[maybe_unused]] Sizes... sizes) {
    if constexpr (has_parameters<Layer>)
        for (const parameter& declared : Layer::parameters(info.widths, sizes...))
            info.parameters.push_back(with_shape(declared));
    if constexpr (requires { Layer::saved_width(layer_widths{}, Sizes{}...); })
        node.saved_width = Layer::saved_width(info.widths, sizes...);
}

template <class Layer>
void declare_settings([[maybe_unused]] graph_node& node) {
    if constexpr (requires { Layer::settings(); } && !std::is_empty_v<Layer>)
        node.visit_settings = [](layer_objects all, std::size_t layer, setting_visitor visit) {
            // Only those who may change the model pass a visitor that does.
            visit_declared(visit, "layer", layer, const_cast<Layer&>(all.at<Layer>(layer)));
        };
    if constexpr (!std::is_empty_v<Layer> || requires(const Layer layer) { layer.check(); })
        node.check = [](const graph& network, layer_objects all, std::size_t layer) {
            check_layer(network, layer, all.at<Layer>(layer));
        };
    node.is_dropout = is_dropout<Layer>;
}

/// Fills in what only a layer's type knows.
template <class Layer>
void declare_layer(layer_info& info, graph_node& node) {
    info.name = name_of<Layer>();
    node.type = type_signature<Layer>();
    if constexpr (formula_layer<Layer>) {
        formula_check formula{Layer{}, info.widths, info.sizes};
        info.parameters = std::move(formula.parameters);
        node.widest = formula.widest;
    }
    declare_settings<Layer>(node);
    if constexpr (has_sizes<Layer>)
        declare_memory<Layer>(info, node, layer_sizes{info.sizes});
    else
        declare_memory<Layer>(info, node);
    if constexpr (requires { &Layer::constants; })
        node.constants = [](const layer_info& of) -> matrix<float> {
            if constexpr (requires { &Layer::over_image; })
                return Layer::constants(of.input_image, of.output_image, of.sizes);
            else if constexpr (requires { Layer::constants(layer_widths{}, layer_sizes{}); })
                return Layer::constants(of.widths, of.sizes);
            else
                return Layer::constants(of.sizes);
        };
    if constexpr (requires { &Layer::arrange; }) node.arrange = &Layer::arrange;
    if constexpr (requires { Layer::sine_frequency; }) node.sine_frequency = Layer::sine_frequency;
    if constexpr (requires { &Layer::products; }) node.products = Layer::products(info.sizes);
    if constexpr (product_layer<Layer>) node.products = 1;
    if constexpr (sequence_layer<Layer>) {
        node.time = Layer::over_time(info.widths, info.sizes);
        node.saved_width = node.time.inference_width;
    }
}

using layer_declarer = void (*)(layer_info&, graph_node&);

inline void check_width(std::size_t width) {
    if (width > max_width) fail("a width of ", width, " is too large");
}

inline void check_given(std::span<const part_rule> rules, const widths& given) {
    if (given.values.size() != dynamic_count(rules))
        fail("the network has ", dynamic_count(rules), " dynamic widths, but ", given.values.size(),
             " were given");
    for (std::size_t i = 0, next = 0; i < rules.size(); ++i) {
        for (std::size_t left = rules[i].dynamic_count(i == 0); left > 0; --left, ++next) {
            const widths::entry& entry = given.values[next];
            if (entry.size() != 1 && (entry.empty() || !rules[i].takes_list()))
                fail("dynamic width ", next, ": expected ",
                     rules[i].takes_list() ? "at least " : "", "1 number, found ", entry.size());
            for (const std::size_t width : entry) check_width(width);
        }
    }
}

[[noreturn]] inline void refuse_image(std::size_t layer, const image_output& found) {
    using fault = image_output::fault;
    if (found.what == fault::no_image)
        fail("layer ", layer, " needs an image, but is given rows of ", found.made.width);
    if (found.what == fault::kernel)
        fail("layer ", layer, " has a kernel that spans ", found.kernel, ", but its image is ",
             found.made.image, " with any padding");
    if (found.what == fault::groups)
        fail("layer ", layer, " has ", found.made.width, " channels, which do not divide into ",
             found.groups, " groups");
    fail("layer ", layer, " has a kernel, a stride, a dilation, a padding or a size out of range");
}

inline void check_wiring(const wiring_fault& fault) {
    using cause = wiring_fault::cause;
    switch (fault.what) {
    case cause::none: return;
    case cause::width:
        if (fault.expected == 0) fail("layer ", fault.layer, " has a width of 0");
        fail("layer ", fault.layer, " expects the width ", fault.expected, ", but is given ",
             fault.given);
    case cause::after_split:
        fail("layer ", fault.layer, " reads the heads of a split, which have no joint buffer");
    case cause::empty_head:
        fail("the head that ends before layer ", fault.layer,
             " has no layers, or none after its last recall");
    case cause::columns:
        fail("layer ", fault.layer, " needs ", fault.expected, " columns, but is given ",
             fault.given);
    case cause::unknown_name:
        fail("the recall before layer ", fault.layer, " names a value that no remember has kept");
    case cause::tokens:
        fail("layer ", fault.layer, " is an embedding, so it must read the network's input");
    case cause::depth:
        fail("the branches near layer ", fault.layer, " nest more than ", max_fork_depth, " deep");
    case cause::nesting: fail("the branches near layer ", fault.layer, " do not nest");
    case cause::heads:
        fail("layer ", fault.layer, " has ", fault.expected,
             " heads, which do not divide the width ", fault.given);
    case cause::groups:
        fail("layer ", fault.layer, " has ", fault.given, " heads, which do not divide among ",
             fault.expected, " key-value heads");
    case cause::branches:
        fail("layer ", fault.layer, " reads a concat of ", fault.expected,
             " branches: its input, any memory, and any mask of one column");
    case cause::image: refuse_image(fault.layer, fault.image);
    case cause::images:
        fail("layer ", fault.layer, " expects an image of ", fault.expected_image,
             ", but is given ", fault.given_image);
    case cause::pixels:
        fail("layer ", fault.layer, " takes no image, but is given one of ", fault.given_image,
             "; flatten or pool it first");
    case cause::size:
        fail("layer ", fault.layer, ": expected an image of 1 to ", max_pixels, " pixels, found ",
             fault.given_image);
    }
}

/// The longest run of the input's columns, from `first` on, that the same layers read.
inline input_run run_from(std::size_t first, const graph& network, const wiring& wired) {
    input_run run{first, network.input_width - first, dynamic};
    const auto add_reader = [&](std::size_t layer, std::size_t source, std::size_t tokens) {
        const auto [value, begin] = wired.origin(source);
        const std::size_t end = begin + network.width(source);
        if (value != 0 || end <= first) return;
        run.count = std::min(run.count, (begin > first ? begin : end) - first);
        if (begin > first) return;
        if (run.tokens != dynamic && (run.tokens == 0) != (tokens == 0))
            fail(network.title(layer), ": column ", first,
                 " of the input cannot be both a token and a real number");
        run.tokens = std::min(run.tokens, tokens);
    };
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const layer_info& info = network.layers[layer];
        const layer_traits& traits = network.wired[layer].traits;
        if (!traits.slices)
            for (const std::size_t source : info.sources)
                add_reader(layer, source, traits.looks_up ? info.sizes[0] : 0);
        else if (network.wired[layer].ends_head)
            add_reader(layer, layer + 1, 0);
    }
    if (run.tokens == dynamic) run.tokens = 0; // no layer reads these columns
    return run;
}

/// Sorts the input's columns into tokens, which embeddings read, and reals, which all others do.
inline void find_input_runs(graph& network, const wiring& wired) {
    if (network.input_image.is_image())
        return network.input_runs.push_back({0, network.input_width});
    for (std::size_t first = 0; first < network.input_width;
         first += network.input_runs.back().count) {
        input_run run = run_from(first, network, wired);
        run.from = run.tokens > 0
                       ? std::exchange(network.token_count, network.token_count + run.count)
                       : first - network.token_count;
        network.input_runs.push_back(run);
    }
}

inline lean_vector<part_kind> structure_of(std::span<const part_rule> rules) {
    lean_vector<part_kind> structure;
    for (const part_rule& rule : rules)
        if (rule.kind != part_kind::input && rule.kind < part_kind::share)
            structure.push_back(rule.kind);
    return structure;
}

inline lean_vector<value_name> value_names_of(std::span<const part_rule> rules) {
    lean_vector<value_name> names;
    for (const part_rule& rule : rules)
        if (is_named(rule.kind)) names.push_back(rule.name);
    return names;
}

/// An image is a whole stream, so a sequence layer needs only its working memory there.
inline sequence_needs needs_within(image_size image, const sequence_needs& all) {
    if (all.positions > 0 && image.pixels() > all.positions)
        fail("it has ", all.positions, " positions, but its image has ", image, " pixels");
    return {.inference_width = all.inference_width,
            .training_width = all.training_width,
            .spare = all.spare,
            .widest = all.widest};
}

/// Throws if the layer mixes frames with what has been pooled over time, or needs frames there.
inline void note_pooling(graph& network, std::size_t layer) {
    const bool pooled = network.is_pooled(network.wired[layer].source);
    network.nodes[layer].after_pooling = pooled;
    if (pooled && network.wired[layer].over_time())
        fail(network.title(layer), " needs frames, but they have been pooled over time");
    for (const std::size_t source : network.layers[layer].sources)
        if (network.is_pooled(source) != pooled)
            fail(network.title(layer), " joins frames with a branch that is pooled over time");
}

/// Sets the initial weights of the products around each `sine`, as its comment says.
inline void spread_around_sines(graph& network) {
    const auto frequency_of = [&](std::size_t value) {
        return value == 0 ? 0 : network.nodes[value - 1].sine_frequency;
    };
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const std::size_t source = network.wired[layer].source;
        if (frequency_of(layer + 1) > 0 && source > 0 && network.wired[source - 1].traits.affine &&
            frequency_of(network.wired[source - 1].source) == 0)
            network.layers[source - 1].parameters[0].initial.spread =
                1 / static_cast<float>(network.layers[source - 1].widths.input);
        if (network.wired[layer].traits.affine && frequency_of(source) > 0)
            network.layers[layer].parameters[0].initial.spread = static_cast<float>(
                std::sqrt(6 / static_cast<double>(network.width(source))) / frequency_of(source));
    }
}

inline shared_graph make_graph(std::span<const part_rule> rules,
                               std::span<const layer_declarer> declarers, const widths& given) {
    check_layer_count(declarers.size());
    check_given(rules, given);
    const wiring wired = wire(rules, given.values);
    for (const wired_layer& layer : wired.layers) check_width(layer.widths.output);
    check_wiring(wired.fault);
    graph network;
    for (std::size_t value = 0; value <= wired.layers.size(); ++value) {
        network.has_images = network.has_images || wired.image(value).is_image();
        check_width(wired.width(value) * wired.image(value).pixels());
    }
    network.input_width = wired.input_width * wired.input_image.pixels();
    network.input_image = wired.input_image;
    network.wired = wired.layers;
    network.structure = structure_of(rules);
    network.value_names = value_names_of(rules);
    for (std::size_t layer = 0; layer < wired.layers.size(); ++layer) {
        const auto list = [](layer_sizes values) {
            return std::vector(values.begin(), values.end());
        };
        network.layers.push_back({{},
                                  wired.layers[layer].widths,
                                  {},
                                  list(wired.sizes[layer]),
                                  list(wired.sources[layer]),
                                  wired.layers[layer].owner,
                                  wired.layers[layer].input_image,
                                  wired.layers[layer].output_image});
        network.over_time = network.over_time || wired.layers[layer].over_time();
        try {
            declarers[layer](network.layers.back(), network.nodes.emplace_back());
            if (wired.layers[layer].over_pixels)
                network.nodes.back().time =
                    needs_within(wired.layers[layer].input_image, network.nodes.back().time);
        } catch (const argument_error& fault) {
            fail(network.title(layer), ": ", fault.what());
        }
        note_pooling(network, layer);
    }
    find_input_runs(network, wired);
    for (const std::size_t output : wired.outputs)
        network.heads.push_back({first_own_layer(wired.layers, output), output,
                                 network.width(output) * network.rows(output),
                                 network.image(output), network.is_pooled(output)});
    for (std::size_t layer = 0; layer < network.nodes.size(); ++layer)
        if (const auto arrange = network.nodes[layer].arrange) arrange(network, layer);
    spread_around_sines(network);
    network.place_tensors();
    return std::make_shared<const graph>(std::move(network));
}

template <class... Layers>
constexpr std::array<layer_declarer, sizeof...(Layers)>
declarers_of(layer_list<Layers...> /*list*/) {
    return {&declare_layer<typename width_free<Layers>::type>...};
}

template <class Network>
shared_graph make_graph(const widths& given) {
    using traits = network_traits<Network>;
    traits::check();
    return make_graph(traits::rules, declarers_of(typename traits::layers{}), given);
}

/// The `widths` that give a list of parts an input of that shape and, as far as their own widths
/// allow, the outputs and sizes of `layers`: one `layer_info`, or the like, for each of its layers.
widths widths_for(std::span<const part_rule> rules, value_shape input, const auto& layers) {
    widths given;
    if (rules[0].kind == part_kind::input && !rules[0].sizes.empty()) {
        if (rules[0].sizes[0] == dynamic) given.values.emplace_back(input.image.height);
        if (rules[0].sizes[1] == dynamic) given.values.emplace_back(input.image.width);
    }
    if (rules[0].kind == part_kind::input && rules[0].expects == dynamic)
        given.values.emplace_back(input.width);
    for (std::size_t index = 0; const part_rule& rule : rules) {
        if (rule.kind != part_kind::layer) continue;
        const auto& layer = layers[index++];
        if (rule.takes_list())
            given.values.emplace_back(layer.sizes);
        else
            for (std::size_t i = 0; i < rule.sizes.size(); ++i)
                if (rule.sizes[i] == dynamic)
                    given.values.emplace_back(i < layer.sizes.size() ? layer.sizes[i] : 0);
        if (rule.gives == dynamic) given.values.emplace_back(layer.widths.output);
    }
    return given;
}

} // namespace nnet::detail
