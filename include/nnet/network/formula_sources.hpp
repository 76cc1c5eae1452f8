// The trees of a layer's `build`, as sources for the formula op.
#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/graph/ops/formula.hpp"
#include "nnet/layer/build.hpp"

namespace nnet::detail {

/// A leaf that stands for a row reduction which a node of its own computes.
template <class Reduction>
struct reduced_value : expr::operand<reduced_value<Reduction>> {
    static constexpr unsigned features = feature::by_column | feature::symbol;

    Reduction reduction;
};

/// Puts such a leaf in place of each reduction. A derivative repeats the reductions of its tree, so
/// left where they are, nested ones would make second derivatives take minutes to compile.
template <class Tree>
auto cut_reductions(const Tree& tree) {
    if constexpr (!has_symbols<Tree> || !needs_whole_rows<Tree>) {
        return tree;
    } else {
        auto inner = tree.parts.apply(
            [&](const auto&... part) { return rebuild(tree, cut_reductions(part)...); });
        if constexpr (requires { typename Tree::operation; })
            return reduced_value<decltype(inner)>{{}, inner};
        else
            return inner;
    }
}

template <class Tree>
inline constexpr std::size_t symbol_count = has_symbols<Tree> ? 1 : 0;
template <class Op, class... Args>
inline constexpr std::size_t symbol_count<node<Op, Args...>> = (symbol_count<Args> + ...);
template <class Op, class Arg>
inline constexpr std::size_t symbol_count<row_reduction<Op, Arg>> = symbol_count<Arg>;

/// A tree's symbols are numbered from left to right.
template <std::size_t Index, std::size_t Part = 0, class Tree>
auto symbol_at(const Tree& tree) {
    if constexpr (!composite<Tree>) {
        return tree;
    } else {
        constexpr std::size_t count = symbol_count<type_at<Part, decltype(tree.parts)>>;
        if constexpr (Index < count)
            return symbol_at<Index>(at<Part>(tree.parts));
        else
            return symbol_at<Index - count, Part + 1>(tree);
    }
}

/// Puts arguments in place of a tree's symbols, whose numbers start at `First`.
template <std::size_t First, class Tree>
auto with_arguments([[maybe_unused]] const Tree& tree);

template <std::size_t First, std::size_t Part, class Tree, class... Done>
auto with_arguments_from(const Tree& tree, const Done&... done) {
    using parts = decltype(tree.parts);
    if constexpr (Part == parts::count)
        return rebuild(tree, done...);
    else
        return with_arguments_from<First + symbol_count<type_at<Part, parts>>, Part + 1>(
            tree, done..., with_arguments<First>(at<Part>(tree.parts)));
}

template <std::size_t First, class Tree>
auto with_arguments([[maybe_unused]] const Tree& tree) {
    if constexpr (!has_symbols<Tree>)
        return tree;
    else if constexpr (composite<Tree>)
        return with_arguments_from<First, 0>(tree);
    else if constexpr (requires { requires Tree::is_fixed; })
        return fixed_argument<First>{};
    else
        return argument<First, std::same_as<Tree, formula_row>>{};
}

/// One tree of a layer's `build`. The node's name says which: that of the product that reads it or
/// of the statistic that it changes, or none for the output. A kernel runs `build` again to get it,
/// since its numbers may be settings.
template <class Layer, class Tree>
class built_tree {
public:
    static Tree find(const formula_scope& scope) {
        const layer_info& info = scope.network->layers[scope.node->layer];
        picker found{scope.node->name};
        found.product(
            interpret(scope.layers.at<Layer>(scope.node->layer), found, info.widths, info.sizes),
            {});
        return found.tree;
    }

private:
    struct picker : width_finder {
        std::string_view wanted;
        Tree tree{};

        explicit picker(std::string_view name) : wanted{name} {}

        template <class Other>
        void product([[maybe_unused]] const Other& input, [[maybe_unused]] std::string_view name) {
            if constexpr (std::same_as<Other, Tree>)
                if (name == wanted) tree = input;
        }

        void update(const auto& change, std::string_view name) { product(change, name); }
    };
};

template <class Whole>
struct cut_tree {
    static auto find(const formula_scope& scope) { return cut_reductions(Whole::find(scope)); }
};

/// What a `reduced_value` among the symbols of another tree stands for.
template <class Outer, std::size_t Symbol>
struct reduced_tree {
    static auto find(const formula_scope& scope) {
        return symbol_at<Symbol>(Outer::find(scope)).reduction;
    }
};

/// `Finder` is one of the three above. The node has an input for each symbol.
template <class Finder>
struct build_formula {
    static constexpr std::size_t arity =
        symbol_count<decltype(Finder::find(std::declval<const formula_scope&>()))>;
    static constexpr bool is_gradient = false;
    static constexpr std::size_t lone_gradient = no_index;

    static auto trees(const formula_scope& scope) {
        return make_pack(with_arguments<0>(Finder::find(scope)));
    }
};

} // namespace nnet::detail
