// Makes a layout from a list of parts and the values of its `dynamic` widths, and checks both.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/part_rules.hpp"
#include "nnet/network/wirer.hpp"

namespace nnet::detail {

template <class Layer, class... Sizes>
void declare_memory([[maybe_unused]] layer_info& info, [[maybe_unused]] layer_room& room,
                    [[maybe_unused]] Sizes... sizes) {
    if constexpr (has_parameters<Layer>)
        for (const parameter& declared : Layer::parameters(info.widths, sizes...))
            info.parameters.push_back(declared);
    if constexpr (requires { Layer::saved_width(layer_widths{}, Sizes{}...); })
        room.saved_width = Layer::saved_width(info.widths, sizes...);
}

/// Fills in what only a layer's type knows.
template <class Layer>
void declare_layer(layer_info& info, layer_room& room) {
    info.name = name_of<Layer>();
    if constexpr (has_sizes<Layer>)
        declare_memory<Layer>(info, room, layer_sizes{info.sizes});
    else
        declare_memory<Layer>(info, room);
    if constexpr (requires { &Layer::constants; }) room.constants = &Layer::constants;
    if constexpr (requires { &Layer::arrange; }) room.arrange = &Layer::arrange;
    if constexpr (requires { &Layer::products; }) room.products = Layer::products(info.sizes);
    if constexpr (product_layer<Layer>) room.products = 1;
    if constexpr (sequence_layer<Layer>) {
        room.time = Layer::over_time(info.widths, info.sizes);
        room.saved_width = room.time.inference_width;
    }
}

using layer_declarer = void (*)(layer_info&, layer_room&);

inline constexpr std::size_t max_width = std::size_t{1} << 31U;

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
    case cause::empty_head: fail("the head that ends before layer ", fault.layer, " has no layers");
    case cause::tokens:
        fail("layer ", fault.layer, " is an embedding, so it must read the network's input");
    case cause::depth:
        fail("the branches near layer ", fault.layer, " nest more than ", max_fork_depth, " deep");
    case cause::nesting: fail("the branches near layer ", fault.layer, " do not nest");
    }
}

/// The longest run of the input's columns, from `first` on, that the same layers read.
inline input_run run_from(std::size_t first, const layout& network, const wiring& wired) {
    input_run run{first, network.input_width - first, dynamic};
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
        const layer_kind kind = network.wired[layer].traits.kind;
        const std::size_t tokens = kind == layer_kind::lookup ? network.layers[layer].sizes[0] : 0;
        for (const std::size_t source : network.layers[layer].sources) {
            const auto [value, begin] = wired.origin(source);
            const std::size_t end = begin + network.width(source);
            if (value != 0 || kind == layer_kind::slice || end <= first) continue;
            run.count = std::min(run.count, (begin > first ? begin : end) - first);
            if (begin > first) continue;
            if (run.tokens != dynamic && (run.tokens == 0) != (tokens == 0))
                fail(network.title(layer), ": column ", first,
                     " of the input cannot be both a token and a real number");
            run.tokens = std::min(run.tokens, tokens);
        }
    }
    return run;
}

/// Sorts the input's columns into tokens, which embeddings read, and reals, which all others do.
inline void find_input_runs(layout& network, const wiring& wired) {
    for (std::size_t first = 0; first < network.input_width;
         first += network.input_runs.back().count) {
        input_run run = run_from(first, network, wired);
        run.from = run.tokens > 0
                       ? std::exchange(network.token_count, network.token_count + run.count)
                       : first - network.token_count;
        network.input_runs.push_back(run);
    }
}

inline std::vector<part_kind> structure_of(std::span<const part_rule> rules) {
    std::vector<part_kind> structure;
    for (const part_rule& rule : rules)
        if (rule.kind != part_kind::input && rule.kind < part_kind::share)
            structure.push_back(rule.kind);
    return structure;
}

inline shared_layout make_layout(std::span<const part_rule> rules,
                                 std::span<const layer_declarer> declarers, const widths& given) {
    check_layer_count(declarers.size());
    check_given(rules, given);
    const wiring wired = wire(rules, given.values);
    for (const wired_layer& layer : wired.layers) check_width(layer.widths.output);
    check_wiring(wired.fault);
    layout network;
    network.input_width = wired.input_width;
    network.wired = wired.layers;
    network.structure = structure_of(rules);
    for (std::size_t layer = 0; layer < wired.layers.size(); ++layer) {
        const auto list = [](layer_sizes values) {
            return std::vector(values.begin(), values.end());
        };
        network.layers.push_back({{},
                                  wired.layers[layer].widths,
                                  {},
                                  list(wired.sizes[layer]),
                                  list(wired.sources[layer]),
                                  wired.layers[layer].owner});
        network.over_time = network.over_time || wired.layers[layer].traits.over_time;
        try {
            declarers[layer](network.layers.back(), network.rooms.emplace_back());
        } catch (const argument_error& fault) {
            fail(network.title(layer), ": ", fault.what());
        }
    }
    find_input_runs(network, wired);
    for (const std::size_t output : wired.outputs)
        network.heads.push_back(
            {first_own_layer(wired.layers, output), output, network.width(output)});
    for (std::size_t layer = 0; layer < network.rooms.size(); ++layer)
        if (const auto arrange = network.rooms[layer].arrange) arrange(network, layer);
    network.place_tensors();
    return std::make_shared<const layout>(std::move(network));
}

template <class... Layers>
constexpr std::array<layer_declarer, sizeof...(Layers)>
declarers_of(layer_list<Layers...> /*list*/) {
    return {&declare_layer<Layers>...};
}

template <class Network>
shared_layout make_layout(const widths& given) {
    using traits = network_traits<Network>;
    traits::check();
    return make_layout(traits::rules, declarers_of(typename traits::layers{}), given);
}

/// The `widths` that give a list of parts an input of that width and, as far as their own widths
/// allow, the outputs and sizes of `layers`: one `layer_info`, or the like, for each of its layers.
widths widths_for(std::span<const part_rule> rules, std::size_t input_width, const auto& layers) {
    widths given;
    if (rules[0].kind == part_kind::input && rules[0].expects == dynamic)
        given.values.emplace_back(input_width);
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
