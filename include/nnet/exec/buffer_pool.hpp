// Shares buffers between matrices that are never live at the same time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/exec/liveness.hpp"

namespace nnet::detail {

/// Matrices come in the order in which they are first written. Each starts at the start of its
/// buffer, so two of them overlap wholly or not at all.
class buffer_pool {
public:
    /// Returns the number of the smallest free buffer that is large enough, or else of the largest,
    /// which grows, or else of a new one.
    std::size_t take(std::size_t size, const live_range& live) {
        std::erase_if(reusable_, [this](std::size_t buffer) {
            return busy_until_[buffer] == live_range::for_ever;
        });
        std::size_t best = no_index;
        for (const std::size_t buffer : reusable_) {
            if (busy_until_[buffer] >= live.first) continue;
            if (best == no_index ||
                (sizes_[best] < size ? sizes_[buffer] > sizes_[best]
                                     : sizes_[buffer] >= size && sizes_[buffer] < sizes_[best]))
                best = buffer;
        }
        if (best == no_index) {
            reusable_.push_back(best = sizes_.size());
            sizes_.push_back(0);
            busy_until_.push_back(0);
        }
        return take_over(best, size, live);
    }

    /// Hands a buffer on to the matrix that is computed in place of the one there.
    std::size_t take_over(std::size_t buffer, std::size_t size, const live_range& live) {
        sizes_[buffer] = std::max(sizes_[buffer], size);
        busy_until_[buffer] = live.last;
        return buffer;
    }

    /// Where each buffer starts if the first starts at `start`, and then where the last one ends.
    [[nodiscard]] std::vector<std::size_t> offsets(std::size_t start) const {
        std::vector<std::size_t> all{start};
        for (const std::size_t size : sizes_) all.push_back(checked_sum(all.back(), size));
        return all;
    }

private:
    std::vector<std::size_t> sizes_;
    std::vector<std::size_t> busy_until_;
    std::vector<std::size_t> reusable_; ///< The buffers that nothing keeps to the end.
};

} // namespace nnet::detail
