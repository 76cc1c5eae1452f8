// Schedules, which give a factor for the optimiser's learning rate at each step.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "nnet/core/error.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {

enum class unit : std::uint8_t { steps, epochs };

/// What has been done before a step. A schedule is any function from this to a factor.
struct moment {
    std::size_t steps = 0;
    std::size_t epochs = 0;

    [[nodiscard]] std::size_t in(unit which) const { return which == unit::steps ? steps : epochs; }
};

struct constant_rate {
    double factor = 1;

    double operator()(moment /*now*/) const { return factor; }
};

/// `factor` to the power of the number of whole periods.
struct step_decay {
    std::size_t every = 1;
    double factor = 0.5;
    nnet::unit unit = nnet::unit::epochs;

    double operator()(moment now) const {
        if (every == 0) detail::fail("step_decay: expected a period of at least 1, found 0");
        detail::check_not_negative("step_decay", "factor", factor);
        const std::size_t periods = now.in(unit) / every;
        return std::pow(factor, static_cast<double>(periods));
    }
};

/// 1 / (1 + decay t), as in CSLM.
struct inverse_time_decay {
    double decay = 0;
    nnet::unit unit = nnet::unit::steps;

    double operator()(moment now) const {
        detail::check_not_negative("inverse_time_decay", "decay", decay);
        return 1 / (1 + decay * static_cast<double>(now.in(unit)));
    }
};

/// Rises to 1 in `warm_up` equal stairs, then falls along half a cosine wave, to stay at `floor`
/// from `length` on.
struct cosine_decay {
    std::size_t length = 0; ///< It includes the warm-up.
    std::size_t warm_up = 0;
    double floor = 0;
    nnet::unit unit = nnet::unit::steps;

    double operator()(moment now) const {
        if (length <= warm_up)
            detail::fail("cosine_decay: expected a length above the warm-up of ", warm_up,
                         ", found ", length);
        detail::check_not_negative("cosine_decay", "floor", floor);
        const std::size_t t = std::min(now.in(unit), length);
        if (t < warm_up) return static_cast<double>(t + 1) / static_cast<double>(warm_up);
        const double done =
            static_cast<double>(t - warm_up) / static_cast<double>(length - warm_up);
        return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * done)) / 2;
    }
};

} // namespace nnet
