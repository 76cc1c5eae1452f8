// Describes, at run time, a network of the layers that a `runtime` lists.
#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"
#include "nnet/network/part_rules.hpp"

namespace nnet {

template <class Layer>
struct reversed;

namespace detail {

template <class Network>
struct blueprint_parts {
    std::vector<part_rule> rules;
    std::vector<layer_declarer> declarers;
    typename network_traits<Network>::objects layers;
    widths given;

    void add_mark(part_kind kind, std::size_t share_id = 0, const value_name& name = {}) {
        rules.push_back({.kind = kind, .share_id = share_id, .name = name});
    }

    template <class Layer>
    void add_layer(const Layer& layer, const widths& its = {}) {
        if (its.values.size() != rule_of<Layer>.dynamic_count(false))
            fail("blueprint: ", name_of<Layer>(), " has ", rule_of<Layer>.dynamic_count(false),
                 " dynamic widths, but ", its.values.size(), " were given");
        rules.push_back(rule_of<Layer>);
        declarers.push_back(&declare_layer<Layer>);
        layers.emplace_back(layer);
        extend(given.values, its.values);
    }

    /// By value, because it may be this very object.
    void append(blueprint_parts more, std::size_t first_rule = 0) { // NOLINT(*-value-param)
        if (more.opens_with_input() && !more.rules[0].sizes.empty() && !rules.empty()) {
            // Only a network's first part takes an image's size.
            more.given.values.erase(more.given.values.begin(), more.given.values.begin() + 2);
        }
        extend(rules, std::span{more.rules}.subspan(first_rule));
        extend(declarers, more.declarers);
        extend(layers, more.layers);
        extend(given.values, more.given.values);
    }

    [[nodiscard]] bool opens_with_input() const {
        return !rules.empty() && rules[0].kind == part_kind::input;
    }

    [[nodiscard]] shared_graph make_graph() const {
        if (!opens_with_input()) fail("blueprint: a network starts with the width of its input");
        if (layers.empty()) fail("blueprint: a network needs at least one layer");
        return detail::make_graph(rules, declarers, given);
    }

private:
    static void extend(auto& list, const auto& more) {
        list.insert(list.end(), more.begin(), more.end());
    }
};

} // namespace detail

/// A sequence of parts, which calls add to. Each call mirrors the combinator of its name.
template <class Network>
class blueprint {
    using kind = detail::part_kind;

public:
    using branches = std::vector<blueprint>;

    /// For a head or a branch.
    blueprint() = default;

    /// For a network, or a branch of a parallel.
    explicit blueprint(std::size_t input_width) : blueprint{image_size{}, input_width} {}

    /// For a network that reads images.
    blueprint(image_size image, std::size_t channels) {
        detail::check_width(channels);
        inside_.rules.push_back(detail::input_rule({channels, image}));
        if (image.is_image()) inside_.given = {image.height, image.width};
    }

    /// `add(affine<dynamic>{}, {256})`. The layer's type must be one that the network lists.
    template <class Layer>
    blueprint& add(const Layer& layer, const widths& dynamic_widths = {}) {
        static_assert(std::constructible_from<typename detail::network_traits<Network>::layer,
                                              std::in_place_type_t<Layer>>,
                      "nnet: this layer is not among those that the nnet::runtime lists");
        inside_.add_layer(layer, dynamic_widths);
        return *this;
    }

    blueprint& add(const blueprint& parts) {
        inside_.append(parts.inside_);
        return *this;
    }

    blueprint& add_split(const branches& heads) {
        add_branches(kind::split, heads).inside_.add_mark(kind::split_end);
        return *this;
    }

    // clang-format off
    blueprint& add_concat(const branches& all)           { return join(all, detail::concat_join{}); }
    blueprint& add_average(const branches& all)          { return join(all, detail::mean_join{}); }
    blueprint& add_sum(const branches& all)              { return join(all, detail::branch_sum{}); }
    blueprint& add_product(const branches& all)          { return join(all, detail::branch_product{}); }
    blueprint& add_parallel(const branches& all)         { return add_concat(sliced(all)); }
    blueprint& add_parallel_average(const branches& all) { return add_average(sliced(all)); }
    blueprint& add_parallel_sum(const branches& all)     { return add_sum(sliced(all)); }
    blueprint& add_parallel_product(const branches& all) { return add_product(sliced(all)); }
    blueprint& add_residual(const blueprint& parts)      { return join({{}, parts}, detail::sum_join{}); }
    blueprint& remember(std::string_view name)           { return add_named(kind::remember, name); }
    blueprint& recall(std::string_view name)             { return add_named(kind::recall, name); }
    // clang-format on

    /// The network must list `reversed<Layer>` too.
    template <class Layer>
    blueprint& add_bidirectional(const Layer& layer, const widths& dynamic_widths = {}) {
        return add_concat({blueprint{}.add(layer, dynamic_widths),
                           blueprint{}.add(reversed<Layer>{layer}, dynamic_widths)});
    }

    blueprint& add_shared(std::size_t id, const blueprint& parts) {
        blueprint marked;
        marked.inside_.add_mark(kind::share, id);
        marked.add(parts).inside_.add_mark(kind::share_end);
        return add(marked);
    }

private:
    friend detail::access;

    blueprint& add_named(kind mark, std::string_view name) {
        inside_.add_mark(mark, 0, value_name{name});
        return *this;
    }

    blueprint& add_branches(kind opening, const branches& all) {
        if (all.empty()) detail::fail("blueprint: a combinator needs at least one branch");
        inside_.add_mark(opening);
        for (const blueprint& branch : all) add(branch).inside_.add_mark(kind::branch_end);
        return *this;
    }

    blueprint& join(const branches& all, const auto& layer) {
        return add_branches(kind::fork, all).add(layer);
    }

    static branches sliced(const branches& all) {
        branches cut(all.size());
        for (std::size_t i = 0; i < all.size(); ++i) {
            const auto& parts = all[i].inside_;
            if (!parts.opens_with_input())
                detail::fail("blueprint: branch ", i,
                             " of a parallel must start with the width of its slice");
            cut[i].add(detail::slice<dynamic>{}, {parts.rules[0].expects}).inside_.append(parts, 1);
        }
        return cut;
    }

    detail::blueprint_parts<Network> inside_;
};

} // namespace nnet
