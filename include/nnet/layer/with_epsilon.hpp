// A norm whose type gives its epsilon.
#pragma once

#include <string_view>

#include "nnet/layer/traits.hpp"

namespace nnet {

/// `Norm`, whose setting `epsilon` starts at that value: `with_epsilon<layer_norm, 1e-12>`.
template <class Norm, double Epsilon>
struct with_epsilon : Norm {
    static constexpr std::string_view name = detail::name_of<Norm>();

    constexpr with_epsilon() { this->epsilon = static_cast<float>(Epsilon); }
};

} // namespace nnet
