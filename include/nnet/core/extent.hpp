// Widths and shapes.
#pragma once

#include <cstddef>
#include <limits>
#include <ostream>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"

namespace nnet {

/// Stands for a width that is given when the model is built.
inline constexpr std::size_t dynamic = std::numeric_limits<std::size_t>::max();

struct shape {
    std::size_t rows = 0;
    std::size_t columns = 0;

    [[nodiscard]] constexpr std::size_t size() const { return rows * columns; }
    friend constexpr bool operator==(shape, shape) = default;
    friend std::ostream& operator<<(std::ostream& out, shape s) {
        return out << s.rows << " x " << s.columns;
    }
};

/// The pixels of a value whose rows are pixels. Any other value has 0 x 0.
struct image_size {
    std::size_t height = 0;
    std::size_t width = 0;

    [[nodiscard]] constexpr bool is_image() const { return height != 0 || width != 0; }
    [[nodiscard]] constexpr bool is_known() const { return height != dynamic && width != dynamic; }
    /// The rows that each example has.
    [[nodiscard]] constexpr std::size_t pixels() const { return is_image() ? height * width : 1; }

    friend constexpr bool operator==(image_size, image_size) = default;
    friend std::ostream& operator<<(std::ostream& out, image_size size) {
        return out << size.height << " x " << size.width;
    }
};

namespace detail {

/// The columns of a value, and its pixels if it has any.
struct value_shape {
    std::size_t width = 0;
    image_size image = {};

    friend constexpr bool operator==(value_shape, value_shape) = default;
    friend std::ostream& operator<<(std::ostream& out, value_shape all) {
        if (all.image.is_image()) out << all.image << " x ";
        return out << all.width;
    }
};

/// Of one image. Kernels hold a pixel's number in a float.
inline constexpr std::size_t max_pixels = std::size_t{1} << 24U;

/// Of a network, with its slices and joins. Wiring one up can take time of the square of this.
inline constexpr std::size_t max_layers = std::size_t{1} << 14U;

inline void check_layer_count(std::size_t count) {
    if (count > max_layers) fail("the network has more than ", max_layers, " layers");
}

NNET_HOST_DEVICE constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
    return (value + divisor - 1) / divisor;
}

NNET_HOST_DEVICE constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
    return divide_up(value, multiple) * multiple;
}

/// Of one block of memory. With 32-bit addresses, as in WebAssembly, that is 1 GiB of floats.
inline constexpr std::size_t max_block = std::size_t{1} << (sizeof(std::size_t) < 8 ? 28U : 48U);

inline constexpr std::size_t max_width = sizeof(std::size_t) < 8 ? max_block : 1U << 31U;

/// Tensors and rows of activations start on multiples of this many elements.
inline constexpr std::size_t element_alignment = 16;

/// Rows start on a cache line, and are not a multiple of 1 KiB apart, which would put a column's
/// elements into few cache sets.
constexpr std::size_t padded_stride(std::size_t width) {
    const std::size_t stride = round_up(width, element_alignment);
    return stride % 256 == 0 ? stride + element_alignment : stride;
}

/// The number of elements to allocate for a shape. Refuses a size that would wrap around.
inline std::size_t checked_size(shape s) {
    if (s.columns != 0 && s.rows > max_block / s.columns) fail("a matrix of ", s, " is too large");
    return s.size();
}

/// The size of a block that holds two checked ones.
inline std::size_t checked_sum(std::size_t first, std::size_t second) {
    if (first + second > max_block) fail("a block of ", first + second, " values is too large");
    return first + second;
}

} // namespace detail
} // namespace nnet
