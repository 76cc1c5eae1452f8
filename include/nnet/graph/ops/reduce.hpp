// Sums down the columns: for the gradient of a bias or a gain, and for a statistic. A sum along a
// row is part of a formula.
#pragma once

#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

struct column_sum_op {
    static constexpr op_kind kind{.label = "parameter gradients of "};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        here.consumer->take_column_sums(here.kernels(), here.term(node, 0), here.input(node, 0));
    }
};

/// In place of a statistic's gradient: the sums of its changes, and then the number of rows that
/// are no padding. Both add up over tiles, batches and processes, and the update takes their ratio.
/// The second input is the layer's output, so that the node runs only if the layer has.
struct statistic_sum_op {
    static constexpr op_kind kind{.label = "statistics of "};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto changes = here.input(node, 0);
        const auto counts = here.live_rows_of(node.inputs[0]);
        here.consumer->take_statistic(here.term(node, 0), [&](const auto& to_sums,
                                                              const auto& to_rows,
                                                              const auto& /*to_decay*/) {
            here.kernels().sum_columns(changes.shape(),
                                       where(counts > expr::zero, changes, expr::zero), to_sums);
            here.kernels().sum_columns({changes.rows(), 1}, counts, to_rows);
        });
    }
};

} // namespace nnet::detail
