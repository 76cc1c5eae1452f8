// The kinds of target, and what else a row may carry. A loss sees each kind as an expression for
// the dense row.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/core/temporaries.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/loss/named_columns.hpp"

namespace nnet {

/// The label of a row that has no target: it adds nothing to the loss, its weight or the gradient.
inline constexpr std::int32_t no_label = -1;

/// Stands for the targets of a head that has none in this batch. Its weights still decay.
struct no_targets {};

/// Several labels in each row: a column for each block of the outputs, counted from its start. A
/// plain matrix of labels stands for the blocks of a last `block_softmax`, or else for equal ones.
template <class Label>
struct in_blocks {
    matrix_view<const Label> labels;
    std::span<const std::size_t> sizes;
    bool of_temporary = false; ///< It lasts only to the end of the statement.

    in_blocks() = default;

    // NOLINTBEGIN(*-missing-std-forward): it only sees the kind
    template <std::convertible_to<matrix_view<const Label>> Labels,
              class Sizes = std::span<const std::size_t>>
    explicit in_blocks(Labels&& given, Sizes&& widths = {})
        : labels(std::as_const(given)), sizes(widths),
          of_temporary{detail::any_temporary<Labels, Sizes>} {}
    // NOLINTEND(*-missing-std-forward)

    [[nodiscard]] std::size_t rows() const { return labels.rows(); }
};

template <class Matrix, class Sizes>
in_blocks(Matrix&&, Sizes&&) -> in_blocks<typename std::remove_cvref_t<Matrix>::value_type>;

namespace detail {
struct any_stream_state;
} // namespace detail

/// What the rows of a batch carry besides inputs and targets.
template <class T = float>
struct row_info {
    /// One factor for each row's loss, or none. The targets of a row of weight 0 may be NaN.
    std::span<const T> weights = {};

    /// For sequence layers, row t `streams` + s is frame t of stream s. If it is 0, the members
    /// below give the number, or else there is one stream.
    std::size_t streams = 0;
    /// The frames that each stream has here, in host memory. Its later rows are padding.
    std::span<const std::size_t> lengths = {};
    /// For each stream, 1 if it starts afresh here, in host memory.
    std::span<const std::uint8_t> resets = {};
    /// A `stream_state` to start from and move on. Without one, every stream starts afresh.
    detail::any_stream_state* state = nullptr;
};

namespace detail {

template <class T>
void refuse_lengths(const row_info<T>& info) {
    if (!info.lengths.empty())
        fail("lengths: only a network with a sequence layer takes them; give the padding a weight "
             "of 0 instead");
}

template <class Targets>
inline constexpr bool is_label_blocks = false;
template <class Label>
inline constexpr bool is_label_blocks<in_blocks<Label>> = true;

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
        return in_blocks<typename Targets::value_type>{targets};
    } else if constexpr (std::same_as<Targets, no_targets> || is_label_blocks<Targets> ||
                         std::same_as<Targets, named_columns<T>>) {
        return targets;
    } else if constexpr (std::convertible_to<Targets, sparse_view<T>>) {
        return static_cast<sparse_view<T>>(targets);
    } else {
        static_assert(std::convertible_to<const Targets&, matrix_view<const T>>,
                      "nnet: targets are a contiguous range or a matrix of integer labels, or "
                      "sparse rows or a matrix of the backend's scalar type");
        if constexpr (std::convertible_to<const Targets&, matrix_view<const T>>)
            return static_cast<matrix_view<const T>>(targets);
        else
            return matrix_view<const T>{}; // so that no further error follows
    }
}

} // namespace detail

/// One head's targets with a factor for each row, on top of any in `row_info`. A row of weight 0
/// has no target for that head. It holds views of both.
template <class View, class T>
struct with_weights {
    View targets;
    std::span<const T> weights;
    bool of_temporary; ///< It lasts only to the end of the statement.

    template <class Targets, class Weights>
    with_weights(Targets&& given, Weights&& factors) // NOLINT(*-missing-std-forward)
        : targets{detail::as_targets<T>(given)}, weights(factors),
          of_temporary{detail::any_temporary<Targets, Weights> || detail::shows_temporary(given)} {}
};

template <class Targets, class Weights, class T = std::ranges::range_value_t<Weights>>
with_weights(const Targets& targets, const Weights&)
    -> with_weights<decltype(detail::as_targets<T>(targets)), T>;

namespace detail {

template <class T>
matrix_view<const T> as_column(std::span<const T> values) {
    return values.empty() ? matrix_view<const T>{} : matrix_view{values.data(), values.size(), 1};
}

template <class T, class Targets>
auto as_head_rows(const Targets& targets, const row_info<T>& info) {
    refuse_lengths(info);
    return head_rows<T, decltype(as_targets<T>(targets))>{as_targets<T>(targets),
                                                          {as_column(info.weights)}};
}

template <class T, class View>
auto as_head_rows(const with_weights<View, T>& given, const row_info<T>& info) {
    refuse_lengths(info);
    return head_rows<T, View, 2>{given.targets,
                                 {as_column(info.weights), as_column(given.weights)}};
}

/// A vector is one row. For an output of one column, it is the target of each row instead, and so
/// is a named column in a batch of several rows.
template <class T, class Targets, std::size_t Weights>
void stand_upright([[maybe_unused]] head_rows<T, Targets, Weights>& rows,
                   [[maybe_unused]] shape output) {
    [[maybe_unused]] const auto upright = [](auto array) {
        return array.rows() == 1 ? decltype(array){array.data(), array.columns(), 1} : array;
    };
    if constexpr (std::same_as<Targets, matrix_view<const T>>) {
        if (output.columns == 1) rows.targets = upright(rows.targets);
    } else if constexpr (std::same_as<Targets, named_columns<T>>) {
        if (output.rows != 1) rows.targets = rows.targets.changed(upright);
    }
}

/// The same rows, with `change(array)` for each view or sparse view in them.
template <class T, class Targets, std::size_t Weights>
auto with_arrays(head_rows<T, Targets, Weights> rows, const auto& change) {
    for (auto& weights : rows.weights)
        if (weights.columns() > 0) weights = change(weights);
    if constexpr (is_label_blocks<Targets>)
        return rows.with(in_blocks{change(rows.targets.labels), rows.targets.sizes});
    else if constexpr (std::same_as<Targets, no_targets>)
        return rows;
    else if constexpr (std::same_as<Targets, named_columns<T>>)
        return rows.with(rows.targets.changed(change));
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

/// With a `step` of 0, the first weights are those of all the rows.
template <class T, class Targets, std::size_t Weights>
auto weight_tree(const head_rows<T, Targets, Weights>& rows, std::size_t step = 1) {
    const auto given = std::apply(
        [step](auto... column) { return (row_weights<T>{{}, column.data(), step} * ...); },
        rows.weights);
    if constexpr (requires { requires std::signed_integral<typename Targets::value_type>; })
        return where(column_of(rows.targets, 0) < expr::zero, expr::zero, given);
    else
        return given;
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
