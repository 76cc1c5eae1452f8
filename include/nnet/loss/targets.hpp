// The three kinds of target (labels, sparse rows and dense rows) and what else a row may carry.
// A loss sees each kind as an expression for the dense row.
#pragma once

#include <algorithm>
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
    return sparse_elements<T>{{}, rows.offsets.data(), rows.entries.data(), rows.first_entry};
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
void check_columns(matrix_view<Label> /*labels*/, std::size_t width) {
    if (width == 1)
        fail("targets: a label picks one of several outputs, but there is only one; pass a matrix "
             "of one column instead");
}

template <class T>
void check_columns(sparse_view<T> /*targets*/, std::size_t /*width*/) {}

template <std::floating_point T>
void check_columns(matrix_view<const T> targets, std::size_t width) {
    if (targets.columns() != width)
        fail("targets: expected ", width, " columns, as in the output, found ", targets.columns());
}

/// Throws unless the targets and weights have the sizes that an output of that shape calls for.
template <class Targets, class T>
void check_sizes(const Targets& targets, const row_info<T>& info, shape output) {
    if (targets.rows() != output.rows)
        fail("targets: expected ", output.rows, " rows, one for each example, found ",
             targets.rows());
    if (!info.weights.empty() && info.weights.size() != output.rows)
        fail("weights: expected ", output.rows, ", one for each example, found ",
             info.weights.size());
    if (output.rows > 0) check_columns(targets, output.columns);
}

/// Throws unless every label or id is below `width`. For labels on a device, it waits.
template <class Kernels, std::integral Label>
void check_ids([[maybe_unused]] const Kernels& kernels, matrix_view<Label> labels,
               std::size_t width) {
    if constexpr (Kernels::is_device) {
        if (labels.rows() > 0 && kernels.in_device_memory(labels.data())) {
            if (const auto bad = kernels.find_bad_label(labels, std::min(width, max_classes)))
                check_class("label", bad->second, bad->first, width);
            return;
        }
    }
    for (std::size_t row = 0; row < labels.rows(); ++row)
        check_class("label", labels(row, 0), row, width);
}

template <class Kernels, class T>
void check_ids([[maybe_unused]] const Kernels& kernels, sparse_view<T> targets, std::size_t width) {
    if constexpr (Kernels::is_device)
        if (kernels.in_device_memory(targets.offsets.data()) ||
            kernels.in_device_memory(targets.entries.data()))
            fail("targets: sparse rows must be in host memory");
    for (std::size_t row = 0; row < targets.rows(); ++row)
        for (const auto& entry : targets.row(row)) check_class("id", entry.id, row, width);
}

template <class Kernels, std::floating_point T>
void check_ids(const Kernels& /*kernels*/, matrix_view<const T> /*dense*/, std::size_t /*width*/) {}

// Targets and weights, brought to where the backend's kernels can read them.

template <class T>
auto receive(auto& kernels, matrix_view<const T> rows) {
    return kernels.receive(rows);
}

template <class T>
std::span<const T> receive(auto& kernels, std::span<const T> values) {
    return {kernels.receive(matrix_view<const T>{values}).data(), values.size()};
}

template <class T>
row_info<T> receive(auto& kernels, const row_info<T>& info) {
    return {receive(kernels, info.weights)};
}

/// Sends only the entries that the rows use.
template <class T>
sparse_view<T> receive(auto& kernels, sparse_view<T> rows) {
    if (rows.rows() == 0) return rows;
    const std::size_t first = rows.offsets.front();
    const auto used = rows.entries.subspan(first - rows.first_entry, rows.offsets.back() - first);
    return {receive(kernels, rows.offsets), receive(kernels, used), first};
}

} // namespace detail
} // namespace nnet
