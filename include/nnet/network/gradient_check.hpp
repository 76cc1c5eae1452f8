// Checks backward against finite differences: the test for a new layer or loss.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "nnet/backend/reference/reference.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/network/model.hpp"

namespace nnet {

struct gradient_check_options {
    double step = 1e-6;        ///< How far each value is moved, either way.
    double tolerance = 1e-6;   ///< For the error below.
    std::size_t samples = 100; ///< The most values tried in each tensor, and in the input.
};

/// True if the check passed. The other members describe the worst value tried.
struct gradient_check {
    bool passed = true;
    std::size_t tried = 0;
    /// The difference, over the larger of the two derivatives if that is above 1.
    double error = 0;
    double derived = 0;
    double measured = 0;
    std::string place;

    explicit operator bool() const { return passed; }

    friend std::ostream& operator<<(std::ostream& out, const gradient_check& check) {
        return out << (check.passed ? "passed" : "failed") << " on " << check.tried
                   << " values; the worst is " << check.place << ": backward gives "
                   << check.derived << ", differences give " << check.measured;
    }
};

namespace detail {

template <std::integral Label>
std::vector<std::int32_t> in_doubles(matrix_view<Label> labels) {
    const matrix<std::int32_t> copy{labels};
    return {copy.flat().begin(), copy.flat().end()};
}

template <std::floating_point T>
matrix<double> in_doubles(matrix_view<const T> dense) {
    return matrix<double>{dense};
}

template <class T>
sparse_matrix<double> in_doubles(sparse_view<T> sparse) {
    sparse_matrix<double> copy;
    for (std::size_t row = 0; row < sparse.rows(); ++row) {
        std::vector<sparse_entry<double>> entries;
        for (const auto& entry : sparse.row(row)) entries.push_back({entry.id, entry.value});
        copy.add_row(entries);
    }
    return copy;
}

/// Moves some of `values` in turn, and compares the change in `objective()` with `derived`.
void probe(gradient_check& check, const gradient_check_options& options, const std::string& name,
           matrix_view<double> values, matrix_view<const double> derived, const auto& objective) {
    auto order = random_order(values.size(), key_for({}, random_use::checks)[check.tried]);
    order.resize(std::min(order.size(), options.samples));
    for (const std::size_t element : order) {
        const std::size_t row = element / values.columns();
        const std::size_t column = element % values.columns();
        const double value = values(row, column);
        values(row, column) = value + options.step;
        const double above = objective();
        values(row, column) = value - options.step;
        const double measured = (above - objective()) / (2 * options.step);
        values(row, column) = value;

        const double slope = derived(row, column);
        double error =
            std::abs(slope - measured) / std::max({1.0, std::abs(slope), std::abs(measured)});
        if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
        if (check.tried++ > 0 && error <= check.error) continue;
        check = {error <= options.tolerance,
                 check.tried,
                 error,
                 slope,
                 measured,
                 text(name, " at (", row, ", ", column, ')')};
    }
}

} // namespace detail

/// Copies the model to the reference backend, and there compares the derivatives of the loss by
/// parameters and inputs with central differences, under one fixed set of dropout masks. A value
/// within `step` of a kink, such as ReLU's, fails through no fault of the layer. The data must be
/// in host memory.
template <class Network, class Backend, fusion Fusion, class Loss, class Targets>
gradient_check check_gradient(const model<Network, Backend, Fusion>& subject, const Loss& loss,
                              matrix_view<const typename Backend::scalar> input,
                              const Targets& targets,
                              const row_info<typename Backend::scalar>& info = {},
                              const gradient_check_options& options = {}) {
    const auto given = detail::as_targets<typename Backend::scalar>(targets);
    reference backend;
    detail::check_sizes(given, info, {input.rows(), subject.output_width()});
    detail::check_ids(detail::kernels_of(backend), given, subject.output_width());
    if (input.rows() == 0) detail::fail("check_gradient: expected at least 1 row, found 0");

    model<Network, reference, Fusion> exact{subject};
    const auto final_loss =
        detail::loss_following(loss, exact.template layer<exact.layer_count() - 1>());
    const auto exact_targets = detail::in_doubles(given);
    const std::vector<double> weights(info.weights.begin(), info.weights.end());
    matrix<double> x{input};
    matrix<double> output_gradient(x.rows(), exact.output_width());
    tape record{exact, max_rows{x.rows()}};
    const auto objective = [&] {
        record.set_step(0);
        const loss_statistics score = compute_loss(backend, final_loss, exact.forward(x, record),
                                                   exact_targets, output_gradient, {weights});
        return score.totals().loss / (detail::averages(loss) ? static_cast<double>(x.rows()) : 1);
    };

    objective();
    tensor_set gradient{exact};
    const matrix<double> input_gradient{exact.backward(output_gradient, record, gradient)};

    gradient_check check;
    const detail::layout& network = *detail::inside(gradient).layout;
    for (const detail::tensor_slot& slot : network.slots)
        detail::probe(check, options,
                      detail::text(network.title(slot.layer), ' ', slot.declared.name),
                      detail::inside(exact.parameters()).view(slot),
                      detail::inside(gradient).view(slot), objective);
    detail::probe(check, options, "the input", x, input_gradient, objective);
    return check;
}

} // namespace nnet
