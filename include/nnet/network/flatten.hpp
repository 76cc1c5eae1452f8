// Flattens a network type into a list of parts and a list of layers, and rejects a wrong one.
#pragma once

#include "nnet/core/dependencies.hpp" // IWYU pragma: keep

#include <boost/hana/cycle.hpp>
#include <boost/hana/filter.hpp>
#include <boost/hana/flatten.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>
#include <boost/hana/unpack.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <variant>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/fault_reports.hpp"
#include "nnet/network/part_rules.hpp"
#include "nnet/network/shape_inference.hpp"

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

template <part_kind Opening, class Closing, class... Branches>
struct branched
    : flattened<sequential<mark<Opening>, sequential<Branches, mark<part_kind::branch_end>>...,
                           Closing>> {
    static_assert(sizeof...(Branches) > 0, "nnet: a combinator needs at least one branch");
};

/// A branch of a `parallel`, with a slice for its `input`.
template <class Branch>
struct sliced {
    static_assert(sizeof(Branch) == 0,
                  "nnet: each branch of a parallel starts with nnet::input<width>");
    using type = Branch;
};

template <std::size_t Width>
struct sliced<input<Width>> {
    using type = slice<Width>;
};

template <class First, class... Rest>
struct sliced<sequential<First, Rest...>> {
    using type = sequential<typename sliced<First>::type, Rest...>;
};

// clang-format off
template <class... Heads>    struct flattened<split<Heads...>>       : branched<part_kind::split, mark<part_kind::split_end>, Heads...> {};
template <class... Branches> struct flattened<concat<Branches...>>   : branched<part_kind::fork, concat_join, Branches...> {};
template <class... Branches> struct flattened<average<Branches...>>  : branched<part_kind::fork, mean_join, Branches...> {};
template <class... Branches> struct flattened<nnet::sum<Branches...>>      : branched<part_kind::fork, branch_sum, Branches...> {};
template <class... Branches> struct flattened<nnet::product<Branches...>>  : branched<part_kind::fork, branch_product, Branches...> {};
template <class... Parts>    struct flattened<residual<Parts...>>    : branched<part_kind::fork, sum_join, sequential<>, sequential<Parts...>> {};
template <class... Branches> struct flattened<parallel<Branches...>> : flattened<concat<typename sliced<Branches>::type...>> {};
// clang-format on

template <class... Branches>
struct flattened<average<parallel<Branches...>>>
    : flattened<average<typename sliced<Branches>::type...>> {};

template <class... Branches>
struct flattened<nnet::sum<parallel<Branches...>>>
    : flattened<nnet::sum<typename sliced<Branches>::type...>> {};

template <class... Branches>
struct flattened<nnet::product<parallel<Branches...>>>
    : flattened<nnet::product<typename sliced<Branches>::type...>> {};

template <std::size_t Id, class... Parts>
struct flattened<shared<Id, Parts...>>
    : flattened<sequential<mark<part_kind::share, Id>, Parts..., mark<part_kind::share_end>>> {};

struct is_layer {
    template <class Part>
    constexpr auto operator()(hana::basic_type<Part> /*part*/) const {
        return hana::bool_c<!is_mark<Part>>;
    }
};

template <class... Parts>
struct part_list {
    static constexpr std::array<part_rule, sizeof...(Parts)> rules{rule_of<Parts>...};
};

template <class... Layers>
struct layer_list {
    using objects = pack<Layers...>;
    static constexpr std::size_t size = sizeof...(Layers);
    static constexpr std::array<layer_traits, size> traits{rule_of<Layers>.traits...};
};

template <template <class...> class List, class Types>
using unpacked = typename decltype(hana::unpack(Types{}, hana::template_<List>))::type;

template <class Network>
struct network_traits {
    using parts = typename flattened<Network>::type;
    using layers = unpacked<layer_list, decltype(hana::filter(parts{}, is_layer{}))>;
    using objects = typename layers::objects;

    static constexpr bool typed = true;
    static constexpr std::size_t typed_layers = layers::size;
    static constexpr auto rules = unpacked<part_list, parts>::rules;
    static constexpr bool opens_with_input = !rules.empty() && rules[0].kind == part_kind::input;
    static_assert(opens_with_input, "nnet: a network starts with nnet::input<width>");
    static_assert(layers::size > 0, "nnet: a network needs at least one layer");

    struct inference {
        wiring_fault fault;
        std::array<wired_layer, layers::size> wired{};
        std::array<std::size_t, layers::size> outputs{};
        std::size_t heads = 1;
        std::size_t widest_known = 0; ///< Of the widths that are not dynamic.
        bool shares = false;
        bool is_chain = true; ///< No branches, images or shared parameters.
        bool has_images = false;
    };

    static constexpr inference inferred = [] {
        inference result;
        if (!opens_with_input || layers::size == 0) return result;
        const wiring network = wire(rules, {});
        result.fault = network.fault;
        result.heads = std::max<std::size_t>(network.outputs.size(), 1);
        std::ranges::copy(network.outputs, result.outputs.begin());
        for (std::size_t i = 0; i < network.layers.size(); ++i) {
            const wired_layer& layer = network.layers[i];
            for (const std::size_t width : {layer.widths.input, layer.widths.output})
                if (width != dynamic && width > result.widest_known) result.widest_known = width;
            result.shares = result.shares || layer.owner != i;
            result.has_images =
                result.has_images || layer.input_image.is_image() || layer.output_image.is_image();
            result.is_chain =
                result.is_chain && layer.follows && !result.shares && !result.has_images;
            result.wired[i] = layer;
        }
        return result;
    }();

    static constexpr bool splits =
        std::ranges::count(rules, part_kind::split, &part_rule::kind) > 0;
    static constexpr bool may_share = inferred.shares;
    static constexpr bool has_tables = std::ranges::any_of(layers::traits, &layer_traits::looks_up);
    static constexpr bool has_classes =
        std::ranges::any_of(layers::traits, &layer_traits::scores_labels);
    static constexpr bool has_sequences =
        std::ranges::any_of(layers::traits, &layer_traits::over_time);

    /// A function of its own, so that its error is not followed by others.
    static void check() {
        using cause = wiring_fault::cause;
        constexpr wiring_fault fault = inferred.fault;
        constexpr image_output found = fault.image;
        if constexpr (found.what == image_output::fault::groups)
            report_image_fault<found.what, fault.layer, found.made.width, found.groups, 0, 0>();
        else if constexpr (fault.what == cause::image)
            report_image_fault<found.what, fault.layer, found.kernel.height, found.kernel.width,
                               found.made.image.height, found.made.image.width>();
        else if constexpr (fault.what > cause::image)
            report_images<fault.what, fault.layer, fault.expected_image.height,
                          fault.expected_image.width, fault.given_image.height,
                          fault.given_image.width>();
        else if constexpr (fault.what != cause::none)
            report_fault<fault.what, fault.layer, fault.expected, fault.given>();
    }
};

template <class... Layers>
struct network_traits<runtime<Layers...>> {
    using layer = std::variant<Layers..., slice<dynamic>, concat_join, sum_join, mean_join,
                               branch_sum, branch_product>;
    using objects = std::vector<layer>;

    static constexpr bool typed = false;
    static constexpr std::size_t typed_layers = 0;
    static constexpr bool splits = true;
    static constexpr bool may_share = true;
    static constexpr bool has_tables = ((rule_of<Layers>.traits.looks_up) || ...);
    static constexpr bool has_classes = (rule_of<Layers>.traits.scores_labels || ...);
    static constexpr bool has_sequences = (sequence_layer<Layers> || ...);
};

/// Calls `visit(index, layer)` for each layer object of a model.
template <class Objects>
void for_each_layer(Objects& layers, const auto& visit) {
    if constexpr (requires { layers.size(); })
        for (std::size_t index = 0; index < layers.size(); ++index)
            std::visit([&](auto& layer) { visit(index, layer); }, layers[index]);
    else
        for_each_index<Objects::count>(
            [&](auto index) { visit(std::size_t{index}, at<index>(layers)); });
}

} // namespace nnet::detail
