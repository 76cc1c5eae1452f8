// The leaves of a loss formula's trees, and how a tree becomes a node.
//
// Element-wise arithmetic builds a tree, as anywhere. A row reduction, a derivative or the end of a
// term makes one kernel of that tree, and gives a leaf again.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/graph/ops/repeat.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/network/formula_sources.hpp"
#include "nnet/train/formula/trace.hpp"

namespace nnet::detail {

/// What a value's type says of how it was made, so that only the kernels it needs are compiled.
struct lineage {
    bool fixed = true;        ///< No derivative goes through it.
    bool reverse = false;     ///< It holds a `gradient`.
    std::size_t tangents = 0; ///< The order of the derivatives in forward mode that it holds.

    constexpr lineage operator|(lineage other) const {
        return {fixed && other.fixed, reverse || other.reverse, std::max(tangents, other.tangents)};
    }
};

inline constexpr lineage of_network{.fixed = false};

/// In place of an `op_target`, for the run that only finds a formula's type.
struct no_target {};

template <class Target, lineage Lineage>
struct loss_value : expr::operand<loss_value<Target, Lineage>> {
    static constexpr unsigned features = feature::by_column | feature::symbol | feature::loss;
    static constexpr bool is_fixed = Lineage.fixed;

    loss_interpreter* interpreter = nullptr;
    loss_operand where = {};

    [[nodiscard]] std::size_t width() const { return where.part.count; }

    [[nodiscard]] loss_value slice_columns(std::size_t first, std::size_t count) const {
        if (count == 0 || first > width() || count > width() - first)
            fail("loss: asked for ", count, " columns from ", first, " on, but the value has ",
                 width());
        return {{}, interpreter, {where.part.columns(first, count), where.repeats}};
    }

    [[nodiscard]] loss_value column(std::size_t index) const { return slice_columns(index, 1); }
};

template <class Tree>
concept loss_tree = expression<Tree> && (Tree::features & feature::loss) != 0;

template <class Tree>
struct leaves_of {
    using target = void;
    static constexpr lineage made = {};
};

template <class Target, lineage Lineage>
struct leaves_of<loss_value<Target, Lineage>> {
    using target = Target;
    static constexpr lineage made = Lineage;
};

template <class Op, class First, class... Rest>
struct leaves_of<node<Op, First, Rest...>> {
    using target = std::conditional_t<loss_tree<First>, typename leaves_of<First>::target,
                                      typename leaves_of<node<Op, Rest...>>::target>;
    static constexpr lineage made = (leaves_of<First>::made | ... | leaves_of<Rest>::made);
};

template <class Tree>
using target_in = typename leaves_of<Tree>::target;

template <class Tree>
inline constexpr lineage lineage_of = leaves_of<Tree>::made;

template <class Target>
concept emits_nodes = !std::same_as<Target, no_target>;

template <loss_tree Tree>
loss_interpreter& interpreter_of(const Tree& formula) {
    loss_interpreter* found = nullptr;
    for_each_leaf(formula, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
        if constexpr (loss_tree<Leaf>) found = leaf.interpreter;
    });
    return *found;
}

/// The same op, with no derivative through it.
template <class Op>
struct constant_op {
    static constexpr op_kind kind = [] {
        op_kind made = Op::kind;
        made.tangent = tangent_rule::zero;
        return made;
    }();
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        Op::run(here, call);
    }

    template <class Target>
    static void add_gradient(gradient_builder& /*builder*/, const op_node& /*node*/) {}
};

template <class Source, class Target>
inline constexpr const op_kind* constant_formula =
    op_of<constant_op<formula_op<Source>>, op_target<typename Target::context, 1>>;

/// A tree of a loss, reduced along its rows with `Op` unless that is void. The node's last input is
/// the rows' weights. A row of weight 0 gives 0 and has no slope, whatever it holds.
template <class Tree, class Op>
struct loss_formula_source {
    static constexpr std::size_t arity = symbol_count<Tree> + 1;
    static constexpr bool is_gradient = false;
    static constexpr std::size_t lone_gradient = no_index;
    static constexpr op_kind tag{}; ///< Its address stands for this type.

    static auto trees(const formula_scope& scope) {
        const Tree formula =
            static_cast<const loss_trace*>(scope.loss)->pick<Tree>(scope.node->index, &tag);
        const auto live = where(equal(fixed_argument<arity - 1, true>{}, expr::zero), expr::zero,
                                with_arguments<0>(formula));
        if constexpr (std::is_void_v<Op>)
            return make_pack(live);
        else
            return make_pack(make_reduction<Op>(live));
    }
};

/// The leaf with so many columns. A single column stands for all.
inline operand widened(const loss_recording& first, const op_kind* repeat, loss_operand leaf,
                       std::size_t width) {
    first.check_rows(leaf.part);
    if (leaf.part.count == width) return leaf.part;
    if (leaf.part.count != 1)
        fail("loss: a formula joins values of the widths ", leaf.part.count, " and ", width);
    if (leaf.repeats == width) return first.ops->whole(leaf.part.value);
    return first.add({.kind = repeat, .inputs = {leaf.part}}, first.add_value(width));
}

/// What may still become of a tree's value.
enum class later : std::uint8_t { any_derivative, backward, nothing };

/// The op of a tree, with the rules that can still be asked of it.
template <class Source, class Target, later Later, lineage Made>
constexpr const op_kind* op_for() {
    using context = typename Target::context;
    if constexpr (Made.fixed)
        return constant_formula<Source, Target>;
    else if constexpr (Later == later::backward || Made.reverse)
        return op_of<formula_op<Source>, op_target<context, 1>>;
    else
        return op_of<formula_op<Source>,
                     op_target<context, (Made.tangents > 0 ? 1 : Target::order),
                               Target::tangents - std::min(Target::tangents, Made.tangents)>>;
}

/// Makes one kernel of a tree, and of its reduction with `Op` unless that is void.
template <later Later, class Op, loss_tree Tree>
auto computed(const Tree& formula) {
    using target = target_in<Tree>;
    constexpr lineage before = lineage_of<Tree>;
    constexpr lineage made =
        Later == later::nothing ? lineage{true, before.reverse, before.tangents} : before;
    loss_interpreter& interpreter = interpreter_of(formula);
    loss_value<target, made> result{{}, &interpreter};
    if constexpr (emits_nodes<target>) {
        using source = loss_formula_source<Tree, Op>;
        constexpr const op_kind* kind = op_for<source, target, Later, made>();
        const auto for_each_value = [&formula](const auto& visit) {
            for_each_leaf(formula, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
                if constexpr (loss_tree<Leaf>) visit(leaf.where);
            });
        };
        for_each_value([&](loss_operand leaf) { interpreter.note(leaf.part); });
        interpreter.offer(&source::tag, formula);
        result.where = interpreter.call([&](const loss_recording& first) -> loss_operand {
            const std::size_t width = width_of(formula);
            op_node node{.kind = kind, .index = interpreter.next_call()};
            for_each_value([&](loss_operand leaf) {
                node.inputs.push_back(widened(first, repeat_for<target>, leaf, width));
            });
            node.inputs.push_back(first.trace->weights);
            const operand all = first.add(node, first.add_value(width));
            if (std::is_void_v<Op>) return {all};
            return {all.columns(0, 1), width};
        });
    }
    return result;
}

/// The tree as a leaf.
template <later Later = later::any_derivative, loss_tree Tree>
auto stored(const Tree& formula) {
    if constexpr (composite<Tree>)
        return computed<Later, void>(formula);
    else
        return formula;
}

} // namespace nnet::detail
