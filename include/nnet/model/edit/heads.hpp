// Adds and removes heads: of a network type, and of a model, which keeps its other weights.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/pack.hpp"
#include "nnet/model/model.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"

namespace nnet {
namespace detail {

/// The outputs of a part, which are several only if it ends in a split.
template <class Part>
inline constexpr std::size_t head_count = 1;
template <class... Heads>
inline constexpr std::size_t head_count<split<Heads...>> = (head_count<Heads> + ...);
template <class... Parts>
inline constexpr std::size_t head_count<sequential<Parts...>> =
    std::max({std::size_t{1}, head_count<Parts>...});
template <std::size_t Id, class... Parts>
inline constexpr std::size_t head_count<shared<Id, Parts...>> = head_count<sequential<Parts...>>;

/// Applies `Edit` to the outermost split in a part, if it has one.
template <class Edit, class Part>
struct edited : std::type_identity<Part> {};
template <class Edit, class... Heads>
struct edited<Edit, split<Heads...>> : Edit::template of<Heads...> {};
template <class Edit, class... Parts>
struct edited<Edit, sequential<Parts...>>
    : std::type_identity<sequential<typename edited<Edit, Parts>::type...>> {};
template <class Edit, std::size_t Id, class... Parts>
struct edited<Edit, shared<Id, Parts...>>
    : std::type_identity<shared<Id, typename edited<Edit, Parts>::type...>> {};

template <class Head>
struct adding {
    template <class... Heads>
    using of = std::type_identity<split<Heads..., Head>>;
};

template <std::size_t Index>
struct removing {
    /// What is left of a head whose first output has the number `First`: a tuple of it, or none.
    template <std::size_t First, class Head>
    static constexpr auto rest() {
        if constexpr (Index < First || Index >= First + head_count<Head>)
            return hana::tuple_t<Head>;
        else if constexpr (head_count<Head> > 1)
            return hana::tuple_t<typename edited<removing<Index - First>, Head>::type>;
        else
            return hana::tuple<>{};
    }

    template <class... Heads, std::size_t... Place>
    static constexpr auto rest_of_all(split<Heads...> /*heads*/,
                                      std::index_sequence<Place...> /*places*/) {
        constexpr std::array counts{head_count<Heads>...};
        return hana::flatten(
            hana::make_tuple(rest<sum_of(layer_sizes{counts}.first(Place)), Heads>()...));
    }

    template <class... Heads>
    using of = std::type_identity<unpacked<
        split, decltype(rest_of_all(split<Heads...>{}, std::index_sequence_for<Heads...>{}))>>;
};

/// The number that a layer had before `count` layers from `first` on were taken out.
constexpr std::size_t former_index(std::size_t index, std::size_t first, std::size_t count) {
    return index < first ? index : index + count;
}

/// Copies the layers of `from` but for `Count` from `First` on, in order, to the start of `to`.
template <std::size_t First, std::size_t Count, class To, class From>
void keep_layers(To& to, const From& from) {
    const graph& network = graph_of(from);
    for_each_index<From::layer_count() - Count>([&](auto index) {
        at<index>(inside(to).layers) =
            at<former_index(decltype(index)::value, First, Count)>(inside(from).layers);
    });
    for (std::size_t index = 0; index < From::layer_count() - Count; ++index) {
        const std::size_t old = former_index(index, First, Count);
        to.set_training(index, from.training(old));
        const auto slots = graph_of(to).slots_of(index);
        for (std::size_t i = 0; i < slots.size(); ++i)
            to.parameters().set(index, slots[i].declared.name,
                                from.parameters().get(old, network.slots_of(old)[i].declared.name));
    }
}

/// Carries over each head's switch and device. `removed` is the head that `to` lacks, if any.
template <class To, class From>
void keep_heads(To& to, const From& from, std::size_t removed) {
    for (std::size_t old = 0, index = 0; old < from.heads().size(); ++old) {
        if (old == removed) continue;
        if (!from.is_on(head{old})) to.switch_off(head{index});
        if constexpr (kernels_type<typename To::backend_type>::is_device)
            if (graph_of(from).site_of_head(old) != 0)
                to.place(head{index}, from.backend(head{old}));
        ++index;
    }
}

/// The layers that serve one head of a typed network alone.
template <class Network>
constexpr std::pair<std::size_t, std::size_t> own_layers(std::size_t head) {
    const auto& inferred = network_traits<Network>::inferred;
    return {first_own_layer(inferred.wired, inferred.outputs[head]), inferred.outputs[head]};
}

template <class Network, class Head>
struct with_head : edited<adding<Head>, Network> {
    static_assert(network_traits<Network>::splits,
                  "nnet: heads can be added only to a network with a split");
};

template <class Network, std::size_t Index>
struct without_head : edited<removing<Index>, Network> {
    static_assert(Index < head_count<Network>, "nnet: the network has no head of this number");
    static_assert(head_count<Network> > 1, "nnet: a network's only head cannot be removed");
};

} // namespace detail

/// `Network` with one more head at the end of its outermost split.
template <class Network, class Head>
using with_head = typename detail::with_head<Network, Head>::type;

/// `Network` without one of its heads. A nested split that has no other goes too.
template <class Network, std::size_t Index>
using without_head = typename detail::without_head<Network, Index>::type;

/// A model with a new last head, which starts from the model's seed. `head_widths` are the head's
/// own `dynamic` ones.
template <class Head, class Network, class Backend, fusion Fusion>
[[nodiscard]] auto add_head(const model<Network, Backend, Fusion>& from,
                            const widths& head_widths = {}) {
    widths all = detail::widths_for(detail::network_traits<Network>::rules,
                                    detail::graph_of(from).shape_of(0), from.layers());
    all.values.insert(all.values.end(), head_widths.values.begin(), head_widths.values.end());
    model<with_head<Network, Head>, Backend, Fusion> to{from.seed(), all, from.backend()};
    detail::keep_layers<0, 0>(to, from);
    detail::keep_heads(to, from, dynamic);
    return to;
}

/// A model without one head. Later layers and heads get lower numbers.
template <std::size_t Index, class Network, class Backend, fusion Fusion>
[[nodiscard]] auto remove_head(const model<Network, Backend, Fusion>& from) {
    using smaller = without_head<Network, Index>;
    constexpr auto own = detail::own_layers<Network>(Index);
    constexpr std::size_t first = own.first;
    constexpr std::size_t count = own.second - first;
    std::vector<layer_info> kept(from.layers().begin(), from.layers().end());
    kept.erase(kept.begin() + first, kept.begin() + first + count);
    model<smaller, Backend, Fusion> to{from.seed(),
                                       detail::widths_for(detail::network_traits<smaller>::rules,
                                                          detail::graph_of(from).shape_of(0), kept),
                                       from.backend()};
    detail::keep_layers<first, count>(to, from);
    detail::keep_heads(to, from, Index);
    return to;
}

} // namespace nnet
