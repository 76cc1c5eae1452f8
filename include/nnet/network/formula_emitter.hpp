// Turns a layer's `build` into ops: a product for each `matmul`, and a map for each tree between.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/ops/product.hpp"
#include "nnet/graph/ops/reduce.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/network/formula_sources.hpp"
#include "nnet/network/layer_emitter.hpp"

namespace nnet::detail {

/// Does nothing in forward. In a training step, its rule sums the changes of a statistic. Its
/// inputs are those of the formula, and then the statistic.
template <class Source>
struct statistic_op {
    static constexpr op_kind kind{.observes = true, .tangent = tangent_rule::zero};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& /*here*/, kernel_call /*call*/) {}

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        if (builder.phase() > 1) return;
        using last = op_target<typename Target::context, 0>;
        const operand statistic = node.inputs[Source::arity];
        const operand output = builder.ops().output_of(node.layer);
        const operand changes = builder.ops().add_value_like(output, statistic.count);
        builder.add({.kind = op_of<formula_op<Source>, last>,
                     .layer = node.layer,
                     .inputs = {node.inputs.begin(), node.inputs.end() - 1},
                     .outputs = {changes},
                     .name = node.name});
        builder.add_for_parameters({.kind = op_of<statistic_sum_op, last>,
                                    .layer = node.layer,
                                    .inputs = {changes, output},
                                    .outputs = {builder.gradient(statistic)},
                                    .name = node.name});
    }
};

/// The part of the interpreter that depends on no type.
class formula_values {
public:
    formula_values(op_graph& ops, std::size_t layer)
        : ops_{&ops}, layer_{layer}, first_node_{ops.nodes.size()} {}

    static void declare(std::string_view /*name*/, parameter_role /*role*/, shape /*size*/,
                        std::optional<initial_values> /*initial*/) {}

protected:
    [[nodiscard]] op_graph& ops() const { return *ops_; }
    [[nodiscard]] std::size_t layer() const { return layer_; }

    [[NNET_NOINLINE, nodiscard]] operand tensor(std::string_view name) const {
        const graph& network = *ops_->network;
        std::size_t index = 0;
        while (network.layers[layer_].parameters[index].name != name) ++index;
        return ops_->parameter(layer_, index);
    }

    // clang-format off
    [[nodiscard]] operand find(const formula_row& leaf) const   { return tensor(leaf.name); }
    [[nodiscard]] operand find(const formula_value& leaf) const { return result_of(leaf.product); }
    [[nodiscard]] operand find(const formula_slice& leaf) const { return result_of(leaf.product).columns(leaf.first, leaf.count); }
    // clang-format on

    [[nodiscard]] operand new_value(std::size_t width) const {
        return ops_->add_value_like(ops_->output_of(layer_), width);
    }

    [[NNET_NOINLINE]] void add_product(const op_kind* product, operand x, std::string_view name) {
        const operand weight = tensor(name);
        ops_->add({.kind = product,
                   .layer = layer_,
                   .inputs = {x, weight, {}},
                   .outputs = {new_value(ops_->slot_of(weight).declared.shape.rows)},
                   .name = name,
                   .transposed = true});
    }

    /// Makes `value + bias` the layer's output. A product that nothing else reads takes the bias
    /// and writes there itself, which leaves its epilogue free for the next layer.
    [[NNET_NOINLINE]] void set_output(const op_kind* copy, operand value, operand bias) {
        if (!bias) bias = ops_->lent_bias(layer_);
        op_node* product = nullptr;
        bool has_readers = false;
        for (op_node& node : std::span{ops_->nodes}.subspan(first_node_)) {
            if (node.kind->is_product && node.outputs[0].value == value.value) product = &node;
            for (const operand input : node.inputs)
                has_readers |= input && (input.value == value.value || input.value == bias.value);
        }
        const operand output = ops_->output_of(layer_);
        if (product != nullptr && !has_readers && ops_->is_whole(value) &&
            (!bias || ops_->slot_of(bias).declared.role != parameter_role::statistic)) {
            product->inputs[2] = bias;
            product->outputs[0] = output;
        } else if (bias) {
            ops_->add({copy, layer_, {value, bias}, {output}});
        } else {
            ops_->add({copy, layer_, {value}, {output}});
        }
    }

private:
    [[NNET_NOINLINE, nodiscard]] operand result_of(std::string_view product) const {
        for (const op_node& node : std::span{ops_->nodes}.subspan(first_node_))
            if (node.kind->is_product && node.name == product) return node.outputs[0];
        return ops_->input_of(layer_);
    }

    op_graph* ops_;
    std::size_t layer_;
    std::size_t first_node_;
};

template <class Layer, class Target>
class formula_emitter : public formula_values {
public:
    using formula_values::formula_values;

    void emit() {
        const layer_info& info = ops().network->layers[layer()];
        finish(interpret(Layer{}, *this, info.widths, info.sizes));
    }

    template <class Tree>
    void product(const Tree& input, std::string_view weight) {
        // The product's rule gives products, so one compiled form serves every order.
        constexpr const op_kind* kind =
            op_of<product_op, op_target<typename Target::context, (Target::order > 0 ? 1 : 0)>>;
        if constexpr (stored_value<Tree>)
            add_product(kind, find(input), weight);
        else
            add_product(kind, add_map(input, new_value(input.width()), weight), weight);
    }

    template <class Tree>
    void update(const Tree& change, std::string_view statistic) {
        op_node node{.kind = op_of<statistic_op<build_formula<built_tree<Layer, Tree>>>, Target>,
                     .layer = layer(),
                     .inputs =
                         inputs_of<built_tree<Layer, Tree>>(change, change.width(), statistic),
                     .name = statistic};
        node.inputs.push_back(tensor(statistic));
        ops().add(node);
    }

private:
    template <class Tree>
    operand add_map(const Tree& formula, operand to, std::string_view name) {
        if constexpr (Target::has_second_derivatives && needs_whole_rows<Tree>)
            return add_found<cut_tree<built_tree<Layer, Tree>>>(cut_reductions(formula), to, name);
        else
            return add_found<built_tree<Layer, Tree>>(formula, to, name);
    }

    template <class Finder>
    operand add_found(const auto& formula, operand to, std::string_view name) {
        ops().add({.kind = op_of<formula_op<build_formula<Finder>>, Target>,
                   .layer = layer(),
                   .inputs = inputs_of<Finder>(formula, to.count, name),
                   .outputs = {to},
                   .name = name});
        return to;
    }

    /// It first adds the nodes of the reductions that have been cut out.
    template <class Finder, class Tree>
    lean_vector<operand> inputs_of(const Tree& formula, std::size_t width, std::string_view name) {
        return [&]<std::size_t... Symbol>(std::index_sequence<Symbol...>) {
            return lean_vector<operand>{this->input_for<reduced_tree<Finder, Symbol>>(
                symbol_at<Symbol>(formula), width, name)...};
        }(std::make_index_sequence<symbol_count<Tree>>{});
    }

    template <class Finder>
    operand input_for(const auto& leaf, [[maybe_unused]] std::size_t width,
                      [[maybe_unused]] std::string_view name) {
        if constexpr (requires { leaf.reduction; })
            return add_found<Finder>(leaf.reduction, new_value(width), name);
        else
            return find(leaf);
    }

    template <class Tree>
    void finish(const Tree& output) {
        if constexpr (stored_value<Tree>)
            set_output(copy_for<Target>, find(output), {});
        else if constexpr (std::same_as<Tree, node<op::add, formula_value, formula_row>>)
            set_output(copy_for<Target>, find(at<0>(output.parts)), find(at<1>(output.parts)));
        else
            add_map(output, ops().output_of(layer()), {});
    }
};

} // namespace nnet::detail
