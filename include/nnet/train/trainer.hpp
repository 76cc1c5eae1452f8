// Trains a model with a loss and an optimiser, a batch or an epoch at a time.
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>

#include <string>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/core/type_name.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/train/batch.hpp"
#include "nnet/train/progress.hpp"
#include "nnet/train/stepper.hpp"

namespace nnet {

struct trainer_options {
    /// The rows of each step of an epoch, and the most that `step` takes.
    std::size_t batch = 128;
    /// Above 1, a CPU trainer starts a pool of its own. Otherwise it uses the model's, if any.
    std::size_t threads = 1;
    /// Whether each epoch takes the rows in a new order, fixed by the model's seed.
    bool shuffle = true;
    /// Above 0, the statistics also give the loss of each stretch of at least this many rows.
    std::size_t stretch = 0;
};

/// Targets are integer labels, a `sparse_matrix` or a dense matrix, with a row for each row of
/// input. The model must outlive the trainer.
template <class Model, class Loss, class Optimiser>
class trainer {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;
    using goal_type = detail::objective<Model, Loss>;
    using inputs = matrix_view<const scalar>;

public:
    trainer(Model& model, Loss loss, Optimiser optimiser, const trainer_options& options = {})
        : model_{&model}, loss_{std::move(loss)}, optimiser_{std::move(optimiser)},
          options_{checked(options)}, stepper_{model, optimiser_, choose_backend(), options.batch} {
        // A loss that does not suit the last layer says so here, not from deep inside a step.
        detail::check_settings(
            detail::loss_following(loss_, model.template layer<goal_type::last>()));
    }

    /// One update from one batch. An empty batch does nothing. It allocates nothing, except to
    /// record a stretch, and on a device when it first meets a size of batch.
    ///
    /// If the loss is not finite, it throws `non_finite_error` and leaves the model as it was. A
    /// device does not wait to find out: it skips that update and those after it, and a later
    /// call throws, at the latest the next one that reads statistics.
    template <class Targets>
    void step(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        if (input.rows() > options_.batch)
            detail::fail("input: found ", input.rows(), " rows, but the trainer's batch is ",
                         options_.batch);
        const auto rows = sized_batch(input, targets, info);
        if (!stepper_.checks_labels_itself(rows.targets)) check_ids(rows);
        train(rows);
    }

    /// One pass over all the rows, the last short batch included. Returns the statistics of this
    /// pass, each batch scored before its update.
    template <class Targets>
    loss_statistics epoch(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        const auto all = sized_batch(input, targets, info);
        check_ids(all);
        reset_statistics();
        gather_.begin(all.rows(),
                      detail::key_for(model_->seed(), detail::random_use::order)[epochs_++]);
        const auto start = clock::now();
        auto reported = start;
        for (std::size_t done = 0; done < all.rows();) {
            const std::size_t count = std::min(options_.batch, all.rows() - done);
            if (options_.shuffle)
                train(gather_(stepper_.kernels(), all, done, count));
            else
                train(all.slice(done, count));
            done += count;
            if (!on_progress_) continue;
            const auto now = clock::now();
            if (done < all.rows() && now - reported < std::chrono::milliseconds{100}) continue;
            reported = now;
            const std::chrono::duration<double> elapsed = now - start;
            on_progress_({epochs_, done, all.rows(), elapsed.count(), statistics()});
        }
        if (options_.stretch > 0) end_stretch();
        return statistics();
    }

    /// The loss over any number of rows, without dropout and without changing anything.
    template <class Targets>
    loss_statistics evaluate(inputs input, const Targets& targets,
                             const row_info<scalar>& info = {}) {
        const auto all = sized_batch(input, targets, info);
        check_ids(all);
        return detail::statistics_from<Loss>(stepper_.score(goal(all.rows()), all));
    }

    /// Of the steps since the last reset, or since the latest epoch began.
    const loss_statistics& statistics() {
        statistics_ += detail::statistics_from<Loss>(stepper_.take_totals());
        report(stepper_.take_fault(*model_));
        return statistics_;
    }

    void reset_statistics() {
        statistics();
        statistics_ = {};
        rows_in_stretch_ = 0;
    }

    // Their options may be changed between steps.
    [[nodiscard]] Loss& loss() { return loss_; }
    [[nodiscard]] Optimiser& optimiser() { return optimiser_; }
    [[nodiscard]] const Loss& loss() const { return loss_; }
    [[nodiscard]] const Optimiser& optimiser() const { return optimiser_; }

    [[nodiscard]] const trainer_options& options() const { return options_; }
    [[nodiscard]] std::size_t steps() const { return steps_; }

    /// Called about ten times a second during an epoch, and at its end.
    void on_progress(std::function<void(const progress&)> callback) {
        on_progress_ = std::move(callback);
    }

    /// The kernels of a step on a full batch. Parts joined by "+" share one.
    [[nodiscard]] std::string plan() const {
        const detail::plan_writer writer{*stepper_.layout(), goal_type::plan::view()};
        const detail::training_route route = stepper_.route();
        const auto optimiser = detail::type_name<Optimiser>();
        return detail::text(
            route.tile_rows > 0 ? detail::text("on each tile of ", route.tile_rows, " rows\n") : "",
            writer.forward(), "loss\n  ",
            route.absorbs_last ? writer.name(goal_type::last) + " + " : "",
            detail::type_name<Loss>(), " + its gradient\n", writer.kept(),
            writer.backward(goal(0).lowest_value(),
                            route.updates_in_epilogue ? detail::text(" + ", optimiser) : "",
                            [this](std::size_t layer) { return !model_->training(layer).frozen; }),
            route.updates_in_epilogue
                ? ""
                : detail::text("update\n  ", optimiser, " on the summed gradient\n"));
    }

private:
    using clock = std::chrono::steady_clock;

    static trainer_options checked(const trainer_options& options) {
        if (options.batch == 0)
            detail::fail("trainer: expected a batch of at least 1 row, found 0");
        if (options.threads == 0) detail::fail("trainer: expected at least 1 thread, found 0");
        return options;
    }

    backend_type choose_backend() {
        if constexpr (std::constructible_from<backend_type, thread_pool&>) {
            if (options_.threads > 1) {
                pool_ = std::make_unique<thread_pool>(options_.threads);
                return backend_type{*pool_};
            }
        }
        return model_->backend();
    }

    template <class Targets>
    [[nodiscard]] auto sized_batch(inputs input, const Targets& targets,
                                   const row_info<scalar>& info) const {
        detail::inside(model_->parameters())
            .check_part(stepper_.layout(), stepper_.backend(), "trainer");
        detail::check_input(*stepper_.layout(), input.shape());
        const auto rows = detail::as_targets<scalar>(targets);
        detail::check_sizes(rows, info, {input.rows(), model_->output_width()});
        return detail::batch<scalar, std::remove_const_t<decltype(rows)>>{input, rows, info};
    }

    void check_ids(const auto& rows) {
        detail::check_ids(stepper_.kernels(), rows.targets, model_->output_width());
    }

    [[nodiscard]] goal_type goal(std::size_t rows) const {
        return {model_, &loss_, detail::key_for(model_->seed(), detail::random_use::noise)[steps_],
                rows};
    }

    template <class Batch>
    void train(const Batch& rows) {
        if (rows.rows() == 0) return;
        report(stepper_.take_fault(*model_));
        const bool accepted = stepper_.step(*model_, goal(rows.rows()), optimiser_, rows);
        ++steps_;
        if (!accepted) report({.skipped = 1});
        rows_in_stretch_ += rows.rows();
        if (options_.stretch > 0 && rows_in_stretch_ >= options_.stretch) end_stretch();
    }

    void end_stretch() {
        statistics();
        statistics_.end_stretch();
        rows_in_stretch_ = 0;
    }

    void report(const detail::step_fault& fault) {
        if (fault.skipped == 0) return;
        steps_ -= fault.skipped;
        const std::string outcome = fault.skipped == 1
                                        ? ", so the model was not updated"
                                        : detail::text(", so it and the ", fault.skipped - 1,
                                                       " after it did not update the model");
        if (fault.bad_label)
            detail::fail("step ", steps_ + 1, ": a label is outside 0 to ",
                         model_->output_width() - 1, outcome);
        detail::fail<non_finite_error>("step ", steps_ + 1, ": the loss is not finite", outcome);
    }

    Model* model_;
    Loss loss_;
    Optimiser optimiser_;
    trainer_options options_;
    std::unique_ptr<thread_pool> pool_;
    detail::stepper<Model, Loss, Optimiser> stepper_;
    detail::batch_gatherer<detail::kernels_type<backend_type>> gather_;
    loss_statistics statistics_;
    std::function<void(const progress&)> on_progress_;
    std::size_t steps_ = 0;
    std::size_t epochs_ = 0;
    std::size_t rows_in_stretch_ = 0;
};

} // namespace nnet
