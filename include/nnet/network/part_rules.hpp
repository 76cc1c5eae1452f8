// A network as a flat list of parts: its layers, and marks where branches begin and end. Typed
// networks and those built at run time both come down to the rules of such a list.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/graph/part_kind.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/structural.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"

namespace nnet::detail {

template <part_kind Kind, std::size_t Id = 0>
struct mark {};

struct part_rule {
    part_kind kind = part_kind::layer;
    std::size_t share_id = 0;
    value_name name = {}; ///< Of a `remember` or a `recall`.
    layer_traits traits = {};
    bool has_parameters = false;
    std::size_t expects = dynamic;
    std::optional<std::size_t> gives = std::nullopt;
    layer_sizes sizes = {}; ///< Of an input that is an image, its height and width.
    // These are optionals because a sanitized build cannot compare functions at compile time.
    std::optional<std::size_t (*)(layer_sizes)> demands = std::nullopt;
    std::optional<std::size_t (*)(std::size_t input, layer_sizes)> derives = std::nullopt;
    std::optional<image_output (*)(image_size, layer_widths, layer_sizes)> over_image =
        std::nullopt;
    std::optional<attention_demands (*)(layer_sizes)> attends = std::nullopt;

    [[nodiscard]] constexpr bool takes_list() const {
        return sizes.size() == 1 && sizes[0] == dynamic;
    }

    /// How many entries of `widths` it takes.
    [[nodiscard]] constexpr std::size_t dynamic_count(bool opens_network) const {
        if (kind == part_kind::input && !opens_network) return 0;
        return static_cast<std::size_t>(std::ranges::count(sizes, dynamic)) +
               (gives == dynamic || (opens_network && expects == dynamic) ? 1 : 0);
    }
};

template <class Layer>
constexpr std::size_t derived_width(std::size_t input, [[maybe_unused]] layer_sizes sizes) {
    if constexpr (has_sizes<Layer>)
        return Layer::output_width(input, sizes);
    else
        return Layer::output_width(input);
}

template <class Layer>
inline constexpr part_rule rule_of = [] {
    part_rule rule{.traits = traits_of<typename width_free<Layer>::type>()};
    rule.has_parameters = has_parameters<Layer> || rule.traits.has_build;
    if constexpr (has_sizes<Layer>) rule.sizes = Layer::sizes;
    // NOLINTBEGIN(bugprone-branch-clone): discarded branches look alike
    if constexpr (requires { Layer::input_width(layer_sizes{}); })
        rule.demands = &Layer::input_width;
    else if constexpr (requires { Layer::input_width; })
        rule.expects = Layer::input_width;
    if constexpr (requires { requires std::is_integral_v<decltype(Layer::output_width)>; })
        rule.gives = Layer::output_width;
    else if constexpr (formula_layer<Layer>)
        rule.derives = &formula_width<Layer>;
    else if constexpr (requires { &Layer::output_width; })
        rule.derives = &derived_width<Layer>;
    // NOLINTEND(bugprone-branch-clone)
    if constexpr (requires { &Layer::over_image; }) rule.over_image = &Layer::over_image;
    if constexpr (requires { &Layer::attends; }) rule.attends = &Layer::attends;
    return rule;
}();

template <std::size_t Width>
inline constexpr part_rule rule_of<input<Width>>{.kind = part_kind::input, .expects = Width};

template <std::size_t Height, std::size_t Width, std::size_t Channels>
inline constexpr part_rule rule_of<image_input<Height, Width, Channels>>{
    .kind = part_kind::input,
    .expects = Channels,
    .sizes = image_input<Height, Width, Channels>::sides};

template <part_kind Kind, std::size_t Id>
inline constexpr part_rule rule_of<mark<Kind, Id>>{.kind = Kind, .share_id = Id};

template <value_name Name>
inline constexpr part_rule rule_of<remember<Name>>{.kind = part_kind::remember, .name = Name};

template <value_name Name>
inline constexpr part_rule rule_of<recall<Name>>{.kind = part_kind::recall, .name = Name};

/// Whether a part is no layer. Asking this looks at no layer, so a fault in one is reported later,
/// from a short chain of instantiations.
template <class Part>
inline constexpr bool is_mark = false;
template <std::size_t Width>
inline constexpr bool is_mark<input<Width>> = true;
template <std::size_t Height, std::size_t Width, std::size_t Channels>
inline constexpr bool is_mark<image_input<Height, Width, Channels>> = true;
template <part_kind Kind, std::size_t Id>
inline constexpr bool is_mark<mark<Kind, Id>> = true;
template <value_name Name>
inline constexpr bool is_mark<remember<Name>> = true;
template <value_name Name>
inline constexpr bool is_mark<recall<Name>> = true;

/// The rule that opens a network of that input. An image's height and width are left `dynamic`.
constexpr part_rule input_rule(value_shape input) {
    return {.kind = part_kind::input,
            .expects = input.width,
            .sizes = input.image.is_image() ? image_input<dynamic, dynamic, dynamic>::sides
                                            : layer_sizes{}};
}

constexpr std::size_t dynamic_count(std::span<const part_rule> rules) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < rules.size(); ++i) count += rules[i].dynamic_count(i == 0);
    return count;
}

} // namespace nnet::detail
