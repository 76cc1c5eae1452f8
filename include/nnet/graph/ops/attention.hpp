// The op between attention's projections, and its gradient.
#pragma once

#include <cmath>
#include <cstddef>

#include "nnet/backend/attention/plain.hpp"
#include "nnet/backend/attention/task.hpp"
#include "nnet/backend/cpu/attention/attender.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/stencil.hpp"
#include "nnet/layer/attention/attention.hpp"
#include "nnet/layer/attention/positions.hpp"

namespace nnet::detail {

/// A node of either op below. Its first inputs are the queries, the keys with the values, and a
/// mask or nothing.
template <class Context>
class attention_node {
public:
    using scalar = typename Context::scalar;
    using worker = attender<kernels_type<typename Context::backend_type>>;

    attention_form form;
    attention_task<scalar> task;

    attention_node(const Context& here, const op_node& node, const timeline<scalar>& time)
        : form{form_of(here.ops(), node)}, task{task_for(here, node, time)}, here_{&here},
          layer_{node.layer} {}

    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t threads) {
        return worker::room(shape_of(form_of(ops, node)), rows * ops.network->rows(node.layer + 1),
                            threads);
    }

    /// Some columns of a value that only this layer's nodes use.
    [[nodiscard]] matrix_view<scalar> own(operand part) const {
        return here_->columns_of(here_->value(part.value), part);
    }

    /// Turns the queries and the keys, or their gradients, by their positions.
    void turn(matrix_view<scalar> queries, matrix_view<scalar> keys, double direction) const {
        if (form.rotary == 0) return;
        const position_angles<scalar> angles{
            {}, task.keys.positions, here_->memory().constants(layer_)};
        const auto turn_all = [&](matrix_view<scalar> heads) {
            here_->kernels().stencil({heads.rows(), form.head_width / 2}, 2 * form.heads,
                                     turn_heads<scalar>{angles, heads, direction});
        };
        if (!form.cross) // the keys follow the queries
            return turn_all({queries.data(), queries.rows(), queries.columns() + form.key_width(),
                             queries.stride()});
        turn_all(queries);
        turn_all(keys.slice_columns(0, form.key_width()));
    }

private:
    static attention_form form_of(const op_graph& ops, const op_node& node) {
        return {ops.network->layers[node.layer].widths, ops.network->layers[node.layer].sizes};
    }

    static attention_shape shape_of(const attention_form& all) {
        return {all.heads, all.key_value_heads, all.head_width};
    }

    /// An image's mask does not depend on where a step's batch is cut. Streams are never cut.
    static weight_dropout dropout_for(const Context& here, std::size_t layer,
                                      const timeline<scalar>& time) {
        const noise random = here.noise(layer);
        const double rate = here.training ? here.setting(layer, "dropout") : 0;
        if (time.stream_major) return {random.key[0], rate, here.first_row};
        return {random.key[random.first_row], rate};
    }

    [[nodiscard]] attention_task<scalar> task_for(const Context& here, const op_node& node,
                                                  const timeline<scalar>& time) const {
        const std::size_t depth =
            time.state.size() == 0 ? 0 : (time.state.columns() - 1) / form.cached_width();
        return {shape_of(form),
                here.input(node, 0),
                {positions_in(time), here.input(node, 1), here.input(node, 2),
                 static_cast<int>(depth), static_cast<int>(form.cached_width()),
                 static_cast<int>(form.window), form.causal ? 1 : 0},
                1 / std::sqrt(static_cast<double>(form.head_width)),
                dropout_for(here, node.layer, time),
                here.memory().room()};
    }

    const Context* here_;
    std::size_t layer_;
};

struct attention_room {
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t threads) {
        return attention_node<Context>::room(ops, node, rows, threads);
    }
};

/// Its further inputs are the heads' outputs, the levels, and the gradient of the former. Its
/// outputs are the gradients of the one or two values that hold the queries, the keys and the
/// values.
struct attention_gradient_op : attention_room {
    static constexpr op_kind kind{.label = "input gradient of "};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const attention_node<Context> all{here, node, here.backward_timeline(node.layer)};
        const auto gradient = [&](operand part) {
            return all.own({here.ops().gradient(part.value), part.first, part.count});
        };
        const auto queries = gradient(node.inputs[0]);
        const auto keys = gradient(node.inputs[1]);
        here.kernels().map(keys.shape(), assign(keys, expr::zero));
        attention_node<Context>::worker::backward(here.kernels(), all.task,
                                                  {here.input(node, 3), here.input(node, 4)},
                                                  {here.input(node, 5), queries, keys});
        all.turn(queries, keys, -1);
    }
};

/// Its outputs are the levels and the heads' outputs. Rotary positions turn its inputs where they
/// lie.
struct attention_op : attention_room {
    static constexpr op_kind kind{};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const timeline<T> time = here.forward_timeline(node.layer);
        const attention_node<Context> all{here, node, time};
        all.turn(all.own(node.inputs[0]), all.own(node.inputs[1]), 1);
        attention_node<Context>::worker::forward(here.kernels(), all.task,
                                                 {here.output(node, 1), here.output(node, 0)});
        if (time.state.size() == 0) return;
        const key_store<T>& keys = all.task.keys;
        here.kernels().map(keys.chunk.shape(), cache_frames<T>{keys, keys.chunk, time.state, 0});
        if (all.form.masked)
            here.kernels().map(keys.mask.shape(),
                               cache_frames<T>{keys, keys.mask, time.state, keys.chunk.columns()});
        count_frames(here.kernels(), time);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        op_node made{last_op_of<attention_gradient_op, Target>, node.layer, node.inputs};
        made.name = node.name;
        for (const operand each :
             {node.outputs[1], node.outputs[0], builder.gradient(node.outputs[1])})
            made.inputs.push_back(each);
        made.outputs.push_back(builder.gradient(builder.ops().whole(node.inputs[0].value)));
        if (node.inputs[1].value != node.inputs[0].value)
            made.outputs.push_back(builder.gradient(builder.ops().whole(node.inputs[1].value)));
        builder.add(made);
    }
};

/// Its first input, but zeros in the rows that saw no key. The second is attention's levels.
struct unseeing_rows_op {
    static constexpr op_kind kind{.label = "input gradient of "};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto to = here.output(node, 0);
        const auto level = per_row(here.input(node, 1).slice_columns(0, 1));
        here.kernels().map(to.shape(),
                           assign(to, where(level < least_score, expr::zero, here.input(node, 0))));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        builder.add({node.kind,
                     node.layer,
                     {builder.gradient(node.outputs[0]), node.inputs[1]},
                     {builder.term(node.inputs[0], can_add::no)},
                     1,
                     node.name});
    }
};

} // namespace nnet::detail
