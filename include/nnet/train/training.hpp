// The state of a trainer, and what it does about one step: its rate, its statistics and its faults.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/random.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/train/evaluation_pass.hpp"
#include "nnet/train/history.hpp"
#include "nnet/train/reports.hpp"
#include "nnet/train/schedule.hpp"
#include "nnet/train/settings.hpp"
#include "nnet/train/step/stepper.hpp"
#include "nnet/train/trained_model.hpp"
#include "nnet/train/training_progress.hpp"

namespace nnet::detail {

class checkpoint_claim;

/// It knows neither the network's type, nor the loss's, nor the optimiser's.
template <class Backend>
struct training {
    using backend_type = Backend;
    using scalar = typename Backend::scalar;

    trained_model<Backend> model;
    std::unique_ptr<any_loss> loss;
    std::unique_ptr<any_optimiser<Backend>> optimiser;
    trainer_options options;

    owned_backend<Backend> threads;
    stepper<Backend> main;
    lean_vector<std::unique_ptr<stepper<Backend>>> workers; ///< One for each thread under Hogwild.
    optimiser_memory<Backend> memory{main.runner.memory.graph};
    std::unique_ptr<process_group<Backend>> others;
    /// Set where the processes average their models.
    step_header (*averaged_round)(training&, any_pass<Backend>&) = nullptr;

    std::function<double(moment)> schedule;
    lean_vector<std::unique_ptr<observer>> observers;

    struct {
        void (*write)(training&, const std::string& path) = nullptr;
        std::string path = {};
        std::size_t every = 0;
        std::shared_ptr<checkpoint_claim> claim = nullptr;
    } checkpoint;

    detail::training_progress progress;
    detail::history history;
    std::uint64_t noted_settings = 0;       ///< Their hash, as the history last saw them.
    any_pass<Backend>* open_pass = nullptr; ///< Within an epoch.
    carried_states<scalar> carried;         ///< At the position in the epoch.
    statistics_list statistics = statistics_list(main.sums.step().size());
    lean_vector<loss_sums> collected = lean_vector<loss_sums>(statistics.size());
    learned<scalar> best;   ///< As of the best validation loss.
    std::size_t fits = 0;   ///< The calls of `fit` that this program has come to the end of.
    bool reviewing = false; ///< Within a `fit` that judges its epochs.
    bool in_call = false;   ///< Within `fit`, `epoch` or `step`, so that a change is a callback's.
    bool in_epoch = false;
    bool stopped = false;
    bool stop_asked = false; ///< Only through `stopping`.

    training(const trained_model<Backend>& subject, const training_plan<Backend>& plan,
             std::unique_ptr<any_loss> losses, std::unique_ptr<any_optimiser<Backend>> rule,
             const trainer_options& given)
        : model{subject}, loss{std::move(losses)}, optimiser{std::move(rule)}, options{given},
          threads{model.tensors().backend, options},
          main{model.tensors(), plan, *optimiser, threads.backend, options} {
        prepare();
        if (options.hogwild) make_workers(plan);
        history.start = read_settings();
    }

    [[nodiscard]] std::atomic_ref<bool> stopping() { return std::atomic_ref{stop_asked}; }
    [[nodiscard]] bool averages() const { return averaged_round != nullptr; }

    step_header call(collective what, step_header own) {
        return others ? others->call(what, own) : own;
    }

    [[nodiscard]] evaluation_pass<Backend> evaluator() {
        return {model.view(), loss.get(), &main.runner, options.step_rows(), others.get()};
    }

    void save_checkpoint() {
        if (checkpoint.write != nullptr) checkpoint.write(*this, checkpoint.path);
    }

    /// Before any steps, since the user may have changed the model or the optimiser.
    void prepare() {
        main.runner.memory.check_serves(model.tensors(), "trainer");
        optimiser->prepare(memory, model.tensors());
    }

    /// A second trainer of one model must not repeat the masks and the order of the first.
    void take_draw() {
        if (progress.draws == 0) progress.draws = model.set->draws.take() + 1;
    }

    void model_changes() { model.tensors().version.renew(); }

    [[nodiscard]] std::uint64_t reductions() const {
        random_key key;
        for (std::size_t head = 0; head < statistics.size(); ++head)
            key = key[loss->of(head).averages ? 1 : 0];
        return key.bits;
    }

    /// The optimiser's, the losses' and the model's.
    [[nodiscard]] auto settings() {
        return [this](setting_visitor visit) {
            optimiser->visit_settings(visit);
            loss->visit_settings(visit);
            model.visit_settings(visit);
        };
    }

    [[nodiscard]] std::uint64_t settings_hash() { return hash_of(settings()).bits; }
    [[nodiscard]] named_settings read_settings() { return detail::read_settings(settings()); }

    void write_settings(const named_settings& all) {
        detail::write_settings(settings(), all);
        model.set->switch_head(model.network(), 0,
                               model.set->heads_on[0] != 0); // sees who is in use
    }

    /// Before the place in an epoch is kept: notes what a run that goes on from there must have.
    void mark_position() {
        if (open_pass == nullptr) return;
        progress.position.reductions = reductions();
        progress.position.data = open_pass->digest(main.runner);
        if (!others) carried.assign(1, open_pass->carried(main.runner));
    }

    /// After each round, since one process alone may mark the position.
    void exchange_carried() {
        if (!others || !main.runner.over_time()) return;
        carried.resize(others->size);
        carried[others->rank] = open_pass->carried(main.runner);
        others->call(collective::share, {});
        others->exchange_own(carried);
    }

    /// Before a call that trains. Returns whether the program has changed a setting since the last.
    bool begin_call(bool is_fit) {
        main.runner.memory.check_serves(model.tensors(), "trainer");
        const bool changed = settings_hash() != noted_settings;
        const auto& stages = history.stages;
        if (!changed && !is_fit && !history.is_resuming() && !stages.empty() &&
            !stages.back().is_fit)
            return false;
        named_settings now = read_settings();
        history.begin(now, is_fit,
                      {progress.steps, progress.position.batches > 0,
                       (progress.epochs > 0 ? progress.epochs : progress.steps) == 1});
        write_settings(now);
        noted_settings = settings_hash();
        return changed && progress.steps > 0;
    }

    /// After it: notes what its callbacks have changed.
    void end_call() {
        const std::uint64_t hash = settings_hash();
        if (std::exchange(noted_settings, hash) != hash && !history.stages.empty())
            history.stages.back().exit = read_settings();
    }

    [[nodiscard]] double rate_factor(std::size_t step) const {
        const double factor = schedule ? schedule({step, progress.epochs}) : 1;
        check_not_negative("schedule", "factor", factor);
        return factor * progress.review.rate_factor;
    }

    [[nodiscard]] double learn_rate(std::size_t step) const {
        const std::optional<double> rate = optimiser->learn_rate();
        return rate ? *rate * rate_factor(step) : 0;
    }

    /// Throws unless a step can take these rows.
    void check_heads(const any_batch<Backend>& rows) const {
        bool any_head = false;
        for (std::size_t index = 0; index < model.set->heads_on.size(); ++index) {
            if (model.set->heads_on[index] == 0) continue;
            if (rows.rows() > 0 && !rows.has_targets(index))
                fail("trainer: head ", index,
                     " was switched on within an epoch that has left out its targets");
            any_head = true;
        }
        if (!any_head) fail("trainer: every head is switched off");
        rows.check_data(main.runner.memory.plan.ops, *model.set);
    }

    /// Touches nothing of the trainer's but the optimiser's state, so threads may call it at once.
    [[NNET_NOINLINE]] verdict step_on(stepper<Backend>& which, std::size_t step,
                                      const any_batch<Backend>& rows, step_header all,
                                      double factor) {
        const model_view<Backend> view = model.view();
        return which.step({view,
                           loss.get(),
                           view.noise_key(progress.draws - 1, step),
                           {all.rows, all.streams},
                           all.first_row},
                          rows,
                          {.optimiser = optimiser.get(),
                           .memory = &memory,
                           .parameters = &model.tensors(),
                           .set = model.set,
                           .rate_factor = factor});
    }

    /// One synchronous step, with the rows of all the processes that sum their gradients. It takes
    /// none if they have no rows, or if any wants to `stop`. Padding does not count.
    [[NNET_NOINLINE]] step_header step(const any_batch<Backend>& rows, bool stop = false) {
        // All that may throw comes before the step headers are exchanged, so the others hear of it.
        report_device_fault();
        prepare();
        const bool together = others && !averages();
        if (rows.rows() == 0 && !together) return {.flag = stop};
        check_heads(rows);
        const double factor = rate_factor(progress.steps);
        step_header all{
            .rows = rows.live.rows, .steps = 1, .flag = stop, .streams = rows.live.streams};
        if (together) {
            loss->check_options();
            all.settings = settings_key(factor);
            all = others->call(collective::step, all);
        }
        if (all.rows == 0 || all.flag) return {.flag = all.flag};
        take_draw();
        const verdict outcome = step_on(main, progress.steps, rows, all, factor);
        if (outcome == verdict::accepted || outcome == verdict::partial_update) {
            model_changes();
            ++progress.steps;
        }
        if (outcome != verdict::accepted) refuse(outcome, {.skipped = 1});
        return all;
    }

    step_header step_on_next(any_pass<Backend>& pass) {
        step_header done;
        pass.with_next(main.runner, 0, [&](const any_batch<Backend>& rows) { done = step(rows); });
        return done;
    }

    /// A hash of what decides an update besides the gradient.
    [[nodiscard]] std::uint64_t settings_key(double factor) const {
        random_key key =
            hash_of([this](setting_visitor visit) { optimiser->visit_settings(visit); });
        const auto add = [&key](double value) { key = key[std::bit_cast<std::uint64_t>(value)]; };
        add(factor);
        add(options.clip_norm);
        for (std::size_t layer = 0; const training_options& own : model.set->options) {
            add(model.set->trains(layer++) ? own.rate_factor : -1);
            add(own.bias_rate_factor);
            add(own.max_norm);
        }
        return key.bits;
    }

    /// Whether any process has asked to stop. It answers the request.
    bool take_stop() {
        stopped = call(collective::start, {.flag = stopping().exchange(false)}).flag;
        return stopped;
    }

    /// Moves the sums of the steps since the last call to the statistics.
    [[NNET_NOINLINE]] void collect(process_group<Backend>* summing = nullptr) {
        const std::span<loss_sums> sums = collected;
        std::ranges::fill(sums, loss_sums{});
        const auto take = [&](stepper<Backend>& from) {
            for (std::size_t head = 0; head < sums.size(); ++head)
                host_memory<double>::add(sums[head], from.sums.take(head).data());
        };
        take(main);
        for (const auto& worker : workers) take(*worker);
        if (summing != nullptr) summing->sum(sums);
        for (std::size_t head = 0; head < sums.size(); ++head)
            statistics[head] += described(main.runner.graph(), *loss, head, sums[head]);
        report_device_fault();
    }

    /// Drops the sums and the faults of steps that are about to be undone.
    void forget_sums() {
        try {
            collect();
        } catch (const error&) { // NOLINT(bugprone-empty-catch): reporting has cleared the fault
        }
    }

    void reset_statistics() {
        collect();
        std::ranges::fill(statistics, loss_statistics{});
        progress.rows_in_stretch = 0;
    }

    void end_stretch() {
        collect();
        for (loss_statistics& head : statistics) head.end_stretch();
        progress.rows_in_stretch = 0;
    }

    /// Throws `non_finite_error`, with the step and the layer, if a parameter is not finite.
    void check_parameters() {
        if (const std::string found = spoilt_parameters(); !found.empty())
            fail<non_finite_error>("after step ", progress.steps, ", ", found);
    }

    /// Throws for the step after `progress.steps`, or for the last one if it has been made in part.
    [[noreturn]] void refuse(verdict outcome, const step_fault& fault) {
        if (outcome == verdict::partial_update)
            fail<non_finite_error>(kernels_type<Backend>::is_device || !workers.empty() ? "by step "
                                                                                        : "step ",
                                   progress.steps, ": ", update_fault(outcome));
        if (outcome == verdict::bad_update)
            fail<non_finite_error>("step ", progress.steps + 1, ": ", update_fault(outcome));
        const std::string effect = fault.skipped == 1 ? ", so the model was not updated"
                                                      : text(", so it and the ", fault.skipped - 1,
                                                             " after it did not update the model");
        if (fault.bad_label)
            fail("step ", progress.steps + 1,
                 model.network().token_count > 0 ? ": a token or a label" : ": a label",
                 " is out of range", effect);
        check_domain(outcome, text("step ", progress.steps + 1, ": "));
        const std::string cause = spoilt_parameters();
        fail<non_finite_error>(
            "step ", progress.steps + 1, ": the ",
            outcome == verdict::bad_gradient ? "gradient" : "loss", " is not finite", effect,
            cause.empty() ? "" : text("; after step ", progress.steps, ", ", cause));
    }

    /// The steps that a device has refused no longer count, here or in the optimiser.
    void report_device_fault() {
        if constexpr (kernels_type<Backend>::is_device) {
            const step_fault fault = main.sums.take_fault();
            if (fault.skipped == 0 && main.guard.take_alarm()) refuse(verdict::partial_update, {});
            if (fault.skipped == 0) return;
            const auto skipped = static_cast<std::size_t>(fault.skipped);
            for (std::size_t layer = 0; std::size_t& steps : memory.steps)
                if (model.set->trains(layer++)) steps -= std::min(steps, skipped);
            progress.steps -= skipped;
            refuse(fault.loss, fault);
        }
    }

private:
    void make_workers([[maybe_unused]] const training_plan<Backend>& plan) {
        if constexpr (kernels_type<Backend>::is_device) {
            fail("trainer: Hogwild is for the CPU's threads; a GPU trains synchronously");
        } else {
            const std::size_t count = main.runner.kernels().threads();
            while (count > 1 && workers.size() < count) {
                workers.push_back(std::make_unique<stepper<Backend>>(
                    model.tensors(), plan, *optimiser, single_threaded(model.tensors().backend),
                    options));
                workers.back()->guard.may_undo = false;
            }
        }
    }

    std::string spoilt_parameters() {
        if (is_finite(norm_of(model.tensors(), main.runner.memory.backend()))) return {};
        return first_non_finite(model.tensors());
    }
};

} // namespace nnet::detail
