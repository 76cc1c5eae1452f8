// Reverse-mode differentiation of an op graph: each op's rule adds nodes, from the last op to the
// first. The new nodes have rules too, so a second pass gives second derivatives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

// These stand in for the derivative of an op that has no rule. A schedule that needs one is
// refused.
inline constexpr op_kind missing_derivative{};
inline constexpr op_kind missing_second_derivative{};

/// Whether a node's kernel can add to what its output holds already.
enum class can_add : std::uint8_t {
    no,
    to_whole_values, ///< The outputs of one kernel must not be overlapping slices.
    yes,
};

class gradient_builder {
public:
    /// Adds a phase that starts from the gradients of `results`.
    [[NNET_NOINLINE]] static void differentiate(op_graph& ops,
                                                std::span<const std::size_t> results) {
        gradient_builder builder{ops, ops.gradients.emplace_back()};
        for (const std::size_t value : results) builder.gradient(ops.whole(value));
        builder.apply_rules(ops.nodes.size());
        builder.gradient(ops.whole(0));
    }

    /// Adds nodes to forward itself, for a loss that reads a gradient: that by `by`, where `of` has
    /// the gradient `seed`. Parameters get none here.
    static operand in_forward(op_graph& ops, operand of, operand seed, operand by) {
        std::vector<std::size_t> gradients;
        gradient_builder builder{ops, gradients};
        const std::size_t count = ops.nodes.size();
        builder.of_loss_ = true;
        builder.add({ops.copy, ops.nodes.back().layer, {seed}, {builder.gradient(of)}});
        builder.apply_rules(count);
        return builder.gradient(by);
    }

    [[nodiscard]] op_graph& ops() const { return *ops_; }
    [[nodiscard]] std::size_t phase() const { return ops_->phase_count() - 1; }

    [[nodiscard]] bool has_gradient(operand of) const {
        return of && (*gradients_)[of.value] != no_index;
    }

    /// To read, or for a parameter, to write. One that nothing writes is zero.
    [[NNET_NOINLINE]] operand gradient(operand of) {
        if (!of) return {};
        if (!has_gradient(of)) {
            op_value made = ops_->values[of.value];
            made.phase = phase();
            made.given = false;
            if (made.lies_in == storage::parameter) made.lies_in = storage::parameter_gradient;
            (*gradients_)[of.value] = ops_->add_value(made).value;
        }
        return {(*gradients_)[of.value], of.first, of.count};
    }

    /// Where the next node writes its term of an input's gradient. If it cannot add to other terms,
    /// that is a new value, and a copy follows the node.
    [[NNET_NOINLINE]] operand term(operand of, can_add adds) {
        if (!of) return {};
        const operand sum = gradient(of);
        const bool whole = ops_->is_whole(of);
        if (adds == can_add::yes ||
            (whole && (adds == can_add::to_whole_values || readers_[of.value] <= 1)))
            return sum;
        const operand own = ops_->add_value_like(of, of.count);
        ops_->values[own.value].dense = ops_->values[of.value].dense;
        ops_->values[own.value].pinned = ops_->values[of.value].pinned;
        copies_.push_back({.kind = ops_->copy,
                           .layer = layer_,
                           .inputs = {own},
                           .outputs = {sum},
                           .site = site(of)});
        return own;
    }

    /// Where a node adds its term of a bias or a gain for each row. `column_sum` then adds the rows
    /// up. A statistic has no gradient, and gives nothing.
    [[NNET_NOINLINE]] operand row_term(operand tensor, operand rows_of, const op_kind* column_sum) {
        if (ops_->slot_of(tensor).declared.role == parameter_role::statistic) return {};
        const operand sum = gradient(tensor);
        for (const op_node& waiting : parameter_nodes_)
            if (waiting.kind == column_sum && waiting.outputs[0].value == sum.value)
                return waiting.inputs[0];
        const operand terms = ops_->add_value_like(rows_of, tensor.count);
        add_for_parameters({column_sum, layer_, {terms}, {sum}});
        return terms;
    }

    [[NNET_NOINLINE]] void add(const op_node& node) {
        add_one(node);
        for (const op_node& waiting : copies_) add_one(waiting);
        copies_.clear();
    }

    /// The node follows all the others of its layer, since it may update what they read.
    [[NNET_NOINLINE]] void add_for_parameters(const op_node& node) {
        if (phase() > 0) parameter_nodes_.push_back(node);
    }

private:
    gradient_builder(op_graph& ops, std::vector<std::size_t>& gradients)
        : ops_{&ops}, gradients_{&gradients}, readers_(ops.values.size()) {
        for (const op_node& node : ops.nodes)
            for (const operand input : node.inputs)
                if (input) ++readers_[input.value];
        gradients.assign(ops.values.size(), no_index);
    }

    [[nodiscard]] std::size_t site(operand of) const { return ops_->values[of.value].site; }

    void add_one(const op_node& given) {
        ops_->add(given);
        op_node& node = ops_->nodes.back();
        node.of_loss = of_loss_;
        node.is_derived = true;
        if (phase() > 0) return;
        // Backward is still to go through this node.
        if (node.kind->add_gradient == nullptr) node.kind = &missing_second_derivative;
        for (operand& output : node.outputs)
            if (!ops_->in_workspace(output)) output = {};
    }

    void apply_rules(std::size_t count) {
        while (count-- > 0) apply_rule(op_node{ops_->nodes[count]}); // a copy, as the list grows
        end_layer();
    }

    void apply_rule(const op_node& node) {
        if (node.layer != layer_) end_layer();
        layer_ = node.layer;
        of_loss_ = node.of_loss;
        bool reached = node.kind->observes && phase() > 0;
        for (const operand output : node.outputs) reached = reached || has_gradient(output);
        if (!reached) return;
        if (node.kind->add_gradient != nullptr) return node.kind->add_gradient(*this, node);
        op_node missing{node.is_derived ? &missing_second_derivative : &missing_derivative,
                        node.layer};
        for (const operand output : node.outputs) missing.inputs.push_back(gradient(output));
        for (const operand input : node.inputs) missing.outputs.push_back(gradient(input));
        add(missing);
    }

    void end_layer() {
        for (const op_node& node : parameter_nodes_) ops_->add(node);
        parameter_nodes_.clear();
    }

    op_graph* ops_;
    std::vector<std::size_t>* gradients_;
    std::vector<std::size_t> readers_; ///< Of each value, among the nodes that are differentiated.
    std::size_t layer_ = 0;
    bool of_loss_ = false;
    lean_vector<op_node> copies_;
    lean_vector<op_node> parameter_nodes_;
};

} // namespace nnet::detail
