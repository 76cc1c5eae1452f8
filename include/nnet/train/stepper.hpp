// One training step: chooses how the gradient is made, and hands it to the optimiser.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <optional>

#include "nnet/backend/backend.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/updater.hpp"
#include "nnet/train/backprop.hpp"
#include "nnet/train/tiles.hpp"

namespace nnet::detail {

template <class Targets>
concept label_targets = std::integral<typename Targets::value_type>;

template <class Model, class Loss, class Optimiser>
class stepper {
    using backend_type = typename Model::backend_type;
    using goal_type = objective<Model, Loss>;
    using tiles_type = tiled_gradient<goal_type>;
    using update_type = update_sink<backend_type, Optimiser>;
    using totals = typename kernels_type<backend_type>::totals;

    static constexpr bool on_device = kernels_type<backend_type>::is_device;

    /// A device's products are a library's, so it updates all the tensors in one kernel instead.
    static constexpr bool updates_in_epilogue = Model::fusion_steps.optimiser && !on_device;

public:
    stepper(const Model& model, const Optimiser& optimiser, const backend_type& backend,
            std::size_t max_rows)
        : tiles_{make_tiles(model, backend, max_rows)},
          memory_{inside(model.parameters()).layout,
                  backend,
                  goal_type::plan::view(),
                  {.rows = whole_rows(max_rows), .backward = true, .input = on_device}},
          optimiser_memory_{memory_.layout},
          scratch_{kernels().allocate(updates_in_epilogue ? scratch_size(model) : 0)},
          step_totals_{kernels().make_totals()}, totals_{kernels().make_totals()} {
        optimiser_memory_.prepare(optimiser, backend);
        if constexpr (!updates_in_epilogue) gradient_.emplace(memory_.layout, backend);
    }

    /// Trains on a batch that is not empty. Returns false, with the model untouched, if the loss is
    /// known not to be finite.
    template <class Batch>
    [[nodiscard]] bool step(Model& model, const goal_type& goal, const Optimiser& optimiser,
                            const Batch& given) {
        [[maybe_unused]] const auto call = kernels().enter();
        optimiser_memory_.prepare(optimiser, memory_.backend);
        const update_type update{&optimiser,
                                 &optimiser_memory_,
                                 &inside(model.parameters()),
                                 inside(model).options,
                                 &memory_.backend,
                                 averages(*goal.loss) ? 1 : static_cast<double>(given.rows()),
                                 scratch_.data()};
        const Batch rows = given.received(kernels());
        bool accepted = false;
        kernels().replay([&] {
            if constexpr (on_device && label_targets<decltype(rows.targets)>)
                if (checks_labels_itself(given.targets))
                    kernels().watch_labels(
                        rows.targets, std::min(model.output_width(), max_classes), step_totals_);
            accepted = tiles_ && tiles_type::takes(rows.rows())
                           ? step_in_tiles(*tiles_, goal, rows, update)
                           : step_whole(goal, rows, update);
        });
        return accepted;
    }

    /// Labels that are on the device already are checked there, so that a step need not wait.
    template <class Targets>
    [[nodiscard]] bool checks_labels_itself([[maybe_unused]] const Targets& targets) {
        if constexpr (on_device && label_targets<Targets>)
            return kernels().in_device_memory(targets.data());
        else
            return false;
    }

    /// The sums of the loss over any number of rows, without dropout.
    template <class Batch>
    tally_values score(const goal_type& goal, const Batch& all) {
        totals sums = kernels().make_totals();
        for (std::size_t first = 0; first < all.rows(); first += memory_.wanted.rows) {
            [[maybe_unused]] const auto call = kernels().enter();
            const Batch part = all.slice(first, memory_.wanted.rows).received(kernels());
            goal.template score<false>(goal.frame_for(memory_, part.input), part, sums);
        }
        return kernels().take(sums);
    }

    /// The sums of the loss over the steps since the last call.
    tally_values take_totals() { return kernels().take(totals_); }

    /// The steps that a device has refused, if any. The optimiser no longer counts them.
    step_fault take_fault(const Model& model) {
        const step_fault fault = kernels().take_fault(totals_);
        for (std::size_t layer = 0; fault.skipped > 0 && layer < Model::layer_count(); ++layer) {
            std::size_t& steps = optimiser_memory_.steps[layer];
            if (!model.training(layer).frozen) steps -= std::min<std::size_t>(steps, fault.skipped);
        }
        return fault;
    }

    [[nodiscard]] auto& kernels() { return kernels_of(memory_.backend); }
    [[nodiscard]] const backend_type& backend() const { return memory_.backend; }
    [[nodiscard]] const shared_layout& layout() const { return memory_.layout; }

    [[nodiscard]] training_route route() const {
        return {.absorbs_last = goal_type::absorbs_last,
                .updates_in_epilogue = updates_in_epilogue && !tiles_,
                .tile_rows = tiles_ ? tiles_->tile_rows() : 0};
    }

private:
    static std::optional<tiles_type> make_tiles(const Model& model, const backend_type& backend,
                                                std::size_t max_rows) {
        if (!tiles_type::suits(model, backend, max_rows)) return std::nullopt;
        return std::optional<tiles_type>{std::in_place, inside(model.parameters()).layout, backend,
                                         max_rows};
    }

    /// Beside tiles, `memory_` serves only short batches and scoring.
    [[nodiscard]] std::size_t whole_rows(std::size_t max_rows) const {
        if (!tiles_) return max_rows;
        return std::min(max_rows, on_device ? std::size_t{1} << 14U : tiles_->tile_rows());
    }

    static std::size_t scratch_size(const Model& model) {
        std::size_t most = 0;
        for (std::size_t layer = 0; layer < Model::layer_count(); ++layer)
            if (layers_of<Model>::traits[layer].kind != layer_kind::product)
                most = std::max(most, inside(model.parameters()).of_layer(layer).whole().size());
        return most;
    }

    template <class Batch>
    bool step_in_tiles(tiles_type& tiles, const goal_type& goal, const Batch& rows,
                       const update_type& update) {
        const auto& gradient = tiles.compute(goal, rows, memory_.backend, step_totals_);
        if (!kernels().accept(step_totals_, totals_)) return false;
        update.apply(gradient);
        return true;
    }

    template <class Batch>
    bool step_whole(const goal_type& goal, const Batch& rows, const update_type& update) {
        const auto here = goal.frame_for(memory_, settled(rows.input));
        goal.template score<true>(here, rows, step_totals_);
        if (!kernels().accept(step_totals_, totals_)) return false;
        if constexpr (updates_in_epilogue) {
            goal.backward(here, update);
        } else if (gradient_) {
            const fresh_gradient_sink<backend_type> sum{{&*gradient_, update.options},
                                                        &memory_.backend};
            goal.backward(here, sum);
            update.apply(*gradient_);
        }
        return true;
    }

    /// A device replays its products as they were recorded, so the input must always be in one
    /// place.
    template <class View>
    View settled(View input) {
        if constexpr (on_device) {
            const auto place = memory_.value(0, input.rows());
            kernels().map(place.shape(), assign(place, input));
            return place;
        } else {
            return input;
        }
    }

    std::optional<tiles_type> tiles_;
    activations<backend_type> memory_;
    optimiser_memory<backend_type> optimiser_memory_;
    typename kernels_type<backend_type>::buffer scratch_;
    totals step_totals_;
    totals totals_;
    std::optional<tensor_storage<backend_type>> gradient_;
};

} // namespace nnet::detail
