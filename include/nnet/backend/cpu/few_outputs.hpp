// Which weights a frozen model multiplies as they lie, without packing them.
#pragma once

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

/// With so few columns, packed weights would be mostly padding, and dot products are quicker.
constexpr bool suits_dots(shape weights) {
    return 4 * weights.rows <= lane_count && 2 * weights.columns >= lane_count;
}

} // namespace nnet::detail::inline NNET_ISA
