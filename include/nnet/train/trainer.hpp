// Trains a model with a loss and an optimiser, a batch or an epoch at a time.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/core/type_name.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/network/heads.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/train/batch.hpp"
#include "nnet/train/batch_gatherer.hpp"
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
///
/// With several heads, the losses and the targets are each a `std::tuple` or a `std::array` with an
/// entry for each head, and the statistics are `head_statistics`.
template <class Model, class Loss, class Optimiser>
class trainer {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;
    using goal_type = detail::objective<Model, Loss>;
    using losses = detail::head_losses<Loss>;
    using inputs = const nnet::inputs<scalar>&;
    using statistics_list = head_statistics<losses::count>;

public:
    using statistics_type = std::conditional_t<losses::several, statistics_list, loss_statistics>;

    trainer(Model& model, Loss loss, Optimiser optimiser, const trainer_options& options = {})
        : model_{&model}, loss_{std::move(loss)}, optimiser_{std::move(optimiser)},
          options_{checked(options)},
          stepper_{model, loss_, optimiser_, choose_backend(), options.batch} {
        // A loss that does not suit the last layer says so here, not from deep inside a step.
        if constexpr (requires { requires !losses::several && Model::layer_count() > 0; })
            detail::loss_following(detail::unscaled(loss_),
                                   model.template layer<Model::layer_count() - 1>());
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
        stepper_.check_ids(rows, true);
        train(rows);
    }

    /// One pass over all the rows, the last short batch included. Returns the statistics of this
    /// pass, each batch scored before its update.
    template <class Targets>
    statistics_type epoch(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        const auto all = sized_batch(input, targets, info);
        stepper_.check_ids(all, false);
        reset_statistics();
        gather_.begin(all.rows(),
                      detail::key_for(model_->seed(), detail::random_use::order)[epochs_++]);
        const auto start = clock::now();
        auto last_report = start;
        for (std::size_t done = 0; done < all.rows();) {
            const std::size_t count = std::min(options_.batch, all.rows() - done);
            if (options_.shuffle)
                train(gather_(stepper_.memory(), all, done, count));
            else
                train(all.slice(*stepper_.layout(), done, count));
            done += count;
            if (!on_progress_) continue;
            const auto now = clock::now();
            if (done < all.rows() && now - last_report < std::chrono::milliseconds{100}) continue;
            last_report = now;
            const std::chrono::duration<double> elapsed = now - start;
            collect();
            on_progress_(
                {epochs_, done, all.rows(), elapsed.count(), {statistics_.data(), losses::count}});
        }
        if (options_.stretch > 0) end_stretch();
        return statistics();
    }

    /// The loss over any number of rows, without dropout and without changing anything.
    template <class Targets>
    statistics_type evaluate(inputs input, const Targets& targets,
                             const row_info<scalar>& info = {}) {
        const auto all = sized_batch(input, targets, info);
        stepper_.check_ids(all, false);
        const auto sums = stepper_.score(goal(all.rows()), all);
        statistics_list each;
        for (std::size_t head = 0; head < losses::count; ++head)
            each[head] = described(head, sums[head]);
        return reported(each);
    }

    /// Of the steps since the last reset, or since the latest epoch began.
    const statistics_type& statistics() {
        collect();
        return reported(statistics_);
    }

    void reset_statistics() {
        collect();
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
        detail::plan_writer writer{*stepper_.layout(), stepper_.memory().plan,
                                   detail::inside(*model_)};
        const detail::training_route route = stepper_.route();
        const auto optimiser = detail::type_name<Optimiser>();
        std::string lines =
            route.tile_rows > 0 ? detail::text("on each tile of ", route.tile_rows, " rows\n") : "";
        lines += writer.forward() + "loss\n";
        detail::for_each_index<losses::count>([&](auto head) {
            lines += writer.loss(head, detail::type_name<detail::head_loss<Loss, head>>());
        });
        lines += writer.kept();
        lines += writer.backward(
            false, route.updates_in_epilogue ? detail::text(" + ", optimiser) : "",
            [this](std::size_t layer) { return detail::inside(*model_).trains(layer); });
        return route.updates_in_epilogue
                   ? lines
                   : detail::text(lines, "update\n  ", optimiser, " on the summed gradient\n");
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
        stepper_.memory().check_serves(detail::inside(model_->parameters()), "trainer");
        return detail::make_batch<Loss>(*stepper_.layout(), detail::inside(*model_).heads_on, input,
                                        targets, info);
    }

    static const statistics_type& reported(const statistics_list& each) {
        if constexpr (losses::several)
            return each; // NOLINT(bugprone-return-const-ref-from-parameter)
        else
            return each[0];
    }

    /// A `class_softmax` does not find its best word, so it has no accuracy.
    [[nodiscard]] loss_statistics described(std::size_t head,
                                            const detail::tally_values& sums) const {
        const detail::layout& network = *stepper_.layout();
        return detail::statistics_from(
            sums, losses::classifies[head] &&
                      !network.wired[network.heads[head].end_layer - 1].traits.scores_labels);
    }

    void collect() {
        for (std::size_t head = 0; head < losses::count; ++head)
            statistics_[head] += described(head, stepper_.take_totals(head));
        report(stepper_.take_fault(*model_));
    }

    [[nodiscard]] goal_type goal(std::size_t rows) const {
        return {model_, &loss_, detail::key_for(model_->seed(), detail::random_use::noise)[steps_],
                rows};
    }

    template <class Batch>
    void train(const Batch& rows) {
        if (rows.rows() == 0) return;
        bool any_head = false;
        for (std::size_t index = 0; index < losses::count; ++index) {
            if (!model_->is_on(head{index})) continue;
            if (!rows.on[index])
                detail::fail("trainer: head ", index,
                             " was switched on within an epoch that has left out its targets");
            any_head = true;
        }
        if (!any_head) detail::fail("trainer: every head is switched off");
        report(stepper_.take_fault(*model_));
        const bool accepted = stepper_.step(*model_, goal(rows.rows()), optimiser_, rows);
        ++steps_;
        if (!accepted) report({.skipped = 1});
        rows_in_stretch_ += rows.rows();
        if (options_.stretch > 0 && rows_in_stretch_ >= options_.stretch) end_stretch();
    }

    void end_stretch() {
        collect();
        for (loss_statistics& head : statistics_) head.end_stretch();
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
            detail::fail("step ", steps_ + 1,
                         model_->token_count() > 0 ? ": a token or a label" : ": a label",
                         " is out of range", outcome);
        detail::fail<non_finite_error>("step ", steps_ + 1, ": the loss is not finite", outcome);
    }

    Model* model_;
    Loss loss_;
    Optimiser optimiser_;
    trainer_options options_;
    std::unique_ptr<thread_pool> pool_;
    detail::stepper<Model, Loss, Optimiser> stepper_;
    detail::batch_gatherer<backend_type> gather_;
    statistics_list statistics_;
    std::function<void(const progress&)> on_progress_;
    std::size_t steps_ = 0;
    std::size_t epochs_ = 0;
    std::size_t rows_in_stretch_ = 0;
};

} // namespace nnet
