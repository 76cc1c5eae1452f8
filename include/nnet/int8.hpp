// All of nnet.hpp, and frozen models whose weights are bytes.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include "nnet/core/attributes.hpp"
#include "nnet/nnet.hpp" // IWYU pragma: export

NNET_BEGIN_UNROLLED_CODE
#include "nnet/backend/cpu/int8/product.hpp"
NNET_END_UNROLLED_CODE

namespace nnet::inline NNET_ISA::inline NNET_BYTE_DOTS {

/// `frozen_model small{model, int8}`: each weight is a byte, with a scale for each output. Inputs
/// are quantised as they come, with a scale for each 64, so nothing is calibrated.
inline constexpr quantisation int8{&detail::int8_products};

} // namespace nnet::inline NNET_ISA::inline NNET_BYTE_DOTS

#include "nnet/core/restore_macros.hpp"
