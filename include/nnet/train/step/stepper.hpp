// One training step: chooses how the gradient is made, and hands it to the optimiser.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/data/value_checks.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/update.hpp"
#include "nnet/model/update_guard.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/parallel/process_group.hpp"
#include "nnet/train/step/loss_accumulator.hpp"
#include "nnet/train/step/propagator.hpp"
#include "nnet/train/step/whole_tensors.hpp"

namespace nnet::detail {

/// It serves one thread at a time. The optimiser's state is not its own, so that several can
/// train one model.
template <class Backend>
class stepper {
    using scalar = typename Backend::scalar;
    using update_type = parameter_update<Backend>;

    static constexpr bool on_device = kernels_type<Backend>::is_device;

    std::unique_ptr<product_filter<Backend>> filter_;

public:
    propagator<Backend> runner;
    update_guard<Backend> guard{runner.memory.backend()};
    loss_accumulator<Backend> sums{runner.memory};
    double gradient_norm = 0; ///< Of the last step that measured it, before clipping.

    stepper(const tensor_storage<Backend>& model, const training_plan<Backend>& plan,
            const any_optimiser<Backend>& optimiser, const Backend& backend,
            const trainer_options& options)
        : filter_{optimiser.make_filter()},
          runner{model, plan, backend, options, filter_ != nullptr},
          updated_(model.graph->slots.size()), clip_norm_{options.clip_norm} {
        for (const op_node& node : plan.kernels.ops.nodes)
            if (filter_ && node.phase == 0 && node.is_derived && node.kind->is_product)
                fail("trainer: ", optimiser.name(),
                     " cannot precondition a loss that has derivatives");
        // A tensor with several users needs the sum of their gradients.
        const auto needs_sum = [](const tensor_slot& slot) {
            return (slot.users > 1 && !slot.looked_up) ||
                   slot.declared.role == parameter_role::statistic;
        };
        if (!plan.updates_in_epilogue || std::ranges::any_of(runner.graph().slots, needs_sum))
            gradient_ = model.zeros();
        else
            scratch_ = runner.kernels().allocate(scratch_size(plan.kernels));
        // A preconditioner needs the host within a step, which a device therefore cannot replay.
        if (options.accumulate > 1 || clip_norm_ > 0 || (filter_ && on_device))
            hold_gradient(model, nullptr);
    }

    /// From now on a step makes its whole gradient first, and sums it over the process group, if
    /// any.
    void hold_gradient(const tensor_storage<Backend>& model, process_group<Backend>* others) {
        if (!gradient_) gradient_ = model.zeros();
        holds_gradient_ = true;
        group_ = others;
    }

    /// Throws if a token, a label or a value is out of range, but leaves to the step those that it
    /// would have to wait for.
    template <class Loss>
    void check(const auto& rows) {
        rows.for_each_ids(runner.graph(), [&](const auto& ids, std::size_t site) {
            if (holds_gradient_ || !sums.watches(runner.kernels(), ids))
                detail::check_ids(runner.kernels(site), ids);
        });
        if (holds_gradient_ || !sums.watches(runner.kernels(), rows.input.reals))
            check_reals(runner.kernels(), rows.input.reals, 0);
        check_targets<Loss>(runner, rows, 0);
    }

    /// A step that is not accepted leaves the model untouched, but for a `partial_update`. A device
    /// may accept one for now, and refuse it in `take_fault`. Only a member of a process group may
    /// have no rows.
    [[nodiscard]] verdict step(objective<Backend> goal, const any_batch<Backend>& rows,
                               update_type update) {
        if (!holds_gradient_ && !runner.takes_tiles(rows))
            runner.begin_batch(*goal.model.parameters, rows);
        goal.loss->check_options();
        update.bell = guard.bell();
        update.summed_rows = goal.summed_rows();
        if (filter_) update.optimiser->ready(*filter_, update, goal.batch_rows());
        goal.filter = filter_.get();
        const verdict so_far =
            holds_gradient_ ? step_held(goal, rows, update) : step_at_once(goal, rows, update);
        if (so_far != verdict::accepted) return so_far;
        const verdict outcome = guard.settle(update);
        if (outcome == verdict::bad_update) sums.drop_kept();
        return outcome;
    }

    /// The second half of a step: backward from the gradients of the heads' outputs, and the
    /// update. Kaldi's programs, whose losses are their own, come in here.
    void descend(const pass_context<Backend>& all, update_type update) {
        update.backend = &runner.memory.backend();
        update.count_step();
        std::ranges::fill(updated_, 0);
        run_backward(all,
                     {.sums = gradient_ ? &*gradient_ : nullptr,
                      .set = update.set,
                      .replaces = true,
                      .update = &update,
                      .scratch = scratch_.data(),
                      .updated = &updated_},
                     every_head);
        if (!gradient_) return;
        const tensor_storage<Backend>& gradient = *gradient_;
        const std::span<const tensor_slot> slots = runner.graph().slots;
        update.apply(slots, [&](const tensor_slot& slot) {
            const bool done = updated_[static_cast<std::size_t>(&slot - slots.data())] != 0;
            return done ? matrix_view<const scalar>{} : gradient.view(slot);
        });
    }

    [[nodiscard]] bool updates_in_epilogue() const { return !gradient_ && !runner.tiles; }

private:
    /// Room for what a custom op hands on at once: one tensor of a sequence layer, or else all.
    static std::size_t scratch_size(const schedule& plan) {
        const graph& network = *plan.ops.network;
        std::size_t most = 0;
        for (const op_node& node : plan.ops.nodes) {
            if (!node.kind->stores_parameter_gradients) continue;
            const auto slots = network.slots_of(node.layer);
            for (const tensor_slot& slot : slots)
                most = std::max(most, slot.declared.shape.size() +
                                          (network.wired[node.layer].traits.over_time
                                               ? 0
                                               : slot.offset - slots[0].offset));
        }
        return most;
    }

    /// The size of the gradients at which backward starts.
    double output_gradient_size(const pass_context<Backend>& all) {
        double size = 0;
        for (std::size_t head = 0; head < all.ops().heads.size(); ++head)
            if (all.plan().use_of(head) == head_use::output)
                size += magnitude_of<kernels_type<Backend>, scalar>(
                    runner.kernels(), all.at_head(head).head_gradient(head));
        return size;
    }

    verdict step_at_once(const objective<Backend>& goal, const any_batch<Backend>& given,
                         update_type& update) {
        [[maybe_unused]] const auto call = runner.memory.enter();
        update.backend = &runner.memory.backend();
        verdict outcome = verdict::accepted;
        const auto take = [&](const any_batch<Backend>& rows) {
            const auto work = [&] {
                if constexpr (on_device) given.watch(runner.memory, sums);
                outcome = runner.takes_tiles(rows) ? step_in_tiles(goal, rows, update)
                                                   : step_whole(goal, rows, update);
            };
            if (sums.waits())
                work();
            else
                runner.kernels().replay(work);
        };
        if constexpr (on_device)
            given.with_part(runner.memory, 0, given.rows(), take);
        else
            take(given);
        return outcome;
    }

    verdict step_in_tiles(const objective<Backend>& goal, const any_batch<Backend>& rows,
                          const update_type& update) {
        const auto& gradient = runner.tiles->compute(goal, rows, *update.backend, sums.step());
        if (const verdict found = sums.accept(runner.kernels()); found != verdict::accepted)
            return found;
        apply(gradient, update, !on_device);
        return verdict::accepted;
    }

    verdict step_whole(const objective<Backend>& goal, const any_batch<Backend>& rows,
                       const update_type& update) {
        const auto all =
            goal.context_for(runner.memory, runner.settled(rows.input, on_device), true);
        goal.score(all, rows, sums.step());
        if (const verdict found = sums.accept(runner.kernels()); found != verdict::accepted)
            return found;
        if constexpr (!on_device)
            guard.expect(sums.fetched_loss() + output_gradient_size(all), update);
        descend(all, update);
        return verdict::accepted;
    }

    /// Here the host decides, so on a device it waits.
    verdict step_held(const objective<Backend>& goal, const any_batch<Backend>& rows,
                      update_type& update) {
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `hold_gradient` has made it
        tensor_storage<Backend>& gradient = *gradient_;
        scale(runner.memory, gradient, 0);
        if (group_ != nullptr) group_->begin_sum(gradient, update.set);
        runner.add_gradient(goal, rows, {&gradient, update.set, group_}, sums.step());
        if (group_ != nullptr) group_->finish_sum();
        const auto losses = sums.fetch();
        if (group_ != nullptr) group_->sum(losses);
        if (const verdict found = verdict_on(losses); found != verdict::accepted) return found;
        if (clip_norm_ > 0) {
            gradient_norm = norm_of(gradient, runner.memory.backend(), update.set);
            if (!is_finite(gradient_norm)) return verdict::bad_gradient;
            if (gradient_norm > clip_norm_)
                scale(runner.memory, gradient, clip_norm_ / gradient_norm);
        }
        sums.keep_fetched();
        update.backend = &runner.memory.backend();
        apply(gradient, update, true);
        return verdict::accepted;
    }

    /// The guard can look at the gradient first only if the host `may_wait` for it.
    void apply(const tensor_storage<Backend>& gradient, const update_type& update, bool may_wait) {
        if (may_wait)
            guard.expect(sums.fetched_loss() + magnitude_of(gradient, *update.backend), update);
        update.count_step();
        update.apply(gradient);
    }

    typename kernels_type<Backend>::buffer scratch_;
    std::optional<tensor_storage<Backend>> gradient_;
    flags updated_; ///< For each slot, whether this step has updated its rows already.
    double clip_norm_;
    bool holds_gradient_ = false;
    process_group<Backend>* group_ = nullptr;
};

} // namespace nnet::detail
