// Which value each layer of a network reads, and all the widths.
//
// Value 0 is the network's input, and value i + 1 the output of layer i.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail {

/// A layer in its network.
struct wired_layer {
    layer_traits traits = {};
    layer_widths widths = {};
    std::size_t source = 0;     ///< The value that it reads; of a join, the last.
    std::size_t column = 0;     ///< Of a slice, where it starts in that value.
    std::size_t owner = 0;      ///< The layer whose parameters it uses.
    std::size_t first_head = 0; ///< It lies on the way to the heads from here up to `end_head`.
    std::size_t end_head = 0;
    bool forks = false;   ///< Others read its source too.
    bool follows = false; ///< It alone reads the value just before it.
    bool ends_head = false;
    bool folded = false;      ///< See folding.hpp.
    bool over_pixels = false; ///< It is a sequence layer, whose streams are its input's images.
    image_size input_image = {};
    image_size output_image = {};

    /// Whether it reads the batch's rows as frames.
    [[nodiscard]] constexpr bool over_time() const { return traits.over_time && !over_pixels; }
};

/// The first of the layers that serve only the head whose output is that value.
constexpr std::size_t first_own_layer(std::span<const wired_layer> layers, std::size_t output) {
    const std::size_t head = layers[output - 1].first_head;
    while (output > 0 && layers[output - 1].first_head == head &&
           layers[output - 1].end_head == head + 1)
        --output;
    return output;
}

struct wiring_fault {
    enum class cause : std::uint8_t {
        none,
        width, ///< `expected` was not `given`, or both are 0 because the layer's width is.
        after_split,
        empty_head,
        tokens,
        columns, ///< A slice needs `expected` columns, but has only those `given`.
        unknown_name,
        depth,
        nesting,  ///< Only a damaged file has this one.
        heads,    ///< So many `expected` heads do not divide the `given` width.
        groups,   ///< So many `expected` heads of keys and values do not divide the `given` heads.
        branches, ///< Attention does not read a concat of the `expected` branches, any mask last.
        image,    ///< `image` says what is wrong.
        images,   ///< The `expected_image` was not the `given_image`.
        pixels,   ///< The layer takes no image.
        size,     ///< The `given_image` is empty or too large.
    };

    cause what = cause::none;
    std::size_t layer = 0;
    std::size_t expected = 0;
    std::size_t given = 0;
    image_size expected_image = {};
    image_size given_image = {};
    image_output image = {};
};

/// Lists of numbers, one for each layer.
class layer_lists {
public:
    constexpr void add(std::size_t value) { values_.push_back(value); }
    constexpr void end_layer() { ends_.push_back(values_.size()); }

    /// The list of a layer that has not ended yet is what has been added so far.
    constexpr layer_sizes operator[](std::size_t layer) const {
        const std::size_t begin = layer == 0 ? 0 : ends_[layer - 1];
        return layer_sizes{values_}.subspan(
            begin, (layer < ends_.size() ? ends_[layer] : values_.size()) - begin);
    }

private:
    std::vector<std::size_t> values_;
    std::vector<std::size_t> ends_;
};

struct wiring {
    std::size_t input_width = 0; ///< Of an image, its channels.
    image_size input_image = {};
    lean_vector<wired_layer> layers;
    layer_lists sources;
    layer_lists sizes;
    std::vector<std::size_t> outputs; ///< The value of each head.
    wiring_fault fault;

    [[nodiscard]] constexpr std::size_t width(std::size_t value) const {
        return value == 0 ? input_width : layers[value - 1].widths.output;
    }

    [[nodiscard]] constexpr image_size image(std::size_t value) const {
        return value == 0 ? input_image : layers[value - 1].output_image;
    }

    /// Follows a value back through any slices: to the value that they cut, and the column in it.
    [[nodiscard]] constexpr std::pair<std::size_t, std::size_t> origin(std::size_t value) const {
        std::size_t column = 0;
        for (; value > 0 && layers[value - 1].traits.slices; value = layers[value - 1].source)
            column += layers[value - 1].column;
        return {value, column};
    }
};

} // namespace nnet::detail
