// The steps that a trainer's threads take under Hogwild between two moments of rest.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>

#include "nnet/train/any_source.hpp"
#include "nnet/train/parallel/hogwild.hpp"
#include "nnet/train/training.hpp"

namespace nnet::detail {

template <class Backend>
class hogwild_round {
public:
    /// Takes at most `limit` steps. If `timed`, it ends after a tenth of a second, or as much later
    /// as keeps the wait for the last thread a small part of the whole.
    hogwild_round(training<Backend>& state, any_pass<Backend>& pass, std::size_t limit, bool timed)
        : state_{&state}, pass_{&pass}, limit_{limit}, timed_{timed} {}

    step_header run() {
        state_->prepare();
        state_->model_changes();
        const auto share = [this](std::size_t count, const auto& task) {
            state_->main.runner.kernels().share(count, task);
        };
        try {
            run_hogwild(share, state_->workers.size(),
                        [this](std::size_t hand) { return step(hand); });
        } catch (...) {
            state_->progress.steps += steps_;
            throw;
        }
        state_->progress.steps += steps_;
        state_->main.gradient_norm = state_->workers[0]->gradient_norm;
        if (outcome_ != verdict::accepted) state_->refuse(outcome_, {.skipped = 1});
        return {.rows = rows_, .steps = steps_};
    }

private:
    using clock = std::chrono::steady_clock;

    bool step(std::size_t hand) {
        if (outcome_ != verdict::accepted || state_->stopping()) return false;
        const std::size_t ticket = tickets_++;
        const bool late =
            timed_ && ticket >= 16 * state_->workers.size() && clock::now() > deadline_;
        if (ticket >= limit_ || late) return false;
        stepper<Backend>& worker = *state_->workers[hand];
        bool stepped = false;
        pass_->with_next(worker.runner, hand, [&](const any_batch<Backend>& batch) {
            stepped = batch.rows() > 0 && step_on(worker, state_->progress.steps + ticket, batch);
        });
        return stepped;
    }

    bool step_on(stepper<Backend>& worker, std::size_t number, const any_batch<Backend>& batch) {
        state_->check_heads(batch);
        const verdict own = state_->step_on(
            worker, number, batch, {.rows = batch.live.rows, .streams = batch.live.streams},
            state_->rate_factor(number));
        if (own != verdict::accepted) outcome_ = own;
        if (own != verdict::accepted && own != verdict::partial_update) return false;
        ++steps_;
        rows_ += batch.live.rows;
        return true;
    }

    training<Backend>* state_;
    any_pass<Backend>* pass_;
    std::size_t limit_;
    bool timed_;
    clock::time_point deadline_ = clock::now() + std::chrono::milliseconds{100};
    std::atomic<std::size_t> tickets_ = 0;
    std::atomic<std::size_t> steps_ = 0;
    std::atomic<std::size_t> rows_ = 0;
    std::atomic<verdict> outcome_ = verdict::accepted;
};

} // namespace nnet::detail
