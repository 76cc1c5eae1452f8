// Copies of single rows of batches, which can be moved about and read as a batch again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "nnet/core/buffer.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/graph/graph.hpp"

namespace nnet::detail {

/// Its memory grows with the highest slot that is used, and is kept.
template <class T>
class row_store {
public:
    explicit row_store(std::size_t slots) : slots_{slots} {}

    /// Every batch must have the arrays of the first.
    void put(std::size_t slot, const graph& network, const auto& batch, std::size_t row) {
        std::size_t index = 0;
        static_cast<void>(batch.changed(network, [&](auto values, std::size_t /*site*/) {
            put(array_at(index++), slot, values, row);
            return values;
        }));
    }

    void copy(std::size_t slot, const row_store& from, std::size_t its_slot) {
        if (&from == this && slot == its_slot) return;
        for (std::size_t index = 0; index < from.arrays_.size(); ++index) {
            const array& source = from.arrays_[index];
            if (source.row_bytes > 0)
                put_dense(
                    array_at(index), slot,
                    std::span{source.dense}.subspan(its_slot * source.row_bytes, source.row_bytes));
            else
                put_sparse(array_at(index), slot, source.sparse[its_slot]);
        }
    }

    /// Fills a slot with zeros, in the arrays that `like` has.
    void clear(std::size_t slot, const row_store& like) {
        copy(slot, like, 0);
        for (array& each : arrays_) {
            if (each.row_bytes > 0)
                std::memset(&each.dense[slot * each.row_bytes], 0, each.row_bytes);
            else
                each.sparse[slot].clear();
        }
    }

    /// The first `count` slots, as a batch of the same form as `like`.
    template <class Batch>
    Batch read(const graph& network, const Batch& like, std::size_t count) {
        std::size_t index = 0;
        return like.changed(network, [&](auto values, std::size_t /*site*/) {
            return read(arrays_[index++], values, count);
        });
    }

private:
    struct array {
        std::size_t row_bytes = 0; ///< 0 for sparse rows.
        aligned_buffer<std::byte> dense = {};
        std::vector<std::vector<sparse_entry<T>>> sparse = {};
        sparse_matrix<T> joined = {};
    };

    array& array_at(std::size_t index) {
        if (arrays_.size() <= index) arrays_.resize(index + 1);
        return arrays_[index];
    }

    [[nodiscard]] std::size_t room_for(std::size_t slot) const {
        return std::min(slots_, 2 * slot + 1);
    }

    void put_dense(array& to, std::size_t slot, std::span<const std::byte> row) const {
        to.row_bytes = row.size();
        if (to.dense.size() <= slot * row.size()) {
            to.dense.reserve(room_for(slot) * row.size());
            to.dense.resize(room_for(slot) * row.size());
        }
        std::memcpy(&to.dense[slot * row.size()], row.data(), row.size());
    }

    void put_sparse(array& to, std::size_t slot, std::span<const sparse_entry<T>> row) const {
        if (to.sparse.size() <= slot) to.sparse.resize(room_for(slot));
        to.sparse[slot].assign(row.begin(), row.end());
    }

    template <class Element>
    void put(array& to, std::size_t slot, matrix_view<const Element> from, std::size_t row) const {
        put_dense(to, slot, std::as_bytes(from.row(row)));
    }

    void put(array& to, std::size_t slot, sparse_view<T> from, std::size_t row) const {
        put_sparse(to, slot, from.row(row));
    }

    template <class Element>
    static matrix_view<const Element> read(array& from, matrix_view<const Element> like,
                                           std::size_t count) {
        return {reinterpret_cast<const Element*>(from.dense.data()), count, like.columns()};
    }

    static sparse_view<T> read(array& from, sparse_view<T> /*like*/, std::size_t count) {
        from.joined.clear();
        for (std::size_t slot = 0; slot < count; ++slot) from.joined.add_row(from.sparse[slot]);
        return from.joined;
    }

    std::size_t slots_;
    std::vector<array> arrays_;
};

} // namespace nnet::detail
