// Trains a model with a loss and an optimiser, a batch or an epoch at a time.
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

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
    }

    /// One update from one batch, with no allocation. An empty batch does nothing. If the loss is
    /// not finite, it throws `non_finite_error` and leaves the model as it was.
    template <class Targets>
    void step(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        if (input.rows() > options_.batch)
            detail::fail("input: found ", input.rows(), " rows, but the trainer's batch is ",
                         options_.batch);
        train(checked_batch(input, targets, info));
    }

    /// One pass over all the rows, the last short batch included. Returns the statistics of this
    /// pass, each batch scored before its update.
    template <class Targets>
    loss_statistics epoch(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        const auto all = checked_batch(input, targets, info);
        const std::vector<std::size_t> order = next_order(all.rows());
        reset_statistics();
        const auto start = clock::now();
        auto reported = start;
        for (std::size_t done = 0; done < all.rows();) {
            const std::size_t count = std::min(options_.batch, all.rows() - done);
            train(gather_(all, std::span{order}.subspan(done, count)));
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
        const auto all = checked_batch(input, targets, info);
        return detail::statistics_from<Loss>(stepper_.score(goal(all.rows()), all));
    }

    /// Of the steps since the last reset, or since the latest epoch began.
    const loss_statistics& statistics() {
        return statistics_ += detail::statistics_from<Loss>(stepper_.take_totals());
    }

    void reset_statistics() {
        stepper_.take_totals();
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

    static const trainer_options& checked(const trainer_options& options) {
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
    [[nodiscard]] auto checked_batch(inputs input, const Targets& targets,
                                     const row_info<scalar>& info) const {
        detail::check_same_layout(detail::inside(model_->parameters()).layout, stepper_.layout(),
                                  "trainer");
        detail::check_input(*stepper_.layout(), input.shape());
        const auto rows = detail::as_targets<scalar>(targets);
        detail::check_targets(rows, info, {input.rows(), model_->output_width()});
        return detail::batch<scalar, std::remove_const_t<decltype(rows)>>{input, rows, info};
    }

    [[nodiscard]] goal_type goal(std::size_t rows) const {
        return {model_, &loss_, detail::key_for(model_->seed(), detail::random_use::noise)[steps_],
                rows};
    }

    template <class Batch>
    void train(const Batch& rows) {
        if (rows.rows() == 0) return;
        if (!stepper_.step(*model_, goal(rows.rows()), optimiser_, rows))
            detail::fail<non_finite_error>(
                "step ", steps_ + 1, ": the loss is not finite, so the model was not updated");
        ++steps_;
        rows_in_stretch_ += rows.rows();
        if (options_.stretch > 0 && rows_in_stretch_ >= options_.stretch) end_stretch();
    }

    void end_stretch() {
        statistics();
        statistics_.end_stretch();
        rows_in_stretch_ = 0;
    }

    std::vector<std::size_t> next_order(std::size_t rows) {
        std::vector<std::size_t> order(rows);
        std::iota(order.begin(), order.end(), std::size_t{0});
        const auto key = detail::key_for(model_->seed(), detail::random_use::order)[epochs_++];
        if (options_.shuffle) order = detail::random_order(rows, key);
        return order;
    }

    Model* model_;
    Loss loss_;
    Optimiser optimiser_;
    trainer_options options_;
    std::unique_ptr<thread_pool> pool_;
    detail::stepper<Model, Loss, Optimiser> stepper_;
    detail::batch_gatherer<scalar> gather_;
    loss_statistics statistics_;
    std::function<void(const progress&)> on_progress_;
    std::size_t steps_ = 0;
    std::size_t epochs_ = 0;
    std::size_t rows_in_stretch_ = 0;
};

} // namespace nnet
