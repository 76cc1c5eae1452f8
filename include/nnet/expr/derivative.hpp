// Derivatives of expression trees, worked out by the compiler.
#pragma once

#include <concepts>
#include <numbers>
#include <type_traits>

#include "nnet/expr/functions.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet {
namespace detail {

template <class T>
concept is_zero = std::same_as<T, literal<0>>;

template <class T>
concept is_one = std::same_as<T, literal<1>>;

// Sums and products that leave out what the types show to be 0 or 1.

template <class A, class B>
constexpr auto plus(const A& a, const B& b) {
    if constexpr (is_zero<A>)
        return b;
    else if constexpr (is_zero<B>)
        return a;
    else
        return a + b;
}

template <class A, class B>
constexpr auto times(const A& a, const B& b) {
    if constexpr (is_zero<A> || is_one<B>)
        return a;
    else if constexpr (is_zero<B> || is_one<A>)
        return b;
    else
        return a * b;
}

// The slope of each function of one argument.
// clang-format off
constexpr auto slope_of(op::mark /*f*/, const auto& /*x*/)   { return expr::one; }
constexpr auto slope_of(op::negate /*f*/, const auto& /*x*/) { return literal<-1>{}; }
constexpr auto slope_of(op::abs /*f*/, const auto& x)      { return expr::sign(x); }
constexpr auto slope_of(op::sqrt /*f*/, const auto& x)     { return 0.5 / expr::sqrt(x); }
constexpr auto slope_of(op::exp /*f*/, const auto& x)      { return expr::exp(x); }
constexpr auto slope_of(op::log /*f*/, const auto& x)      { return expr::one / x; }
constexpr auto slope_of(op::log1p /*f*/, const auto& x)    { return expr::one / (expr::one + x); }
constexpr auto slope_of(op::tanh /*f*/, const auto& x)     { return expr::one - square(expr::tanh(x)); }
constexpr auto slope_of(op::erfc /*f*/, const auto& x)     { return -2 * std::numbers::inv_sqrtpi * expr::exp(-square(x)); }
constexpr auto slope_of(op::sin /*f*/, const auto& x)      { return expr::cos(x); }
constexpr auto slope_of(op::cos /*f*/, const auto& x)      { return -expr::sin(x); }
constexpr auto slope_of(op::sigmoid /*f*/, const auto& x)  { return expr::sigmoid(x) * (expr::one - expr::sigmoid(x)); }
constexpr auto slope_of(op::softplus /*f*/, const auto& x) { return expr::sigmoid(x); }

// The derivative of each function of two arguments, given theirs. At a tie, `max` and `min` follow
// the second, so that max(x, 0) has the slope 0 at 0.
constexpr auto rule(op::add /*f*/, const auto& /*a*/, const auto& /*b*/, const auto& da, const auto& db)      { return plus(da, db); }
constexpr auto rule(op::subtract /*f*/, const auto& /*a*/, const auto& /*b*/, const auto& da, const auto& db) { return plus(da, times(literal<-1>{}, db)); }
constexpr auto rule(op::multiply /*f*/, const auto& a, const auto& b, const auto& da, const auto& db) { return plus(times(da, b), times(a, db)); }
constexpr auto rule(op::divide /*f*/, const auto& a, const auto& b, const auto& da, const auto& db)   { return plus(da, times(-(a / b), db)) / b; }
constexpr auto rule(op::max /*f*/, const auto& a, const auto& b, const auto& da, const auto& db)      { return where(a > b, da, db); }
constexpr auto rule(op::min /*f*/, const auto& a, const auto& b, const auto& da, const auto& db)      { return where(a < b, da, db); }
// clang-format on

template <class Tree, class By>
inline constexpr bool depends_on = std::same_as<Tree, By>;

template <class Op, class... Args, class By>
inline constexpr bool depends_on<node<Op, Args...>, By> =
    std::disjunction_v<std::is_same<node<Op, Args...>, By>,
                       std::bool_constant<depends_on<Args, By>>...>;

template <class Op, class Arg, class By>
inline constexpr bool depends_on<row_reduction<Op, Arg>, By> = depends_on<Arg, By>;

/// Differentiates by the subtrees of the type `By`.
template <class By>
struct differentiate {
    template <class Tree>
    static constexpr auto of(const Tree& tree) {
        if constexpr (std::same_as<Tree, By>)
            return expr::one;
        else if constexpr (depends_on<Tree, By>)
            return chain(tree);
        else
            return expr::zero;
    }

    template <class Op, class A>
    static constexpr auto chain(const node<Op, A>& f) {
        return times(slope_of(Op{}, at<0>(f.parts)), of(at<0>(f.parts)));
    }

    template <class Op, class A, class B>
    static constexpr auto chain(const node<Op, A, B>& f) {
        return rule(Op{}, at<0>(f.parts), at<1>(f.parts), of(at<0>(f.parts)), of(at<1>(f.parts)));
    }

    template <class Condition, class A, class B>
    static constexpr auto chain(const node<op::where, Condition, A, B>& f) {
        return where(at<0>(f.parts), of(at<1>(f.parts)), of(at<2>(f.parts)));
    }

    template <class Op, class A>
    static constexpr auto chain(const row_reduction<Op, A>& /*f*/) {
        static_assert(!depends_on<A, By>, "nnet: only element-wise formulas can be differentiated");
        return expr::zero;
    }
};

template <class Op, class... Args>
constexpr auto rebuild(const node<Op, Args...>& /*like*/, const auto&... parts) {
    return make_node<Op>(parts...);
}

template <class Op, class Arg>
constexpr auto rebuild(const row_reduction<Op, Arg>& /*like*/, const auto& part) {
    return make_reduction<Op>(part);
}

/// Takes the marks off again. Left on, they would pass for those of a later derivative by another
/// argument of the same type.
template <class Marked, class Tree>
constexpr auto unmark(const Tree& tree) {
    if constexpr (std::same_as<Tree, Marked>)
        return at<0>(tree.parts);
    else if constexpr (!depends_on<Tree, Marked>)
        return tree;
    else
        return tree.parts.apply(
            [&](const auto&... part) { return rebuild(tree, unmark<Marked>(part)...); });
}

} // namespace detail

namespace expr {

/// The tree for f'(x), where `f` builds an element-wise tree from its argument.
template <class Function>
constexpr auto derivative(const Function& f, const expression auto& x) {
    using marked = decltype(detail::make_node<detail::op::mark>(x));
    return detail::unmark<marked>(detail::differentiate<marked>::of(
        detail::as_tree(f(detail::make_node<detail::op::mark>(x)))));
}

} // namespace expr
} // namespace nnet
