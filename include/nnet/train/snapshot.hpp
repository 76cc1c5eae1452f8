// A copy in memory of all that training has changed, to go back to.
#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"

#include "nnet/network/tensor_set.hpp"
#include "nnet/train/course.hpp"
#include "nnet/train/whole_tensors.hpp"

namespace nnet {
namespace detail {

/// Throws `non_finite_error` rather than keep what nobody would want back.
template <class Training>
learned<typename Training::scalar> capture(Training& state) {
    state.prepare();
    state.collect();
    state.check_parameters();
    learned<typename Training::scalar> copy{
        state.model->parameters().flat(), {}, state.memory.steps};
    for (std::size_t index = 0; const auto& tensors : state.memory.state) {
        if (!std::isfinite(norm_of(state.main.runner.memory, tensors)))
            if (const std::string found = first_non_finite(tensors); !found.empty())
                fail<non_finite_error>("after step ", state.course.steps,
                                       ", in the optimiser's state of ", found);
        copy.state.at(index++) = flat_values(tensors);
    }
    if (state.memory.further) copy.further = state.memory.further->values();
    return copy;
}

/// State that the optimiser has come to need since the copy starts at zero.
template <class Training>
void put_back(Training& state, const learned<typename Training::scalar>& copy) {
    state.prepare();
    state.model->parameters().set_flat(copy.parameters);
    state.memory.steps = copy.layer_steps;
    if (state.memory.further) state.memory.further->set_values(copy.further);
    for (std::size_t index = 0; auto& tensors : state.memory.state) {
        if (const auto& values = copy.state.at(index++); values.empty())
            scale(state.main.runner.memory, tensors, 0);
        else
            set_flat_values(tensors, values);
    }
}

/// Of a trainer, all but the model's settings and the optimiser's options.
template <class Training>
struct progress_copy {
    learned<typename Training::scalar> now;
    learned<typename Training::scalar> best;
    detail::course course;
    typename Training::statistics_list statistics;
};

template <class Training>
progress_copy<Training> copy_progress(Training& state) {
    auto now = capture(state);
    return {std::move(now), state.best, state.course, state.statistics};
}

template <class Training>
void check_at_rest(Training& state) {
    if (state.in_epoch)
        fail("trainer: a callback cannot restore, rewind or distribute it; stop() the epoch first");
    state.prepare();
}

template <class Training>
void restore_progress(Training& state, const progress_copy<Training>& copy) {
    state.forget_sums();
    put_back(state, copy.now);
    state.best = copy.best;
    state.course = copy.course;
    state.statistics = copy.statistics;
}

} // namespace detail

/// The model, the optimiser with its state, and the trainer's place in its schedule and its data.
template <class Trainer>
class snapshot {
    using training = std::remove_reference_t<decltype(detail::inside(std::declval<Trainer&>()))>;
    using model_type = typename training::model_type;

public:
    /// Throws `non_finite_error` if a parameter is infinite or NaN.
    explicit snapshot(Trainer& trainer)
        : progress_{detail::copy_progress(detail::inside(trainer))},
          layout_{detail::inside(trainer).memory.layout},
          settings_{detail::inside(*detail::inside(trainer).model)},
          optimiser_{trainer.optimiser()} {}

    [[nodiscard]] std::size_t steps() const { return progress_.course.steps; }

    /// Rolls the trainer and its model back. Training then goes on as it did from here.
    void restore(Trainer& trainer) const {
        training& state = detail::inside(trainer);
        detail::check_at_rest(state);
        detail::check_same_layout(state.memory.layout, layout_, "snapshot");
        state.optimiser = optimiser_;
        detail::inside(*state.model) = settings_;
        detail::restore_progress(state, progress_);
    }

private:
    detail::progress_copy<training> progress_;
    detail::shared_layout layout_;
    std::remove_reference_t<decltype(detail::inside(std::declval<model_type&>()))> settings_;
    decltype(training::optimiser) optimiser_;
};

} // namespace nnet
