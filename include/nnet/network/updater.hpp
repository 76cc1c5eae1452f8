// Applies an optimiser to a model, and keeps the optimiser's state.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/controls.hpp"
#include "nnet/network/flow.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/tensor_set.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {
namespace detail {

/// It changes the terms of products' gradients, before `update` sees their sums.
template <class Optimiser, class Backend>
concept preconditions = requires { typename Optimiser::template preconditioner<Backend>; };

/// State that does not have the shapes of the parameters.
template <class T>
class further_state {
public:
    further_state() = default;
    further_state(const further_state&) = delete;
    further_state& operator=(const further_state&) = delete;
    virtual ~further_state() = default;

    [[nodiscard]] virtual std::size_t size() const = 0;
    [[nodiscard]] virtual std::vector<T> values() const = 0;
    /// With any other number of values than `size()`, it starts afresh.
    virtual void set_values(std::span<const T> flat) = 0;
};

/// What an optimiser remembers between steps.
template <class Backend>
struct optimiser_memory {
    shared_layout layout;
    std::vector<tensor_storage<Backend>> state = {};
    std::vector<std::size_t> steps = std::vector<std::size_t>(layout->layers.size());
    std::unique_ptr<further_state<typename Backend::scalar>> further = nullptr;
    std::array<std::size_t, 2> further_form = {}; ///< The options that it was made for.

    /// Allocates only when the optimiser's options have come to need more state.
    template <class Optimiser>
    void prepare(const Optimiser& optimiser, const tensor_storage<Backend>& parameters) {
        check_settings(optimiser);
        const std::size_t count = optimiser.state_count();
        if (count > 2) fail("an optimiser can keep 2 tensors of state, but this one wants ", count);
        if (count < state.size())
            state.erase(state.begin() + static_cast<std::ptrdiff_t>(count), state.end());
        while (state.size() < count) state.push_back(parameters.zeros());
        if constexpr (preconditions<Optimiser, Backend>)
            Optimiser::template preconditioner<Backend>::prepare(optimiser, *this, parameters);
    }
};

/// One step of an optimiser. It is also the sink that applies gradients as backward makes them.
template <class Backend, class Optimiser>
struct update_sink {
    using scalar = typename Backend::scalar;

    const Optimiser* optimiser;
    optimiser_memory<Backend>* memory;
    tensor_storage<Backend>* parameters;
    const controls* set;
    Backend* backend = nullptr; ///< Of site 0.
    double summed_rows = 1;
    scalar* scratch = nullptr; ///< Room for the gradients of any layer but a product.
    double rate_factor = 1;

    [[nodiscard]] bool trains(std::size_t layer) const { return set->trains(layer); }

    void take(const tensor_slot& slot, const auto& compute) const {
        optimiser->update(begin(slot), compute);
        limit_norm(slot);
    }

    void take_layer(std::size_t layer, const auto& add) const {
        const tensor_views<scalar> gradients{scratch, memory->layout->slots_of(layer)};
        const auto all = gradients.whole();
        kernels_of(*backend).map(all.shape(), assign(all, expr::zero));
        add(gradients);
        apply(
            gradients.slots,
            [&](const tensor_slot& slot) {
                return gradients[static_cast<std::size_t>(&slot - gradients.slots.data())];
            },
            nullptr);
    }

    /// With the flow of a step, it leaves out the tensors whose rows that step updates itself.
    void apply(const tensor_storage<Backend>& gradient, const flow* step = nullptr) const {
        apply(
            memory->layout->slots, [&](const tensor_slot& slot) { return gradient.view(slot); },
            step);
    }

private:
    [[nodiscard]] auto& kernels(std::size_t site) const {
        return kernels_of(site == 0 ? *backend : parameters->backend_at(site));
    }

    void apply(std::span<const tensor_slot> slots, const auto& gradient_of,
               const flow* step) const {
        const auto takes = [&](const tensor_slot& slot) {
            return trains(slot.layer) &&
                   (step == nullptr || !(slot.looked_up || step->is_scored(slot.layer)));
        };
        for (std::size_t site = 0; site < memory->layout->site_count(); ++site) {
            kernels(site).map_each([&](const auto& map) {
                for (const tensor_slot& slot : slots) {
                    if (slot.site != site || !takes(slot)) continue;
                    const matrix_view<const scalar> gradient = gradient_of(slot);
                    optimiser->update(begin(slot), [&](const auto& update) {
                        map(gradient.shape(),
                            expr::program(assign(expr::result, gradient), update));
                    });
                }
            });
        }
        for (const tensor_slot& slot : slots)
            if (takes(slot)) limit_norm(slot);
    }

    [[nodiscard]] tensor_update<scalar> begin(const tensor_slot& slot) const {
        const std::atomic_ref steps{memory->steps[slot.layer]}; // Hogwild's threads share it
        const std::size_t step =
            slot.offset == memory->layout->slots_of(slot.layer)[0].offset ? ++steps : steps.load();
        const training_options& own = set->options[slot.layer];
        const parameter_role role = slot.declared.role;
        tensor_update<scalar> tensor{
            parameters->view(slot),
            {},
            role,
            rate_factor * (role == parameter_role::bias ? own.bias_rate_factor : own.rate_factor),
            summed_rows,
            step};
        for (std::size_t i = 0; i < memory->state.size(); ++i)
            tensor.state[i] = memory->state[i].view(slot);
        return tensor;
    }

    [[nodiscard]] float max_norm(std::size_t layer) const {
        if constexpr (requires { optimiser->max_norm; })
            if (set->options[layer].max_norm == 0) return optimiser->max_norm;
        return set->options[layer].max_norm;
    }

    void limit_norm(const tensor_slot& slot) const {
        const float limit = max_norm(slot.layer);
        if (limit == 0 || slot.declared.role != parameter_role::weight) return;
        const auto w = parameters->view(slot);
        constexpr auto factor = expr::row_variable<0>;
        kernels(slot.site).map(
            w.shape(), expr::program(assign(factor, limit / max(sqrt(row_sum(w * w)), limit)),
                                     assign(w, w * factor)));
    }
};

} // namespace detail

/// For training by hand, with `model::backward`. The model must outlive it.
template <class Model, class Optimiser>
class updater {
    using backend_type = typename Model::backend_type;
    static_assert(!detail::preconditions<Optimiser, backend_type>,
                  "nnet: this optimiser needs each layer's rows, so it works only in a trainer");

public:
    updater(Model& model, Optimiser optimiser)
        : model_{&model}, optimiser_{std::move(optimiser)}, backend_{model.backend()},
          memory_{detail::inside(model.parameters()).layout} {
        memory_.prepare(optimiser_, detail::inside(model.parameters()));
    }

    /// Its options may be changed between steps.
    [[nodiscard]] Optimiser& optimiser() { return optimiser_; }
    [[nodiscard]] const Optimiser& optimiser() const { return optimiser_; }

    /// One step. If the gradient is that of a loss summed over rows, give their number: penalties
    /// count once for each. The gradient has every row of a table, so all of them are updated.
    void apply(const tensor_set<backend_type>& gradient, std::size_t summed_rows = 1) {
        auto& parameters = detail::inside(model_->parameters());
        parameters.check_part(memory_.layout, backend_, "updater");
        parameters.check_part(detail::inside(gradient), "gradient");
        for (const auto& state : memory_.state) parameters.check_part(state, "updater");
        memory_.prepare(optimiser_, parameters);
        const detail::update_sink<backend_type, Optimiser> sink{
            &optimiser_, &memory_,
            &parameters, &detail::inside(*model_),
            &backend_,   static_cast<double>(summed_rows)};
        sink.apply(detail::inside(gradient));
    }

private:
    Model* model_;
    Optimiser optimiser_;
    backend_type backend_;
    detail::optimiser_memory<backend_type> memory_;
};

} // namespace nnet
