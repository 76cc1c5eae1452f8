// The ops of a hash grid. Each takes the weights' derivative along `Form.order` directions, which
// follow its other inputs, so the three serve as each other's gradients and tangents.
#pragma once

#include <cstddef>
#include <span>

#include "nnet/backend/grid/passes.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/tangent_builder.hpp"

namespace nnet::detail {

/// The inputs of all three ops.
struct grid_inputs {
    operand points;
    operand table;
    operand slopes; ///< Of the features, in the two gradients.
    lean_vector<operand> directions;

    static grid_inputs of(const op_node& node) {
        return {node.inputs[0],
                node.inputs[1],
                node.inputs[2],
                {node.inputs.begin() + 3, node.inputs.end()}};
    }

    [[nodiscard]] grid_inputs with(operand direction) const {
        grid_inputs more = *this;
        more.directions.push_back(direction);
        return more;
    }

    [[nodiscard]] grid_inputs without(std::size_t direction) const {
        grid_inputs fewer = *this;
        fewer.directions[direction] = directions.back();
        fewer.directions.pop_back();
        return fewer;
    }

    [[nodiscard]] op_node node(const op_kind* kind, std::size_t layer, operand output) const {
        op_node made{kind, layer, {points, table, slopes}, {output}};
        for (const operand direction : directions) made.inputs.push_back(direction);
        return made;
    }
};

template <grid_form Form, class Context, class T = typename Context::scalar>
grid_points<T, Form> grid_points_of(const Context& here, const op_node& node) {
    grid_points<T, Form> made{here.memory().constants(node.layer), here.input(node, 0), {}};
    for (std::size_t input = 3; input < node.inputs.size(); ++input)
        made.directions[input - 3] = here.input(node, input);
    return made;
}

template <grid_form Form>
struct grid_table_gradient_op {
    static constexpr op_kind kind{.label = "parameter gradients of ",
                                  .stores_parameter_gradients = true};
    static constexpr bool has_gradient = false;
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t /*threads*/) {
        const operand slopes = node.inputs[2];
        return Context::on_device ? grid_room(Form, rows * ops.values[slopes.value].type.rows,
                                              slopes.count / Form.features)
                                  : 0;
    }

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        here.consumer->take_whole(here.term(node, 0), [&](matrix_view<T> sums, bool adds) {
            sum_table_gradient(here.kernels(), grid_points_of<Form>(here, node),
                               here.input(node, 2), sums, adds, here.memory().room());
        });
    }
};

template <grid_form Form>
struct grid_op;
template <grid_form Form>
struct grid_point_gradient_op;

/// Adds the gradients of the sum of slopes times features, which has `Form.order` directions: by
/// the points, the table and the first `count` directions.
template <grid_form Form, class Target>
void add_grid_gradients(gradient_builder& builder, std::size_t layer, const grid_inputs& all,
                        std::size_t count) {
    builder.add(all.node(op_of<grid_point_gradient_op<Form>, Target>, layer,
                         builder.term(all.points, can_add::yes)));
    if constexpr (Form.order > 0) {
        for (std::size_t index = 0; index < count; ++index)
            builder.add(all.without(index).node(op_of<grid_point_gradient_op<Form.lower()>, Target>,
                                                layer,
                                                builder.term(all.directions[index], can_add::yes)));
    }
    builder.add_for_parameters(
        all.node(op_of<grid_table_gradient_op<Form>, op_target<typename Target::context, 0>>, layer,
                 builder.gradient(all.table)));
}

template <grid_form Form>
struct grid_point_gradient_op {
    static constexpr op_kind kind{.label = "input gradient of "};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        run_grid(here.kernels(),
                 grid_point_gradient<T, Form>{grid_points_of<Form>(here, node),
                                              here.input(node, 1).data(), here.input(node, 2),
                                              here.output(node, 0), here.adds(node, 0)});
    }

    /// The output's gradient is one more direction.
    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        const grid_inputs all = grid_inputs::of(node).with(builder.gradient(node.outputs[0]));
        builder.add(grid_inputs{all.points, all.table, {}, all.directions}.node(
            op_of<grid_op<Form.higher()>, Target>, node.layer,
            builder.term(all.slopes, can_add::yes)));
        add_grid_gradients<Form.higher(), Target>(builder, node.layer, all, Form.order);
    }
};

template <grid_form Form>
struct grid_op {
    static constexpr op_kind kind{.label = "slope of ", .is_stencil = true};
    static constexpr bool has_gradient = true;
    static constexpr bool has_tangent = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        run_grid(here.kernels(), grid_features<T, Form>{grid_points_of<Form>(here, node),
                                                        here.input(node, 1).data(),
                                                        here.output(node, 0), here.adds(node, 0)});
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        grid_inputs all = grid_inputs::of(node);
        all.slopes = builder.gradient(node.outputs[0]);
        add_grid_gradients<Form, Target>(builder, node.layer, all, Form.order);
    }

    template <class Target>
    static void add_tangent(tangent_builder& builder, const op_node& node) {
        const grid_inputs all = grid_inputs::of(node);
        if (const operand moves = builder.tangent(all.points))
            builder.add(all.with(moves).node(op_of<grid_op<Form.higher()>, Target>, node.layer,
                                             builder.term(node.outputs[0])));
        for (std::size_t index = 0; index < all.directions.size(); ++index)
            if (const operand moves = builder.tangent(all.directions[index]))
                builder.add(all.without(index).with(moves).node(node.kind, node.layer,
                                                                builder.term(node.outputs[0])));
    }
};

} // namespace nnet::detail
