// Checks that targets fit an output: their sizes, and the range of their labels.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <utility>

#include "nnet/backend/ids.hpp"
#include "nnet/core/error.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet::detail {

/// A head's output, as far as its targets must fit it.
struct output_form {
    shape size;
    layer_sizes blocks = {}; ///< Those of a last `block_softmax`.

    bool one_distribution = false; ///< The last layer makes a whole row sum to 1.
    std::size_t pixels = 1;        ///< Of an image, each of which has a label of its own.
    bool per_sequence = false;

    /// What a row is for, in messages.
    [[nodiscard]] const char* each_row() const {
        return per_sequence ? "one for each sequence, as the head pools over time"
                            : "one for each example";
    }

    /// The block of one column of labels.
    template <class Label>
    [[nodiscard]] column_block block(const in_blocks<Label>& targets, std::size_t index) const {
        const layer_sizes sizes = targets.sizes.empty() ? blocks : targets.sizes;
        const std::size_t equal = size.columns / targets.labels.columns();
        if (sizes.empty()) return {index, index * equal, equal};
        return {index, sum_of(sizes.first(index)), sizes[index]};
    }
};

[[noreturn]] inline void refuse_for_image(const output_form& output) {
    fail("targets: the output is an image, so each row needs ", output.size.columns,
         " values, or a label for each of its ", output.pixels, " pixels");
}

template <std::integral Label>
void check_columns(matrix_view<const Label> /*labels*/, output_form output) {
    if (output.pixels > 1) refuse_for_image(output);
    if (output.size.columns == 1)
        fail("targets: a label picks one of several outputs, but there is only one; pass a matrix "
             "of one column instead");
}

template <class Label>
void check_columns(in_blocks<Label> targets, output_form output) {
    const std::size_t count = targets.labels.columns();
    const std::size_t width = output.size.columns;
    const layer_sizes sizes = targets.sizes.empty() ? output.blocks : targets.sizes;
    if (output.pixels > 1 && (count != output.pixels || !sizes.empty())) refuse_for_image(output);
    if (output.pixels > 1 && width == count)
        fail("targets: a label picks one of several channels, but the output has only one; pass a "
             "matrix of values instead");
    if (count > 1 && output.one_distribution && output.pixels == 1)
        fail("targets: found ", count,
             " columns of labels, but the last layer has one softmax over the whole row; use "
             "block_softmax");
    if (!output.blocks.empty() && !std::ranges::equal(sizes, output.blocks))
        fail("targets: their blocks are not those of the block_softmax");
    if (sizes.empty()) {
        if (count == 0 || width % count != 0 || width == count)
            fail("targets: ", count, " columns of labels do not cut the ", width,
                 " outputs into equal blocks of 2 or more; give the sizes with in_blocks");
    } else if (count != sizes.size()) {
        fail("targets: expected ", sizes.size(), " columns of labels, one for each block, found ",
             count);
    } else if (sum_of(sizes) != width || std::ranges::any_of(sizes, [=](std::size_t size) {
                   return size == 0 || size > width;
               })) {
        fail("targets: expected blocks, none of them empty, that add up to the ", width,
             " outputs");
    }
}

template <class T>
void check_columns(sparse_view<T> /*targets*/, output_form output) {
    if (output.pixels > 1) refuse_for_image(output);
}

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
            fail("weights: expected ", rows, ", ", output.each_row(), ", found ", weights.rows());
    if constexpr (std::same_as<Targets, named_columns<T>>) {
        for (const named_column<T>& column : given.targets.all())
            if (column.shape().rows != rows && column.shape().size() + rows > 0)
                fail("column \"", column.name.view(), "\": expected ", rows, " rows, ",
                     output.each_row(), ", found ", column.shape().rows);
    } else if constexpr (!std::same_as<Targets, no_targets>) {
        if (given.targets.rows() != rows)
            fail("targets: expected ", rows, " rows, ", output.each_row(), ", found ",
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
        if (output.pixels > 1)
            return visit(id_columns<typename decltype(labels)::value_type>{
                labels, output.size.columns / output.pixels});
        for (std::size_t k = 0; k < labels.columns(); ++k)
            visit(id_columns<typename decltype(labels)::value_type>{
                labels.slice_columns(k, 1), output.block(targets, k).count, id_use::label, k});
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

} // namespace nnet::detail
