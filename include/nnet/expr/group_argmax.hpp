// The leaf that finds the largest of each group of adjacent columns.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// In column g, the place within group g of its first NaN, or else of its first largest value.
template <class T>
struct group_argmax : expr::operand<group_argmax<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    std::size_t size = 1;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t group) const {
        const T* const members = &view(row, group * size);
        std::size_t best = 0;
        T largest = members[0];
        for (std::size_t place = 0; place < size; ++place) {
            if (is_nan(members[place])) return static_cast<T>(place);
            if (members[place] > largest) largest = members[best = place];
        }
        return static_cast<T>(best);
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
