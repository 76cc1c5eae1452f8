// The frequency encoding of NeRF (Mildenhall and others, 2020).
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// sin(2^k pi x) for each k below `Octaves`, each with all the input's columns, and then the
/// cosines in the same order.
template <std::size_t Octaves>
struct frequency_encoding {
    static constexpr std::string_view name = "frequency_encoding";
    static constexpr std::array sizes{Octaves};
    static constexpr bool row_wise = true;
    static constexpr std::size_t most_octaves = 24;

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        return 2 * given[0] * input;
    }

    static std::array<parameter, 0> parameters(layer_widths /*widths*/, layer_sizes given) {
        if (given.size() != 1 || given[0] > most_octaves)
            detail::fail("expected one number of octaves, of at most ", most_octaves);
        return {};
    }

    static void emit(auto& ops) { add_frequencies(ops); }
};

} // namespace nnet
