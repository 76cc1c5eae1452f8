// The statements that extend one head's verdict on a step to all the heads.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

#include "nnet/backend/cuda/totals.hpp"
#include "nnet/expr/scalar_lanes.hpp"

namespace nnet::detail::gpu {

/// Before the verdict: spoils the first head's sums if another head's are not finite.
struct veto {
    static constexpr unsigned features = feature::none;

    const tally_record* step;
    tally_record* first;

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<float>>& /*here*/) const {
        for (const double sum : step->sums)
            if (!std::isfinite(sum)) first->sums[0] = std::numeric_limits<double>::quiet_NaN();
    }
};

/// After it: moves another head's sums to the running ones, if the step was accepted.
struct follow_verdict {
    static constexpr unsigned features = feature::none;

    tally_record* step;
    tally_record* running;
    const tally_record* first_running;

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<float>>& /*here*/) const {
        for (std::size_t i = 0; i < tally_count && first_running->halted == 0; ++i)
            running->sums[i] += step->sums[i];
        *step = {};
    }
};

} // namespace nnet::detail::gpu
