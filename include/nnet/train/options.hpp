// How a trainer cuts its data into steps, and shares them among threads.
#pragma once

#include <cstddef>

#include <limits>

#include "nnet/core/error.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {

struct trainer_options {
    /// The rows, or the `sequences`, that go through the network together.
    std::size_t batch = 128;
    /// Above 1, a CPU trainer starts a pool of its own. Otherwise it uses the model's, if any.
    std::size_t threads = 1;
    /// Whether each thread of an epoch takes steps of its own on the one model, with no lock.
    /// Otherwise they share each step, and their number does not change a bit of the result.
    bool hogwild = false;
    /// Whether each epoch takes the rows in a new order, fixed by the model's seed.
    bool shuffle = true;
    /// The batches of one step. They act as one large batch, in the memory of a small one.
    std::size_t accumulate = 1;
    /// Above 0, a longer gradient is shortened to this norm, taken over all the parameters.
    float clip_norm = 0;
    /// Above 0, the statistics also give the loss of each stretch of at least this many rows.
    std::size_t stretch = 0;

    /// The rows of each step of an epoch, and the most that `step` takes.
    [[nodiscard]] std::size_t step_rows() const { return batch * accumulate; }
};

namespace detail {

inline trainer_options checked(const trainer_options& options) {
    if (options.batch == 0) fail("trainer: expected a batch of at least 1 row, found 0");
    if (options.threads == 0) fail("trainer: expected at least 1 thread, found 0");
    if (options.accumulate == 0) fail("trainer: expected to accumulate at least 1 batch, found 0");
    if (options.accumulate > std::numeric_limits<std::size_t>::max() / options.batch)
        fail("trainer: ", options.accumulate, " batches of ", options.batch, " rows are too many");
    check_not_negative("trainer", "clip_norm", options.clip_norm);
    return options;
}

} // namespace detail
} // namespace nnet
