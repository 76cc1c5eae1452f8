// The matrix product with a weight, its gradients, and how another op runs as its epilogue.
#pragma once

#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

/// A product's inputs are x, the weight, and a bias or nothing.
template <class Context, class Epilogue>
NNET_ALWAYS_INLINE inline void run_product(const Context& here, const op_node& product,
                                           const Epilogue& epilogue) {
    here.kernels().multiply({here.input(product, 0)}, {here.input(product, 1), product.transposed},
                            epilogue);
}

/// Runs an element-wise program that finds a value in `expr::result`: the product of its call, if
/// there is one, and else `source`. One kernel serves both. Only forward products have a bias.
template <bool Forward, class Context, class Program, class T = typename Context::scalar>
void run_as_epilogue(const Context& here, kernel_call call, matrix_view<const T> source,
                     const Program& program) {
    const op_node* const product = call.product == no_index ? nullptr : &here.node(call.product);
    const auto bias = [&] {
        if constexpr (Forward)
            return add_to(expr::result, row_addend(product != nullptr ? here.input(*product, 2)
                                                                      : matrix_view<const T>{}));
        else
            return expr::program();
    }();
    const auto stored = product != nullptr ? here.output(*product, 0) : matrix_view<T>{};
    const auto whole = expr::program(bias, assign(stored, expr::result), program);
    if (product == nullptr)
        return here.kernels().map(source.shape(),
                                  expr::program(assign(expr::result, source), whole));
    if constexpr (Context::erases_epilogues) {
        const typename std::remove_cvref_t<decltype(here.kernels())>::any_epilogue erased{&whole};
        if (const auto produce = compiled_for<Context>(*product).produce)
            return produce(here, *product, &erased);
    }
    run_product(here, *product, whole);
}

/// From the inputs a and b, the weight's gradient a' b, and the column sums of a for the bias.
struct weight_gradient_op {
    static constexpr op_kind kind{.label = "parameter gradients of "};
    static constexpr bool has_gradient = false;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto dy = here.input(node, 0);
        product_terms<typename Context::scalar> terms{dy, here.input(node, 1), dy};
        if (here.filter != nullptr && here.network().nodes[node.layer].products > 0)
            terms = here.filter->terms(here.backend(), node.layer, 0, dy, terms.x);
        here.consumer->take_product(here.kernels(), here.term(node, 0), transposed(terms.dy),
                                    {terms.x});
        if (node.outputs[1])
            here.consumer->take_column_sums(here.kernels(), here.term(node, 1), terms.bias);
    }
};

struct product_op {
    static constexpr op_kind kind{
        .label = "input gradient of ", .is_product = true, .tangent = tangent_rule::linear};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        run_product(here, node,
                    store_result(here.output(node, 0), here.adds(node, 0), here.input(node, 2)));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        add_nodes(builder, node, op_of<weight_gradient_op, op_target<typename Target::context, 0>>);
    }

private:
    static void add_nodes(gradient_builder& builder, const op_node& node,
                          const op_kind* weight_gradient) {
        const operand x = node.inputs[0];
        const operand dy = builder.gradient(node.outputs[0]);
        builder.add({.kind = node.kind,
                     .layer = node.layer,
                     .inputs = {dy, node.inputs[1], {}},
                     .outputs = {builder.term(x, can_add::yes)},
                     .name = node.name,
                     .transposed = !node.transposed});
        builder.add_for_parameters(
            {.kind = weight_gradient,
             .layer = node.layer,
             .inputs = {node.transposed ? dy : x, node.transposed ? x : dy},
             .outputs = {builder.gradient(node.inputs[1]), builder.gradient(node.inputs[2])},
             .name = node.name});
    }
};

} // namespace nnet::detail
