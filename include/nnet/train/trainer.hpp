// Trains a model with a loss and an optimiser: a batch, an epoch or many epochs at a time.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/data/batch.hpp"
#include "nnet/data/dataset.hpp"
#include "nnet/data/observed_source.hpp"
#include "nnet/exec/plan_text.hpp"
#include "nnet/exec/typed_optimiser.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/train/epoch.hpp"
#include "nnet/train/fit.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/training.hpp"

namespace nnet {

/// The target of a `backprop` that only wants the objective.
struct nothing_t {};
inline constexpr nothing_t nothing;

/// Targets are integer labels, a `sparse_matrix` or a dense matrix, with a row for each row of
/// input. The model must outlive the trainer.
///
/// With several heads, the losses and the targets are each a `std::tuple` or a `std::array` with an
/// entry for each head, and the statistics are `head_statistics`. A loss may also be one formula of
/// all the heads, whose targets are `named_columns`.
template <class Model, class Loss, class Optimiser>
class trainer {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;
    using losses = detail::reported_losses<Loss>;
    using inputs = const nnet::inputs<scalar>&;
    using binding = detail::model_with_loss<Model, Loss>;
    using loss_holder = detail::typed_loss<Loss>;
    using optimiser_holder =
        detail::typed_optimiser<backend_type, Optimiser, binding::optimiser_joins>;

    static constexpr bool has_sequences = detail::model_traits<Model>::network::has_sequences;

public:
    using model_type = Model;
    using statistics_type =
        std::conditional_t<losses::several, head_statistics<losses::count>, loss_statistics>;

    trainer(Model& model, Loss loss, Optimiser optimiser, const trainer_options& options = {})
        : inside_{
              make_state(model, std::move(loss), std::move(optimiser), detail::checked(options))} {
        // A loss that does not suit the last layer says so here, not from deep inside a step.
        if constexpr (requires { requires !losses::several && Model::layer_count() > 0; })
            detail::loss_following(detail::unscaled(this->loss()),
                                   model.template layer<Model::layer_count() - 1>());
    }

    /// One synchronous update. An empty batch does nothing. It allocates nothing, except to record
    /// a stretch, and on a device when it first meets a size of batch.
    ///
    /// If an input or the loss is not finite, it throws `non_finite_error` and leaves the model as
    /// it was. A device does not wait to find out: it skips that update and those after it, and a
    /// later call throws, at the latest the next one that reads statistics.
    template <class Targets>
    void step(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        detail::run_lone_step(inside_, input.rows(), [&](auto take) {
            const auto rows = batch_of(input, targets, info);
            inside_.main.template check<Loss>(rows);
            take(bound(rows));
        });
    }

    /// One pass over all the rows, the last short batch included, or the rest of a pass that was
    /// stopped or restored. Returns its statistics, each batch scored before its update.
    statistics_type epoch(const data_source auto& data) { return run_epoch(data); }

    template <class Targets>
    statistics_type epoch(inputs input, const Targets& targets, const row_info<scalar>& info = {}) {
        if constexpr (has_sequences) inside_.main.runner.check_rows_are_examples();
        detail::refuse_lengths(info);
        return epoch(detail::borrowed(input, targets, info.weights));
    }

    /// Epochs, until the options or `stop` end them. Returns the reports of those that it ended.
    std::vector<epoch_report> fit(const data_source auto& training, const fit_options& plan = {}) {
        return detail::run_fit(inside_, source(training), nullptr, plan);
    }

    std::vector<epoch_report> fit(const data_source auto& training,
                                  const data_source auto& validation,
                                  const fit_options& plan = {}) {
        return detail::run_fit(inside_, source(training),
                               detail::any_source<backend_type>{source(validation)}, plan);
    }

    /// The loss over any number of rows, without dropout and without changing anything.
    statistics_type evaluate(const data_source auto& data) { return run(data, nothing); }

    /// For a network with sequence layers, the rows are one batch, and a state in `info` moves on.
    template <class Targets>
    statistics_type evaluate(inputs input, const Targets& targets,
                             const row_info<scalar>& info = {}) {
        if constexpr (has_sequences)
            if (inside_.main.runner.over_time()) return evaluate_streams(input, targets, info);
        detail::refuse_lengths(info);
        return evaluate(detail::borrowed(input, targets, info.weights));
    }

    /// One pass, whose target is the trainer's model (an `epoch`), a `tensor_set` (it gains the
    /// gradient of the summed loss, and the model stays as it is) or `nothing` (`evaluate`).
    statistics_type backprop(const data_source auto& data, auto& target) {
        return run(data, target);
    }

    /// Before each batch, it also calls `read(input, targets, outputs)`, with views of the batch
    /// and what `model::forward` gives. Under Hogwild the threads take turns to call it.
    template <data_source Source, class Reader>
    statistics_type backprop(const Source& data, auto& target, const Reader& read) {
        return run(detail::observed_source<Source, Model, Reader>{&data, &model(), &read}, target);
    }

    /// Ends `epoch` or `fit` before its next step; the next such call goes on from there.
    /// Callbacks, other threads and signal handlers may call it.
    void stop() { inside_.stopping() = true; }

    /// Whether `stop` has ended the last `epoch` or `fit`, or has come at its end.
    [[nodiscard]] bool stopped() const { return inside_.stopped; }

    /// Makes the next epoch start from the top, if the last was stopped or restored midway.
    void abandon_epoch() {
        detail::check_at_rest(inside_);
        inside_.progress.position = {};
    }

    /// Of the steps since the last reset, or since the latest epoch began.
    const statistics_type& statistics() {
        inside_.collect();
        if constexpr (losses::several)
            return reported_ = detail::reported<Loss>(inside_.statistics);
        else
            return inside_.statistics[0];
    }

    void reset_statistics() { inside_.reset_statistics(); }

    // Their options may be changed between steps.
    [[nodiscard]] Loss& loss() { return held<loss_holder>(inside_.loss).all; }
    [[nodiscard]] Optimiser& optimiser() { return held<optimiser_holder>(inside_.optimiser).rule; }
    [[nodiscard]] const Loss& loss() const { return held<loss_holder>(inside_.loss).all; }
    [[nodiscard]] const Optimiser& optimiser() const {
        return held<optimiser_holder>(inside_.optimiser).rule;
    }

    [[nodiscard]] const trainer_options& options() const { return inside_.options; }
    [[nodiscard]] std::size_t steps() const { return inside_.progress.steps; }
    /// Those that are complete.
    [[nodiscard]] std::size_t epochs() const { return inside_.progress.epochs; }

    /// Its result multiplies the optimiser's learning rate. Under Hogwild, threads call it at once.
    void set_schedule(std::function<double(moment)> schedule) {
        if (schedule) schedule({});
        inside_.schedule = std::move(schedule);
    }

    /// That of the next step, with the schedule and newbob.
    [[nodiscard]] double learn_rate() const { return inside_.learn_rate(steps()); }

    // Each adds a callback. They run on the caller's thread while no step is under way.

    /// About ten times a second during an epoch, and at its end.
    template <std::invocable<const progress&> Callback>
    void on_progress(Callback callback) {
        observe<progress>(std::move(callback)).by_clock = true;
    }

    /// After each step whose number is a multiple of `every`.
    template <std::invocable<const progress&> Callback>
    void on_step(std::size_t every, Callback callback) {
        if (every == 0) detail::fail("on_step: expected a period of at least 1 step, found 0");
        observe<progress>(std::move(callback)).every = every;
    }

    /// After each epoch, and in `fit` after its validation.
    template <std::invocable<const epoch_report&> Callback>
    void on_epoch(Callback callback) {
        observe<epoch_report>(std::move(callback));
    }

    /// The kernels of a step on a full batch. Parts joined by "+" share one.
    [[nodiscard]] std::string plan() const {
        const detail::controls& set = *inside_.model.set;
        const auto& tiles = inside_.main.runner.tiles;
        const bool fused = inside_.main.updates_in_epilogue();
        const std::string_view optimiser = held<optimiser_holder>(inside_.optimiser).name();
        detail::plan_writer writer{inside_.main.runner.memory.plan, set};
        std::string lines =
            tiles ? detail::text("on each tile of ", tiles->tile_rows(), " rows\n") : "";
        lines += writer.forward() + "loss\n";
        for (std::size_t head = 0; head < losses::count; ++head)
            lines += writer.loss(head, inside_.loss->of(head).name);
        lines += writer.kept();
        lines += writer.backward(fused ? detail::text(" + ", optimiser) : "",
                                 [&set](std::size_t layer) { return set.trains(layer); });
        return fused ? lines
                     : detail::text(lines, "update\n  ", optimiser, " on the summed gradient\n");
    }

private:
    friend detail::access;

    static detail::training<backend_type> make_state(Model& model, Loss loss, Optimiser optimiser,
                                                     const trainer_options& options) {
        std::unique_ptr<detail::any_loss> losses_held{new loss_holder{std::move(loss)}};
        const auto plan = binding::template plan<1>(model, held<loss_holder>(losses_held));
        return {detail::trained_model<backend_type>::of(model), plan, std::move(losses_held),
                std::unique_ptr<detail::any_optimiser<backend_type>>{
                    new optimiser_holder{std::move(optimiser)}},
                options};
    }

    template <class Holder>
    static Holder& held(const auto& pointer) {
        if (!pointer) detail::fail("the trainer was moved from");
        return static_cast<Holder&>(*pointer);
    }

    [[nodiscard]] Model& model() const { return *static_cast<Model*>(inside_.model.whole); }
    [[nodiscard]] auto source(const auto& data) const {
        return detail::source_for<Loss>(model(), data);
    }

    template <class Event, class Callback>
    detail::observer& observe(Callback callback) {
        inside_.observers.push_back(
            std::make_unique<detail::observer_of<Event, Callback>>(std::move(callback)));
        return *inside_.observers.back();
    }

    auto batch_of(inputs input, const auto& targets, row_info<scalar> info) {
        if constexpr (has_sequences)
            info.streams = detail::check_streams(inside_.model.tensors(), input.rows(), info);
        return detail::make_batch<Loss>(inside_.main.runner.graph(), inside_.model.set->heads_on,
                                        input, targets, info);
    }

    /// A batch with no frames never reaches the network, so its resets are made here.
    template <class Batch>
    detail::typed_batch<backend_type, Batch> bound(const Batch& rows) {
        const auto scorer = binding::template scorer<Batch>(model());
        if constexpr (has_sequences)
            if (detail::count_live(rows.rows(), rows.streams).rows == 0)
                inside_.main.runner.begin_batch(inside_.model.tensors(),
                                                detail::typed_batch{rows, scorer});
        return {rows, scorer};
    }

    statistics_type evaluate_streams(inputs input, const auto& targets,
                                     const row_info<scalar>& info) {
        const auto only_batch = [&](const detail::pass_request&, auto& runner, auto use) {
            const auto rows = batch_of(input, targets, info);
            runner.check_ids(rows);
            detail::check_targets<Loss>(runner, rows, 0);
            const auto batch = bound(rows);
            detail::single_batch<backend_type> pass{batch};
            use(pass);
        };
        return detail::reported<Loss>(inside_.evaluator().objective(only_batch));
    }

    statistics_type run_epoch(const auto& data) {
        detail::run_lone_epoch(inside_, source(data));
        return statistics();
    }

    statistics_type run(const auto& data, Model& target) {
        if (&target != &model()) detail::fail("backprop: the target is not the trainer's model");
        return run_epoch(data);
    }

    statistics_type run(const auto& data, tensor_set<backend_type>& target) {
        return detail::reported<Loss>(
            inside_.evaluator().add_gradient(source(data), detail::inside(target)));
    }

    statistics_type run(const auto& data, nothing_t /*target*/) {
        return detail::reported<Loss>(inside_.evaluator().objective(source(data)));
    }

    detail::training<backend_type> inside_;
    head_statistics<losses::several ? losses::count : 0> reported_;
};

} // namespace nnet
