// Leaves that know a batch's rows as frames of streams: row t S + s is frame t of stream s.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// Kernels read lengths as floats, and divide rows in 32 bits.
inline constexpr std::size_t max_frames = std::size_t{1} << 24U;

/// Of one stream, in a key-value cache.
inline constexpr std::size_t max_cached_frames = std::size_t{1} << 17U;

struct frame_place {
    int frame;
    int length; ///< Of its stream. Frames from there on are padding.
    std::size_t stream;
};

template <class T>
struct frame_grid {
    const T* lengths = nullptr; ///< Null if there is no padding.
    std::uint32_t streams = 1;
    int frames = 0;

    [[nodiscard]] NNET_KERNEL_INLINE frame_place place_of(std::size_t row) const {
        const auto index = static_cast<std::uint32_t>(row);
        const std::uint32_t frame = index < streams ? 0 : index / streams;
        const std::uint32_t stream = index - frame * streams;
        return {static_cast<int>(frame),
                lengths == nullptr ? frames : static_cast<int>(lengths[stream]), stream};
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t row_of(int frame, std::size_t stream) const {
        return static_cast<std::size_t>(frame) * streams + stream;
    }
};

/// For each row, how many frames its stream has left, this one included. The rows start at `first`.
template <class T>
struct frames_left : expr::operand<frames_left<T>> {
    static constexpr unsigned features = feature::none;
    frame_grid<T> grid;
    std::int64_t first = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const frame_place now = grid.place_of(here.row);
        return Lanes::broadcast(now.length - now.frame - static_cast<int>(first));
    }
};

/// 1 in each row that is no padding, and else 0. Each frame has so many `rows`.
template <class T>
struct live_rows : expr::operand<live_rows<T>> {
    static constexpr unsigned features = feature::none;
    frame_grid<T> grid;
    divisor rows;

    [[nodiscard]] NNET_KERNEL_INLINE bool has(std::size_t row) const {
        if (grid.lengths == nullptr) return true;
        const frame_place now = grid.place_of(rows.quotient(row));
        return now.frame < now.length;
    }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(has(here.row) ? 1.0F : 0.0F);
    }
};

/// The last `depth` frames that each stream had before this chunk. A stream's row holds them as a
/// ring, with its frame n in slot n mod `depth`, and ends with the count of its frames. Once the
/// ring is full that count is kept below 2 `depth`. Without `rows`, every stream starts here.
template <class T>
struct frame_ring {
    matrix_view<T> rows;
    int depth = 0;
    int width = 0;

    [[nodiscard]] NNET_KERNEL_INLINE int count(std::size_t stream) const {
        return rows.data() == nullptr ? 0 : static_cast<int>(rows(stream, rows.columns() - 1));
    }

    [[nodiscard]] NNET_KERNEL_INLINE int count_after(std::size_t stream, int frames) const {
        const int all = count(stream) + frames;
        return all < depth ? all : depth + all % depth;
    }

    [[nodiscard]] NNET_KERNEL_INLINE T* slot(std::size_t stream, int frame) const {
        return &rows(stream,
                     static_cast<std::size_t>(frame % depth) * static_cast<std::size_t>(width));
    }
};

/// Which frame a splice reads, and what it finds beyond the ends of a stream.
struct frame_shift {
    int offset = 0;
    int repeats_ends = 0; ///< If 0, it finds zeros.
};

/// Each row's frame t + offset, and zeros in the padding.
template <class T>
struct shifted_frames : expr::operand<shifted_frames<T>> {
    static constexpr unsigned features = feature::by_column;
    frame_grid<T> grid;
    matrix_view<const T> chunk;
    frame_ring<T> past;
    frame_shift shift;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const T* const from = source(grid.place_of(here.row));
        return from == nullptr ? Lanes::broadcast(0) : here.lanes.load(from);
    }

    /// Null stands for zeros.
    [[nodiscard]] NNET_KERNEL_INLINE const T* source(frame_place now) const {
        if (now.frame >= now.length) return nullptr;
        const int before = past.count(now.stream);
        int frame = now.frame + shift.offset;
        if (frame >= now.length || frame < -before) {
            if (shift.repeats_ends == 0) return nullptr;
            frame = frame < 0 ? -before : now.length - 1;
        }
        return frame < 0 ? past.slot(now.stream, before + frame)
                         : &chunk(grid.row_of(frame, now.stream), 0);
    }
};

/// The reverse of `shifted_frames`: the sum of the rows of `slopes` that read this row.
template <class T>
struct unshifted_frames : expr::operand<unshifted_frames<T>> {
    static constexpr unsigned features = feature::by_column;
    frame_grid<T> grid;
    matrix_view<const T> slopes;
    const T* counts = nullptr; ///< Each stream's `frame_ring::count` before the chunk.
    frame_shift shift;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const frame_place now = grid.place_of(here.row);
        auto sum = Lanes::broadcast(0);
        if (now.frame >= now.length) return sum;
        const bool repeats = shift.repeats_ends != 0;
        const int reader = now.frame - shift.offset;
        const bool opens = repeats && now.frame == 0 && counts[now.stream] == 0;
        const bool closes = repeats && now.frame + 1 == now.length;
        const int last = closes || reader >= now.length ? now.length - 1 : reader;
        for (int frame = opens || reader < 0 ? 0 : reader; frame <= last; ++frame)
            sum = Lanes::apply(op::add{}, sum,
                               here.lanes.load(&slopes(grid.row_of(frame, now.stream), 0)));
        return sum;
    }
};

/// The statement that puts the last frames of each stream into its ring.
template <class T>
struct remember_frames {
    static constexpr unsigned features = feature::none;
    frame_grid<T> grid;
    matrix_view<const T> chunk;
    frame_ring<T> past;

    template <class Lanes>
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const frame_place now = grid.place_of(here.row);
        if (now.frame < now.length && now.frame + past.depth >= now.length)
            here.lanes.store(past.slot(now.stream, past.count(now.stream) + now.frame),
                             here.lanes.load(&chunk(here.row, 0)));
    }
};

/// For a row for each stream: the count of its ring after the chunk.
template <class T>
struct next_count : expr::operand<next_count<T>> {
    static constexpr unsigned features = feature::none;
    frame_grid<T> grid;
    frame_ring<T> past;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(past.count_after(here.row, grid.place_of(here.row).length));
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
