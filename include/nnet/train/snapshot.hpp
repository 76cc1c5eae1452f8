// A copy in memory of all that training has changed, to go back to.
#pragma once

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/exec/optimiser_memory.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/train/history.hpp"
#include "nnet/train/training.hpp"
#include "nnet/train/training_progress.hpp"

namespace nnet {
namespace detail {

/// Throws `non_finite_error` rather than keep what nobody would want back.
template <class Backend>
learned<typename Backend::scalar> capture(training<Backend>& state) {
    state.prepare();
    state.collect();
    state.check_parameters();
    return state.memory.copy_with(state.model.tensors());
}

template <class Backend>
void put_back(training<Backend>& state, const learned<typename Backend::scalar>& copy) {
    state.prepare();
    state.memory.put_back(copy, state.model.tensors());
    state.model_changes();
}

/// Of a trainer, all but the model's settings and the optimiser's options.
template <class Backend>
struct progress_copy {
    learned<typename Backend::scalar> now;
    learned<typename Backend::scalar> best;
    detail::training_progress progress;
    statistics_list statistics;
    carried_states<typename Backend::scalar> carried;
};

template <class Backend>
progress_copy<Backend> copy_progress(training<Backend>& state) {
    auto now = capture(state);
    state.mark_position();
    return {std::move(now), state.best, state.progress, state.statistics, state.carried};
}

template <class Backend>
void check_at_rest(training<Backend>& state) {
    if (state.in_epoch)
        fail("trainer: a callback cannot restore, rewind or distribute it; stop() the epoch first");
    state.prepare();
}

template <class Backend>
void restore_progress(training<Backend>& state, const progress_copy<Backend>& copy) {
    state.forget_sums();
    put_back(state, copy.now);
    state.best = copy.best;
    state.progress = copy.progress;
    state.statistics = copy.statistics;
    state.carried = copy.carried;
}

} // namespace detail

/// The model, the optimiser with its state, and the trainer's place in its schedule and its data.
template <class Trainer>
class snapshot {
    using model_type = typename Trainer::model_type;
    using backend_type = typename model_type::backend_type;

public:
    /// Throws `non_finite_error` if a parameter is infinite or NaN.
    explicit snapshot(Trainer& trainer)
        : progress_{detail::copy_progress(detail::inside(trainer))},
          graph_{detail::inside(trainer).memory.graph},
          settings_{detail::inside(model_of(trainer))}, optimiser_{trainer.optimiser()},
          history_{detail::inside(trainer).history} {}

    [[nodiscard]] std::size_t steps() const { return progress_.progress.steps; }

    /// Rolls the trainer and its model back. Training then goes on as it did from here.
    void restore(Trainer& trainer) const {
        detail::training<backend_type>& state = detail::inside(trainer);
        detail::check_at_rest(state);
        detail::check_same_graph(state.memory.graph, graph_, "snapshot");
        trainer.optimiser() = optimiser_;
        detail::inside(model_of(trainer)) = settings_;
        state.history = history_;
        detail::restore_progress(state, progress_);
    }

private:
    static model_type& model_of(Trainer& trainer) {
        return *static_cast<model_type*>(detail::inside(trainer).model.whole);
    }

    detail::progress_copy<backend_type> progress_;
    detail::shared_graph graph_;
    std::remove_reference_t<decltype(detail::inside(std::declval<model_type&>()))> settings_;
    std::remove_reference_t<decltype(std::declval<Trainer&>().optimiser())> optimiser_;
    detail::history history_;
};

} // namespace nnet
