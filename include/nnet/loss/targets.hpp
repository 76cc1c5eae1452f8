// The kinds of target, and what else a row may carry. A loss sees each kind as an expression for
// the dense row.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>

#include "nnet/backend/ids.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// The label of a row that has no target: it adds nothing to the loss, its weight or the gradient.
inline constexpr std::int32_t no_label = -1;

/// Stands for the targets of a head that has none in this batch. Its weights still decay.
struct no_targets {};

/// One head's targets with a factor for each row, on top of any in `row_info`. A row of weight 0
/// has no target for that head. It holds views, so both must outlive it.
template <class Targets, class Weights>
struct with_weights {
    const Targets& targets; // NOLINT(*-ref-data-members)
    const Weights& weights; // NOLINT(*-ref-data-members)
};

template <class Targets, class Weights>
with_weights(const Targets&, const Weights&) -> with_weights<Targets, Weights>;

/// What the rows of a batch carry besides inputs and targets.
template <class T = float>
struct row_info {
    /// One factor for each row's loss, or none. The targets of a row of weight 0 may be NaN.
    std::span<const T> weights = {};
};

namespace detail {

/// A column of labels for each block of a row's outputs.
template <class Label>
struct label_blocks {
    matrix_view<const Label> labels;

    [[nodiscard]] std::size_t rows() const { return labels.rows(); }
};

template <class Label>
label_blocks(matrix_view<const Label>) -> label_blocks<Label>;

template <class Targets>
inline constexpr bool is_label_blocks = false;
template <class Label>
inline constexpr bool is_label_blocks<label_blocks<Label>> = true;

template <class Targets>
concept plain_labels = std::integral<typename Targets::value_type>;

/// What one head is scored against. Each of the weights is a column, or empty.
template <class T, class Targets, std::size_t Weights = 1>
struct head_rows {
    using targets_type = Targets;

    Targets targets;
    std::array<matrix_view<const T>, Weights> weights;

    template <class Other>
    [[nodiscard]] head_rows<T, Other, Weights> with(const Other& other) const {
        return {other, weights};
    }
};

template <class Range>
concept label_range =
    std::ranges::contiguous_range<Range> && std::integral<std::ranges::range_value_t<Range>>;

/// Labels become a view of one column, so that every array of a batch has `rows` and `slice_rows`.
template <class T, class Targets>
auto as_targets(const Targets& targets) {
    if constexpr (label_range<Targets>) {
        return matrix_view<const std::ranges::range_value_t<Targets>>{
            std::ranges::data(targets), std::ranges::size(targets), 1};
    } else if constexpr (plain_labels<Targets>) {
        return label_blocks<typename Targets::value_type>{targets};
    } else if constexpr (std::same_as<Targets, no_targets>) {
        return targets;
    } else if constexpr (std::convertible_to<Targets, sparse_view<T>>) {
        return static_cast<sparse_view<T>>(targets);
    } else {
        static_assert(std::convertible_to<const Targets&, matrix_view<const T>>,
                      "nnet: targets are a contiguous range or a matrix of integer labels, or "
                      "sparse rows or a "
                      "matrix of the backend's scalar type");
        return static_cast<matrix_view<const T>>(targets);
    }
}

template <class T>
matrix_view<const T> as_column(std::span<const T> values) {
    return values.empty() ? matrix_view<const T>{} : matrix_view{values.data(), values.size(), 1};
}

template <class T, class Targets>
auto as_head_rows(const Targets& targets, const row_info<T>& info) {
    return head_rows<T, decltype(as_targets<T>(targets))>{as_targets<T>(targets),
                                                          {as_column(info.weights)}};
}

template <class T, class Targets, class Weights>
auto as_head_rows(const with_weights<Targets, Weights>& given, const row_info<T>& info) {
    return head_rows<T, decltype(as_targets<T>(given.targets)), 2>{
        as_targets<T>(given.targets),
        {as_column(info.weights), as_column(std::span<const T>{given.weights})}};
}

/// The same rows, with `change(array)` for each view or sparse view in them.
template <class T, class Targets, std::size_t Weights>
auto with_arrays(head_rows<T, Targets, Weights> rows, const auto& change) {
    for (auto& weights : rows.weights)
        if (weights.columns() > 0) weights = change(weights);
    if constexpr (is_label_blocks<Targets>)
        return rows.with(label_blocks{change(rows.targets.labels)});
    else if constexpr (std::same_as<Targets, no_targets>)
        return rows;
    else
        return rows.with(change(rows.targets));
}

template <std::integral Label>
auto target_tree(matrix_view<const Label> labels) {
    return one_hot<Label>{{}, {{}, labels}};
}

template <class T>
auto target_tree(sparse_view<T> rows) {
    return sparse_elements<T>{{}, rows.offsets.data(), rows.entries.data(), rows.first_entry};
}

template <std::floating_point T>
auto target_tree(matrix_view<const T> rows) {
    return as_tree(rows);
}

template <class T, class Targets, std::size_t Weights>
auto weight_tree(const head_rows<T, Targets, Weights>& rows) {
    const auto given = std::apply(
        [](auto... column) { return (row_weights<T>{{}, column.data()} * ...); }, rows.weights);
    if constexpr (requires { requires std::signed_integral<typename Targets::value_type>; })
        return where(column_of(rows.targets, 0) < expr::zero, expr::zero, given);
    else
        return given;
}

/// A head's output, as far as its targets must fit it.
struct output_form {
    shape size;
    layer_sizes blocks = {}; ///< Those of a last `block_softmax`.

    /// The block of one of `count` columns of labels. Without a `block_softmax` all are equal.
    [[nodiscard]] column_block block(std::size_t index, std::size_t count) const {
        if (blocks.empty()) return {index, index * (size.columns / count), size.columns / count};
        return {index, sum_of(blocks.first(index)), blocks[index]};
    }
};

template <std::integral Label>
void check_columns(matrix_view<const Label> /*labels*/, output_form output) {
    if (output.size.columns == 1)
        fail("targets: a label picks one of several outputs, but there is only one; pass a matrix "
             "of one column instead");
}

template <class Label>
void check_columns(label_blocks<Label> targets, output_form output) {
    const std::size_t count = targets.labels.columns();
    if (!output.blocks.empty() && count != output.blocks.size())
        fail("targets: expected ", output.blocks.size(),
             " columns of labels, one for each block, found ", count);
    if (output.blocks.empty() &&
        (count == 0 || output.size.columns % count != 0 || output.size.columns == count))
        fail("targets: ", count, " columns of labels do not cut the ", output.size.columns,
             " outputs into equal blocks of 2 or more");
}

template <class T>
void check_columns(sparse_view<T> /*targets*/, output_form /*output*/) {}

template <std::floating_point T>
void check_columns(matrix_view<const T> targets, output_form output) {
    if (targets.columns() != output.size.columns)
        fail("targets: expected ", output.size.columns, " columns, as in the output, found ",
             targets.columns());
}

/// Throws unless the targets and weights have the sizes that the output calls for.
template <class T, class Targets, std::size_t Weights>
void check_sizes(const head_rows<T, Targets, Weights>& given, output_form output) {
    const std::size_t rows = output.size.rows;
    for (const auto& weights : given.weights)
        if (weights.rows() != 0 && weights.rows() != rows)
            fail("weights: expected ", rows, ", one for each example, found ", weights.rows());
    if constexpr (!std::same_as<Targets, no_targets>) {
        if (given.targets.rows() != rows)
            fail("targets: expected ", rows, " rows, one for each example, found ",
                 given.targets.rows());
        if (rows > 0) check_columns(given.targets, output);
    }
}

/// Calls `visit(ids)` for each column of labels, and with sparse rows for those.
template <class Targets>
void for_each_ids([[maybe_unused]] const Targets& targets, output_form output,
                  [[maybe_unused]] const auto& visit) {
    if (output.size.rows == 0) return;
    if constexpr (plain_labels<Targets>) {
        visit(id_columns<typename Targets::value_type>{targets, output.size.columns});
    } else if constexpr (is_label_blocks<Targets>) {
        const auto labels = targets.labels;
        for (std::size_t k = 0; k < labels.columns(); ++k)
            visit(id_columns<typename decltype(labels)::value_type>{
                labels.slice_columns(k, 1), output.block(k, labels.columns()).count, id_use::label,
                k});
    } else if constexpr (requires { targets.entries; }) {
        visit(std::pair{targets, output.size.columns});
    }
}

template <class Kernels, class T>
void check_ids(const Kernels& kernels, const std::pair<sparse_view<T>, std::size_t>& given) {
    const auto& [targets, width] = given;
    if (kernels.in_device_memory(targets.offsets.data()) ||
        kernels.in_device_memory(targets.entries.data()))
        fail("targets: sparse rows must be in host memory");
    for (std::size_t row = 0; row < targets.rows(); ++row)
        for (const auto& entry : targets.row(row))
            if (entry.id < 0 || !in_range(entry.id, width))
                refuse_id(id_use::sparse_id, entry.id, {row, 0}, width);
}

// The arrays of a batch, brought to where the backend's kernels can read them.

template <class T>
auto receive(auto& kernels, matrix_view<const T> rows) {
    return kernels.receive(rows);
}

template <class T>
std::span<const T> receive(auto& kernels, std::span<const T> values) {
    return {kernels.receive(matrix_view<const T>{values}).data(), values.size()};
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
