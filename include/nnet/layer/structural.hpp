// The layers that cut values into slices and join branches.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {
namespace detail {

struct slicing : slice_tag {
    static constexpr bool row_wise = true;

    static void emit(auto& ops) {
        ops.copy(ops.input().columns(ops.first_column(), ops.output().count), ops.output());
    }
};

template <join_kind Join>
struct joining {
    static constexpr join_kind join = Join;
    static constexpr bool row_wise = true;

    static void emit(auto& ops) {
        const std::size_t count = ops.input_count();
        if constexpr (Join == join_kind::concat) {
            for (std::size_t index = 0, first = 0; index < count; first += ops.input(index++).count)
                ops.copy(ops.input(index), ops.output().columns(first, ops.input(index).count));
        } else if constexpr (Join == join_kind::product) {
            if (count == 1) ops.copy(ops.input(), ops.output());
            auto so_far = ops.input();
            for (std::size_t index = 1; index < count; ++index)
                so_far = ops.gate(so_far, ops.input(index),
                                  index + 1 == count ? ops.output() : decltype(so_far){});
        } else {
            for (std::size_t index = 0; index < count; ++index)
                ops.copy(ops.input(index), ops.output(),
                         Join == join_kind::mean ? 1 / static_cast<double>(count) : 1);
        }
    }
};

// Combinators add these layers, which have numbers like any other.

/// The next `Width` columns of the value that its fork reads.
template <std::size_t Width>
struct slice : slicing {
    static constexpr std::size_t output_width = Width;
};

template <std::size_t Width>
struct width_free<slice<Width>> : std::type_identity<slice<dynamic>> {};

// clang-format off
struct concat_join    : joining<join_kind::concat>  { static constexpr std::string_view name = "concat"; };
struct sum_join       : joining<join_kind::sum>     { static constexpr std::string_view name = "residual"; };
struct mean_join      : joining<join_kind::mean>    { static constexpr std::string_view name = "average"; };
struct branch_sum     : joining<join_kind::sum>     { static constexpr std::string_view name = "sum"; };
struct branch_product : joining<join_kind::product> { static constexpr std::string_view name = "product"; };
// clang-format on

} // namespace detail

/// `Count` columns of its input, from column `First` on.
template <std::size_t First, std::size_t Count>
struct slice_columns : detail::slicing {
    static constexpr std::array sizes{First, Count};
};

} // namespace nnet
