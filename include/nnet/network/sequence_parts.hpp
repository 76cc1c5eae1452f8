// Parts of a sequence network that are made of other layers.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/layer/affine.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/layer/splice.hpp"
#include "nnet/network/combinators.hpp"

namespace nnet {
namespace detail {

/// `Splice` of `Count` frames from `First` on, `Step` apart.
template <template <auto...> class Splice, int First, int Count, int Step>
struct spaced_splice {
    static_assert(Count > 0 && Step > 0, "nnet: a kernel, a window and a dilation are at least 1");

    template <int... Index>
    static Splice<(First + Index * Step)...> of(std::integer_sequence<int, Index...> all);

    using type = decltype(of(std::make_integer_sequence<int, (Count > 0 ? Count : 1)>{}));
};

template <std::size_t Width, int First, int Kernel, int Dilation>
using convolution_from =
    sequential<typename spaced_splice<padded_splice, First, Kernel, Dilation>::type, affine<Width>>;

} // namespace detail

/// A recurrent layer and its `reversed` twin, with their outputs side by side.
template <class Layer>
using bidirectional = concat<Layer, reversed<Layer>>;

/// The `splice` of all the frames from `First` to `Last`.
template <int First, int Last>
using splice_range = typename detail::spaced_splice<splice, First, Last - First + 1, 1>::type;

/// A convolution over time whose last tap is the present frame. It is two layers, of which the
/// second has the weights: a block of columns for each tap, the earliest first.
template <std::size_t Width, int Kernel, int Dilation = 1>
using causal_convolution =
    detail::convolution_from<Width, -(Kernel - 1) * Dilation, Kernel, Dilation>;

/// The same with its taps around the present frame, as with PyTorch's `padding="same"`.
template <std::size_t Width, int Kernel, int Dilation = 1>
using convolution =
    detail::convolution_from<Width, -((Kernel - 1) * Dilation / 2), Kernel, Dilation>;

} // namespace nnet
