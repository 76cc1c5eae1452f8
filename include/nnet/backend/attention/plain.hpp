// Attention in its plain form: one head's weights are written out for a band of rows, and then
// multiplied. The reference and CUDA backends work so.
//
// The weights have a column for each slot of the cache, the oldest first, and then for each frame.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/backend/attention/task.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/expr/scalar_lanes.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// One head's keys or values, as the rows of a band see them.
template <class T>
struct band_keys {
    key_store<T> store;
    std::size_t first_row = 0;
    std::size_t column = 0; ///< Of the head.

    [[nodiscard]] NNET_KERNEL_INLINE frame_place place_of(std::size_t row) const {
        return store.positions.place_of(first_row + row);
    }

    /// The position that column 0 of the weights stands for.
    [[nodiscard]] NNET_KERNEL_INLINE int origin(frame_place now) const {
        return store.positions.before(now.stream) - store.depth;
    }

    /// Null if the frame does not see it.
    [[nodiscard]] NNET_KERNEL_INLINE const T* seen(frame_place now, int position) const {
        const position_range range = store.seen_from(now);
        if (position < range.first || position >= range.end) return nullptr;
        const T* const found = store.at(now.stream, store.positions.before(now.stream), position);
        return found == nullptr ? nullptr : found + column;
    }
};

/// The dot product of each row of `vectors` with each key, times `scale`.
template <class T>
struct key_dots : expr::operand<key_dots<T>> {
    static constexpr unsigned features = feature::by_column;
    band_keys<T> keys;
    matrix_view<const T> vectors;
    double scale = 1;
    double hidden = 0; ///< For a key that the row does not see.

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        const frame_place now = keys.place_of(row);
        const T* const key = keys.seen(now, keys.origin(now) + static_cast<int>(column));
        if (key == nullptr) return static_cast<T>(hidden);
        return scalar_lanes<T>{}.dots(&vectors(row, 0), key, 1, vectors.columns()) *
               static_cast<T>(scale);
    }
};

/// What dropout multiplies each weight by.
template <class T>
struct dropout_factors : expr::operand<dropout_factors<T>> {
    static constexpr unsigned features = feature::by_column;
    band_keys<T> keys;
    weight_dropout dropout;
    std::size_t head = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        const frame_place now = keys.place_of(row);
        return dropout.factor(scalar_lanes<T>{static_cast<std::size_t>(now.frame)}, now.stream,
                              head, keys.origin(now) + static_cast<int>(column));
    }
};

/// For each row of the band, the sum of the keys that it sees, times their weights.
template <class T>
struct weighted_keys : expr::operand<weighted_keys<T>> {
    static constexpr unsigned features = feature::by_column;
    band_keys<T> keys;
    matrix_view<const T> weights;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const frame_place now = keys.place_of(here.row);
        const position_range range = keys.store.seen_from(now);
        const T* const own = &weights(here.row, 0);
        auto sum = Lanes::broadcast(0);
        for (int position = range.first; position < range.end; ++position)
            if (const T* const key = keys.seen(now, position))
                sum = Lanes::apply(op::add{}, sum,
                                   Lanes::apply(op::multiply{},
                                                Lanes::broadcast(own[position - keys.origin(now)]),
                                                here.lanes.load(key)));
        return sum;
    }
};

/// The reverse: for each frame of the batch, the sum of the band's `vectors` that see it.
template <class T>
struct weighted_queries : expr::operand<weighted_queries<T>> {
    static constexpr unsigned features = feature::by_column;
    band_keys<T> keys;
    matrix_view<const T> weights;
    matrix_view<const T> vectors;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const stream_positions<T>& all = keys.store.positions;
        const frame_place key = all.place_of(here.row);
        const int column = keys.store.depth + key.frame;
        // The rows of the key's stream that lie in the band.
        std::size_t first = all.row_of(0, key.stream);
        if (first < keys.first_row)
            first +=
                (keys.first_row - first + all.frame_step - 1) / all.frame_step * all.frame_step;
        const std::size_t end = all.row_of(key.length, key.stream);
        auto sum = Lanes::broadcast(0);
        for (std::size_t row = first - keys.first_row;
             row < weights.rows() && keys.first_row + row < end; row += all.frame_step)
            if (keys.seen(keys.place_of(row), all.of(key)) != nullptr)
                sum = Lanes::apply(
                    op::add{}, sum,
                    Lanes::apply(op::multiply{},
                                 Lanes::broadcast(weights(row, static_cast<std::size_t>(column))),
                                 here.lanes.load(&vectors(row, 0))));
        return sum;
    }
};

template <class Kernels>
struct attender {
    using scalar = typename Kernels::scalar;
    using view = matrix_view<scalar>;

    static std::size_t room(const attention_shape& /*all*/, std::size_t rows,
                            std::size_t /*threads*/) {
        return 2 * band_size(rows);
    }

    static void forward(Kernels& kernels, const attention_task<scalar>& task,
                        const attention_results<scalar>& results) {
        for_each_band(kernels, task, [&](const band& now) {
            now.weigh(results.levels);
            now.drop(now.weights);
            now.mix(now.values(), now.weights, now.of(results.mixed));
        });
    }

    static void backward(Kernels& kernels, const attention_task<scalar>& task,
                         const attention_results<const scalar>& /*results*/,
                         const attention_gradients<scalar>& gradients) {
        for_each_band(kernels, task, [&](const band& now) {
            const view weights = now.weights;
            const view slopes{weights.data() + weights.size(), weights.rows(), weights.columns()};
            const auto dy = now.of(gradients.mixed);
            now.weigh({});
            kernels.map(slopes.shape(), assign(slopes, key_dots<scalar>{{}, now.values(), dy}));
            now.drop(slopes);
            kernels.map(slopes.shape(), assign(slopes, weights * task.scale *
                                                           (slopes - row_sum(weights * slopes))));
            now.drop(weights);
            now.mix(now.keys(), slopes, now.of(gradients.queries));
            now.unmix(now.keys(), slopes, now.of(task.queries), gradients.keys);
            now.unmix(now.values(), weights, dy, gradients.keys);
        });
    }

private:
    /// The weights of a band: some 8 million, and at least those of one row.
    static std::size_t band_size(std::size_t rows) {
        return std::max(std::min(rows * rows, std::size_t{1} << 23U), rows + max_cached_frames);
    }

    struct band {
        Kernels* kernels;
        const attention_task<scalar>* task;
        std::size_t head;
        std::size_t first_row;
        view weights;

        [[nodiscard]] band_keys<scalar> keys() const {
            return {task->keys, first_row, task->key_column(head)};
        }
        [[nodiscard]] band_keys<scalar> values() const {
            return {task->keys, first_row, task->value_column(head)};
        }

        /// Its own part of a matrix like the queries.
        template <class T>
        [[nodiscard]] matrix_view<T> of(matrix_view<T> all) const {
            return all.slice_rows(first_row, weights.rows())
                .slice_columns(task->query_column(head), task->head_width);
        }

        /// A row's level is its largest score.
        void weigh(view levels) const {
            constexpr auto top = expr::row_variable<0>;
            if (levels.size() > 0)
                levels = levels.slice_rows(first_row, weights.rows()).slice_columns(head, 1);
            kernels->map(
                weights.shape(),
                assign(weights,
                       key_dots<scalar>{{}, keys(), of(task->queries), task->scale, hidden_score}));
            if (levels.size() > 0)
                kernels->map(weights.shape(), assign(per_row(levels), row_max(weights)));
            kernels->map(
                weights.shape(),
                expr::program(assign(top, max(row_max(weights), least_score)),
                              assign(weights, exp(weights - top)),
                              assign(weights, weights / max(row_sum(weights), expr::one))));
        }

        void drop(view all) const {
            if (task->dropout.rate > 0)
                kernels->map(all.shape(), assign(all, all * dropout_factors<scalar>{
                                                                {}, keys(), task->dropout, head}));
        }

        void mix(const band_keys<scalar>& side, view factors, view to) const {
            kernels->map(to.shape(), assign(to, weighted_keys<scalar>{{}, side, factors}));
        }

        void unmix(const band_keys<scalar>& side, view factors, matrix_view<const scalar> vectors,
                   view all) const {
            const view to = all.slice_columns(side.column, task->head_width);
            kernels->map(to.shape(),
                         add_to(to, weighted_queries<scalar>{{}, side, factors, vectors}));
        }
    };

    static void for_each_band(Kernels& kernels, const attention_task<scalar>& task,
                              const auto& visit) {
        const std::size_t rows = task.queries.rows();
        const int keys = task.keys.depth + task.keys.positions.grid.frames;
        const auto columns = static_cast<std::size_t>(keys);
        const std::size_t height = band_size(rows) / columns;
        for (std::size_t head = 0; head < task.heads; ++head)
            for (std::size_t first = 0; first < rows; first += height)
                visit(band{&kernels,
                           &task,
                           head,
                           first,
                           {task.room, std::min(height, rows - first), columns}});
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
