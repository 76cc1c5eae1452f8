// The precision of a backend's matrix products.
#pragma once

#include <cstdint>

namespace nnet {

/// What the two sides of a product are rounded to. Sums and parameters stay in single precision.
/// Only CUDA has `tf32`.
enum class precision : std::uint8_t { fp32, tf32, bf16 };

} // namespace nnet
