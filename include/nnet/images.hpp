// All of nnet.hpp, and networks over images: their layers, the norms, and their data.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <cstddef>
#include <vector>

// IWYU pragma: begin_exports
#include "nnet/data/augmentation.hpp"
#include "nnet/data/pictures.hpp"
#include "nnet/layer/image/borders.hpp"
#include "nnet/layer/image/convolution.hpp"
#include "nnet/layer/image/flatten.hpp"
#include "nnet/layer/image/pooling.hpp"
#include "nnet/layer/image/reshape.hpp"
#include "nnet/layer/image/resize.hpp"
#include "nnet/network/image.hpp"
#include "nnet/network/image_emitter.hpp"
#include "nnet/norms.hpp"
// IWYU pragma: end_exports

namespace nnet {

namespace detail {

inline widths::entry entry_for(const sliding_window& window) {
    const auto sizes = window.sizes();
    return std::vector(sizes.begin(), sizes.end());
}

} // namespace detail

/// The `widths` of a `conv2d<dynamic, dynamic>`, or of its transpose.
inline widths conv2d_widths(std::size_t channels, sides kernel,
                            const conv2d_options& options = {}) {
    return {detail::entry_for(detail::window_of(kernel, options)), channels};
}

inline widths conv1d_widths(std::size_t channels, std::size_t kernel,
                            const conv1d_options& options = {}) {
    return {detail::entry_for(detail::window_of(kernel, options)), channels};
}

/// The `widths` of a `max_pool<dynamic>` or an `average_pool<dynamic>`.
inline widths pool_widths(sides kernel, const pool_options& options = {}) {
    return {detail::entry_for(detail::window_of(kernel, options))};
}

} // namespace nnet

#include "nnet/core/restore_macros.hpp"
