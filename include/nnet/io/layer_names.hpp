// The names by which files know layers, and whether a name can be taken at its word.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/core/type_name.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet::detail {

template <class... Layers>
constexpr std::array<std::string_view, sizeof...(Layers)> names_of(layer_list<Layers...> /*list*/) {
    return {name_of<Layers>()...};
}

template <class T>
constexpr bool is_in_nnet() {
    return type_in(type_signature<T>()).starts_with("nnet::");
}

/// A user's layer may have the name of one of nnet's, and do something else.
template <class Layer>
inline constexpr bool is_built_in = is_in_nnet<Layer>();

template <template <class> class Wrapper, class Layer>
inline constexpr bool is_built_in<Wrapper<Layer>> =
    is_in_nnet<Wrapper<Layer>>() && is_built_in<Layer>;

template <template <std::size_t, class> class Wrapper, std::size_t Width, class Layer>
inline constexpr bool is_built_in<Wrapper<Width, Layer>> =
    is_in_nnet<Wrapper<Width, Layer>>() && is_built_in<Layer>;

} // namespace nnet::detail
