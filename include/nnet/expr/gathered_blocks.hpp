// Leaves that move blocks of adjacent columns within each row, as a table says.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// Block b is the view's block `sources[b]`. If `Sums`, it is the sum of the blocks that `sources`
/// lists from entry `starts[b]` up to `starts[b + 1]`, and zeros from block `count` on.
template <class T, bool Sums>
struct gathered_blocks : expr::operand<gathered_blocks<T, Sums>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    divisor size;
    const T* sources = nullptr;
    const T* starts = nullptr;
    std::size_t count = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        if constexpr (requires { here.lanes.count; }) {
            const std::size_t first = here.lanes.column;
            if (size.quotient(first) != size.quotient(first + here.lanes.count - 1))
                return here.lanes.each(*this, here.row);
        }
        return within_block(here.lanes, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        return within_block(scalar_lanes<T>{column}, row);
    }

private:
    NNET_KERNEL_INLINE static std::size_t number(T entry) {
        return static_cast<std::uint32_t>(entry);
    }

    template <class Lanes>
    [[nodiscard]] NNET_KERNEL_INLINE auto within_block(Lanes lanes, std::size_t row) const {
        const std::size_t block = size.quotient(lanes.column);
        lanes.column -= block * size.value();
        if constexpr (Sums) {
            auto sum = Lanes::broadcast(0);
            if (block >= count) return sum;
            for (std::size_t i = number(starts[block]); i < number(starts[block + 1]); ++i)
                sum = Lanes::apply(op::add{}, sum,
                                   lanes.load(&view(row, number(sources[i]) * size.value())));
            return sum;
        } else {
            return lanes.load(&view(row, number(sources[block]) * size.value()));
        }
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
