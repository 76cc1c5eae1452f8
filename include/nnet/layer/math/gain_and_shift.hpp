// The layers that learn one number for each column, or for each channel of an image.
#pragma once

#include "nnet/layer/column_maps.hpp"

namespace nnet {

/// x times the tensor `scale`, which starts at 1.
struct gain : detail::column_scales {};

/// x plus the tensor `shift`, which starts at 0.
struct shift : detail::column_shifts {};

} // namespace nnet
