// Asks for memory while a tile kernel is busy, so that packing and epilogues find it in the cache.
//
// Both walk down the rows of large matrices, which the processor's own prefetching does not follow.
// Requests must trickle out: a burst of them stalls just as the loads would.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail::inline NNET_ISA {

/// Pieces of memory at equal distances, which a kernel can ask for with no bookkeeping.
struct prefetch_run {
    static constexpr std::size_t line = cache_line / sizeof(float);
    static constexpr std::size_t piece = std::max(panel_width, line);

    const float* next = nullptr;
    std::size_t step = 0;
    std::size_t count = 0;

    /// If a piece straddles lines, its first has come with the piece before.
    NNET_ALWAYS_INLINE void fetch() {
        NNET_UNROLL(4)
        for (std::size_t end = line; end <= piece; end += line) NNET_PREFETCH(next + end - 1, 2);
        next += step;
    }
};

/// A few rectangles of memory, which `take` hands out in runs, the last rectangle first.
class prefetch_list {
public:
    static constexpr std::size_t capacity = 5;

    void clear() { count_ = 0; }

    /// Its runs go along its rows, or down them if it is only a piece wide.
    void add(matrix_view<const float> all) {
        if (all.size() == 0) return;
        const std::size_t across = divide_up(all.columns(), prefetch_run::piece);
        if (across == 1)
            regions_[count_++] = {{all.data(), all.stride(), all.rows()}, 1, 0};
        else
            regions_[count_++] = {
                {all.data(), prefetch_run::piece, across}, all.rows(), all.stride()};
    }

    /// Adds the rows that fall to one of so many shares.
    void add(matrix_view<const float> all, std::size_t share, std::size_t shares) {
        if (all.size() == 0) return;
        const std::size_t rows = divide_up(all.rows(), shares);
        if (const std::size_t first = share * rows; first < all.rows())
            add({&all(first, 0), std::min(rows, all.rows() - first), all.columns(), all.stride()});
    }

    /// A run of 1 to `most` pieces. When none are left, it asks for `idle` again and again.
    NNET_ALWAYS_INLINE prefetch_run take(std::size_t most, const float* idle) {
        if (count_ == 0) return {idle, 0, most};
        region& now = regions_[count_ - 1];
        const prefetch_run run{now.run.next + now.done * now.run.step, now.run.step,
                               std::min(most, now.run.count - now.done)};
        now.done += run.count;
        if (now.done < now.run.count) return run;
        now.done = 0;
        now.run.next += now.between;
        if (--now.runs == 0) --count_;
        return run;
    }

private:
    struct region {
        prefetch_run run;
        std::size_t runs;
        std::size_t between;
        std::size_t done = 0; ///< Of that run.
    };

    std::array<region, capacity> regions_{};
    std::size_t count_ = 0;
};

} // namespace nnet::detail::inline NNET_ISA
