// Checks backward against finite differences: the test for a new layer or loss.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "nnet/backend/reference/reference.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/exec/loss_binding.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/scoring.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/model/model.hpp"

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

/// Copies of a batch's arrays for the reference backend. Labels need none.
class exact_arrays {
public:
    template <std::integral Label>
    matrix_view<const Label> operator()(matrix_view<const Label> labels) {
        return labels;
    }

    template <std::floating_point T>
    matrix_view<const double> operator()(matrix_view<const T> dense) {
        return dense_.emplace_back(dense);
    }

    template <class T>
    sparse_view<double> operator()(sparse_view<T> sparse) {
        sparse_matrix<double>& copy = sparse_.emplace_back();
        for (std::size_t row = 0; row < sparse.rows(); ++row) {
            std::vector<sparse_entry<double>> entries;
            for (const auto& entry : sparse.row(row)) entries.push_back({entry.id, entry.value});
            copy.add_row(entries);
        }
        return copy;
    }

    template <class T, class Targets, std::size_t Weights>
    auto operator()(const head_rows<T, Targets, Weights>& rows) {
        head_rows<double, no_targets, Weights> exact{};
        std::ranges::transform(rows.weights, exact.weights.begin(), std::ref(*this));
        if constexpr (is_label_blocks<Targets> || std::same_as<Targets, no_targets>)
            return exact.with(rows.targets);
        else
            return exact.with((*this)(rows.targets));
    }

private:
    std::vector<matrix<double>> dense_;
    std::vector<sparse_matrix<double>> sparse_;
};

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
        if (is_nan(error)) error = infinite<double>();
        if (check.tried++ > 0 && error <= check.error) continue;
        check = {error <= options.tolerance,
                 check.tried,
                 error,
                 slope,
                 measured,
                 text(name, " at (", row, ", ", column, ')')};
    }
}

/// Probes each tensor that is trained.
void probe_all(gradient_check& check, const gradient_check_options& options, auto& exact,
               const tensor_set<reference>& gradient, const auto& objective) {
    const graph& network = graph_of(exact);
    for (const tensor_slot& slot : network.slots)
        if (slot.declared.role != parameter_role::statistic)
            probe(check, options, text(network.title(slot.layer), ' ', slot.declared.name),
                  inside(exact.parameters()).view(slot), inside(gradient).view(slot), objective);
}

/// Uniform in +-1.
inline matrix<double> random_factors(shape size, std::size_t draw) {
    matrix<double> values(size.rows, size.columns);
    const random_key key = key_for({}, random_use::checks, 1)[draw];
    for (std::size_t element = 0; double& value : values.flat())
        value = 2 * static_cast<double>(key[element++].uniform()) - 1;
    return values;
}

/// One head's part of the objective. It leaves its derivative in `gradient`.
template <std::size_t Head, class Model, class Loss, class Rows>
double score_exactly(const Model& model, const Loss& loss, matrix_view<const double> output,
                     const Rows& rows, matrix_view<double> gradient) {
    reference backend;
    auto& kernels = kernels_of(backend);
    const output_form form = form_of_head(graph_of(model), Head, output.rows());
    check_in_head(Head, model.heads().size(), [&] {
        check_sizes(rows, form);
        for_each_ids(rows.targets, form, [&](const auto& ids) { check_ids(kernels, ids); });
    });
    const scored_output<double> scored{
        output, gradient, form.blocks, {output.rows(), factor_of(loss)}, form.pixels};
    loss_sums sums{};
    with_following_loss<Head>(model, unscaled(loss), [&](const auto& final_loss) {
        reduce_loss(kernels, final_loss, scored, rows, sums);
    });
    constexpr bool by_pixel =
        is_label_blocks<typename Rows::targets_type> || !elementwise_loss<unscaled_loss<Loss>>;
    const std::size_t scored_rows = output.rows() * (by_pixel ? form.pixels : 1);
    return scored.scale.factor * statistics_from(sums, false).totals().loss /
           (averages(unscaled(loss)) ? static_cast<double>(scored_rows) : 1);
}

/// The derivative by the real columns of the input.
inline matrix<double> without_tokens(const graph& network, matrix_view<const double> all) {
    matrix<double> reals(all.rows(), network.input_width - network.token_count);
    for (const input_run& run : network.input_runs)
        if (run.tokens == 0)
            copy_elements(reals.view().slice_columns(run.from, run.count),
                          all.slice_columns(run.first, run.count));
    return reals;
}

/// What any model's `forward` gives, as a list.
template <class Outputs>
std::vector<matrix_view<const double>> each_output(const Outputs& outputs) {
    if constexpr (requires { outputs.begin(); })
        return {outputs.begin(), outputs.end()};
    else
        return {outputs};
}

/// The same state, for the reference backend.
template <class Backend, class Model>
stream_state<reference> exact_state(any_stream_state* given, const Model& exact) {
    const state_storage<Backend>& from = state_behind<Backend>(given);
    stream_state copy{exact, {from.streams, look_ahead::within_chunk, from.cached_frames}};
    for (std::size_t layer = 0; layer < from.layers.size(); ++layer) {
        const auto values = downloaded(from.kernels(layer), from.view(layer));
        copy_elements(inside(copy).view(layer), values.view());
    }
    return copy;
}

} // namespace detail

/// Copies the model to the reference backend, and there compares the derivatives of the loss by
/// parameters and inputs with central differences, under one fixed set of dropout masks. A value
/// within `step` of a kink, such as ReLU's, fails through no fault of the layer. The data must be
/// in host memory. Streams start from their state, which stays as it is.
template <class Network, class Backend, fusion Fusion, class Loss, class Targets>
gradient_check check_gradient(const model<Network, Backend, Fusion>& subject, const Loss& loss,
                              const inputs<typename Backend::scalar>& input, const Targets& targets,
                              const row_info<typename Backend::scalar>& info = {},
                              const gradient_check_options& options = {}) {
    using losses = detail::head_losses<Loss>;
    if (input.rows() == 0) detail::fail("check_gradient: expected at least 1 row, found 0");
    model<Network, reference, Fusion> exact{subject};
    detail::check_loss_count<Loss>(exact, "check_gradient");
    detail::exact_arrays copies; // NOLINT(misc-const-correctness): it keeps them
    // As in a trainer, padding has a weight of 0.
    std::array<std::vector<double>, losses::count> weights;
    auto heads =
        detail::rows_of_heads<Loss>(targets, row_info<typename Backend::scalar>{info.weights})
            .apply([&](const auto&... rows) { return detail::make_pack(copies(rows)...); });
    detail::for_each_index<losses::count>([&](auto index) {
        detail::stand_upright(detail::at<index>(heads), {input.rows(), exact.heads()[index].width});
        const std::size_t streams = info.lengths.size();
        if (streams == 0) return;
        auto& given = detail::at<index>(heads).weights[0];
        std::vector<double>& live = weights[index];
        live.assign(given.data(), given.data() + given.size());
        if (live.empty())
            live.assign(exact.heads()[index].per_sequence ? streams : input.rows(), 1);
        for (std::size_t row = 0; row < live.size(); ++row)
            if (row / streams >= info.lengths[row % streams]) live[row] = 0;
        given = detail::as_column<double>(live);
    });
    matrix<double> x{input.reals};
    std::array<matrix<double>, losses::count> slopes;
    tape record{exact, max_rows{input.rows()}};
    const auto forward = [&](detail::any_stream_state* state) {
        record.set_step(0);
        return detail::each_output(exact.forward(
            {input.tokens, x}, record, {{}, info.streams, info.lengths, info.resets, state}));
    };
    const auto from_the_start = [&] {
        if constexpr (detail::network_traits<Network>::has_sequences) {
            detail::check_streams(detail::inside(subject.parameters()), input.rows(), info);
            if (info.state != nullptr) {
                auto state = detail::exact_state<Backend>(info.state, exact);
                return forward(&state);
            }
        }
        return forward(nullptr);
    };
    const auto objective = [&] {
        const auto outputs = from_the_start();
        double sum = 0;
        detail::for_each_index<losses::count>([&](auto index) {
            slopes[index] = matrix<double>(outputs[index].rows(), outputs[index].columns());
            if (exact.is_on(head{index}))
                sum += detail::score_exactly<index>(exact, losses::template of<index>(loss),
                                                    outputs[index], detail::at<index>(heads),
                                                    slopes[index]);
        });
        return sum;
    };
    objective();
    tensor_set gradient{exact};
    const detail::graph& network = *detail::inside(gradient).graph;
    const std::vector<matrix_view<const double>> each(slopes.begin(), slopes.end());
    const matrix<double> input_gradient =
        detail::without_tokens(network, exact.backward(each, record, gradient));
    gradient_check check;
    detail::probe_all(check, options, exact, gradient, objective);
    detail::probe(check, options, "the input", x, input_gradient, objective);
    return check;
}

/// The same for `double_backward`. The objective is a random sum of the derivatives by the input of
/// a random sum of the outputs. It throws if a layer has no second derivative.
template <class Network, class Backend, fusion Fusion>
gradient_check check_second_derivatives(const model<Network, Backend, Fusion>& subject,
                                        const inputs<typename Backend::scalar>& input,
                                        const gradient_check_options& options = {}) {
    if (input.rows() == 0)
        detail::fail("check_second_derivatives: expected at least 1 row, found 0");
    model<Network, reference, Fusion> exact{subject};
    second_order_tape record{exact, max_rows{input.rows()}};
    std::vector<matrix<double>> factors;
    for (const head_info& one : exact.heads())
        factors.push_back(detail::random_factors({input.rows(), one.width}, factors.size() + 1));
    const std::vector<matrix_view<const double>> each(factors.begin(), factors.end());
    const matrix<double> direction = detail::random_factors({input.rows(), exact.input_width()}, 0);
    matrix<double> x{input.reals};
    const auto objective = [&] {
        record.set_step(0);
        exact.forward({input.tokens, x}, record);
        const matrix<double> slopes{exact.backward(each, record)};
        return std::inner_product(slopes.flat().begin(), slopes.flat().end(),
                                  direction.flat().begin(), 0.0);
    };
    objective();
    tensor_set gradient{exact};
    const matrix<double> input_gradient = detail::without_tokens(
        detail::graph_of(exact), exact.double_backward(direction, record, gradient));
    gradient_check check;
    detail::probe_all(check, options, exact, gradient, objective);
    detail::probe(check, options, "the input", x, input_gradient, objective);
    return check;
}

} // namespace nnet
