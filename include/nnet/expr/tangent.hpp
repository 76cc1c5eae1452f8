// Forward-mode derivatives of expression trees: how a tree changes with its leaves.
#pragma once

#include <concepts>

#include "nnet/expr/derivative.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet::detail {

/// `Leaves::of(leaf)` gives the tangent of each leaf that has one.
template <class Leaves>
struct tangent {
    /// It is `expr::zero` if the types show that no leaf moves the tree.
    template <class Tree>
    static auto of([[maybe_unused]] const Tree& tree) {
        if constexpr (composite<Tree>)
            return through(tree);
        else if constexpr (requires { Leaves::of(tree); })
            return Leaves::of(tree);
        else
            return expr::zero;
    }

private:
    template <class Op, class A>
    static auto through(const node<Op, A>& f) {
        return times(of(at<0>(f.parts)), slope_of(Op{}, at<0>(f.parts)));
    }

    template <class Op, class A, class B>
    static auto through(const node<Op, A, B>& f) {
        return unless_zero(
            [&](const auto& da, const auto& db) {
                return rule(Op{}, at<0>(f.parts), at<1>(f.parts), da, db);
            },
            of(at<0>(f.parts)), of(at<1>(f.parts)));
    }

    template <class Condition, class A, class B>
    static auto through(const node<op::where, Condition, A, B>& f) {
        return unless_zero(
            [&](const auto& da, const auto& db) { return where(at<0>(f.parts), da, db); },
            of(at<1>(f.parts)), of(at<2>(f.parts)));
    }

    /// Equal maxima count alike.
    template <class Op, class A>
    static auto through(const row_reduction<Op, A>& f) {
        return unless_zero(
            [&](const auto& da) {
                if constexpr (std::same_as<Op, op::add>) {
                    return row_sum(da);
                } else {
                    const auto chosen = equal(at<0>(f.parts), f);
                    return row_sum(where(chosen, da, expr::zero)) /
                           row_sum(where(chosen, expr::one, expr::zero));
                }
            },
            of(at<0>(f.parts)));
    }

    template <class... Tangents>
    static auto unless_zero([[maybe_unused]] const auto& combine,
                            [[maybe_unused]] const Tangents&... each) {
        if constexpr ((is_zero<Tangents> && ...))
            return expr::zero;
        else
            return combine(each...);
    }
};

} // namespace nnet::detail
