// One training step: chooses how the gradient is made, and hands it to the optimiser.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <optional>

#include "nnet/backend/backend.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/updater.hpp"
#include "nnet/train/backprop.hpp"
#include "nnet/train/ledger.hpp"
#include "nnet/train/tiles.hpp"

namespace nnet::detail {

template <class Model, class Loss, class Optimiser>
class stepper {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;
    using goal_type = objective<Model, Loss>;
    using network = typename model_traits<Model>::network;
    using tiles_type = tiled_gradient<goal_type>;
    using update_type = update_sink<backend_type, Optimiser>;

    static constexpr bool on_device = kernels_type<backend_type>::is_device;
    /// A device's products are a library's, so it updates all the tensors in one kernel instead.
    static constexpr bool may_update_in_epilogue = Model::fusion_steps.optimiser && !on_device;

public:
    using head_sums = std::array<tally_values, goal_type::head_count>;

    stepper(const Model& model, const Loss& loss, const Optimiser& optimiser,
            const backend_type& backend, std::size_t max_rows)
        : stepper{model, goal_type::endings::make_plan(model, loss), backend, max_rows} {
        optimiser_memory_.prepare(optimiser, inside(model.parameters()));
    }

    /// Trains on a batch that is not empty. Returns false, with the model untouched, if the loss is
    /// known not to be finite.
    template <class Batch>
    [[nodiscard]] bool step(Model& model, const goal_type& goal, const Optimiser& optimiser,
                            const Batch& given) {
        goal_type::endings::check_options(*goal.loss);
        const bool in_tiles = tiles_ && tiles_type::takes(given);
        if (!in_tiles && given.rows() > memory_.wanted.rows) grow(model, given.rows());
        [[maybe_unused]] const auto call = memory_.enter();
        optimiser_memory_.prepare(optimiser, inside(model.parameters()));
        const update_type update{&optimiser,     &optimiser_memory_, &inside(model.parameters()),
                                 &inside(model), &memory_.backend(), goal.summed_rows(),
                                 scratch_.data()};
        const Batch rows = received(given);
        bool accepted = false;
        const auto work = [&] {
            if constexpr (on_device)
                given.for_each_ids(*layout(), [this](const auto& ids, std::size_t /*site*/) {
                    ledger_.watch(kernels(), ids);
                });
            accepted =
                in_tiles ? step_in_tiles(goal, rows, update) : step_whole(goal, rows, update);
        };
        if (ledger_.waits())
            work();
        else
            kernels().replay(work);
        return accepted;
    }

    /// Throws if a token or a label is out of range. Before a step, it leaves to that step those
    /// that it would have to wait for.
    void check_ids(const auto& rows, bool before_step) {
        rows.for_each_ids(*layout(), [&](const auto& ids, std::size_t site) {
            if (!before_step || !ledger_.watches(kernels(), ids))
                detail::check_ids(memory_.sites[site].kernels(), ids);
        });
    }

    /// The sums of the losses over any number of rows, without dropout.
    template <class Batch>
    head_sums score(const goal_type& goal, const Batch& all) {
        auto sums = ledger<backend_type>::blank(memory_);
        for (std::size_t first = 0; first < all.rows(); first += memory_.wanted.rows) {
            [[maybe_unused]] const auto call = memory_.enter();
            const Batch part = received(all.slice(*layout(), first, memory_.wanted.rows));
            goal.template score<false>(goal.frame_for(memory_, settled(part.input, false)), part,
                                       sums);
        }
        head_sums taken{};
        std::ranges::transform(sums, taken.begin(),
                               [](auto& head) { return kernels_type<backend_type>::take(head); });
        return taken;
    }

    /// The sums of a head's loss over the steps since the last call.
    tally_values take_totals(std::size_t head) { return ledger_.take(head); }

    /// The steps that a device has refused, if any. The optimiser no longer counts them.
    step_fault take_fault(const Model& model) {
        const step_fault fault = ledger_.take_fault();
        for (std::size_t layer = 0; fault.skipped > 0 && layer < model.layers().size(); ++layer) {
            std::size_t& steps = optimiser_memory_.steps[layer];
            if (inside(model).trains(layer)) steps -= std::min<std::size_t>(steps, fault.skipped);
        }
        return fault;
    }

    [[nodiscard]] activations<backend_type>& memory() { return memory_; }
    [[nodiscard]] const activations<backend_type>& memory() const { return memory_; }
    [[nodiscard]] const shared_layout& layout() const { return memory_.layout; }

    [[nodiscard]] training_route route() const {
        return {.updates_in_epilogue = !gradient_ && !tiles_,
                .tile_rows = tiles_ ? tiles_->tile_rows() : 0};
    }

private:
    stepper(const Model& model, const fusion_plan& plan, const backend_type& backend,
            std::size_t max_rows)
        : tiles_{make_tiles(model, plan, backend, max_rows)},
          memory_{inside(model.parameters()),
                  backend,
                  plan,
                  {.rows = whole_rows(max_rows), .backward = true, .input = on_device}},
          optimiser_memory_{memory_.layout},
          scratch_{kernels().allocate(may_update_in_epilogue ? scratch_size(model) : 0)},
          ledger_{memory_} {
        // A tensor with several users needs the sum of their gradients.
        const auto needs_sum = [](const tensor_slot& slot) {
            return slot.users > 1 && !slot.looked_up;
        };
        if (!may_update_in_epilogue || std::ranges::any_of(layout()->slots, needs_sum))
            gradient_ = inside(model.parameters()).zeros();
    }

    [[nodiscard]] auto& kernels() { return memory_.sites[0].kernels(); }

    static std::optional<tiles_type> make_tiles(const Model& model, const fusion_plan& plan,
                                                const backend_type& backend, std::size_t max_rows) {
        if (!tiles_type::suits(model, backend, max_rows)) return std::nullopt;
        return std::optional<tiles_type>{std::in_place, inside(model.parameters()), plan, backend,
                                         max_rows};
    }

    /// Beside tiles, `memory_` serves only scoring and the batches that they do not take.
    [[nodiscard]] std::size_t whole_rows(std::size_t max_rows) const {
        if (!tiles_) return max_rows;
        return std::min(max_rows, on_device ? std::size_t{1} << 14U : tiles_->tile_rows());
    }

    [[gnu::cold]] void grow(const Model& model, std::size_t rows) {
        activation_needs more = memory_.wanted;
        more.rows = rows;
        memory_ = {inside(model.parameters()), memory_.backend(), memory_.plan, more};
    }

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

    /// The same rows, where the kernels that use them can read them.
    template <class Batch>
    Batch received(const Batch& given) {
        return given.changed(*layout(), [this](auto array, std::size_t site) {
            return receive(memory_.sites[site].kernels(), array);
        });
    }

    template <class Batch>
    bool step_in_tiles([[maybe_unused]] const goal_type& goal, [[maybe_unused]] const Batch& rows,
                       [[maybe_unused]] const update_type& update) {
        if constexpr (!std::derived_from<tiles_type, no_tiles<backend_type>>) {
            if (tiles_) {
                const auto& gradient =
                    tiles_->compute(goal, rows, memory_.backend(), ledger_.step());
                if (!ledger_.accept(kernels())) return false;
                update.apply(gradient);
            }
        }
        return true;
    }

    template <class Batch>
    bool step_whole(const goal_type& goal, const Batch& rows, const update_type& update) {
        const auto all = goal.frame_for(memory_, settled(rows.input, on_device));
        goal.template score<true>(all, rows, ledger_.step());
        if (!ledger_.accept(kernels())) return false;
        if constexpr (may_update_in_epilogue)
            if (!gradient_) goal.backward(all, update);
        if constexpr (!may_update_in_epilogue || network::may_share) {
            if (gradient_) {
                const fresh_gradient_sink<backend_type, network::may_share> sum{
                    {&*gradient_, update.set}, &memory_.backend()};
                goal.backward(all, sum);
            }
        }
        goal.finish_rows(all, update);
        if constexpr (!may_update_in_epilogue || network::may_share)
            if (gradient_) update.apply(*gradient_, &memory_.flow);
        return true;
    }

    /// The input as value 0. A device replays its products as they were recorded, so there it must
    /// always be in one place.
    matrix_view<const scalar> settled(const inputs<scalar>& input, [[maybe_unused]] bool replayed) {
        if constexpr (on_device || network::has_tables) {
            if (replayed || layout()->gathers_input()) {
                const auto place = memory_.sites[0].value(0, input.rows());
                gather_input<network::has_tables>(kernels(), *layout(), input, place);
                return place;
            }
        }
        return input.reals;
    }

    std::optional<tiles_type> tiles_;
    activations<backend_type> memory_;
    optimiser_memory<backend_type> optimiser_memory_;
    typename kernels_type<backend_type>::buffer scratch_;
    ledger<backend_type> ledger_;
    std::optional<tensor_storage<backend_type>> gradient_;
};

} // namespace nnet::detail
