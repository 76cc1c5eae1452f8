// Hogwild (Niu, Recht, Ré and Wright, 2011): each thread takes steps of its own on the one model.
//
// THE RACE. Within `run_hogs`, threads read and write the model's parameters and the tensors of
// the optimiser's state with no lock. A thread may see a mix of older and newer numbers, and an
// update may be lost. Each number is an aligned float, so none is ever torn. Nothing else is
// shared without synchronisation, and no other part of nnet has a race.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/stepper.hpp"

namespace nnet::detail {

/// Makes a stepper for each thread, if there are several.
template <class Training>
void make_hogs(Training& state) {
    using backend_type = typename Training::backend_type;
    if (!state.options.hogwild) return;
    if constexpr (kernels_type<backend_type>::is_device) {
        fail("trainer: Hogwild is for the CPU's threads; a GPU trains synchronously");
    } else {
        const std::size_t threads = state.main.runner.kernels().threads();
        while (threads > 1 && state.hogs.size() < threads)
            state.hogs.push_back(std::make_unique<typename Training::stepper_type>(
                *state.model, state.loss, backend_type{}, state.options));
    }
}

/// Takes at most `limit` steps. If `timed`, it ends after a tenth of a second, or as much later as
/// keeps the wait for the last thread a small part of the whole.
template <class Training>
roll run_hogs([[maybe_unused]] Training& state, [[maybe_unused]] auto& pass,
              [[maybe_unused]] std::size_t limit, [[maybe_unused]] bool timed) {
    std::atomic<std::size_t> steps = 0;
    std::atomic<std::size_t> rows = 0;
    if constexpr (!kernels_type<typename Training::backend_type>::is_device) {
        using clock = std::chrono::steady_clock;
        const auto deadline = clock::now() + std::chrono::milliseconds{100};
        const std::size_t least = 16 * state.hogs.size();
        std::atomic<std::size_t> tickets = 0;
        std::atomic<bool> failed = false;
        std::atomic<verdict> outcome = verdict::accepted;
        const auto work = [&](std::size_t hand) {
            auto& hog = *state.hogs[hand];
            while (!failed && outcome == verdict::accepted && !state.stopping()) {
                const std::size_t ticket = tickets++;
                if (ticket >= limit || (timed && ticket >= least && clock::now() > deadline))
                    return;
                const auto batch = pass.next(hog.runner, hand);
                if (batch.rows() == 0) return;
                state.check_heads(batch);
                const std::size_t step = state.course.steps + ticket;
                const verdict own =
                    state.step_on(hog, step, batch, {batch.rows()}, state.rate_factor(step));
                if (own != verdict::accepted) return outcome.store(own);
                ++steps;
                rows += batch.rows();
            }
        };
        state.prepare();
        try {
            state.main.runner.kernels().share(state.hogs.size(),
                                              [&](std::size_t hand, std::size_t /*worker*/) {
                                                  try {
                                                      work(hand);
                                                  } catch (...) {
                                                      failed = true;
                                                      throw;
                                                  }
                                              });
        } catch (...) {
            state.course.steps += steps;
            throw;
        }
        state.course.steps += steps;
        state.main.gradient_norm = state.hogs[0]->gradient_norm;
        if (outcome != verdict::accepted) state.refuse(outcome, {.skipped = 1});
    }
    return {.rows = rows, .steps = steps};
}

} // namespace nnet::detail
