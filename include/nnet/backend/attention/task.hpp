// What a backend is asked for when a network attends.
//
// Queries, keys and values have a row for each frame of each stream, with their heads side by side.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/positions.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// A hidden key's score, and a number that lies between that and all real ones. They are finite, so
/// that their difference is no NaN.
inline constexpr double hidden_score = -3e38;
inline constexpr double least_score = -1e38;

struct position_range {
    int first = 0;
    int end = 0;
};

/// The keys and values of each stream, by position. The state holds the last `depth` frames before
/// the chunk as a ring, with position p in slot p mod `depth`.
template <class T>
struct key_store {
    stream_positions<T> positions;
    matrix_view<const T> chunk; ///< All the keys of a frame, and then its values.
    matrix_view<const T> mask;  ///< A column, or nothing.
    int depth = 0;
    int slot_width = 0; ///< A slot is a row of `chunk`, and then any mask.
    int window = 0;
    int causal = 0;

    /// The positions that a frame may see, if they are not masked.
    [[nodiscard]] NNET_KERNEL_INLINE position_range seen_from(frame_place now) const {
        if (now.frame >= now.length) return {};
        const int own = positions.of(now);
        const int end = causal != 0 ? own + 1 : own - now.frame + now.length;
        if (window == 0) return {0, end};
        return {own < window ? 0 : own - window + 1, end < own + window ? end : own + window};
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t slot_of(int position) const {
        return static_cast<std::size_t>(position % depth) * static_cast<std::size_t>(slot_width);
    }

    /// Null if it is masked. The stream has so many frames `before` the chunk.
    [[nodiscard]] NNET_KERNEL_INLINE const T* at(std::size_t stream, int before,
                                                 int position) const {
        const bool has_mask = mask.data() != nullptr;
        if (position < before) {
            const T* const slot = &positions.state(stream, slot_of(position));
            return has_mask && slot[chunk.columns()] == 0 ? nullptr : slot;
        }
        const std::size_t row = positions.row_of(position - before, stream);
        return has_mask && mask(row, 0) == 0 ? nullptr : &chunk(row, 0);
    }
};

/// The statement that puts the last frames of each stream into its ring, from a column of each slot
/// on.
template <class T>
struct cache_frames {
    static constexpr unsigned features = feature::none;
    key_store<T> keys;
    matrix_view<const T> from;
    matrix_view<T> state;
    std::size_t column = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const frame_place now = keys.positions.place_of(here.row);
        if (now.frame < now.length && now.frame + keys.depth >= now.length)
            here.lanes.store(&state(now.stream, keys.slot_of(keys.positions.of(now)) + column),
                             here.lanes.load(&from(here.row, 0)));
    }
};

/// Dropout on the weights of attention.
struct weight_dropout {
    random_key key;
    double rate = 0;
    std::size_t first_stream = 0; ///< Places a part of a batch of images in that batch.

    /// The factor of one key's weight, for the frames that the lanes' columns number.
    template <class Lanes>
    [[nodiscard]] NNET_KERNEL_INLINE auto factor(const Lanes& frames, std::size_t stream,
                                                 std::size_t head, int position) const {
        const auto bits = frames.random_bits(
            key[first_stream + stream][head][static_cast<std::size_t>(position)]);
        return Lanes::apply(op::where{},
                            Lanes::apply(op::less{}, bits, Lanes::broadcast(rate * 0x1p24)),
                            Lanes::broadcast(0), Lanes::broadcast(1 / (1 - rate)));
    }
};

struct attention_shape {
    std::size_t heads = 1;
    std::size_t key_value_heads = 1;
    std::size_t head_width = 1;

    // The columns at which a head starts, among the queries or in a row of `key_store`.
    // clang-format off
    [[nodiscard]] std::size_t group() const                       { return heads / key_value_heads; }
    [[nodiscard]] std::size_t query_column(std::size_t head) const { return head * head_width; }
    [[nodiscard]] std::size_t key_column(std::size_t head) const   { return head / group() * head_width; }
    [[nodiscard]] std::size_t value_column(std::size_t head) const { return key_column(head) + key_value_heads * head_width; }
    // clang-format on
};

template <class T>
struct attention_task : attention_shape {
    matrix_view<const T> queries;
    key_store<T> keys;
    double scale = 1; ///< Of the scores.
    weight_dropout dropout;
    T* room = nullptr; ///< Aligned scratch memory, of the size that the attender has asked for.
};

template <class T>
struct attention_results {
    matrix_view<T> mixed; ///< The heads' outputs.
    /// A column for each head, which forward leaves for backward. It is above `least_score`, unless
    /// the frame sees no key.
    matrix_view<T> levels;
};

template <class T>
struct attention_gradients {
    matrix_view<const T> mixed;
    matrix_view<T> queries;
    matrix_view<T> keys; ///< As `key_store::chunk`. It starts as zeros.
};

/// For each backend, it has
///   room(shape, rows, threads)                      the scratch memory that a task needs;
///   forward(kernels, task, results)
///   backward(kernels, task, results, gradients)
template <class Kernels>
struct attender;

} // namespace nnet::detail
NNET_END_SHARED_CODE
