// A batch of examples, and the buffers that gather one from scattered rows.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet::detail {

template <class T, class Targets>
struct batch {
    matrix_view<const T> input;
    Targets targets;
    row_info<T> info;

    [[nodiscard]] std::size_t rows() const { return input.rows(); }

    /// At most `count` rows, from `first` on.
    [[nodiscard]] batch slice(std::size_t first, std::size_t count) const {
        count = std::min(count, rows() - first);
        return {input.slice_rows(first, count),
                targets.slice_rows(first, count),
                {info.weights.empty() ? info.weights : info.weights.subspan(first, count)}};
    }
};

/// Keeps its memory from one batch to the next. What it returns is valid until the next call.
template <class T>
class batch_gatherer {
public:
    template <class Targets>
    auto operator()(const batch<T, Targets>& all, std::span<const std::size_t> rows) {
        row_info<T> info;
        if (const auto weights = all.info.weights; !weights.empty()) {
            const matrix_view<const T> column{weights.data(), weights.size(), 1};
            info.weights = {gather(column, rows, weights_).data(), rows.size()};
        }
        const auto targets = gather_targets(all.targets, rows);
        return batch<T, std::remove_const_t<decltype(targets)>>{gather(all.input, rows, input_),
                                                                targets, info};
    }

private:
    template <class From, class To>
    static matrix_view<const To> gather(matrix_view<From> from, std::span<const std::size_t> rows,
                                        aligned_buffer<To>& to) {
        const std::size_t columns = from.columns();
        to.resize(rows.size() * columns);
        for (std::size_t i = 0; i < rows.size(); ++i)
            copy_elements(matrix_view{&to[i * columns], 1, columns}, from.slice_rows(rows[i], 1));
        return {to.data(), rows.size(), columns};
    }

    template <std::integral Label>
    auto gather_targets(matrix_view<Label> labels, std::span<const std::size_t> rows) {
        return gather(labels, rows, labels_);
    }

    auto gather_targets(matrix_view<const T> dense, std::span<const std::size_t> rows) {
        return gather(dense, rows, dense_);
    }

    auto gather_targets(sparse_view<T> sparse, std::span<const std::size_t> rows) {
        sparse_.clear();
        for (const std::size_t row : rows) sparse_.add_row(sparse.row(row));
        return sparse_.view();
    }

    aligned_buffer<T> input_;
    aligned_buffer<T> weights_;
    aligned_buffer<T> dense_;
    aligned_buffer<std::int32_t> labels_;
    sparse_matrix<T> sparse_;
};

} // namespace nnet::detail
