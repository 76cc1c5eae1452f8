// The opening of a network over images.
#pragma once

#include <cstddef>

#include "nnet/network/combinators.hpp"

namespace nnet {

/// Opens a network whose examples are images, each one row with its channels last. Any of the three
/// may be `dynamic`. Further in, it asserts the shape at that point.
template <std::size_t Height, std::size_t Width, std::size_t Channels>
using image = detail::image_input<Height, Width, Channels>;

} // namespace nnet
