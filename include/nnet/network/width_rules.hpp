// Infers the widths of a list of layers, at compile time as far as they are known and again when a
// model is built.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>

#include "nnet/core/extent.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/combinators.hpp"

namespace nnet::detail {

/// What a layer, or an `input`, says about widths.
struct width_rule {
    bool is_layer = true;
    std::size_t expects = dynamic;
    std::optional<std::size_t> gives = std::nullopt;
    std::size_t (*derives)(std::size_t input) = nullptr;
    bool is_derived = false; ///< A sanitized build cannot compare `derives` at compile time.
};

template <class Layer>
inline constexpr width_rule rule_of = [] {
    width_rule rule;
    if constexpr (requires { Layer::input_width; }) rule.expects = Layer::input_width;
    if constexpr (requires { requires std::is_integral_v<decltype(Layer::output_width)>; })
        rule.gives = Layer::output_width;
    if constexpr (requires { Layer::output_width(dynamic); }) {
        rule.derives = &Layer::output_width;
        rule.is_derived = true;
    }
    return rule;
}();

template <std::size_t Width>
inline constexpr width_rule rule_of<input<Width>>{.is_layer = false, .expects = Width};

/// A layer that cannot take its input (`expected` is above 0), or a width of 0.
struct width_fault {
    bool found = false;
    std::size_t layer = 0;
    std::size_t expected = 0;
    std::size_t given = 0;
};

/// Calls `visit(widths)` for each layer. `next_dynamic()` gives each `dynamic` width in turn, and
/// may answer `dynamic`, for one that is not known yet. The first rule is the network's `input`.
constexpr width_fault infer_widths(std::span<const width_rule> rules, const auto& next_dynamic,
                                   const auto& visit) {
    const auto resolve = [&](std::size_t width) {
        return width == dynamic ? next_dynamic() : width;
    };
    std::size_t width = resolve(rules[0].expects);
    std::size_t layer = 0;
    if (width == 0) return {.found = true};
    for (const width_rule& rule : rules.subspan(1)) {
        if (rule.expects != dynamic && width != dynamic && rule.expects != width)
            return {true, layer, rule.expects, width};
        if (!rule.is_layer) continue;
        std::size_t output = rule.gives ? resolve(*rule.gives) : width;
        if (rule.is_derived && width != dynamic) output = rule.derives(width);
        if (output == 0) return {.found = true, .layer = layer};
        visit(layer_widths{width, output});
        width = output;
        ++layer;
    }
    return {};
}

} // namespace nnet::detail
