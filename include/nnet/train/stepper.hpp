// One training step: chooses how the gradient is made, and hands it to the optimiser.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/updater.hpp"
#include "nnet/train/backprop.hpp"

namespace nnet::detail {

template <class Model, class Loss, class Optimiser>
class stepper {
    using backend_type = typename Model::backend_type;
    using goal_type = objective<Model, Loss>;
    using plan = typename goal_type::plan;
    using totals = typename kernels_type<backend_type>::totals;

public:
    stepper(const Model& model, const Optimiser& optimiser, const backend_type& backend,
            std::size_t max_rows)
        : memory_{inside(model.parameters()).layout,
                  backend,
                  plan::view(),
                  {.rows = is_narrow(model) ? std::min(max_rows, tile_rows) : max_rows,
                   .backward = true}},
          optimiser_memory_{memory_.layout}, scratch_{kernels().allocate(scratch_size())},
          step_totals_{kernels().make_totals()}, totals_{kernels().make_totals()} {
        optimiser_memory_.prepare(optimiser, backend);
        if (max_rows > memory_.wanted.rows)
            tiles_.emplace(memory_.layout, backend, plan::view(), max_rows);
        if constexpr (!Model::fusion_steps.optimiser) gradient_.emplace(memory_.layout, backend);
    }

    /// Trains on a batch that is not empty. Returns false, with the model untouched, if the loss is
    /// not finite.
    template <class Batch>
    [[nodiscard]] bool step(Model& model, const goal_type& goal, const Optimiser& optimiser,
                            const Batch& rows) {
        [[maybe_unused]] const auto mode = kernels().enter();
        optimiser_memory_.prepare(optimiser, memory_.backend);
        update_sink<backend_type, Optimiser> update{
            &optimiser,
            &optimiser_memory_,
            &inside(model.parameters()),
            inside(model).options,
            &memory_.backend,
            averages(*goal.loss) ? 1 : static_cast<double>(rows.rows()),
            {scratch_.data(), 1, scratch_.size()}};
        step_totals_ = {};
        if (tiles_ && rows.rows() > memory_.wanted.rows) {
            const auto& gradient = tiles_->compute(goal, rows, memory_.backend, step_totals_);
            if (!accept()) return false;
            update.apply(gradient);
            return true;
        }
        const auto here = goal.frame_for(memory_, rows.input);
        goal.template score<true>(here, rows, step_totals_);
        if (!accept()) return false;
        if constexpr (Model::fusion_steps.optimiser) {
            goal.backward(here, update);
        } else if (gradient_) {
            gradient_sink<backend_type> sum{&*gradient_, update.options};
            evaluate(memory_.backend, gradient_->whole(), expr::zero);
            goal.backward(here, sum);
            update.apply(*gradient_);
        }
        return true;
    }

    /// The sums of the loss over any number of rows, without dropout.
    template <class Batch>
    tally_values score(const goal_type& goal, const Batch& all) {
        [[maybe_unused]] const auto mode = kernels().enter();
        totals sums = kernels().make_totals();
        for (std::size_t first = 0; first < all.rows(); first += memory_.wanted.rows) {
            const Batch part = all.slice(first, memory_.wanted.rows);
            goal.template score<false>(goal.frame_for(memory_, part.input), part, sums);
        }
        return kernels().take(sums);
    }

    /// The sums of the loss over the steps since the last call.
    tally_values take_totals() { return kernels().take(totals_); }

    [[nodiscard]] const shared_layout& layout() const { return memory_.layout; }

    [[nodiscard]] training_route route() const {
        return {.absorbs_last = goal_type::absorbs_last,
                .updates_in_epilogue = Model::fusion_steps.optimiser && !tiles_,
                .tile_rows = tiles_ ? tile_rows : 0};
    }

private:
    auto& kernels() { return kernels_of(memory_.backend); }

    bool accept() {
        if (!std::ranges::all_of(step_totals_, [](double sum) { return std::isfinite(sum); }))
            return false;
        kernels().add(totals_, step_totals_.data());
        return true;
    }

    [[nodiscard]] std::size_t scratch_size() const {
        std::size_t most = 0;
        for (std::size_t layer = 0; layer < Model::layer_count(); ++layer) {
            const auto slots = memory_.layout->slots_of(layer);
            if (slots.empty() || layers_of<Model>::traits[layer].kind == layer_kind::product)
                continue;
            most = std::max(most, slots.back().offset + slots.back().declared.shape.size() -
                                      slots[0].offset);
        }
        return most;
    }

    activations<backend_type> memory_;
    optimiser_memory<backend_type> optimiser_memory_;
    typename kernels_type<backend_type>::buffer scratch_;
    totals step_totals_;
    totals totals_;
    std::optional<tiled_gradient<backend_type>> tiles_;
    std::optional<tensor_storage<backend_type>> gradient_;
};

} // namespace nnet::detail
