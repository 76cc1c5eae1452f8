// Leaves that know a value's rows as the pixels of images: row (n H + y) W + x is pixel (y, x) of
// image n.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

struct pixel_place {
    std::size_t image;
    std::size_t y;
    std::size_t x;
};

struct pixel_grid {
    divisor height;
    divisor width;

    static constexpr pixel_grid of(image_size size) {
        return {divisor{size.height}, divisor{size.width}};
    }

    [[nodiscard]] NNET_KERNEL_INLINE pixel_place place_of(std::size_t row) const {
        const std::size_t line = width.quotient(row);
        const std::size_t image = height.quotient(line);
        return {image, line - image * height.value(), row - line * width.value()};
    }
};

/// Each row of the view stands for so many rows: for all the pixels of one image.
template <class T>
struct repeated_rows : expr::operand<repeated_rows<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    divisor times;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.load(&view(times.quotient(here.row), 0));
    }
};

template <class T>
auto repeated(matrix_view<T> view, std::size_t times) {
    return repeated_rows<typename matrix_view<T>::value_type>{{}, view, divisor{times}};
}

/// Cuts each set of rows, such as the pixels of an image, into bands.
struct row_bands {
    std::size_t set_rows = 0;
    std::size_t band_rows = 0;
    divisor per_set;

    static row_bands of(std::size_t set_rows, std::size_t band_rows) {
        return {set_rows, band_rows, divisor{divide_up(set_rows, band_rows)}};
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t first(std::size_t band) const {
        const std::size_t set = per_set.quotient(band);
        return set * set_rows + (band - set * per_set.value()) * band_rows;
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t end(std::size_t band) const {
        const std::size_t set_end = (per_set.quotient(band) + 1) * set_rows;
        return first(band) + band_rows < set_end ? first(band) + band_rows : set_end;
    }

    static void touch(const auto& /*memory*/) {}
};

/// In row b, the sum of a tree over the rows of band b. The tree sees the variables of row b.
template <class Tree>
struct band_sums : expr::operand<band_sums<Tree>> {
    static constexpr unsigned features = feature::by_column;
    pack<Tree, row_bands> parts;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        // Two sums take the rows in turn, so that each need not wait for the last.
        auto sum = Lanes::broadcast(0);
        auto other = Lanes::broadcast(0);
        cursor<Lanes> there = here;
        const std::size_t end = at<1>(parts).end(here.row);
        for (there.row = at<1>(parts).first(here.row); there.row < end; ++there.row) {
            const auto next = Lanes::apply(op::add{}, sum, at<0>(parts)(there));
            sum = other;
            other = next;
        }
        return Lanes::apply(op::add{}, sum, other);
    }
};

template <class Tree>
band_sums<Tree> sum_over(row_bands bands, const Tree& tree) {
    return {{}, {{tree}, {bands}}};
}

/// The sum over all the rows of each set.
template <class Tree>
band_sums<Tree> sum_over(std::size_t set_rows, const Tree& tree) {
    return sum_over(row_bands::of(set_rows, set_rows), tree);
}

/// Each row of the view holds a matrix of so many `columns`. These are the rows of their
/// transposes.
template <class T>
struct transposed_blocks : expr::operand<transposed_blocks<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    divisor columns;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        const std::size_t block = columns.quotient(row);
        return view(block, column * columns.value() + (row - block * columns.value()));
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
