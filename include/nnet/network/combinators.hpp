// The templates that put layers together into a network type.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

namespace nnet {

/// Opens a network with its input width, a constant or `dynamic`. Further in, it asserts the width
/// at that point. It is not a layer, so layers are numbered as in PyTorch's `Sequential`.
template <std::size_t Width>
struct input {};

/// Its parts one after another. They may be layers or further combinators.
template <class... Parts>
struct sequential {};

/// Its parts `Count` times over, each time with parameters of their own.
template <std::size_t Count, class... Parts>
struct repeat {};

/// The values of a network's `dynamic` widths, in the order in which they appear.
struct widths {
    widths() = default;
    widths(std::initializer_list<std::size_t> list) : values{list} {}
    explicit widths(std::vector<std::size_t> list) : values{std::move(list)} {}

    std::vector<std::size_t> values;
};

} // namespace nnet
