// Cuts network types and blueprints between layers, for the edits of `layers.hpp`.
//
// A cut must fall between two top-level parts: a combinator with branches stays whole.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

#include "nnet/core/error.hpp"
#include "nnet/network/blueprint.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"

namespace nnet::detail {

/// The parts of a network with `sequential` and `repeat` written out, and nothing else opened.
template <class Part>
struct top_parts : std::type_identity<hana::tuple<hana::type<Part>>> {};
template <class... Parts>
struct top_parts<sequential<Parts...>> : std::type_identity<decltype(hana::flatten(
                                             hana::tuple<typename top_parts<Parts>::type...>{}))> {
};
template <std::size_t Count, class... Parts>
struct top_parts<repeat<Count, Parts...>>
    : std::type_identity<decltype(hana::cycle(typename top_parts<sequential<Parts...>>::type{},
                                              hana::size_c<Count>))> {};

template <class... Parts>
using written_out = unpacked<sequential, typename top_parts<sequential<Parts...>>::type>;

template <class Part>
inline constexpr std::size_t layers_in =
    unpacked<layer_list,
             decltype(hana::filter(typename flattened<Part>::type{}, is_layer{}))>::size;

template <class Part>
inline constexpr bool is_name_mark = false;
template <value_name Name>
inline constexpr bool is_name_mark<remember<Name>> = true;
template <value_name Name>
inline constexpr bool is_name_mark<recall<Name>> = true;

template <std::size_t First, std::size_t Count, class WrittenOut>
struct parts_between;

/// Without any `input` at either end.
template <std::size_t First, std::size_t Count, class... Parts>
struct parts_between<First, Count, sequential<Parts...>> {
    static constexpr auto starts = [] {
        std::array<std::size_t, sizeof...(Parts) + 1> sums{0, layers_in<Parts>...};
        std::partial_sum(sums.begin(), sums.end(), sums.begin());
        return sums;
    }();
    static_assert(First <= starts.back() && Count <= starts.back() - First,
                  "nnet: the network has no layers of these numbers");
    static_assert(First + Count > starts.back() || (std::ranges::count(starts, First) > 0 &&
                                                    std::ranges::count(starts, First + Count) > 0),
                  "nnet: an edit takes a combinator with branches whole, or not at all");

    static constexpr std::array<bool, sizeof...(Parts)> named{is_name_mark<Parts>...};

    static constexpr auto has_name_at = [](std::size_t cut) {
        for (std::size_t i = 0; i < named.size(); ++i)
            if (named[i] && starts[i] == cut && cut > 0 && cut < starts.back()) return true;
        return false;
    };
    static_assert(!has_name_at(First) && !has_name_at(First + Count),
                  "nnet: an edit cannot cut beside a remember or a recall");

    template <std::size_t Index>
    static constexpr bool takes =
        (named[Index] ? starts[Index] >= First : starts[Index + 1] > First) &&
        starts[Index] < First + Count;

    template <std::size_t... Index>
    static auto of(std::index_sequence<Index...> all)
        -> written_out<std::conditional_t<takes<Index>, Parts, sequential<>>...>;

    using type = decltype(of(std::index_sequence_for<Parts...>{}));
};

template <class Network, std::size_t First, std::size_t Count>
using between = typename parts_between<First, Count, written_out<Network>>::type;

template <class Network, std::size_t First>
using from_on = between<Network, First, layers_in<Network> - std::min(First, layers_in<Network>)>;

/// What a layer is given, which may be `dynamic`.
template <class Network>
constexpr value_shape shape_before(std::size_t layer) {
    using traits = network_traits<Network>;
    if (layer > 0 && layer <= traits::typed_layers)
        return {traits::inferred.wired[layer - 1].widths.output,
                traits::inferred.wired[layer - 1].output_image};
    const layer_sizes sides = traits::rules[0].sizes;
    return {traits::rules[0].expects,
            sides.empty() ? image_size{} : image_size{sides[0], sides[1]}};
}

/// The part that opens a network with what that layer is given.
template <class Network, std::size_t Layer>
struct input_before {
    static constexpr value_shape given = shape_before<Network>(Layer);

    using type = std::conditional_t<given.image.is_image(),
                                    image_input<given.image.height, given.image.width, given.width>,
                                    input<given.width>>;
};

/// The place in a graph's structure where a layer's top-level part begins.
inline std::size_t cut_before(const graph& network, std::size_t layer) {
    std::size_t passed = 0;
    std::size_t depth = 0;
    for (std::size_t place = 0;; ++place) {
        if (passed == layer && depth == 0) {
            if (layer > 0 && layer < network.layers.size() && is_named(network.structure[place]))
                fail("an edit cannot cut beside a remember or a recall, as before layer ", layer);
            return place;
        }
        if (passed > layer || place == network.structure.size())
            fail("an edit takes a combinator with branches whole, or not at all, but layer ", layer,
                 " is inside one");
        const part_kind kind = network.structure[place];
        if (kind == part_kind::fork || kind == part_kind::split) ++depth;
        if (kind == part_kind::split_end) --depth;
        if (kind == part_kind::layer && network.wired[passed++].traits.joins()) --depth;
    }
}

/// Adds some layers of a run-time model to a blueprint.
template <class Network>
void add_layers(blueprint_parts<Network>& parts, const graph& network, const auto& objects,
                std::size_t first, std::size_t count) {
    // Ids from the top down stay clear of a user's own, and of those of other models.
    const std::size_t top_id = dynamic - parts.layers.size() * max_layers;
    const std::size_t begin = cut_before(network, first);
    const std::size_t end = cut_before(network, first + count);
    const auto* name = network.value_names.begin() +
                       std::ranges::count_if(std::span{network.structure}.first(begin), is_named);
    for (std::size_t layer = first;
         const part_kind kind : std::span{network.structure}.subspan(begin, end - begin)) {
        if (kind != part_kind::layer) {
            parts.add_mark(kind, 0, is_named(kind) ? *name++ : value_name{});
            continue;
        }
        const layer_info& info = network.layers[layer];
        const bool shares = !info.parameters.empty() && network.slots_of(layer)[0].users > 1;
        if (shares) parts.add_mark(part_kind::share, top_id - 1 - info.owner);
        std::visit(
            [&]<class Layer>(const Layer& object) {
                parts.add_layer(object,
                                widths_for(std::span{&rule_of<Layer>, 1}, {}, std::span{&info, 1}));
            },
            objects[layer++]);
        if (shares) parts.add_mark(part_kind::share_end);
    }
}

} // namespace nnet::detail
