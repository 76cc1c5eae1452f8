// One training step: chooses how the gradient is made, and hands it to the optimiser.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/updater.hpp"
#include "nnet/train/ledger.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/propagator.hpp"
#include "nnet/train/team.hpp"
#include "nnet/train/whole_tensors.hpp"

namespace nnet::detail {

enum class verdict : std::uint8_t { accepted, bad_loss, bad_gradient };

struct no_preconditioner {};

template <class Optimiser, class Backend>
struct preconditioner_of : std::type_identity<no_preconditioner> {};

template <class Optimiser, class Backend>
    requires preconditions<Optimiser, Backend>
struct preconditioner_of<Optimiser, Backend>
    : std::type_identity<typename Optimiser::template preconditioner<Backend>> {};

/// It serves one thread at a time. The optimiser's state is not its own, so that several can
/// train one model.
template <class Model, class Loss, class Optimiser>
class stepper {
    using backend_type = typename Model::backend_type;
    using goal_type = objective<Model, Loss>;
    using network = typename model_traits<Model>::network;
    using update_type = update_sink<backend_type, Optimiser>;

    static constexpr bool on_device = kernels_type<backend_type>::is_device;
    static constexpr bool filters = preconditions<Optimiser, backend_type>;
    /// A device's products are a library's, so it updates all the tensors in one kernel instead.
    static constexpr bool may_update_in_epilogue = Model::fusion_steps.optimiser && !on_device;

public:
    propagator<Model, Loss> runner;
    ledger<backend_type> sums{runner.memory};
    double gradient_norm = 0; ///< Of the last step that measured it, before clipping.

    stepper(const Model& model, const Loss& loss, const backend_type& backend,
            const trainer_options& options)
        : runner{model, loss, backend, options, filters},
          scratch_{runner.kernels().allocate(may_update_in_epilogue ? scratch_size(model) : 0)},
          clip_norm_{options.clip_norm} {
        // A tensor with several users needs the sum of their gradients.
        const auto needs_sum = [](const tensor_slot& slot) {
            return slot.users > 1 && !slot.looked_up;
        };
        if (!may_update_in_epilogue || std::ranges::any_of(runner.layout().slots, needs_sum))
            gradient_ = inside(model.parameters()).zeros();
        // A preconditioner needs the host within a step, which a device therefore cannot replay.
        if (options.accumulate > 1 || clip_norm_ > 0 || (filters && on_device))
            hold_gradient(model, nullptr);
    }

    /// From now on a step makes its whole gradient first, and sums it over the team, if any.
    void hold_gradient(const Model& model, team<backend_type>* others) {
        if (!gradient_) gradient_ = inside(model.parameters()).zeros();
        holds_gradient_ = true;
        team_ = others;
    }

    /// Throws if a token or a label is out of range, but leaves to the step those that it would
    /// have to wait for.
    void check_ids(const auto& rows) {
        rows.for_each_ids(runner.layout(), [&](const auto& ids, std::size_t site) {
            if (holds_gradient_ || !sums.watches(runner.kernels(), ids))
                detail::check_ids(runner.kernels(site), ids);
        });
    }

    /// A step that is not accepted leaves the model untouched. A device may accept one for now, and
    /// refuse it in `take_fault`. Only a member of a team may have no rows.
    template <class Batch>
    [[nodiscard]] verdict step(goal_type goal, const Batch& rows, update_type update) {
        if (!holds_gradient_ && !runner.takes_tiles(rows))
            runner.make_room(*goal.model, rows.rows());
        update.scratch = scratch_.data();
        update.summed_rows = goal.summed_rows();
        if constexpr (filters) {
            filter_.begin(update, goal.batch_rows);
            goal.filter = &filter_;
        }
        if constexpr (!filters || !on_device)
            if (!holds_gradient_) return step_at_once(goal, rows, update);
        return step_held(goal, rows, update);
    }

    [[nodiscard]] training_route route() const {
        return {.updates_in_epilogue = !gradient_ && !runner.tiles,
                .tile_rows = runner.tiles ? runner.tiles->tile_rows() : 0};
    }

private:
    static std::size_t scratch_size(const Model& model) {
        const tensor_storage<backend_type>& parameters = inside(model.parameters());
        std::size_t most = 0;
        for (std::size_t layer = 0; const wired_layer& wired : parameters.layout->wired) {
            if (wired.traits.kind == layer_kind::general)
                most = std::max(most, parameters.of_layer(layer).whole().size());
            ++layer;
        }
        return most;
    }

    template <class Batch>
    verdict step_at_once(const goal_type& goal, const Batch& given, update_type& update) {
        goal_type::endings::check_options(*goal.loss);
        [[maybe_unused]] const auto call = runner.memory.enter();
        update.backend = &runner.memory.backend();
        const Batch rows = runner.received(given);
        bool accepted = false;
        const auto work = [&] {
            if constexpr (on_device)
                given.for_each_ids(runner.layout(), [this](const auto& ids, std::size_t /*site*/) {
                    sums.watch(runner.kernels(), ids);
                });
            if (!runner.takes_tiles(given)) {
                accepted = step_whole(goal, rows, update);
                return;
            }
            runner.in_tiles(goal, rows, sums.step(), [&](const auto& gradient) {
                accepted = sums.accept(runner.kernels());
                if (accepted) update.apply(gradient);
            });
        };
        if (sums.waits())
            work();
        else
            runner.kernels().replay(work);
        return accepted ? verdict::accepted : verdict::bad_loss;
    }

    template <class Batch>
    bool step_whole(const goal_type& goal, const Batch& rows, const update_type& update) {
        const auto all = goal.frame_for(runner.memory, runner.settled(rows.input, on_device));
        goal.template score<true>(all, rows, sums.step());
        if (!sums.accept(runner.kernels())) return false;
        if constexpr (may_update_in_epilogue)
            if (!gradient_) goal.backward(all, update);
        if constexpr (!may_update_in_epilogue || network::may_share) {
            if (gradient_) {
                const fresh_gradient_sink<backend_type, network::may_share> sum{
                    {&*gradient_, update.set}, update.backend};
                goal.backward(all, sum);
            }
        }
        goal.finish_rows(all, update);
        if constexpr (!may_update_in_epilogue || network::may_share)
            if (gradient_) update.apply(*gradient_, &runner.memory.flow);
        return true;
    }

    /// Here the host decides, so on a device it waits.
    template <class Batch>
    verdict step_held(const goal_type& goal, const Batch& rows, update_type& update) {
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `hold_gradient` has made it
        tensor_storage<backend_type>& gradient = *gradient_;
        scale(runner.memory, gradient, 0);
        if (team_ != nullptr) team_->begin_sum(gradient, update.set);
        runner.add_gradient(goal, rows, {&gradient, update.set, team_}, sums.step());
        if (team_ != nullptr) team_->finish_sum();
        const auto losses = sums.fetch();
        if (team_ != nullptr) team_->sum(losses);
        if (!std::ranges::all_of(losses, finite)) return verdict::bad_loss;
        if (clip_norm_ > 0) {
            gradient_norm = norm_of(runner.memory, gradient);
            if (!std::isfinite(gradient_norm)) return verdict::bad_gradient;
            if (gradient_norm > clip_norm_)
                scale(runner.memory, gradient, clip_norm_ / gradient_norm);
        }
        sums.keep_fetched();
        update.backend = &runner.memory.backend();
        update.apply(gradient);
        return verdict::accepted;
    }

    typename kernels_type<backend_type>::buffer scratch_;
    std::optional<tensor_storage<backend_type>> gradient_;
    typename preconditioner_of<Optimiser, backend_type>::type filter_;
    double clip_norm_;
    bool holds_gradient_ = false;
    team<backend_type>* team_ = nullptr;
};

} // namespace nnet::detail
