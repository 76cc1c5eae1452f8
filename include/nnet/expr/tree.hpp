// The inner nodes of expression trees, and how any backend walks them.
//
// A tree is a small value that is built on the host and copied into a kernel. The kernel evaluates
// it at a `cursor`, whose `Lanes` hold one or more neighbouring columns of one row. `Lanes` are all
// that a backend adds: see `scalar_lanes` for what they offer.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/operations.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// What a tree contains, as bits of its `features`.
namespace feature {
inline constexpr unsigned none = 0;
inline constexpr unsigned by_column = 1; ///< It varies along a row.
inline constexpr unsigned whole_row = 2; ///< It needs a step that sees a row at once.
inline constexpr unsigned variable = 4;  ///< It reads a `variable`.
inline constexpr unsigned symbol = 8;    ///< It has a leaf that stands for a view yet to be found.
inline constexpr unsigned loss = 16;     ///< That leaf is a value of a loss formula.
} // namespace feature

template <class Tree>
concept tree = requires { Tree::features; };

template <class Tree>
concept needs_whole_rows = (Tree::features & feature::whole_row) != 0;

inline constexpr std::size_t variable_count = 4;
inline constexpr std::size_t row_variable_count = 8;

/// Where a tree is being evaluated, and the values of its variables there.
template <class Lanes>
struct cursor {
    Lanes lanes;
    std::size_t row = 0;
    const typename Lanes::scalar* row_variables = nullptr;
    // NOLINTNEXTLINE(*-avoid-c-arrays): device code cannot call std::array
    typename Lanes::vector variables[variable_count] = {};
};

template <class Op, class... Args>
struct node : expr::operand<node<Op, Args...>> {
    static constexpr unsigned features = (Args::features | ...);
    pack<Args...> parts;

    /// Of a formula in a layer's `build`.
    [[nodiscard]] constexpr std::size_t width() const { return width_of(*this); }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return evaluate(here, std::index_sequence_for<Args...>{});
    }

private:
    template <class Lanes, std::size_t... Index>
    [[nodiscard]] NNET_KERNEL_INLINE auto evaluate(const cursor<Lanes>& here,
                                                   std::index_sequence<Index...> /*all*/) const {
        if constexpr (op::compound<Op>)
            return Op::template with<Lanes>(at<Index>(parts)(here)...);
        else
            return Lanes::apply(Op{}, at<Index>(parts)(here)...);
    }
};

/// Folds a row with `Op`. `row_runner` leaves the result in the kernel's own copy of the tree.
template <class Op, class Arg>
struct row_reduction : expr::operand<row_reduction<Op, Arg>> {
    using operation = Op;
    static constexpr unsigned features = (Arg::features & ~feature::by_column) | feature::whole_row;
    pack<Arg> parts;
    double reduced = 0;

    [[nodiscard]] constexpr std::size_t width() const { return width_of(*this); }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& /*here*/) const {
        return Lanes::broadcast(reduced);
    }
};

template <class Tree>
concept composite = requires(Tree tree) { tree.parts; };

/// Calls `visitor` on every leaf and destination of a tree or a program.
template <class Tree, class Visitor>
NNET_ALWAYS_INLINE constexpr void for_each_leaf(const Tree& tree, const Visitor& visitor) {
    if constexpr (composite<Tree>)
        tree.parts.apply([&](const auto&... part) { (for_each_leaf(part, visitor), ...); });
    else
        visitor(tree);
}

} // namespace nnet::detail
NNET_END_SHARED_CODE
