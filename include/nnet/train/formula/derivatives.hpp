// The derivatives that a loss formula may take, by the input or by any other of its values.
#pragma once

#include <cstddef>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/ops/tangents.hpp"
#include "nnet/graph/tangent_builder.hpp"
#include "nnet/train/formula/trace.hpp"
#include "nnet/train/formula/values.hpp"

namespace nnet {
namespace detail {

/// 1 in the column that is the node's index, and 0 in the others.
struct unit_formula {
    static constexpr std::size_t arity = 0;
    static constexpr bool is_gradient = false;
    static constexpr std::size_t lone_gradient = no_index;

    static auto trees(const formula_scope& scope) {
        return make_pack(where(equal(expr::column, scope.node->index), expr::one, expr::zero));
    }
};

/// The tangents along one column of a value. All the derivatives of a formula share them.
inline tangent_map& axis_of(loss_recording& first, const op_kind* unit, operand column) {
    for (loss_recording::axis& known : first.axes)
        if (known.column.value == column.value && known.column.first == column.first)
            return known.tangents;
    tangent_map& made = first.axes.emplace_back(loss_recording::axis{column, {}}).tangents;
    first.add({.kind = unit, .index = column.first},
              first.ops->whole(made.place(*first.ops, column.value)));
    return made;
}

/// `emit(first, of, by, unit)` adds the nodes, where `unit` is the op of `unit_formula`.
template <lineage Adds, class Of, class By>
auto derivative_by(const Of& formula, const By& by, [[maybe_unused]] std::uint64_t kind,
                   [[maybe_unused]] const auto& emit) {
    static_assert(!composite<By> && !lineage_of<By>.fixed,
                  "nnet: a derivative is by pass.input or by a head, or by some of their columns");
    constexpr lineage before = lineage_of<Of>;
    constexpr lineage made{false, Adds.reverse, before.tangents + Adds.tangents};
    static_assert(!before.reverse && (!Adds.reverse || before.tangents == 0),
                  "nnet: gradient does not nest with other derivatives; use partial or jvp twice");
    static_assert(made.tangents <= 2, "nnet: a loss takes derivatives up to the second");
    using target = target_in<Of>;
    const auto of = stored(formula);
    loss_value<target, made> result{{}, of.interpreter};
    if constexpr (emits_nodes<target>) {
        of.interpreter->note(kind);
        of.interpreter->note(of.where.part);
        of.interpreter->note(by.where.part);
        result.where = of.interpreter->call([&](loss_recording& first) -> loss_operand {
            first.check_rows(of.where.part);
            first.check_rows(by.where.part);
            if (by.where.repeats > 0) fail("loss: no derivative can be by a row reduction");
            return {
                emit(first, of.where.part, by.where.part, constant_formula<unit_formula, target>)};
        });
    }
    return result;
}

} // namespace detail

namespace expr {

/// The derivative of one column `y` by each column of `x`. Its cost does not grow with their
/// number.
auto gradient(const detail::loss_tree auto& y, const detail::loss_tree auto& x) {
    using namespace detail;
    return derivative_by<lineage{.reverse = true}>(
        y, x, 0,
        [](const loss_recording& first, detail::operand of, detail::operand by,
           const op_kind* unit) {
            if (of.count != 1)
                fail("loss: gradient is of one column, but is given ", of.count,
                     "; take a column or a row_sum, or use jvp");
            return gradient_builder::in_forward(*first.ops, of,
                                                first.add({unit}, first.add_value(1)), by);
        });
}

/// The derivative of each column of `y` by the one column `x`.
auto partial(const detail::loss_tree auto& y, const detail::loss_tree auto& x) {
    using namespace detail;
    return derivative_by<lineage{.tangents = 1}>(
        y, x, 1,
        [](loss_recording& first, detail::operand of, detail::operand by, const op_kind* unit) {
            if (by.count != 1)
                fail("loss: partial is by one column, but is given ", by.count,
                     "; take one, as in pass.input.column(0)");
            return first.tangents.along(axis_of(first, unit, by), of);
        });
}

/// For each column of `y`, the sum of its second derivatives by the columns of `x`.
auto laplacian(const detail::loss_tree auto& y, const detail::loss_tree auto& x) {
    using namespace detail;
    return derivative_by<lineage{.tangents = 2}>(
        y, x, 2,
        [](loss_recording& first, detail::operand of, detail::operand by, const op_kind* unit) {
            std::vector<tangent_map*> axes(by.count);
            for (std::size_t index = 0; index < by.count; ++index)
                axes[index] = &axis_of(first, unit, by.columns(index, 1));
            return first.tangents.laplacian(axes, of);
        });
}

/// The Jacobian-vector product: how fast each column of `y` changes as `x` moves by `direction`.
template <detail::loss_tree Direction>
auto jvp(const detail::loss_tree auto& y, const detail::loss_tree auto& x,
         const Direction& direction) {
    using namespace detail;
    const auto moves = stored(direction);
    moves.interpreter->note(moves.where.part);
    const auto result = derivative_by<lineage{.tangents = 1}>(
        y, x, 3,
        [&](loss_recording& first, detail::operand of, detail::operand by,
            const op_kind* /*unit*/) {
            first.check_rows(moves.where.part);
            if (moves.width() != by.count)
                fail("loss: jvp expected a direction of ", by.count, " columns, found ",
                     moves.width());
            tangent_map tangents;
            first.add({.kind = first.ops->copy, .inputs = {moves.where.part}, .is_derived = true},
                      {tangents.place(*first.ops, by.value), by.first, by.count});
            return first.tangents.along(tangents, of);
        });
    constexpr lineage made =
        lineage_of<std::remove_const_t<decltype(result)>> | lineage_of<Direction>;
    return loss_value<target_in<Direction>, made>{{}, result.interpreter, result.where};
}

} // namespace expr
} // namespace nnet
