// What a layer's `emit(ops)` works with: its values, and the ops that only move them about.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/copy.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/ops/gather.hpp"

namespace nnet::detail {

/// The copy op's rule gives copies, so one compiled form serves every order of derivative.
template <class Target>
inline constexpr const op_kind* copy_for =
    op_of<copy_op, op_target<typename Target::context, (Target::order > 0 ? 1 : 0)>>;

template <class Target>
class layer_emitter {
public:
    layer_emitter(op_graph& ops, std::size_t layer) : ops_{&ops}, layer_{layer} {}

    // clang-format off
    [[nodiscard]] op_graph& ops() const                     { return *ops_; }
    [[nodiscard]] std::size_t layer() const                 { return layer_; }
    [[nodiscard]] const layer_info& info() const            { return ops_->network->layers[layer_]; }
    [[nodiscard]] std::size_t input_count() const           { return ops_->network->layers[layer_].sources.size(); }
    [[nodiscard]] operand input(std::size_t index = 0) const { return ops_->input_of(layer_, index); }
    [[nodiscard]] operand output() const                    { return ops_->output_of(layer_); }
    [[nodiscard]] operand parameter(std::size_t index) const { return ops_->parameter(layer_, index); }
    // clang-format on

    /// Of a slice, where it starts in its input.
    [[nodiscard]] std::size_t first_column() const { return ops_->network->wired[layer_].column; }

    /// Several copies to the whole of a value add up. One pixel is repeated over an image.
    void copy(operand from, operand to, double factor = 1) const {
        if (rows_of(from) != rows_of(to))
            return ops_->add({ops_->spread, layer_, {from, {}, {}}, {to}});
        ops_->add({.kind = copy_for<Target>,
                   .layer = layer_,
                   .inputs = {from},
                   .outputs = {to},
                   .factor = factor});
    }

    /// The element-wise product, in `to` or else in a new value, which it returns.
    [[nodiscard]] operand gate(operand a, operand b, operand to) const {
        if (rows_of(a) < rows_of(b)) std::swap(a, b);
        if (!to) to = ops_->add_value_like(a, a.count);
        if (rows_of(a) == rows_of(b))
            ops_->add({op_of<formula_op<gate_formula>, Target>, layer_, {a, b}, {to}});
        else
            ops_->add({ops_->spread_gate, layer_, {a, b, {}}, {to}});
        return to;
    }

    void gather(operand ids, operand table, operand to) const {
        ops_->add({op_of<gather_op, Target>, layer_, {ids, table}, {to}});
    }

private:
    [[nodiscard]] std::size_t rows_of(operand part) const {
        return ops_->values[part.value].type.rows;
    }

    op_graph* ops_;
    std::size_t layer_;
};

} // namespace nnet::detail
