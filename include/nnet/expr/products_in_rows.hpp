// The leaf that multiplies matrices which lie within one row.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// Matrices of one shape, one after the other in each row of a view.
template <class T>
struct matrices_in_rows {
    matrix_view<const T> view;
    std::size_t size = 0;
    std::size_t down = 0;   ///< The step to a matrix's next row,
    std::size_t across = 1; ///< and to its next column.

    [[nodiscard]] matrices_in_rows transposed() const { return {view, size, across, down}; }
};

/// In each row, the products of a's matrices and b's, each `height` x `width` and row-major.
template <class T>
struct products_in_rows : expr::operand<products_in_rows<T>> {
    static constexpr unsigned features = feature::by_column;
    matrices_in_rows<T> a;
    matrices_in_rows<T> b;
    divisor height;
    divisor width;
    std::size_t depth = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        if constexpr (requires { here.lanes.count; }) {
            const std::size_t first = here.lanes.column;
            if (b.across != 1 ||
                width.quotient(first) != width.quotient(first + here.lanes.count - 1))
                return here.lanes.each(*this, here.row);
        }
        return within_line(here.lanes, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        return within_line(scalar_lanes<T>{column}, row);
    }

private:
    template <class Lanes>
    [[nodiscard]] NNET_KERNEL_INLINE auto within_line(Lanes lanes, std::size_t row) const {
        const std::size_t line = width.quotient(lanes.column);
        const std::size_t which = height.quotient(line);
        const T* const left =
            &a.view(row, which * a.size + (line - which * height.value()) * a.down);
        const T* const right = &b.view(row, which * b.size);
        lanes.column = (lanes.column - line * width.value()) * b.across;
        auto sum = Lanes::broadcast(0);
        for (std::size_t k = 0; k < depth; ++k)
            sum = Lanes::apply(op::add{}, sum,
                               Lanes::apply(op::multiply{}, Lanes::broadcast(left[k * a.across]),
                                            lanes.load(right + k * b.down)));
        return sum;
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
