// The map op for formulas: each output is an expression tree of the inputs. Its gradient and its
// tangent are again such ops, whose trees the compiler derives.
//
// A `Source` of trees has
//   arity                 the number of inputs, which its trees know as `argument`s;
//   is_gradient           whether the outputs are terms, which may have to be added to others;
//   lone_gradient         the input that is the only gradient among them, or `no_index`;
//   trees(scope)          a pack with a tree for each output, holding the layer's present settings.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/expr/adjoint.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/layer_objects.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/product.hpp"
#include "nnet/graph/ops/reduce.hpp"

namespace nnet::detail {

/// Input `Index` of a node: a matrix or, if `Row`, one row that stands for every row.
template <std::size_t Index, bool Row = false>
struct argument : expr::operand<argument<Index, Row>> {
    static constexpr unsigned features = feature::by_column | feature::symbol;
    static constexpr std::size_t index = Index;
    static constexpr bool is_row = Row;
};

/// An input that no derivative is taken by: a matrix or, if `Column`, one value for each row.
template <std::size_t Index, bool Column = false>
struct fixed_argument : expr::operand<fixed_argument<Index, Column>> {
    static constexpr unsigned features = feature::by_column | feature::symbol;
    static constexpr std::size_t index = Index;
    static constexpr bool is_column = Column;
};

/// What a source may make its trees of.
struct formula_scope {
    const graph* network;
    layer_objects layers;
    const op_node* node;
    detail::noise noise;
    bool training;
    const void* loss; ///< See `op_graph`.
};

template <class Source>
using trees_of = decltype(Source::trees(std::declval<const formula_scope&>()));

/// What the types of a pack of trees show.
template <class Trees>
struct tree_facts;

template <std::size_t... Output, class... Trees>
struct tree_facts<indexed_pack<std::index_sequence<Output...>, Trees...>> {
    static constexpr bool is_elementwise = (!needs_whole_rows<Trees> && ...);
    static constexpr std::array<bool, sizeof...(Trees)> writes{!is_zero<Trees>...};

    template <class Leaf>
    static constexpr bool have = (depends_on<Trees, Leaf> || ...);

    template <std::size_t... Index>
    static constexpr auto reads(std::index_sequence<Index...> /*inputs*/) {
        return std::array<bool, sizeof...(Index)>{
            (have<argument<Index>> || have<argument<Index, true>> || have<fixed_argument<Index>> ||
             have<fixed_argument<Index, true>>)...};
    }
};

/// Its inputs are those of `Source`, and then the gradient of each of that one's outputs.
template <class Source>
struct gradient_of_formula {
    static constexpr std::size_t arity = Source::arity + trees_of<Source>::count;
    static constexpr bool is_gradient = true;
    static constexpr std::size_t lone_gradient =
        trees_of<Source>::count == 1 ? Source::arity : no_index;

    static auto trees(const formula_scope& scope) {
        return by_each(Source::trees(scope), std::make_index_sequence<Source::arity>{});
    }

private:
    template <class Trees, std::size_t... Input>
    static auto by_each(const Trees& all, std::index_sequence<Input...> /*inputs*/) {
        return make_pack(
            by<argument<Input, tree_facts<Trees>::template have<argument<Input, true>>>>(all)...);
    }

    template <class Leaf, std::size_t Output = 0, class Trees>
    static auto by([[maybe_unused]] const Trees& all) {
        if constexpr (Output == Trees::count)
            return expr::zero;
        else
            return plus(adjoint<Leaf>::of(at<Output>(all), argument<Source::arity + Output>{}),
                        by<Leaf, Output + 1>(all));
    }
};

/// `reads` and `writes` say which inputs and outputs the gradient's trees have any use for.
inline void add_formula_gradient(gradient_builder& builder, const op_node& node,
                                 const op_kind* gradient, const op_kind* column_sum,
                                 std::span<const bool> reads, std::span<const bool> writes) {
    op_graph& ops = builder.ops();
    operand like;
    for (const operand output : node.outputs)
        if (output) like = output;
    op_node made{.kind = gradient, .layer = node.layer, .name = node.name, .index = node.index};
    for (const operand input : node.inputs)
        made.inputs.push_back(reads[made.inputs.size()] ? input : operand{});
    for (const operand output : node.outputs) {
        operand& place = made.inputs.emplace_back();
        if (reads[made.inputs.size() - 1])
            place = output ? builder.gradient(output) : ops.add_value_like(like, like.count);
    }
    for (const operand input : node.inputs) {
        operand& place = made.outputs.emplace_back();
        if (!input || !writes[made.outputs.size() - 1]) continue;
        place = ops.in_workspace(input) ? builder.term(input, can_add::to_whole_values)
                                        : builder.row_term(input, like, column_sum);
    }
    builder.add(made);
}

template <class Source>
struct formula_op {
    using facts = tree_facts<trees_of<Source>>;

    static constexpr op_kind kind{.label = "slope of ",
                                  .is_epilogue = facts::is_elementwise,
                                  .result_input =
                                      facts::is_elementwise ? Source::lone_gradient : no_index};
    static constexpr bool has_gradient = true;
    static constexpr bool has_tangent = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto program =
            statements(here, node,
                       Source::trees({&here.network(), here.layers, &node, here.noise(node.layer),
                                      here.training, here.ops().loss}),
                       std::make_index_sequence<trees_of<Source>::count>{});
        if constexpr (!facts::is_elementwise)
            here.kernels().map(here.output_shape(node), program);
        else if constexpr (kind.result_input != no_index)
            run_as_epilogue<false>(here, call, here.input(node, kind.result_input), program);
        else
            run_as_epilogue<!Source::is_gradient>(here, call, here.any_matrix(node), program);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        using derived = gradient_of_formula<Source>;
        using derived_facts = tree_facts<trees_of<derived>>;
        static constexpr auto reads =
            derived_facts::reads(std::make_index_sequence<derived::arity>{});
        add_formula_gradient(builder, node, op_of<formula_op<derived>, Target>,
                             op_of<column_sum_op, op_target<typename Target::context, 0>>, reads,
                             derived_facts::writes);
    }

    template <class Target>
    static void add_tangent(tangent_builder& builder, const op_node& node) {
        add_formula_tangent<Source, Target>(builder, node); // see tangents.hpp
    }

private:
    template <class Context>
    struct binder {
        const Context* here;
        const op_node* node;

        template <class Leaf>
        auto operator()(const Leaf& /*leaf*/) const {
            if constexpr (Leaf::index == kind.result_input)
                return expr::result;
            else if constexpr (requires { requires Leaf::is_column; })
                return column_of(here->input(*node, Leaf::index), 0);
            else if constexpr (requires { requires Leaf::is_row; })
                return expr::per_column(here->input(*node, Leaf::index));
            else
                return as_tree(here->input(*node, Leaf::index));
        }
    };

    template <class Context, class Trees, std::size_t... Output>
    static auto statements(const Context& here, const op_node& node, const Trees& all,
                           std::index_sequence<Output...> /*outputs*/) {
        return expr::program(statement(here, node, Output, at<Output>(all))...);
    }

    template <class Context, class Tree>
    static auto statement([[maybe_unused]] const Context& here,
                          [[maybe_unused]] const op_node& node, [[maybe_unused]] std::size_t output,
                          [[maybe_unused]] const Tree& formula) {
        if constexpr (is_zero<Tree>) {
            return expr::program();
        } else {
            const auto to = here.output(node, output);
            const auto value = replace_symbols(formula, binder<Context>{&here, &node});
            if constexpr (Source::is_gradient)
                return assign(to, value + sum_so_far(to, here.adds(node, output)));
            else
                return assign(to, value);
        }
    }
};

/// The element-wise product of two values.
struct gate_formula {
    static constexpr std::size_t arity = 2;
    static constexpr bool is_gradient = false;
    static constexpr std::size_t lone_gradient = no_index;

    static auto trees(const formula_scope& /*scope*/) {
        return make_pack(argument<0>{} * argument<1>{});
    }
};

} // namespace nnet::detail
