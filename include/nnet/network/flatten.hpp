// Flattens a network type into a list of layers and arrays of their traits, and rejects a wrong
// one.
#pragma once

#include <array>
#include <boost/hana/cycle.hpp>
#include <boost/hana/filter.hpp>
#include <boost/hana/flatten.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>
#include <boost/hana/unpack.hpp>
#include <cstddef>
#include <initializer_list>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/width_rules.hpp"

namespace nnet::detail {

namespace hana = boost::hana;

template <class Part>
struct flattened {
    using type = hana::tuple<hana::type<Part>>;
};

template <class... Parts>
struct flattened<sequential<Parts...>> {
    using type = decltype(hana::flatten(hana::tuple<typename flattened<Parts>::type...>{}));
};

template <std::size_t Count, class... Parts>
struct flattened<repeat<Count, Parts...>> {
    using type = decltype(hana::cycle(typename flattened<sequential<Parts...>>::type{},
                                      hana::size_c<Count>));
};

struct is_layer {
    template <class Part>
    constexpr auto operator()(hana::basic_type<Part> /*part*/) const {
        return hana::bool_c<rule_of<Part>.is_layer>;
    }
};

template <class... Parts>
struct part_list {
    static constexpr std::array<width_rule, sizeof...(Parts)> rules{rule_of<Parts>...};
};

template <class... Layers>
struct layer_list {
    using objects = pack<Layers...>;
    static constexpr std::size_t size = sizeof...(Layers);
    static constexpr std::array<layer_traits, size> traits{traits_of<Layers>()...};
};

template <template <class...> class List, class Types>
using unpacked = typename decltype(hana::unpack(Types{}, hana::template_<List>))::type;

// These are never defined: using one makes the compiler's first error spell out the fault.
template <std::size_t Layer>
struct layer {
    template <std::size_t Width>
    struct expects_width {
        template <std::size_t Given>
        struct but_is_given;
    };
    struct has_width_0;
};

template <std::size_t Layer, std::size_t Expected, std::size_t Given>
constexpr std::size_t report_fault() {
    if constexpr (Expected == 0)
        return sizeof(typename layer<Layer>::has_width_0);
    else
        return sizeof(
            typename layer<Layer>::template expects_width<Expected>::template but_is_given<Given>);
}

template <class Network>
struct network_traits {
    using parts = typename flattened<Network>::type;
    using layers = unpacked<layer_list, decltype(hana::filter(parts{}, is_layer{}))>;
    static constexpr auto rules = unpacked<part_list, parts>::rules;

    static constexpr bool opens_with_input = !rules.empty() && !rules[0].is_layer;
    static_assert(opens_with_input, "nnet: a network starts with nnet::input<width>");
    static_assert(layers::size > 0, "nnet: a network needs at least one layer");

    struct inference {
        width_fault fault;
        std::size_t dynamic_count = 0;
        std::size_t widest_known = 0; ///< Of the widths that are not dynamic.
    };

    static constexpr inference inferred = [] {
        inference result;
        const auto unknown = [&result] {
            ++result.dynamic_count;
            return dynamic;
        };
        const auto note = [&result](layer_widths both) {
            for (const std::size_t width : {both.input, both.output})
                if (width != dynamic && width > result.widest_known) result.widest_known = width;
        };
        if (opens_with_input) result.fault = infer_widths(rules, unknown, note);
        return result;
    }();

    /// A function of its own, so that its error is not followed by others.
    static void check() {
        constexpr width_fault fault = inferred.fault;
        if constexpr (fault.found) report_fault<fault.layer, fault.expected, fault.given>();
    }
};

} // namespace nnet::detail
