// How far training has come. With the model and the optimiser's state, it decides all later steps.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace nnet::detail {

/// Within an epoch. All is 0 between epochs.
struct position {
    std::size_t batches = 0; ///< The steps that this epoch has taken.
    std::size_t rows = 0;
    // What those steps were made of, which a run must keep if it goes on from here.
    std::size_t step_rows = 0;
    std::size_t source_rows = 0;
    std::size_t buffer = 0; ///< Of a stream, whose `source_rows` are only a guess.
    std::size_t processes = 0;
    bool shuffled = false;
};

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

struct course {
    std::size_t steps = 0;
    std::size_t epochs = 0; ///< Those that are complete.
    std::size_t rows_in_stretch = 0;
    std::size_t settled_fits = 0; ///< The number of the last `fit` that its rules ended, from 1.
    detail::position position = {};
    detail::review review = {};
};

/// All that steps change, on the host, in the order of `tensor_set::flat`.
template <class T>
struct learned {
    std::vector<T> parameters;
    std::array<std::vector<T>, 2> state;  ///< The optimiser's. Those that it lacks are empty.
    std::vector<std::size_t> layer_steps; ///< Empty if this holds nothing.
    std::vector<T> further = {};          ///< The optimiser's `further_state`, if it has one.
};

} // namespace nnet::detail
