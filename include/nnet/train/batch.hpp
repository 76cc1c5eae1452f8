// A batch of examples, and the buffers that gather one from shuffled rows.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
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

    /// The same rows, where the backend's kernels can read them.
    [[nodiscard]] batch received(auto& kernels) const {
        return {receive(kernels, input), receive(kernels, targets), receive(kernels, info)};
    }
};

/// Gathers each array where it lies, on the host or on the device. It keeps its memory from one
/// batch to the next, and what it returns is valid until the next call.
template <class Kernels, class T = typename Kernels::scalar>
class batch_gatherer {
public:
    /// Starts an epoch over so many rows, in the order that the key gives.
    void begin(std::size_t rows, random_key key) {
        rows_ = rows;
        key_ = key;
        order_.clear();
        ordered_on_device_ = false;
    }

    template <class Targets>
    auto operator()(Kernels& kernels, const batch<T, Targets>& all, std::size_t first,
                    std::size_t count) {
        const request wanted{&kernels, first, count};
        row_info<T> info;
        if (const auto weights = all.info.weights; !weights.empty()) {
            const matrix_view<const T> column{weights.data(), weights.size(), 1};
            info.weights = {gather(column, wanted, weights_).data(), count};
        }
        const auto targets = gather_targets(all.targets, wanted);
        return batch<T, std::remove_const_t<decltype(targets)>>{gather(all.input, wanted, input_),
                                                                targets, info};
    }

private:
    struct request {
        Kernels* kernels;
        std::size_t first;
        std::size_t count;
    };

    template <class Element>
    struct array {
        std::size_t number; ///< Within a batch.
        aligned_buffer<Element> values = {};
    };

    std::span<const std::size_t> host_order(const request& wanted) {
        if (order_.empty()) order_ = random_order(rows_, key_);
        return std::span{order_}.subspan(wanted.first, wanted.count);
    }

    template <class From, class To>
    matrix_view<const To> gather(matrix_view<From> from, const request& wanted, array<To>& to) {
        if constexpr (Kernels::is_device) {
            if (wanted.kernels->in_device_memory(from.data())) {
                if (!ordered_on_device_) device_.shuffle(wanted.kernels->where(), rows_, key_);
                ordered_on_device_ = true;
                return device_.template gather<To>(wanted.kernels->stream(), from, wanted.first,
                                                   wanted.count, to.number);
            }
        }
        to.values.resize(wanted.count * from.columns());
        const matrix_view rows{to.values.data(), wanted.count, from.columns()};
        for (std::size_t i = 0; const std::size_t row : host_order(wanted))
            copy_elements(rows.slice_rows(i++, 1), from.slice_rows(row, 1));
        return rows;
    }

    template <std::integral Label>
    auto gather_targets(matrix_view<Label> labels, const request& wanted) {
        return gather(labels, wanted, labels_);
    }

    auto gather_targets(matrix_view<const T> dense, const request& wanted) {
        return gather(dense, wanted, dense_);
    }

    auto gather_targets(sparse_view<T> sparse, const request& wanted) {
        sparse_.clear();
        for (const std::size_t row : host_order(wanted)) sparse_.add_row(sparse.row(row));
        return sparse_.view();
    }

    std::size_t rows_ = 0;
    random_key key_;
    std::vector<std::size_t> order_;
    typename Kernels::gatherer device_;
    bool ordered_on_device_ = false;
    array<T> input_{0};
    array<T> weights_{1};
    array<T> dense_{2};
    array<std::int32_t> labels_{2};
    sparse_matrix<T> sparse_;
};

} // namespace nnet::detail
