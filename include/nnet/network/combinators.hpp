// The templates that put layers together into a network type.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

#include "nnet/core/value_name.hpp"

namespace nnet {

/// Opens a network with its input width, a constant or `dynamic`. Further in, it asserts the width
/// at that point. It is not a layer, so layers are numbered as in PyTorch's `Sequential`.
template <std::size_t Width>
struct input {};

namespace detail {

/// What image.hpp calls `image`.
template <std::size_t Height, std::size_t Width, std::size_t Channels>
struct image_input {
    static constexpr std::array<std::size_t, 2> sides{Height, Width};
};

} // namespace detail

/// Its parts one after another. They may be layers or further combinators.
template <class... Parts>
struct sequential {};

/// Its parts `Count` times over, each time with parameters of their own.
template <std::size_t Count, class... Parts>
struct repeat {};

/// Independent heads that all read the same value. Each has an output of its own, so nothing can
/// follow a split. A head may end in a split itself; outputs are numbered depth first.
template <class... Heads>
struct split {};

/// Branches that all read the same value, with their outputs side by side.
template <class... Branches>
struct concat {};

/// Cuts the columns into a slice for each branch, and puts their outputs side by side. Each branch
/// opens with the `input` that gives the width of its slice.
template <class... Branches>
struct parallel {};

/// The mean of the outputs of branches that all read the same value. `average<parallel<...>>` is
/// the mean of the outputs of that parallel's branches.
template <class... Branches>
struct average {};

/// The sum of the outputs of branches that all read the same value.
template <class... Branches>
struct sum {};

/// The element-wise product of the outputs of branches that all read the same value: a gate.
template <class... Branches>
struct product {};

/// Keeps the value at this point under a name, in place of any that had the name before. A name
/// that is given within a head ends with that head.
template <value_name Name>
struct remember {};

/// Goes on from the value of this name. Neither it nor `remember` is a layer, or copies anything.
template <value_name Name>
struct recall {};

/// x + parts(x).
template <class... Parts>
struct residual {};

/// Its parts one after another, with the same parameters as every other `shared` of this `Id`: the
/// first layer with parameters here uses those of the first there, and so on.
template <std::size_t Id, class... Parts>
struct shared {};

/// A network of these kinds of layer, whose structure a `blueprint` or a file gives at run time.
template <class... Layers>
struct runtime {};

/// The values of a network's `dynamic` widths and sizes, in the order in which they appear.
struct widths {
    /// A number, or a list for a layer that takes one.
    struct entry : std::vector<std::size_t> {
        entry(std::size_t size) : vector{size} {}
        entry(std::initializer_list<std::size_t> sizes) : vector{sizes} {}
        entry(std::vector<std::size_t> sizes) : vector{std::move(sizes)} {}
    };

    widths() = default;
    widths(std::initializer_list<entry> list) : values{list} {}

    std::vector<entry> values;
};

} // namespace nnet
