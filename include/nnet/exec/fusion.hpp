// Groups the nodes of an op graph into kernels.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet {

/// The four steps of fusion. Switching one off changes speed and rounding, and nothing else.
struct fusion {
    /// Element-wise layers join the product before them, and their derivatives the one after.
    bool epilogues = true;
    /// A last softmax or sigmoid joins its cross-entropy.
    bool loss = true;
    /// The optimiser's step joins the weight-gradient product.
    bool optimiser = true;
    /// A narrow network goes forward and backward on one tile of rows at a time.
    bool row_tiles = true;
};

inline constexpr fusion no_fusion{false, false, false, false};

namespace detail {

class fuser {
public:
    /// Only the nodes that are `live` count.
    fuser(op_graph& ops, const flags& live) : ops_{&ops}, uses_(ops.values.size()) {
        for (std::size_t index = 0; index < ops.nodes.size(); ++index) {
            calls_.push_back({live[index] != 0 ? index : no_index});
            if (live[index] == 0) continue;
            for (const operand input : ops.nodes[index].inputs)
                if (input && uses_[input.value].readers++ == 0)
                    uses_[input.value].first_reader = index;
            for (const operand output : ops.nodes[index].outputs) {
                if (!output) continue;
                ++uses_[output.value].writers;
                uses_[output.value].last_writer = index;
            }
        }
    }

    /// An element-wise node moves up to the product that it reads. If `into_sums`, a product that
    /// is only a term of a sum moves down to that, and adds itself.
    void join_products(bool into_sums) {
        for (std::size_t index = 0; index < calls_.size(); ++index) {
            if (calls_[index].node != index || !ops_->nodes[index].kind->is_product) continue;
            op_node& product = ops_->nodes[index];
            const value_use& use = uses_[product.outputs[0].value];
            if (use.writers != 1 || use.readers == 0 || !ops_->is_whole(product.outputs[0]))
                continue;
            const op_node& reader = ops_->nodes[use.first_reader];
            if (reader.phase != product.phase || calls_[use.first_reader].node != use.first_reader)
                continue;
            if (can_be_epilogue(reader, index)) {
                calls_[index] = {use.first_reader, index};
                calls_[use.first_reader] = {};
            } else if (into_sums && use.readers == 1 && only_adds(reader)) {
                product.outputs[0] = reader.outputs[0];
                calls_[use.first_reader] = {index};
                calls_[index] = {};
            }
        }
    }

    [[nodiscard]] lean_vector<kernel_call> calls() const {
        lean_vector<kernel_call> left;
        for (const kernel_call call : calls_)
            if (call.node != no_index) left.push_back(call);
        return left;
    }

private:
    struct value_use {
        std::size_t readers = 0;
        std::size_t first_reader = 0;
        std::size_t writers = 0;
        std::size_t last_writer = 0;
    };

    [[nodiscard]] bool can_be_epilogue(const op_node& reader, std::size_t product) const {
        const std::size_t result = ops_->nodes[product].outputs[0].value;
        const std::size_t taken = reader.kind->result_input;
        if (!reader.kind->is_epilogue ||
            (taken != no_index && reader.inputs[taken].value != result))
            return false;
        return std::ranges::all_of(reader.inputs, [&](operand input) {
            if (!ops_->in_workspace(input)) return true;
            if (input.value == result) return ops_->is_whole(input);
            // Another gradient could arrive without the product's, which the kernel must have.
            if (reader.phase > 0) return ops_->values[input.value].phase < reader.phase;
            return uses_[input.value].last_writer <= product;
        });
    }

    [[nodiscard]] bool only_adds(const op_node& reader) const {
        return reader.phase == 0 && reader.kind->is_copy && reader.factor == 1 &&
               reader.inputs.size() == 1 && ops_->is_whole(reader.inputs[0]) &&
               ops_->is_whole(reader.outputs[0]) &&
               reader.inputs[0].count == reader.outputs[0].count;
    }

    op_graph* ops_;
    lean_vector<value_use> uses_;
    lean_vector<kernel_call> calls_; ///< One in the place of each node, or none.
};

} // namespace detail
} // namespace nnet
