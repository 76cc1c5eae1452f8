// The `scatter` primitive: a merge sort of the ids' places, and then a thread for each column of
// each distinct id. With no atomics, a rerun gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "nnet/backend/cuda/map_kernels.hpp"
#include "nnet/backend/cuda/memory.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/table.hpp"

namespace nnet::detail::gpu {

using thread_cursor = cursor<scalar_lanes<float>>;

struct make_key {
    static constexpr unsigned features = feature::none;

    matrix_view<const float> ids;
    std::size_t table_rows;
    place_keys form;
    std::uint64_t* keys;

    NNET_KERNEL_INLINE void operator()(const thread_cursor& here) const {
        const std::size_t position = here.lanes.column;
        keys[here.row * ids.columns() + position] =
            form.key(row_of(ids(here.row, position), table_rows), here.row, position);
    }
};

/// Merges `ways` sorted runs at a time. As all keys differ, a key's new index is the number of
/// smaller keys in those runs, so no thread waits for another.
struct merge_runs {
    static constexpr unsigned features = feature::none;
    static constexpr std::size_t ways = 32;

    const std::uint64_t* from;
    std::uint64_t* to;
    std::size_t count;
    std::size_t run;

    NNET_KERNEL_INLINE void operator()(const thread_cursor& here) const {
        const std::uint64_t key = from[here.lanes.column];
        const std::size_t first = here.lanes.column & ~(run * ways - 1); // both are powers of 2
        std::size_t index = first;
        for (std::size_t begin = first; begin < first + run * ways && begin < count; begin += run)
            index += smaller(from + begin, count - begin < run ? count - begin : run, key);
        to[index] = key;
    }

    NNET_KERNEL_INLINE static std::size_t smaller(const std::uint64_t* keys, std::size_t size,
                                                  std::uint64_t key) {
        std::size_t low = 0;
        while (low < size) {
            const std::size_t middle = (low + size) / 2;
            if (keys[middle] < key)
                low = middle + 1;
            else
                size = middle;
        }
        return low;
    }
};

template <class Term, class Epilogue>
struct finish_rows {
    static constexpr unsigned features = feature::none;

    pack<place_keys, Term, Epilogue> parts;

    NNET_KERNEL_INLINE void operator()(const thread_cursor& here) const {
        if (at<0>(parts).starts_row(here.row))
            at<0>(parts).finish_row(here.row, here.lanes, at<1>(parts), at<2>(parts));
    }
};

inline place_keys sort_places(queue& stream, scratch_buffer& scratch, matrix_view<const float> ids,
                              std::size_t table_rows) {
    const std::size_t count = ids.size();
    auto* keys = scratch.get<std::uint64_t>(stream.where(), 2 * count);
    auto* spare = keys + count;
    const place_keys form = place_keys::for_ids(ids.shape());
    launch_map(stream, {}, ids.shape(), make_key{ids, table_rows, form, keys});
    for (std::size_t run = 1; run < count; run *= merge_runs::ways) {
        launch_map(stream, {}, {1, count}, merge_runs{keys, spare, count, run});
        std::swap(keys, spare);
    }
    return {keys, count, form.position_bits};
}

} // namespace nnet::detail::gpu
