// The activation of SIREN (Sitzmann and others, 2020), with the initialisation that it needs.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// sin(`frequency` x). The weights of an `affine` or a `linear` layer that reads it start uniform
/// in
/// +-sqrt(6 / inputs) / `Frequency`, and those of one that only feeds it in +-1 / inputs.
template <auto Frequency = 30>
struct sine : activation<sine<Frequency>> {
    static constexpr std::string_view name = "sine";

    static_assert(Frequency > 0, "nnet: the frequency of a sine is above 0");

    float frequency = static_cast<float>(Frequency);

    [[nodiscard]] constexpr auto formula(auto x) const { return sin(frequency * x); }

    static constexpr auto settings() { return std::array{setting{"frequency", &sine::frequency}}; }

    void check() const { detail::check_positive({}, "frequency", frequency); }

    static constexpr double sine_frequency = Frequency; ///< For `make_graph`.
};

} // namespace nnet
