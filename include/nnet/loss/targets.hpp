// The three kinds of target (labels, sparse rows and dense rows) and what else a row may carry.
// A loss sees each kind as an expression for the dense row.
#pragma once

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/leaves.hpp"

namespace nnet {

/// What the rows of a batch carry besides inputs and targets.
template <class T = float>
struct row_info {
    /// One factor for each row's loss, or none. The targets of a row of weight 0 may be NaN.
    std::span<const T> weights = {};
};

namespace detail {

template <class Range>
concept label_range =
    std::ranges::contiguous_range<Range> && std::integral<std::ranges::range_value_t<Range>>;

/// Labels become a view of one column, so that every kind has `rows` and `slice_rows`.
template <class T, class Targets>
auto as_targets(const Targets& targets) {
    if constexpr (label_range<Targets>) {
        return matrix_view{std::ranges::data(targets), std::ranges::size(targets), 1};
    } else if constexpr (std::convertible_to<Targets, sparse_view<T>>) {
        return static_cast<sparse_view<T>>(targets);
    } else {
        static_assert(std::convertible_to<const Targets&, matrix_view<const T>>,
                      "nnet: targets are a contiguous range of integer labels, sparse rows or a "
                      "matrix, of the backend's scalar type");
        return static_cast<matrix_view<const T>>(targets);
    }
}

template <std::integral Label>
auto target_tree(matrix_view<Label> labels) {
    return one_hot<std::remove_const_t<Label>>{{}, {{}, labels}};
}

template <class T>
auto target_tree(sparse_view<T> rows) {
    return sparse_elements<T>{{}, rows.offsets.data(), rows.entries.data()};
}

template <std::floating_point T>
auto target_tree(matrix_view<const T> rows) {
    return as_tree(rows);
}

template <class T>
row_weights<T> weight_tree(const row_info<T>& info) {
    return {{}, info.weights.empty() ? nullptr : info.weights.data()};
}

template <class Id>
void check_class(const char* what, Id id, std::size_t row, std::size_t width) {
    if (std::cmp_less(+id, 0) || std::cmp_greater_equal(+id, width))
        fail("targets: row ", row, " has the ", what, ' ', +id, ", but the output has ", width,
             " columns, so expected 0 to ", width - 1);
    if (std::cmp_greater_equal(+id, max_classes))
        fail("targets: row ", row, " has the ", what, ' ', +id, ", but the limit is ",
             max_classes - 1);
}

template <std::integral Label>
void check_contents(matrix_view<Label> labels, std::size_t width) {
    if (width == 1)
        fail("targets: a label picks one of several outputs, but there is only one; pass a matrix "
             "of one column instead");
    for (std::size_t row = 0; row < labels.rows(); ++row)
        check_class("label", labels(row, 0), row, width);
}

template <class T>
void check_contents(sparse_view<T> targets, std::size_t width) {
    for (std::size_t row = 0; row < targets.rows(); ++row)
        for (const auto& entry : targets.row(row)) check_class("id", entry.id, row, width);
}

template <std::floating_point T>
void check_contents(matrix_view<const T> targets, std::size_t width) {
    if (targets.columns() != width)
        fail("targets: expected ", width, " columns, as in the output, found ", targets.columns());
}

/// Throws unless the targets and weights suit an output of that shape.
template <class Targets, class T>
void check_targets(const Targets& targets, const row_info<T>& info, shape output) {
    if (targets.rows() != output.rows)
        fail("targets: expected ", output.rows, " rows, one for each example, found ",
             targets.rows());
    if (!info.weights.empty() && info.weights.size() != output.rows)
        fail("weights: expected ", output.rows, ", one for each example, found ",
             info.weights.size());
    if (output.rows > 0) check_contents(targets, output.columns);
}

} // namespace detail
} // namespace nnet
