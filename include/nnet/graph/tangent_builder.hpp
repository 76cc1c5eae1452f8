// Forward-mode differentiation of an op graph: each op's rule adds nodes that carry a tangent from
// its inputs to its outputs. They are part of forward, so backward goes through them too.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

/// The derivatives along one direction so far.
struct tangent_map {
    struct node_range {
        std::size_t first = no_index;
        std::size_t end = no_index;
    };

    std::vector<std::size_t> tangents; ///< For each value, if it has one.
    lean_vector<node_range> made;      ///< For each node whose rule has run, what that has added.

    [[nodiscard]] std::size_t find(std::size_t value) const {
        return value < tangents.size() ? tangents[value] : no_index;
    }

    /// It is made if there is none.
    std::size_t place(op_graph& ops, std::size_t value) {
        tangents.resize(ops.values.size(), no_index);
        if (tangents[value] == no_index)
            tangents[value] = ops.add_value_like(ops.whole(value), ops.whole(value).count).value;
        return tangents[value];
    }
};

class tangent_builder {
public:
    explicit tangent_builder(op_graph& ops) : ops_{&ops} {}

    /// The derivative of `of`, along a direction in which some value has a tangent already.
    operand along(tangent_map& direction, operand of) {
        direction_ = &direction;
        direction.made.resize(ops_->nodes.size());
        for (const std::size_t index : nodes_behind(of)) {
            if (direction.made[index].first != no_index) continue;
            direction.made[index].first = ops_->nodes.size();
            apply_rule(index);
            direction.made[index].end = ops_->nodes.size();
        }
        return tangent_or_zero(of);
    }

    /// The sum of the second derivatives along each direction.
    ///
    /// A tangent's rule is linear in that tangent, and alike for all the directions. So their
    /// second derivatives share one value: each adds its curvature, and the first also carries the
    /// sum on. A product then runs once for the sum, and not once for each direction.
    operand laplacian(std::span<tangent_map* const> directions, operand of) {
        for (tangent_map* const direction : directions) along(*direction, of);
        tangent_map sums;
        sums_ = &sums;
        for (const std::size_t index : nodes_behind(of)) {
            for (tangent_map* const direction : directions) {
                direction_ = direction;
                carries_sum_ = direction == directions.front();
                const auto [first, end] = direction->made[index];
                for (std::size_t made = first; made < end; ++made) apply_rule(made);
            }
        }
        sums_ = nullptr;
        direction_ = &sums;
        const operand result = tangent_or_zero(of);
        direction_ = nullptr;
        return result;
    }

    // For rules.

    [[nodiscard]] op_graph& ops() const { return *ops_; }

    /// It is empty if that input does not change.
    [[nodiscard]] operand tangent(operand of) const {
        if (!of) return {};
        std::size_t found = direction_->find(of.value);
        if (const std::size_t origin = sums_ != nullptr ? origin_of(of.value) : no_index;
            origin != no_index)
            found = carries_sum_ ? sums_->find(origin) : no_index;
        return found == no_index ? operand{} : operand{found, of.first, of.count};
    }

    operand tangent_or_zero(operand of) {
        if (const operand found = tangent(of); found || !of) return found;
        const value_type like = ops_->values[of.value].type;
        for (const operand zeros : zeros_)
            if (const value_type& own = ops_->values[zeros.value].type;
                own.width == of.count && own.row == like.row && own.rows == like.rows)
                return zeros;
        zeros_.push_back(ops_->add_value_like(of, of.count)); // nothing writes it
        return zeros_.back();
    }

    /// Where the next node adds its term of an output's tangent.
    operand term(operand of) {
        if (!of) return {};
        return {sums_ != nullptr ? sums_->place(*ops_, origin_of(of.value))
                                 : direction_->place(*ops_, of.value),
                of.first, of.count};
    }

    void add(const op_node& node) {
        ops_->add(node);
        ops_->nodes.back().is_derived = true;
    }

private:
    /// The value whose tangent this one is.
    [[nodiscard]] std::size_t origin_of(std::size_t tangent) const {
        const auto& all = direction_->tangents;
        const auto found = std::ranges::find(all, tangent);
        return found == all.end() ? no_index : static_cast<std::size_t>(found - all.begin());
    }

    /// Those that a value depends on, in their order.
    [[nodiscard]] std::vector<std::size_t> nodes_behind(operand of) const {
        std::vector<bool> needed(ops_->values.size());
        needed[of.value] = true;
        std::vector<std::size_t> found;
        for (std::size_t index = ops_->nodes.size(); index-- > 0;) {
            const op_node& node = ops_->nodes[index];
            if (std::ranges::none_of(
                    node.outputs, [&](operand output) { return output && needed[output.value]; }))
                continue;
            found.push_back(index);
            for (const operand input : node.inputs)
                if (input) needed[input.value] = true;
        }
        std::ranges::reverse(found);
        return found;
    }

    void apply_rule(std::size_t index) {
        op_node node = ops_->nodes[index]; // a copy, as the list grows
        const op_kind& kind = *node.kind;
        if (kind.tangent == tangent_rule::zero ||
            std::ranges::none_of(node.inputs, [this](operand input) { return !!tangent(input); }))
            return;
        if (kind.add_tangent != nullptr) return kind.add_tangent(*this, node);
        if (kind.tangent == tangent_rule::linear) {
            node.inputs[0] = tangent(node.inputs[0]);
            // The bias drops out.
            if (kind.is_copy) node.inputs.resize(1);
            if (kind.is_product) node.inputs[2] = {};
        } else {
            node.kind = &missing_second_derivative;
        }
        for (operand& output : node.outputs) output = term(output);
        add(node);
    }

    op_graph* ops_;
    tangent_map* direction_ = nullptr;
    tangent_map* sums_ = nullptr; ///< Within `laplacian`: for each value, its own.
    bool carries_sum_ = false;
    lean_vector<operand> zeros_;
};

} // namespace nnet::detail
