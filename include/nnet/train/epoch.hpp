// An epoch, as a series of rounds. Between two rounds the model is at rest, and callbacks run.
//
// A round is one synchronous step; or many steps of Hogwild; or the steps that processes take
// alone before they average their models.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/random.hpp"
#include "nnet/data/source.hpp"
#include "nnet/train/any_source.hpp"
#include "nnet/train/parallel/hogwild_round.hpp"
#include "nnet/train/parallel/process_group.hpp"
#include "nnet/train/reports.hpp"
#include "nnet/train/training.hpp"
#include "nnet/train/training_progress.hpp"

namespace nnet::detail {

/// Gives a variable a value for as long as it lives.
template <class T>
class scoped_value {
public:
    scoped_value(T& place, T value)
        : place_{&place}, before_{std::exchange(place, std::move(value))} {}
    scoped_value(const scoped_value&) = delete;
    scoped_value& operator=(const scoped_value&) = delete;
    ~scoped_value() { *place_ = std::move(before_); }

private:
    T* place_;
    T before_;
};

/// Times steps, and tells the observers of them.
template <class Backend>
class reporter {
public:
    explicit reporter(training<Backend>& state)
        : state_{&state}, rows_before_{state.progress.position.rows} {}

    [[nodiscard]] double seconds() const {
        return std::chrono::duration<double>{clock::now() - start_}.count();
    }

    [[nodiscard]] bool by_clock() const {
        for (const auto& one : state_->observers)
            if (one->by_clock) return state_->in_epoch;
        return false;
    }

    /// Follows a round, which has counted its steps.
    void after(step_header round) {
        training_progress& now = state_->progress;
        if (!state_->reviewing) now.review = {}; // its best loss is no longer that of this run
        now.rows_in_stretch += round.rows;
        if (state_->options.stretch > 0 && now.rows_in_stretch >= state_->options.stretch)
            state_->end_stretch();
        const auto passed = [&](std::size_t every) {
            return every > 0 && now.steps % every < round.steps;
        };
        const bool time_is_up = by_clock() && seconds() >= last_report_ + 0.1;
        if (time_is_up) last_report_ = seconds();
        tell(false, [&](const observer& one) {
            return passed(one.every) || (one.by_clock && time_is_up);
        });
        if (passed(state_->checkpoint.every)) state_->save_checkpoint();
    }

    void finish() {
        tell(true, [](const observer& one) { return one.by_clock; });
    }

    /// The steps until an observer wants to hear of one, or a stretch or a checkpoint is due.
    [[nodiscard]] std::size_t steps_to_event() const {
        const training_progress& now = state_->progress;
        std::size_t steps = std::numeric_limits<std::size_t>::max();
        if (const std::size_t stretch = state_->options.stretch; stretch > now.rows_in_stretch)
            steps = divide_up(stretch - now.rows_in_stretch, state_->options.step_rows());
        const auto heed = [&](std::size_t every) {
            if (every > 0) steps = std::min(steps, every - now.steps % every);
        };
        for (const auto& one : state_->observers) heed(one->every);
        heed(state_->checkpoint.every);
        return steps;
    }

private:
    using clock = std::chrono::steady_clock;

    void tell(bool finished, const auto& wants) {
        // NOLINTNEXTLINE(modernize-loop-convert): a callback may add another
        for (std::size_t index = 0; index < state_->observers.size(); ++index)
            if (observer& one = *state_->observers[index]; wants(one)) one.tell(look(finished));
    }

    progress look(bool finished) {
        state_->collect();
        const training_progress& now = state_->progress;
        const double time = seconds();
        const auto rows = static_cast<double>(now.position.rows - rows_before_);
        return {now.epochs + 1,
                now.steps,
                now.position.rows,
                now.position.source_rows,
                finished,
                time,
                time > 0 ? rows / time : 0,
                state_->learn_rate(std::max<std::size_t>(now.steps, 1) - 1),
                state_->main.gradient_norm,
                {state_->statistics.data(), state_->statistics.size()}};
    }

    training<Backend>* state_;
    std::size_t rows_before_;
    clock::time_point start_ = clock::now();
    double last_report_ = 0;
};

/// Throws if an epoch that was begun would go on with other batches.
inline void check_same_batches(const position& begun, const position& now) {
    const auto check = [](const char* what, std::size_t before, std::size_t after) {
        if (before != after)
            fail("trainer: the unfinished epoch has ", what, ' ', before, ", but this call has ",
                 after, "; go on as before, or call abandon_epoch()");
    };
    check("rows in each step:", begun.step_rows, now.step_rows);
    check("frames in each chunk:", begun.chunk, now.chunk);
    check("shuffle buffer:", begun.buffer, now.buffer);
    if (now.buffer == 0 || (begun.source_rows > 0 && now.source_rows > 0))
        check("rows in all:", begun.source_rows, now.source_rows);
    check("processes:", begun.processes, now.processes);
    check("shuffle:", begun.shuffled ? 1 : 0, now.shuffled ? 1 : 0);
    if (begun.reductions != 0 && begun.reductions != now.reductions)
        fail("trainer: the unfinished epoch has the other reduction of the loss, a mean against a "
             "sum; go on as before, or call abandon_epoch()");
}

/// Returns its rows and steps, and whether training is to stop.
template <class Backend>
step_header next_round(training<Backend>& state, any_pass<Backend>& pass,
                       [[maybe_unused]] const reporter<Backend>& reports) {
    if (state.averages()) return state.averaged_round(state, pass);
    if constexpr (!kernels_type<Backend>::is_device) {
        if (!state.workers.empty()) {
            step_header round =
                hogwild_round{state, pass, reports.steps_to_event(), reports.by_clock()}.run();
            round.flag = round.rows == 0 && state.stopping();
            return round;
        }
    }
    return state.stopping() ? state.step({}, true) : state.step_on_next(pass);
}

/// Notes what an epoch is made of. Throws if it was begun with other batches or other data.
template <class Backend>
void take_position(training<Backend>& state, any_pass<Backend>& pass) {
    position& place = state.progress.position;
    const step_header all =
        state.call(collective::start,
                   {.rows = pass.rows().value_or(0), .steps = pass.buffer(), .flag = !pass.rows()});
    const position now{place.batches,
                       place.rows,
                       state.options.step_rows(),
                       all.flag ? 0 : all.rows,
                       all.steps,
                       state.others ? state.others->size : 1,
                       state.options.shuffle,
                       state.reductions(),
                       {},
                       pass.chunk()};
    if (place.batches > 0) {
        check_same_batches(place, now);
        // A checkpoint knows the data of the first process alone.
        const bool differs = (!state.others || state.others->rank == 0) &&
                             place.data.contradicts(pass.digest(state.main.runner));
        if (state.call(collective::start, {.flag = differs}).flag)
            fail("trainer: the unfinished epoch has other data than this call; go on as "
                 "before, or call abandon_epoch()");
        const std::size_t rank = state.others ? state.others->rank : 0;
        state.carried.resize(now.processes);
        pass.carry(state.main.runner, state.carried[rank]);
    } else {
        state.reset_statistics();
    }
    place = now;
}

template <class Backend>
void run_rounds(training<Backend>& state, any_pass<Backend>& pass, epoch_report& report) {
    position& place = state.progress.position;
    take_position(state, pass);
    const scoped_value lent{state.open_pass, &pass};
    state.in_epoch = true;
    reporter reports{state};
    for (;;) {
        const step_header round = next_round(state, pass, reports);
        state.stopped = round.flag;
        if (round.rows == 0) break;
        place.batches += round.steps;
        place.rows += round.rows;
        state.exchange_carried();
        reports.after(round);
    }
    if (state.stopped) state.stopping() = false;
    if (state.stopped) state.mark_position();
    if (!state.stopped && state.options.stretch > 0) state.end_stretch();
    state.collect();
    state.check_parameters();
    reports.finish();
    if (state.stopped) state.save_checkpoint();
    report.seconds = reports.seconds();
}

/// Trains on the rest of the epoch, but leaves it to `end_epoch`. Returns false if it was stopped.
/// An exception abandons the epoch.
template <class Backend>
bool run_epoch(training<Backend>& state, std::type_identity_t<any_source<Backend>> source,
               epoch_report& report) {
    position& place = state.progress.position;
    const auto work = [&] {
        state.prepare();
        if (state.take_stop()) return state.save_checkpoint();
        state.take_draw();
        const controls& set = *state.model.set;
        source({set.heads_on, state.options.step_rows(), state.options.shuffle,
                key_for(set.origin, random_use::order,
                        state.progress.draws - 1)[state.progress.epochs],
                place.batches, std::max<std::size_t>(state.workers.size(), 1), !state.others, true},
               state.main.runner,
               [&](any_pass<Backend>& pass) { run_rounds(state, pass, report); });
    };
    try {
        together(state.others.get(), work);
    } catch (...) {
        if (std::exchange(state.in_epoch, false)) place = {};
        throw;
    }
    state.in_epoch = false;

    report.steps = state.progress.steps;
    report.learn_rate = state.learn_rate(std::max<std::size_t>(report.steps, 1) - 1);
    return !state.stopped;
}

template <class Backend>
void end_epoch(training<Backend>& state, epoch_report& report) {
    state.progress.position = {};
    report.epoch = ++state.progress.epochs;
    report.training = state.statistics;
    together(state.others.get(), [&] {
        // NOLINTNEXTLINE(modernize-loop-convert): a callback may add another
        for (std::size_t index = 0; index < state.observers.size(); ++index)
            state.observers[index]->tell(report);
        state.save_checkpoint();
        state.take_stop();
    });
}

/// An epoch that is a call of its own, and no part of a `fit`.
template <class Backend>
void run_lone_epoch(training<Backend>& state, std::type_identity_t<any_source<Backend>> source) {
    if (state.in_epoch) fail("trainer: a callback cannot start an epoch");
    together(state.others.get(), [&] {
        // The last epoch's checkpoint lacks what the program has changed since.
        if (state.begin_call(false)) state.save_checkpoint();
    });
    const scoped_value in_call{state.in_call, true};
    if (epoch_report report; run_epoch(state, source, report)) end_epoch(state, report);
    state.end_call();
}

/// A step that is a call of its own. `with_batch(take)` checks the caller's rows, and calls
/// `take(batch)`.
template <class Backend>
void run_lone_step(
    training<Backend>& state, std::size_t rows,
    std::type_identity_t<function_ref<void(function_ref<void(const any_batch<Backend>&)>)>>
        with_batch) {
    together(state.others.get(), [&] {
        if (rows > state.options.step_rows())
            fail("input: found ", rows, " rows, but the trainer's batch is ",
                 state.options.step_rows());
        if (state.averages()) fail("trainer: models are averaged only within epochs");
        // The history may allocate, so only a trainer with a checkpoint keeps that of its steps.
        const bool noted =
            !state.in_call && (state.checkpoint.write != nullptr || state.history.is_resuming());
        if (noted) state.begin_call(false);
        const scoped_value in_call{state.in_call, noted || state.in_call};
        state.prepare();
        with_batch([&](const any_batch<Backend>& batch) {
            reporter reports{state};
            if (const step_header all = state.step(batch); all.rows > 0) reports.after(all);
        });
        if (noted) state.end_call();
    });
}

} // namespace nnet::detail
