// One step of an optimiser, on gradients that are stored or that a kernel is about to make.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/exec/optimiser_memory.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/kept_finite.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/settings.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail {

template <class Backend>
struct parameter_update;

/// An optimiser with its type hidden. `typed_optimiser` has the kernels.
template <class Backend, class T = typename Backend::scalar>
class any_optimiser {
public:
    using step = parameter_update<Backend>;
    using kernels = kernels_type<Backend>;
    /// Gives a tensor's stored gradient, or an empty view to leave the tensor out.
    using gradient_finder = function_ref<matrix_view<const T>(const tensor_slot&)>;

    virtual ~any_optimiser() = default;

    [[nodiscard]] virtual std::string_view name() const = 0;
    [[nodiscard]] virtual std::optional<double> learn_rate() const = 0;
    [[nodiscard]] virtual float max_norm() const = 0;
    virtual void visit_settings(setting_visitor visit) = 0;
    /// Throws unless the settings that `change` makes are good. The optimiser stays as it is.
    [[nodiscard]] virtual std::size_t state_count_with(setting_visitor change) const = 0;
    /// Checks the settings, and makes the state that they need.
    virtual void prepare(optimiser_memory<Backend>&, const tensor_storage<Backend>&) const = 0;

    /// Null unless the optimiser preconditions. Each thread has its own, readied for each step.
    [[nodiscard]] virtual std::unique_ptr<product_filter<Backend>> make_filter() const = 0;
    virtual void ready(product_filter<Backend>&, const step&, std::size_t batch_rows) const = 0;

    // Each updates tensors with the gradient that the kernel of its name gives.
    virtual void map(const step&, kernels&, std::span<const tensor_slot>,
                     gradient_finder) const = 0;
    virtual void multiply(const step&, kernels&, const tensor_slot&, factor<T>,
                          factor<T>) const = 0;
    virtual void sum_columns(const step&, kernels&, const tensor_slot&,
                             matrix_view<const T>) const = 0;
    virtual void scatter(const step&, kernels&, const tensor_slot&, matrix_view<const T> ids,
                         const position_blocks<T>&) const = 0;
    virtual void scatter(const step&, kernels&, const tensor_slot&, matrix_view<const T> ids,
                         const position_multiples<T>&) const = 0;

protected:
    any_optimiser() = default;
    any_optimiser(const any_optimiser&) = default;
    any_optimiser& operator=(const any_optimiser&) = default;
};

/// In a gradient, two weights follow a statistic's sums. The update adds sums / rows to it, and
/// takes decay / rows of it off.
template <class T>
struct statistic_weights {
    matrix_view<T> rows;
    matrix_view<T> decay;

    explicit statistic_weights(matrix_view<T> sums)
        : rows{sums.data() + sums.size(), 1, 1}, decay{sums.data() + sums.size() + 1, 1, 1} {}
};

template <class Backend>
struct parameter_update {
    using scalar = typename Backend::scalar;

    const any_optimiser<Backend>* optimiser;
    optimiser_memory<Backend>* memory;
    tensor_storage<Backend>* parameters;
    const controls* set;
    Backend* backend = nullptr; ///< Of site 0.
    double summed_rows = 1;
    double rate_factor = 1;
    alarm bell = {};

    /// The learning rate, before any layer's own factor.
    [[nodiscard]] double rate() const { return optimiser->learn_rate().value_or(1) * rate_factor; }

    /// Comes before the step's first change.
    void count_step() const {
        for (std::size_t layer = 0; const layer_info& info : memory->graph->layers) {
            if (info.owner == layer && !info.parameters.empty() && set->trains(layer))
                ++std::atomic_ref{memory->steps[layer]}; // Hogwild's threads share it
            ++layer;
        }
    }

    [[NNET_NOINLINE, nodiscard]] tensor_update<scalar> tensor(const tensor_slot& slot) const {
        const training_options& own = set->options[slot.layer];
        const parameter_role role = slot.declared.role;
        tensor_update<scalar> made{
            parameters->view(slot),
            {},
            role,
            rate_factor * (role == parameter_role::bias ? own.bias_rate_factor : own.rate_factor),
            summed_rows,
            std::atomic_ref{memory->steps[slot.layer]}.load()};
        for (std::size_t i = 0; i < memory->state.size(); ++i)
            made.state[i] = memory->state[i].view(slot);
        return made;
    }

    /// Updates the tensors that train, and for which `gradient_of` gives a view.
    [[NNET_NOINLINE]] void
    apply(std::span<const tensor_slot> slots,
          typename any_optimiser<Backend>::gradient_finder gradient_of) const {
        const auto takes = [&](const tensor_slot& slot) {
            return set->trains(slot.layer) && gradient_of(slot).size() > 0;
        };
        for (std::size_t site = 0; site < memory->graph->site_count(); ++site)
            optimiser->map(*this, kernels(site), slots, [&](const tensor_slot& slot) {
                const bool optimised =
                    slot.site == site && slot.declared.role != parameter_role::statistic;
                return optimised && takes(slot) ? gradient_of(slot) : matrix_view<const scalar>{};
            });
        for (const tensor_slot& slot : slots) {
            if (!takes(slot)) continue;
            if (slot.declared.role == parameter_role::statistic) add_mean(slot, gradient_of(slot));
            limit_norm(slot);
        }
    }

    void apply(const tensor_storage<Backend>& gradient) const {
        apply(memory->graph->slots, [&](const tensor_slot& slot) { return gradient.view(slot); });
    }

    /// Follows a tensor's update.
    [[NNET_NOINLINE]] void limit_norm(const tensor_slot& slot) const {
        if (slot.declared.role != parameter_role::weight) return;
        const float own = set->options[slot.layer].max_norm;
        const float limit = own == 0 ? optimiser->max_norm() : own;
        if (limit == 0) return;
        const auto w = parameters->view(slot);
        constexpr auto factor = expr::row_variable<0>;
        kernels(slot.site).map(
            w.shape(), expr::program(assign(factor, limit / max(sqrt(row_sum(w * w)), limit)),
                                     assign(w, w * factor)));
    }

private:
    [[nodiscard]] auto& kernels(std::size_t site) const {
        return kernels_of(site == 0 ? *backend : parameters->backend_at(site));
    }

    void add_mean(const tensor_slot& slot, matrix_view<const scalar> sums) const {
        const auto value = parameters->view(slot);
        const statistic_weights weights{sums};
        const auto rows = column_of(weights.rows, 0);
        const auto kept = expr::one - column_of(weights.decay, 0) / rows;
        kernels(slot.site).map(
            value.shape(),
            kept_finite(assign(value, where(rows > expr::zero, value * kept + sums / rows, value)),
                        bell));
    }
};

} // namespace nnet::detail
