// Fits a model's `standardise` and `unstandardise` layers to data.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include "nnet/backend/magnitude.hpp"
#include "nnet/core/column_moments.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/layer/standardise.hpp"
#include "nnet/model/model.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet {
namespace detail {

template <class Wanted, class Model>
std::vector<std::size_t> layers_of_type(const Model& subject) {
    std::vector<std::size_t> found;
    for_each_layer(inside(subject).layers,
                   [&]<class Layer>(std::size_t index, const Layer& /*layer*/) {
                       if constexpr (std::same_as<Layer, Wanted>) found.push_back(index);
                   });
    return found;
}

/// A constant column gets a deviation of 1, so it is only shifted.
template <class Backend>
void set_moments(tensor_set<Backend>& parameters, std::size_t layer,
                 const column_moments& moments) {
    using scalar = typename Backend::scalar;
    std::vector<scalar> means(moments.width());
    std::vector<scalar> deviations(moments.width());
    for (std::size_t column = 0; column < moments.width(); ++column) {
        const double deviation = std::sqrt(moments.variance(column));
        if (!is_finite(deviation))
            fail<non_finite_error>("fit_standardise: the variance of column ", column,
                                   " overflows");
        means[column] = static_cast<scalar>(moments.mean(column));
        deviations[column] =
            deviation < std::numeric_limits<float>::min() ? 1 : static_cast<scalar>(deviation);
    }
    parameters.set(layer, "mean", means);
    parameters.set(layer, "deviation", deviations);
}

/// Fits the layers that use the parameters of `owner`, all to their inputs together.
template <class Model>
void fit_to_inputs(Model& subject, std::size_t owner, const inputs<typename Model::scalar>& rows) {
    using scalar = typename Model::scalar;
    constexpr std::size_t chunk = 256;
    column_moments moments{subject.layers()[owner].widths.input};
    // With these values the layer's output is its input, even where that joins several branches.
    subject.parameters().set(owner, "mean", std::vector<scalar>(moments.width(), 0));
    subject.parameters().set(owner, "deviation", std::vector<scalar>(moments.width(), 1));

    workspace work{subject, max_rows{std::min(chunk, rows.rows())}, keep::every_layer};
    for (std::size_t first = 0; first < rows.rows(); first += chunk) {
        const std::size_t count = std::min(chunk, rows.rows() - first);
        subject.forward(with_arrays(rows, [&](auto all) { return all.slice_rows(first, count); }),
                        work);
        for (std::size_t layer = owner; layer < subject.layers().size(); ++layer) {
            if (subject.layers()[layer].owner != owner) continue;
            const matrix<scalar> seen = work.output(layer);
            check_finite_rows(seen.view(), graph_of(subject).title(layer), first);
            moments.add(seen.view());
        }
    }
    if (moments.count() == 0)
        fail("fit_standardise: ", graph_of(subject).title(owner),
             " is in a head that is switched off");
    set_moments(subject.parameters(), owner, moments);
}

template <class Model>
void fit_to_targets(Model& subject, const std::vector<std::size_t>& layers, std::size_t rows,
                    std::optional<matrix_view<const typename Model::scalar>> targets) {
    const std::size_t layer = layers[0];
    const auto title = text("fit_standardise: ", graph_of(subject).title(layer));
    const auto head = std::ranges::find(subject.heads(), layer + 1, &head_info::end_layer);
    if (layers.size() > 1 || head == subject.heads().end())
        fail(title, " must be the only one, and the last layer of its head");
    if (!targets) fail(title, " needs the targets, as a matrix of real numbers");
    if (const shape expected{rows, head->width}; targets->shape() != expected)
        fail(title, ": expected ", expected, " targets, found ", targets->shape());
    check_finite_rows(*targets, "targets");
    column_moments moments{subject.layers()[layer].widths.output};
    moments.add(*targets);
    set_moments(subject.parameters(), layer, moments);
}

template <class Model>
void fit_layers(Model& subject, const inputs<typename Model::scalar>& rows,
                std::optional<matrix_view<const typename Model::scalar>> targets) {
    const auto for_inputs = layers_of_type<standardise>(subject);
    const auto for_targets = layers_of_type<unstandardise>(subject);
    if (for_inputs.empty() && for_targets.empty())
        fail("fit_standardise: the network has no standardise or unstandardise layer");
    check_input(graph_of(subject), rows);
    if (rows.rows() == 0) fail("fit_standardise: there are no rows");
    if (const auto found =
            find_non_finite(kernels_of(inside(subject.parameters()).backend), rows.reals))
        fail<non_finite_error>("input: row ", found->row, " has ", non_finite_name(found->value),
                               " in column ", found->column, ", which is not finite");

    const auto before = subject.parameters().flat();
    try {
        if (!for_targets.empty()) fit_to_targets(subject, for_targets, rows.rows(), targets);
        for (const std::size_t layer : for_inputs)
            if (subject.layers()[layer].owner == layer) fit_to_inputs(subject, layer, rows);
    } catch (...) {
        subject.parameters().set_flat(before);
        throw;
    }
}

} // namespace detail

/// Gives each `standardise` layer, from first to last, the mean and the standard deviation of what
/// reaches it from these rows. If it throws, the model is as it was.
template <class Network, class Backend, fusion Fusion>
void fit_standardise(model<Network, Backend, Fusion>& subject,
                     const inputs<typename Backend::scalar>& rows) {
    detail::fit_layers(subject, rows, std::nullopt);
}

/// Also gives an `unstandardise` layer those of the targets, which are in host memory. Without such
/// a layer, the targets play no part.
template <class Network, class Backend, fusion Fusion, class Targets>
void fit_standardise(model<Network, Backend, Fusion>& subject,
                     const inputs<typename Backend::scalar>& rows, const Targets& targets) {
    using view = matrix_view<const typename Backend::scalar>;
    if constexpr (std::convertible_to<const Targets&, view>)
        detail::fit_layers(subject, rows, static_cast<view>(targets));
    else
        detail::fit_layers(subject, rows, std::nullopt);
}

/// The same for a part of a `shuffled_split`.
template <class Network, class Backend, fusion Fusion, class Part>
    requires requires(const Part& part) { part.targets; }
void fit_standardise(model<Network, Backend, Fusion>& subject, const Part& part) {
    fit_standardise(subject, part.inputs, part.targets);
}

} // namespace nnet
