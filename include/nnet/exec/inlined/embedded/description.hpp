// What a header from `nnet codegen --embed` says of each layer, besides its type.
#pragma once

#include <array>
#include <cstddef>

namespace nnet::detail {

/// Changes whenever a header of another release would be read wrongly.
inline constexpr int embedded_format = 1;

/// The floats that follow a header's last tensor, so that the widest vector can be read there.
inline constexpr std::size_t embedded_margin = 16;

// The next two are trivial types, since GCC 12 cannot read a constant array of others that is only
// partly initialised.

/// A matrix among the header's `values`. A weight has a row for each term of its sums, and a column
/// for each output.
struct embedded_tensor {
    const char* name; ///< Null if there is none.
    std::size_t first;
    std::size_t rows;
    std::size_t columns;
};

struct embedded_setting {
    const char* name;
    float value;
};

struct embedded_layer {
    static constexpr std::size_t most_tensors = 7;
    static constexpr std::size_t most_settings = 3;

    /// It has gone into a neighbour's weights, or does nothing. Its output is its input.
    bool folded = false;
    /// In the order of their declaration. A product may have gained a bias by folding. Batch norm
    /// has a mean, a scale and a bias.
    std::array<embedded_tensor, most_tensors> tensors = {};
    std::array<embedded_setting, most_settings> settings = {};
    embedded_tensor constants = {};
    std::size_t saved_width = 0;
};

} // namespace nnet::detail
