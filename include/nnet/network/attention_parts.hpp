// Short names for the kinds of attention, some of which read further branches.
#pragma once

#include <cstddef>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/layer/attention/attention.hpp"
#include "nnet/network/combinators.hpp"

namespace nnet {
namespace detail {

constexpr attention_options with_option(attention_options options, bool attention_options::* flag) {
    options.*flag = true;
    return options;
}

template <class Attention, class Mask>
struct masking {
    static_assert(sizeof(Attention) == 0, "nnet: masked takes an attention and a mask's branch");
    using type = Attention;
};

template <std::size_t Heads, attention_options Options, class Mask>
struct masking<attention<Heads, Options>, Mask> {
    using type = sequential<concat<sequential<>, Mask>,
                            attention<Heads, with_option(Options, &attention_options::masked)>>;
};

template <class Memory, std::size_t Heads, attention_options Options, class Mask>
struct masking<sequential<concat<sequential<>, Memory>, attention<Heads, Options>>, Mask> {
    using type = sequential<concat<sequential<>, Memory, Mask>,
                            attention<Heads, with_option(Options, &attention_options::masked)>>;
};

} // namespace detail

template <std::size_t Heads, attention_options Options = attention_options{}>
using causal_attention = attention<Heads, detail::with_option(Options, &attention_options::causal)>;

/// Its keys and values come from the branch `Memory`, such as a `recall`: two numbered layers.
template <std::size_t Heads, class Memory, attention_options Options = attention_options{}>
using cross_attention =
    sequential<concat<sequential<>, Memory>,
               attention<Heads, detail::with_option(Options, &attention_options::cross)>>;

/// Any of these, blind to the frames in which the branch `Mask` gives 0. That has one column.
template <class Attention, class Mask>
using masked = typename detail::masking<Attention, Mask>::type;

/// The `widths` of an `attention<dynamic>`.
inline widths attention_widths(std::size_t heads, const attention_options& options = {}) {
    if (options.dropout != 0)
        detail::fail("attention_widths: dropout is no width; set it in the layer, as in "
                     "attention<dynamic>{.dropout = 0.1F}");
    const auto sizes = detail::attention_sizes(heads, options);
    return {widths::entry{std::vector(sizes.begin(), sizes.end())}};
}

} // namespace nnet
