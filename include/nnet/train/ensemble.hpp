// Several models of one network: training them towards each other, and averaging them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/backend/reference/reference.hpp"
#include "nnet/core/shares.hpp"
#include "nnet/loss/cross_entropy.hpp"
#include "nnet/loss/scoring.hpp"
#include "nnet/model/model.hpp"
#include "nnet/train/trainer.hpp"

namespace nnet {

/// The first model, with the weighted mean of all their parameters. The weights are scaled to sum
/// to 1, and are equal if there are none.
template <std::ranges::forward_range Models>
auto weighted_average(const Models& models, std::span<const double> weights = {}) {
    const std::vector<double> shares =
        detail::shares_of(weights, static_cast<std::size_t>(std::ranges::distance(models)));
    auto mean = *std::ranges::begin(models);
    using scalar = typename decltype(mean)::scalar;
    std::vector<double> sums(mean.parameter_count());
    for (std::size_t index = 0; const auto& model : models) {
        if (!std::ranges::equal(model.layers(), mean.layers()))
            detail::fail("weighted_average: model ", index,
                         " has other layers or widths than model 0");
        detail::add_share<scalar>(sums, model.parameters().flat(), shares[index++]);
    }
    mean.parameters().set_flat(detail::rounded_to<scalar>(sums));
    return mean;
}

/// Trains classifiers on the same batches. The target of each is the true one plus `beta` times the
/// mean of all their outputs (Zhang, Povey and Khudanpur, 2015). Each must have one head, which
/// gives probabilities. The models must outlive it, and its data is in host memory.
template <class Model, class Optimiser>
class ensemble {
    using scalar = typename Model::scalar;
    using view = matrix_view<const scalar>;

public:
    using trainer_type = trainer<Model, cross_entropy<>, Optimiser>;

    float beta = 0.5F; ///< It may be changed between steps.

    /// Each model gets a trainer with these options.
    ensemble(std::span<Model> models, const Optimiser& optimiser,
             const trainer_options& options = {})
        : models_{models} {
        if (models.size() < 2)
            detail::fail("ensemble: expected at least 2 models, found ", models.size());
        if (options.hogwild)
            detail::fail("ensemble: its steps are synchronous, so it takes no hogwild");
        for (Model& model : models) {
            if (model.input_width() != models[0].input_width() ||
                model.heads()[0].image != models[0].heads()[0].image ||
                model.output_width() != models[0].output_width())
                detail::fail("ensemble: model ", trainers_.size(),
                             " has other inputs or outputs than model 0");
            if (model.layers().back().name == "log_softmax")
                detail::fail(
                    "ensemble: expected probabilities, found log_softmax as the last layer");
            if (model.heads()[0].per_sequence)
                detail::fail("ensemble: it takes no models that pool over time");
            trainers_.emplace_back(model, cross_entropy{}, optimiser, options);
            work_.emplace_back(model, max_rows{options.step_rows()});
        }
    }

    /// For its optimiser, its schedule and its checkpoints.
    [[nodiscard]] trainer_type& member(std::size_t index) { return trainers_.at(index); }

    /// The mean of the models' outputs, for any number of rows.
    [[nodiscard]] matrix<scalar> forward(view input) {
        if (input.rows() > options().step_rows()) check_rows_are_examples();
        matrix<scalar> mean(input.rows(), width());
        for (std::size_t first = 0; first < input.rows(); first += options().step_rows()) {
            const std::size_t count = std::min(options().step_rows(), input.rows() - first);
            const auto sum = mean.slice_rows(first, count);
            for (std::size_t k = 0; k < models_.size(); ++k)
                evaluate(host_, sum,
                         sum +
                             models_[k].forward(input.slice_rows(first, count), work_[k], head{0}) /
                                 static_cast<double>(models_.size()));
        }
        return mean;
    }

    /// One update of each model. Returns the loss of their mean output before it.
    template <class Targets>
    loss_statistics step(view input, const Targets& targets) {
        matrix<scalar> dense(input.rows(), width());
        write_dense(dense, checked(input, targets), 0);
        return step_on(input, dense);
    }

    /// One pass, in an order that the first model's seed fixes.
    template <class Targets>
    loss_statistics epoch(view input, const Targets& targets) {
        check_rows_are_examples();
        const auto all = checked(input, targets);
        const std::vector<std::size_t> order = detail::random_order(
            input.rows(),
            detail::key_for(models_[0].seed(), detail::random_use::order)[member(0).steps()]);
        loss_statistics sums;
        for (std::size_t first = 0; first < order.size(); first += options().step_rows()) {
            matrix<scalar> x(std::min(options().step_rows(), order.size() - first),
                             input.columns());
            matrix<scalar> dense(x.rows(), width());
            for (std::size_t i = 0; i < x.rows(); ++i) {
                const std::size_t row = options().shuffle ? order[first + i] : first + i;
                std::ranges::copy(input.row(row), x.row(i).begin());
                write_dense(dense.slice_rows(i, 1), all, row);
            }
            sums += step_on(x, dense);
        }
        return sums;
    }

private:
    [[nodiscard]] std::size_t width() const { return models_[0].output_width(); }
    [[nodiscard]] const trainer_options& options() const { return trainers_[0].options(); }

    void check_rows_are_examples() const {
        if (detail::graph_of(models_[0]).over_time)
            detail::fail("ensemble: this call would cut the frames of a sequence; give each whole "
                         "sequence, within one batch, to step or forward");
    }

    [[nodiscard]] detail::output_form form_of(std::size_t rows) const {
        return detail::form_of_head(detail::graph_of(models_[0]), 0, rows);
    }

    /// A row for each pixel, if the output is an image.
    [[nodiscard]] view by_pixel(const matrix<scalar>& outputs) const {
        const std::size_t pixels = form_of(0).pixels;
        return {outputs.data(), outputs.rows() * pixels, width() / pixels};
    }

    /// Fills `dense` with the targets from row `first` on.
    template <class Targets>
    void write_dense(matrix_view<scalar> dense, const Targets& targets, std::size_t first) {
        if constexpr (detail::is_label_blocks<Targets>) {
            const detail::output_form form = form_of(dense.rows());
            const auto labels = targets.labels.slice_rows(first, dense.rows());
            for (std::size_t k = 0; k < labels.columns(); ++k)
                evaluate(host_, form.block(targets, k)(dense),
                         detail::target_tree(labels.slice_columns(k, 1)));
        } else {
            evaluate(host_, dense, detail::target_tree(targets.slice_rows(first, dense.rows())));
        }
    }

    auto checked(view input, const auto& targets) {
        const auto given = detail::as_head_rows(targets, row_info<scalar>{});
        const detail::output_form form = form_of(input.rows());
        detail::check_sizes(given, form);
        detail::for_each_ids(given.targets, form, [this](const auto& ids) {
            detail::check_ids(detail::kernels_of(host_), ids);
        });
        return given.targets;
    }

    loss_statistics step_on(view input, matrix<scalar>& targets) {
        detail::check_not_negative("ensemble", "beta", beta);
        const matrix<scalar> mean = forward(input);
        loss_statistics sums =
            compute_loss(host_, cross_entropy{}, by_pixel(mean), by_pixel(targets));
        evaluate(host_, targets, targets + beta * mean);
        for (trainer_type& one : trainers_) one.step(input, targets);
        return sums;
    }

    std::span<Model> models_;
    std::deque<trainer_type> trainers_;
    std::vector<workspace<Model>> work_;
    std::conditional_t<std::is_same_v<scalar, float>, cpu, reference> host_;
};

template <std::ranges::contiguous_range Models, class Optimiser>
ensemble(Models&, const Optimiser&, const trainer_options& = {})
    -> ensemble<std::ranges::range_value_t<Models>, Optimiser>;

} // namespace nnet
