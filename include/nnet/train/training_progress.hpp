// How far training has come. With the model and the optimiser's state, it decides all later steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnet/data/data_digest.hpp"

namespace nnet::detail {

/// Within an epoch. All is 0 between epochs.
struct position {
    std::size_t batches = 0; ///< The steps that this epoch has taken.
    std::size_t rows = 0;
    // What those steps were made of, which a run must keep if it goes on from here.
    std::size_t step_rows = 0;
    std::size_t source_rows = 0;
    std::size_t buffer = 0; ///< Of a stream, whose `source_rows` are 0 if it does not know them.
    std::size_t processes = 0;
    bool shuffled = false;
    std::uint64_t reductions = 0; ///< A hash of each head's, or 0 if it is not known.
    data_digest data = {};
    std::size_t chunk = 0; ///< The frames of each stream in a step, if sequences are cut.
};

/// For each process, the states that its streams carry into their next chunks.
template <class T>
using carried_states = std::vector<std::vector<T>>;

/// What validation has shown so far.
struct review {
    bool begun = false;
    double best_loss = 0;
    std::size_t best_epoch = 0;
    double rate_factor = 1;
    bool halving = false;
    bool finished = false; ///< The rules have ended training.
    bool paused = false;   ///< `fit` has run out of epochs, and the model is at its best.
};

struct training_progress {
    std::size_t steps = 0;
    std::size_t epochs = 0; ///< Those that are complete.
    std::size_t rows_in_stretch = 0;
    std::size_t settled_fits = 0; ///< The number of the last `fit` that its rules ended, from 1.
    std::size_t draws = 0; ///< The model's, with the one that this run has taken, or 0 before that.
    detail::position position = {};
    detail::review review = {};
};

} // namespace nnet::detail
