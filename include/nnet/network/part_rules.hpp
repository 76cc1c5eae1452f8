// A network as a flat list of parts: its layers, and marks where branches begin and end. Typed
// networks and those built at run time both come down to the rules of such a list.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/combinators.hpp"

namespace nnet::detail {

enum class part_kind : std::uint8_t {
    layer,
    input,
    fork,       ///< Branches follow, and then the layer that joins them.
    split,      ///< Heads follow, and then `split_end`.
    branch_end, ///< Closes each branch or head.
    split_end,
    share, ///< Up to `share_end`, layers share their parameters.
    share_end,
};

template <part_kind Kind, std::size_t Id = 0>
struct mark {};

// The layers that combinators add. They have numbers like any other.

template <layer_kind Kind>
struct structural {
    static constexpr layer_kind kind = Kind;
    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool row_wise = true;
};

/// The next `Width` columns of the value that its fork reads.
template <std::size_t Width>
struct slice : structural<layer_kind::slice> {
    static constexpr std::size_t output_width = Width;
};

// clang-format off
struct concat_join : structural<layer_kind::concat> { static constexpr std::string_view name = "concat"; };
struct sum_join    : structural<layer_kind::sum>    { static constexpr std::string_view name = "residual"; };
struct mean_join   : structural<layer_kind::mean>   { static constexpr std::string_view name = "average"; };
// clang-format on

struct part_rule {
    part_kind kind = part_kind::layer;
    std::size_t share_id = 0;
    layer_traits traits = {};
    bool has_parameters = false;
    std::size_t expects = dynamic;
    std::optional<std::size_t> gives = std::nullopt;
    layer_sizes sizes = {};
    // These are optionals because a sanitized build cannot compare functions at compile time.
    std::optional<std::size_t (*)(layer_sizes)> demands = std::nullopt;
    std::optional<std::size_t (*)(std::size_t input, layer_sizes)> derives = std::nullopt;

    [[nodiscard]] constexpr bool takes_list() const {
        return sizes.size() == 1 && sizes[0] == dynamic;
    }

    /// How many entries of `widths` it takes.
    [[nodiscard]] constexpr std::size_t dynamic_count(bool opens_network) const {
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
    part_rule rule{.traits = traits_of<Layer>(), .has_parameters = has_parameters<Layer>};
    if constexpr (has_sizes<Layer>) rule.sizes = Layer::sizes;
    // NOLINTBEGIN(bugprone-branch-clone): discarded branches look alike
    if constexpr (requires { Layer::input_width(layer_sizes{}); })
        rule.demands = &Layer::input_width;
    else if constexpr (requires { Layer::input_width; })
        rule.expects = Layer::input_width;
    if constexpr (requires { requires std::is_integral_v<decltype(Layer::output_width)>; })
        rule.gives = Layer::output_width;
    else if constexpr (requires { &Layer::output_width; })
        rule.derives = &derived_width<Layer>;
    // NOLINTEND(bugprone-branch-clone)
    return rule;
}();

template <std::size_t Width>
inline constexpr part_rule rule_of<input<Width>>{.kind = part_kind::input, .expects = Width};

template <part_kind Kind, std::size_t Id>
inline constexpr part_rule rule_of<mark<Kind, Id>>{.kind = Kind, .share_id = Id};

constexpr std::size_t dynamic_count(std::span<const part_rule> rules) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < rules.size(); ++i) count += rules[i].dynamic_count(i == 0);
    return count;
}

} // namespace nnet::detail
