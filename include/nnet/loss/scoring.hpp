// Runs a loss on an output: on whole rows, or block by block.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/target_checks.hpp"
#include "nnet/loss/target_range.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet {
namespace detail {

/// An output to score, and where its gradient goes, if anywhere.
template <class T>
struct scored_output {
    matrix_view<const T> values;
    matrix_view<T> gradient;
    layer_sizes blocks;
    gradient_scale scale;
    std::size_t pixels = 1; ///< Above 1, each row is an image.

    [[nodiscard]] output_form form() const { return {values.shape(), blocks}; }
    [[nodiscard]] scored_output part(column_block block) const {
        return {block(values), block(gradient), {}, scale};
    }
};

template <class T>
void reduce_rows_of(auto& kernels, const auto& loss, const scored_output<T>& output, const auto& t,
                    const auto& weight, auto& totals) {
    kernels.reduce_rows(output.values.shape(),
                        loss_program(loss, as_tree(output.values), t, weight, output.gradient,
                                     output.values.columns(), output.scale),
                        totals);
}

/// Scores each pixel as a row of its own. `targets` has those of an image in each of its rows.
template <class T, class Target>
void reduce_pixels(auto& kernels, const auto& loss, const scored_output<T>& output,
                   matrix_view<const Target> targets, const auto& rows, auto& totals) {
    const bool weighted =
        std::ranges::any_of(rows.weights, [](auto all) { return all.size() > 0; });
    const std::size_t count =
        weighted || targets.stride() != targets.columns() ? 1 : targets.rows();
    for (std::size_t first = 0; first < targets.rows(); first += count) {
        const auto pixels_of = [&]<class Element>(matrix_view<Element> all) {
            if (all.size() == 0) return all;
            return matrix_view{&all(first, 0), count * output.pixels,
                               all.columns() / output.pixels};
        };
        auto own = rows.with(pixels_of(targets));
        for (auto& weights : own.weights)
            if (weights.size() > 0) weights = weights.slice_rows(first, 1);
        const scored_output<T> part{pixels_of(output.values),
                                    pixels_of(output.gradient),
                                    {},
                                    {output.scale.batch_rows * output.pixels, output.scale.factor}};
        reduce_rows_of(kernels, loss, part, target_tree(own.targets), weight_tree(own, 0), totals);
    }
}

template <class T, class Loss, class Rows>
void reduce_loss(auto& kernels, [[maybe_unused]] const Loss& loss, const scored_output<T>& output,
                 [[maybe_unused]] const Rows& rows, [[maybe_unused]] auto& totals) {
    using targets = typename Rows::targets_type;
    if constexpr (std::same_as<targets, no_targets>) {
        kernels.map(output.gradient.shape(), assign(output.gradient, expr::zero));
    } else if constexpr (is_label_blocks<targets>) {
        const auto labels = rows.targets.labels;
        if (output.pixels > 1)
            return reduce_pixels(kernels, within_block(loss), output, labels, rows, totals);
        for (std::size_t k = 0; k < labels.columns(); ++k) {
            const auto column = rows.with(labels.slice_columns(k, 1));
            reduce_rows_of(kernels, within_block(loss),
                           output.part(output.form().block(rows.targets, k)),
                           target_tree(column.targets), weight_tree(column), totals);
        }
    } else if constexpr (is_blockwise<Loss>) {
        for_each_block(output.blocks, [&](column_block block) {
            const shifted<decltype(target_tree(rows.targets))> t{
                {}, {{target_tree(rows.targets)}, {block.first}}};
            reduce_rows_of(kernels, within_block(loss), output.part(block), t, weight_tree(rows),
                           totals);
        });
    } else {
        if constexpr (std::same_as<targets, matrix_view<const T>> && !elementwise_loss<Loss>)
            if (output.pixels > 1)
                return reduce_pixels(kernels, loss, output, rows.targets, rows, totals);
        reduce_rows_of(kernels, loss, output, target_tree(rows.targets), weight_tree(rows), totals);
    }
}

} // namespace detail

/// Scores any output matrix, with no model or trainer. Unless `gradient` is empty, it receives the
/// derivative by the output, which is what `model::backward` takes.
template <backend Backend, class Loss, class Targets>
loss_statistics
compute_loss(Backend& backend, const Loss& loss, matrix_view<const typename Backend::scalar> output,
             const Targets& targets, matrix_view<typename Backend::scalar> gradient = {},
             const row_info<typename Backend::scalar>& info = {}) {
    auto given = detail::as_head_rows(targets, info);
    detail::stand_upright(given, output.shape());
    auto& kernels = detail::kernels_of(backend);
    detail::check_sizes(given, {output.shape()});
    detail::for_each_ids(given.targets, {output.shape()},
                         [&](const auto& ids) { detail::check_ids(kernels, ids); });
    detail::check_range<detail::unscaled_loss<Loss>>(kernels, given);
    if (detail::overlap(gradient, output))
        detail::fail("gradient: it overlaps the output; give it a matrix of its own");
    if (gradient.shape() != shape{} && gradient.shape() != output.shape())
        detail::fail("gradient: expected ", output.shape(), ", as in the output, found ",
                     gradient.shape());
    if (output.rows() == 0) return {{}, detail::classifying_loss<detail::unscaled_loss<Loss>>};
    [[maybe_unused]] const auto call = kernels.enter();
    const detail::scored_output<typename Backend::scalar> scored{
        kernels.receive(output),
        kernels.stand_in(gradient),
        {},
        {output.rows(), detail::factor_of(loss)}};
    const auto rows =
        detail::with_arrays(given, [&](auto array) { return detail::receive(kernels, array); });
    auto&& totals = kernels.spare_totals();
    detail::reduce_loss(kernels, detail::unscaled(loss), scored, rows, totals);
    if (scored.gradient.data() != gradient.data()) kernels.download(gradient, scored.gradient);
    const detail::loss_sums sums = kernels.take(totals);
    detail::check_domain(detail::verdict_on(sums.data()));
    return detail::statistics_from(sums, detail::classifying_loss<detail::unscaled_loss<Loss>>);
}

} // namespace nnet
