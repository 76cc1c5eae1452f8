// What a model needs from a file's architecture to be built: the `dynamic` widths of a typed
// network, or the whole blueprint of a `runtime` one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/architecture.hpp"
#include "nnet/io/dynamic_sizes.hpp"
#include "nnet/io/layer_names.hpp"
#include "nnet/network/blueprint.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"

namespace nnet::detail {

inline std::optional<std::size_t> shared_with(std::size_t owner, std::size_t layer) {
    return owner == layer ? std::nullopt : std::optional{owner};
}

inline widths dynamic_widths_in(const architecture& found, std::span<const part_rule> rules,
                                std::span<const std::string_view> names) {
    architecture wanted{rules[0].expects, {}, {}, structure_of(rules), 0, value_names_of(rules)};
    if (const layer_sizes sides = rules[0].sizes; !sides.empty())
        wanted.image = {sides[0], sides[1]};
    for (const wired_layer& layer : wire(rules, {}).layers) {
        const std::size_t index = wanted.layers.size();
        wanted.layers.push_back(
            {std::string{names[index]}, layer.widths, {}, shared_with(layer.owner, index)});
    }
    check_same_layers(wanted, found);
    return widths_for(rules, {found.input, found.image}, found.layers);
}

inline bool allows(const part_rule& rule, const layer_record& record) {
    return fits(rule.gives.value_or(dynamic), record.widths.output) &&
           (rule.takes_list() || std::ranges::equal(rule.sizes, record.sizes, fits));
}

/// Adds the first of `Layers` that has the record's name, and its widths where they are fixed.
template <class Network, class... Layers>
void add_named_layer(blueprint_parts<Network>& parts, const layer_record& record,
                     std::type_identity<std::variant<Layers...>> /*kinds*/) {
    const auto add = [&]<class Layer>(std::type_identity<Layer> /*kind*/) {
        if (name_of<Layer>() != record.name || !allows(rule_of<Layer>, record)) return false;
        parts.add_layer(Layer{},
                        widths_for(std::span{&rule_of<Layer>, 1}, {}, std::span{&record, 1}));
        return true;
    };
    if (!(add(std::type_identity<Layers>{}) || ...))
        fail<file_error>("layer ", parts.layers.size(), " is \"", printable(record.name),
                         "\" with ", record.widths.output,
                         " outputs, which is not among the layers that the network lists");
}

/// Calls `add_mark(rule)` and `add_layer(record)` in the order of a list of parts.
void for_each_part_in(const architecture& found, const auto& add_mark, const auto& add_layer) {
    std::vector<bool> lends(found.layers.size());
    for (const layer_record& record : found.layers)
        if (record.shares && *record.shares < lends.size()) lends[*record.shares] = true;
    const auto* name = found.value_names.begin();
    for (std::size_t index = 0; const part_kind kind : found.structure) {
        if (kind != part_kind::layer) {
            add_mark(part_rule{.kind = kind, .name = is_named(kind) ? *name++ : value_name{}});
            continue;
        }
        const layer_record& record = found.layers[index];
        const bool shares = record.shares || lends[index];
        if (shares)
            add_mark(
                part_rule{.kind = part_kind::share, .share_id = record.shares.value_or(index)});
        add_layer(record);
        if (shares) add_mark(part_rule{.kind = part_kind::share_end});
        ++index;
    }
}

template <class Network>
blueprint<Network> blueprint_in(const architecture& found) {
    blueprint<Network> plan{found.image, found.input};
    blueprint_parts<Network>& parts = inside(plan);
    for_each_part_in(
        found, [&](const part_rule& mark) { parts.rules.push_back(mark); },
        [&](const layer_record& record) {
            add_named_layer(parts, record,
                            std::type_identity<typename network_traits<Network>::layer>{});
        });
    return plan;
}

template <class Network>
auto description_in(const architecture& found) {
    using traits = network_traits<Network>;
    if constexpr (traits::typed)
        return dynamic_widths_in(found, traits::rules, names_of(typename traits::layers{}));
    else
        return blueprint_in<Network>(found);
}

template <class Network>
shared_graph graph_for(const widths& given) {
    return make_graph<Network>(given);
}

template <class Network>
shared_graph graph_for(const blueprint<Network>& plan) {
    return inside(plan).make_graph();
}

} // namespace nnet::detail
