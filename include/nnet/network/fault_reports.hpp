// Turns a fault in a typed network into one short error from the compiler.
#pragma once

#include <cstddef>

#include "nnet/graph/wiring.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

// These are never defined: using one makes the compiler's first error spell out the fault.
template <std::size_t Layer>
struct layer {
    template <std::size_t Width>
    struct expects_width {
        template <std::size_t Given>
        struct but_is_given;
    };
    template <std::size_t Columns>
    struct needs_columns {
        template <std::size_t Given>
        struct but_is_given;
    };
    struct has_width_0;

    template <std::size_t Heads>
    struct has_heads {
        template <std::size_t Width>
        struct which_do_not_divide_the_width;
        template <std::size_t KeyValueHeads>
        struct which_do_not_divide_among_key_value_heads;
    };

    template <std::size_t Height, std::size_t Width>
    struct expects_image {
        template <std::size_t GivenHeight, std::size_t GivenWidth>
        struct but_is_given;
    };
    template <std::size_t Height, std::size_t Width>
    struct has_kernel {
        template <std::size_t ImageHeight, std::size_t ImageWidth>
        struct but_its_padded_image_is;
    };
    template <std::size_t Channels>
    struct has_channels {
        template <std::size_t Groups>
        struct which_do_not_divide_into_groups;
    };
    template <std::size_t Height, std::size_t Width>
    struct takes_no_image_but_is_given;
    template <std::size_t Height, std::size_t Width>
    struct has_an_empty_or_too_large_image;
    struct needs_an_image;
    struct has_a_kernel_stride_dilation_padding_or_size_out_of_range;
};

template <image_output::fault What, std::size_t Layer, std::size_t A, std::size_t B, std::size_t C,
          std::size_t D>
constexpr std::size_t report_image_fault() {
    using fault = image_output::fault;
    using at = layer<Layer>;
    if constexpr (What == fault::no_image)
        return sizeof(typename at::needs_an_image);
    else if constexpr (What == fault::kernel)
        return sizeof(
            typename at::template has_kernel<A, B>::template but_its_padded_image_is<C, D>);
    else if constexpr (What == fault::groups)
        return sizeof(
            typename at::template has_channels<A>::template which_do_not_divide_into_groups<B>);
    else
        return sizeof(typename at::has_a_kernel_stride_dilation_padding_or_size_out_of_range);
}

template <wiring_fault::cause What, std::size_t Layer, std::size_t A, std::size_t B, std::size_t C,
          std::size_t D>
constexpr std::size_t report_images() {
    using at = layer<Layer>;
    if constexpr (What == wiring_fault::cause::images)
        return sizeof(typename at::template expects_image<A, B>::template but_is_given<C, D>);
    else if constexpr (What == wiring_fault::cause::pixels)
        return sizeof(typename at::template takes_no_image_but_is_given<C, D>);
    else
        return sizeof(typename at::template has_an_empty_or_too_large_image<C, D>);
}

/// Its arguments are plain numbers, which keep the compiler's message short.
template <wiring_fault::cause What, std::size_t Layer, std::size_t Expected, std::size_t Given>
constexpr std::size_t report_fault() {
    using cause = wiring_fault::cause;
    static_assert(
        What != cause::after_split,
        "nnet: the heads of a split have no joint buffer, so nothing can read them as one; "
        "use nnet::concat to join outputs");
    static_assert(What != cause::empty_head,
                  "nnet: a head ends with a layer of its own, if only nnet::identity");
    static_assert(What != cause::unknown_name,
                  "nnet: a recall names a value that no remember before it has kept");
    static_assert(
        What != cause::tokens,
        "nnet: an embedding reads tokens, so it comes first in the network or in a branch "
        "that reads the network's input");
    static_assert(What != cause::branches,
                  "nnet: attention with a memory or a mask reads a concat of its input, the "
                  "memory, and a mask of one column");
    if constexpr (What == cause::heads)
        return sizeof(typename layer<Layer>::template has_heads<
                      Expected>::template which_do_not_divide_the_width<Given>);
    else if constexpr (What == cause::groups)
        return sizeof(typename layer<Layer>::template has_heads<
                      Given>::template which_do_not_divide_among_key_value_heads<Expected>);
    else if constexpr (What == cause::columns)
        return sizeof(
            typename layer<Layer>::template needs_columns<Expected>::template but_is_given<Given>);
    else if constexpr (What != cause::width)
        return 0;
    else if constexpr (Expected == 0)
        return sizeof(typename layer<Layer>::has_width_0);
    else
        return sizeof(
            typename layer<Layer>::template expects_width<Expected>::template but_is_given<Given>);
}

} // namespace nnet::detail
