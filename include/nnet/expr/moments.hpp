// The mean and the spread of bands of rows, from which a norm finds those of all its rows.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/pixels.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// The statement that stores a band's number of rows, its mean, and the sum of its squares about
/// that mean. Padding does not count. The second sweep finds the band in the cache.
template <class T>
struct band_moments {
    static constexpr unsigned features = feature::none;
    matrix_view<const T> view;
    row_bands bands;
    live_rows<T> live;
    matrix_view<T> counts;
    matrix_view<T> means;
    matrix_view<T> squares;

    template <class Lanes>
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const std::size_t first = bands.first(here.row);
        const std::size_t end = bands.end(here.row);
        auto sum = Lanes::broadcast(0);
        int count = 0;
        for (std::size_t row = first; row < end; ++row) {
            if (!live.has(row)) continue;
            sum = Lanes::apply(op::add{}, sum, here.lanes.load(&view(row, 0)));
            ++count;
        }
        const auto mean = Lanes::apply(op::divide{}, sum, Lanes::broadcast(count > 0 ? count : 1));
        sum = Lanes::broadcast(0);
        for (std::size_t row = first; row < end; ++row) {
            if (!live.has(row)) continue;
            const auto off = Lanes::apply(op::subtract{}, here.lanes.load(&view(row, 0)), mean);
            sum = Lanes::apply(op::add{}, sum, Lanes::apply(op::multiply{}, off, off));
        }
        here.lanes.store(&counts(here.row, 0), Lanes::broadcast(count));
        here.lanes.store(&means(here.row, 0), mean);
        here.lanes.store(&squares(here.row, 0), sum);
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
