// Applies an optimiser to a model, and keeps the optimiser's state.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/exec/optimiser_memory.hpp"
#include "nnet/exec/typed_optimiser.hpp"
#include "nnet/exec/update.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/model/update_guard.hpp"

namespace nnet {

struct updater_options {
    /// Above 0, a longer gradient is shortened to this norm, taken over all that trains.
    float clip_norm = 0;
};

/// For training by hand, with `model::backward`. The model must outlive it.
template <class Model, class Optimiser>
class updater {
    using backend_type = typename Model::backend_type;
    static_assert(!detail::preconditions<Optimiser, backend_type>,
                  "nnet: this optimiser needs each layer's rows, so it works only in a trainer");

public:
    updater(Model& model, Optimiser optimiser, const updater_options& options = {})
        : model_{&model}, optimiser_{std::move(optimiser)}, backend_{model.backend()},
          guard_{backend_}, memory_{detail::inside(model.parameters()).graph},
          clip_norm_{options.clip_norm} {
        detail::check_not_negative("updater", "clip_norm", options.clip_norm);
        if (clip_norm_ > 0) shortened_ = detail::inside(model.parameters()).zeros();
        optimiser_.prepare(memory_, detail::inside(model.parameters()));
    }

    /// Its options may be changed between steps.
    [[nodiscard]] Optimiser& optimiser() { return optimiser_.rule; }
    [[nodiscard]] const Optimiser& optimiser() const { return optimiser_.rule; }

    /// Of the last gradient, before clipping. It is 0 without `clip_norm`.
    [[nodiscard]] double gradient_norm() const { return gradient_norm_; }

    /// One step. If the gradient is that of a loss summed over rows, give their number: penalties
    /// count once for each. The gradient has every row of a table, so all of them are updated.
    /// If the update is not finite, it throws `non_finite_error` and leaves the model as it was.
    void apply(const tensor_set<backend_type>& gradient, std::size_t summed_rows = 1) {
        auto& parameters = detail::inside(model_->parameters());
        parameters.check_part(memory_.graph, backend_, "updater");
        parameters.check_part(detail::inside(gradient), "gradient");
        for (const auto& state : memory_.state) parameters.check_part(state, "updater");
        optimiser_.prepare(memory_, parameters);
        const detail::parameter_update<backend_type> update{.optimiser = &optimiser_,
                                                            .memory = &memory_,
                                                            .parameters = &parameters,
                                                            .set = &detail::inside(*model_),
                                                            .backend = &backend_,
                                                            .summed_rows =
                                                                static_cast<double>(summed_rows),
                                                            .bell = guard_.bell()};
        const auto& applied = clipped(detail::inside(gradient));
        guard_.expect(detail::magnitude_of(applied, backend_), update);
        update.count_step();
        update.apply(applied);
        const detail::verdict outcome = guard_.settle(update);
        if (outcome != detail::verdict::bad_update) parameters.version.renew();
        if (outcome == detail::verdict::accepted) return;
        const std::string cause = detail::first_non_finite(detail::inside(gradient));
        detail::fail<non_finite_error>("updater: ", detail::update_fault(outcome),
                                       cause.empty() ? "" : "; in the gradient of ", cause);
    }

private:
    using storage = detail::tensor_storage<backend_type>;

    /// A gradient that is not finite stays as it is, for the guard to refuse.
    const storage& clipped(const storage& gradient) {
        // NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the caller's own
        if (!shortened_) return gradient;
        gradient_norm_ = detail::norm_of(gradient, backend_, &detail::inside(*model_));
        if (!detail::is_finite(gradient_norm_) || gradient_norm_ <= clip_norm_) return gradient;
        // NOLINTEND(bugprone-return-const-ref-from-parameter)
        for (std::size_t site = 0; site < memory_.graph->site_count(); ++site)
            evaluate(shortened_->backend_at(site), shortened_->whole(site),
                     gradient.whole(site) * (clip_norm_ / gradient_norm_));
        return *shortened_;
    }

    Model* model_;
    detail::typed_optimiser<backend_type, Optimiser, detail::update_kernels{}> optimiser_;
    backend_type backend_;
    detail::update_guard<backend_type> guard_;
    detail::optimiser_memory<backend_type> memory_;
    double clip_norm_;
    double gradient_norm_ = 0;
    std::optional<storage> shortened_;
};

} // namespace nnet
