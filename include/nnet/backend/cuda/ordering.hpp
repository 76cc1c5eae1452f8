// Works out which commands of a list must wait for which, from the memory that they use.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "nnet/backend/cuda/footprint.hpp"

namespace nnet::detail::gpu {

/// For each of `count` commands, the earlier ones that it waits for directly. One more entry lists
/// those that nothing waits for. A wait that others imply is left out, as each costs time.
inline std::vector<std::vector<std::size_t>> waits_of(std::span<const access> accesses,
                                                      std::size_t count) {
    std::vector follows(count + 1, std::vector<bool>(count));
    follows.back().flip();
    for (const access& later : accesses)
        for (const access& earlier : accesses)
            if (earlier.command < later.command && later.conflicts_with(earlier))
                follows[later.command][earlier.command] = true;

    std::vector<std::vector<std::size_t>> waits(count + 1);
    for (std::size_t later = 0; later <= count; ++later) {
        std::vector<bool> implied(later);
        for (std::size_t earlier = later; earlier-- > 0;) {
            if (!implied[earlier] && !follows[later][earlier]) continue;
            if (!implied[earlier]) waits[later].push_back(earlier);
            for (const std::size_t before : waits[earlier]) implied[before] = true;
        }
    }
    return waits;
}

/// True if the waits that were made for `old` serve `now` too: it has no new conflict.
inline bool keeps_order(std::span<const access> old, std::span<const access> now) {
    if (old.size() != now.size()) return false;
    for (std::size_t i = 0; i < now.size(); ++i) {
        if (now[i] == old[i]) continue;
        if (now[i].command != old[i].command) return false;
        for (std::size_t j = 0; j < now.size(); ++j)
            if (now[i].conflicts_with(now[j]) && !old[i].conflicts_with(old[j])) return false;
    }
    return true;
}

} // namespace nnet::detail::gpu
