// Sets the values that a loss formula reads besides the network's: weights, data and noise.
#pragma once

#include <concepts>
#include <cstddef>
#include <numbers>
#include <string>

#include "nnet/core/error.hpp"
#include "nnet/exec/pass_context.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/train/formula/pass.hpp"
#include "nnet/train/formula/trace.hpp"

namespace nnet::detail {

template <class T>
const named_column<T>& column_for(const loss_trace::datum& wanted, const named_columns<T>& given) {
    const std::string_view name = wanted.name.view();
    const named_column<T>* const found = given.find(name);
    if (found == nullptr) {
        std::string names;
        for (const named_column<T>& column : given.all())
            names += text(names.empty() ? "" : ", ", column.name.view());
        fail("loss: it reads the column \"", name, "\", but the data has ",
             names.empty() ? "none" : names);
    }
    if (const std::size_t width = found->shape().columns; width != wanted.value.count)
        fail("loss: it reads ", wanted.value.count, " values in each row of \"", name,
             "\", but that has ", width, "; write pass.data(\"", name, "\", ", width, ')');
    return *found;
}

/// Throws unless the batch has all that the formula reads.
template <class T, class Batch>
void check_formula_data(const op_graph& ops, const controls& set, const Batch& rows) {
    if (std::ranges::count(set.heads_on, 0) > 0)
        fail("loss: a formula needs every head switched on; it runs only those that it reads");
    if (rows.rows() == 0) return;
    const auto& targets = at<0>(rows.heads).targets;
    using kind = std::remove_cvref_t<decltype(targets)>;
    for (const loss_trace::datum& wanted : trace_of(ops).data) {
        if (wanted.name == value_name{}) continue;
        if constexpr (std::same_as<kind, named_columns<T>>)
            column_for(wanted, targets);
        else if (std::same_as<kind, no_targets> || wanted.name.view() != target_name ||
                 wanted.value.count != ops.network->heads[0].width)
            column_for(wanted, named_columns<T>{});
    }
}

/// By the method of Box and Muller.
inline auto normal_noise(random_key key, std::size_t first_row) {
    const noise radius{{}, key[0], first_row};
    const noise angle{{}, key[1], first_row};
    return sqrt(-2 * log(expr::one - radius)) * cos(2 * std::numbers::pi * angle);
}

/// Rows of weight 0 may hold anything, so they get zeros.
template <bool Sequences, class Backend, class Batch>
void feed_formula(const pass_context<Backend>& all, const Batch& batch) {
    using scalar = typename Backend::scalar;
    const loss_trace& trace = trace_of(all.ops());
    trace.check_form();
    check_formula_data<scalar>(all.ops(), *all.set, batch);
    for (std::size_t index = 0; index < trace.guests.size(); ++index) {
        const model_view<Backend>& guest = guest_at<Backend>(all.ops(), index).model;
        check_guest(guest);
        (*static_cast<std::vector<pass_memory<Backend>>*>(all.all->guests.get()))[index]
            .check_serves(*guest.parameters, "loss");
    }
    const pass_context<Backend> here = all.at_head(0);
    if (here.rows() == 0) return;
    auto rows = at<0>(batch.heads);
    using kind = typename decltype(rows)::targets_type;
    if constexpr (Sequences)
        if (here.has_padding()) rows.weights[0] = here.live_weights(rows.weights[0]);
    const auto weights = here.value(trace.weights.value);
    here.kernels().map(weights.shape(), assign(weights, weight_tree(rows)));
    const auto is_idle = equal(column_of(matrix_view<const scalar>{weights}, 0), expr::zero);
    for (std::size_t number = 0; const loss_trace::datum& wanted : trace.data) {
        const auto to = here.value(wanted.value.value);
        const auto fill = [&](const auto& from) {
            here.kernels().map(to.shape(), assign(to, where(is_idle, expr::zero, from)));
        };
        // The keys before these are those of the layers' dropout.
        if (wanted.name == value_name{}) {
            fill(normal_noise(here.step_key[here.network().layers.size() + number++],
                              here.first_row));
        } else if constexpr (std::same_as<kind, named_columns<scalar>>) {
            const named_column<scalar>& column = column_for(wanted, rows.targets);
            if (column.integers.columns() > 0)
                fill(column.integers);
            else
                fill(column.reals);
        } else if constexpr (!std::same_as<kind, no_targets>) {
            static_assert(!is_label_blocks<kind>,
                          "nnet: give a loss formula several labels as one of named_columns");
            fill(target_tree(rows.targets));
        }
    }
}

} // namespace nnet::detail
