// The names by which files know layers, and whether a name can be taken at its word.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/layer/traits.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet::detail {

template <class... Layers>
constexpr std::array<std::string_view, sizeof...(Layers)> names_of(layer_list<Layers...> /*list*/) {
    return {name_of<Layers>()...};
}

// GCC leaves out the namespace of a type that shares it with the function, so no layer may.
namespace provenance {

template <class T>
constexpr bool is_in_nnet() {
    const std::string_view function = static_cast<const char*>(__PRETTY_FUNCTION__);
    return function.find("T = nnet::") != std::string_view::npos;
}

} // namespace provenance

/// A user's layer may have the name of one of nnet's, and do something else.
template <class Layer>
inline constexpr bool is_built_in = provenance::is_in_nnet<Layer>();

template <template <class> class Wrapper, class Layer>
inline constexpr bool is_built_in<Wrapper<Layer>> =
    provenance::is_in_nnet<Wrapper<Layer>>() && is_built_in<Layer>;

template <template <std::size_t, class> class Wrapper, std::size_t Width, class Layer>
inline constexpr bool is_built_in<Wrapper<Width, Layer>> =
    provenance::is_in_nnet<Wrapper<Width, Layer>>() && is_built_in<Layer>;

} // namespace nnet::detail
