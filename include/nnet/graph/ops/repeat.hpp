// Repeats a value's columns side by side, and adds the repeats up again, which is its gradient.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// Repeat k of `width` columns is times `factor`, or with `doubles`, times `factor` 2^k.
template <class T>
struct repeats : expr::operand<repeats<T>> {
    static constexpr unsigned features = feature::by_column;

    matrix_view<const T> view;
    std::uint32_t width = 0;
    T factor = 1;
    bool doubles = false;
    bool sums = false; ///< The view holds the repeats, and the result is their sum.

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        const auto place = static_cast<std::uint32_t>(column);
        if (!sums) return view(row, place % width) * factor_of(place / width);
        T sum = 0;
        for (std::uint32_t k = 0; place + k * width < view.columns(); ++k)
            sum += view(row, place + k * width) * factor_of(k);
        return sum;
    }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

private:
    [[nodiscard]] NNET_KERNEL_INLINE T factor_of(std::uint32_t k) const {
        return doubles ? factor * static_cast<T>(std::uint32_t{1} << k) : factor;
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE

namespace nnet::detail {

/// A node that is `transposed` sums, and with an `index` of 1 each repeat doubles.
struct repeat_op {
    static constexpr op_kind kind{.label = "input gradient of ", .tangent = tangent_rule::linear};
    static constexpr bool has_gradient = true;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto to = here.output(node, 0);
        const auto width = (node.transposed ? node.outputs : node.inputs)[0].count;
        const repeats<T> from{{},
                              here.input(node, 0),
                              static_cast<std::uint32_t>(width),
                              static_cast<T>(node.factor),
                              node.index == 1,
                              node.transposed};
        here.kernels().map(to.shape(), assign(to, from + sum_so_far(to, here.adds(node, 0))));
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        op_node reverse = node;
        reverse.inputs[0] = builder.gradient(node.outputs[0]);
        reverse.outputs[0] = builder.term(node.inputs[0], can_add::yes);
        reverse.transposed = !node.transposed;
        builder.add(reverse);
    }
};

/// Its rule gives the same op, so one compiled form serves every order of derivative.
template <class Target>
inline constexpr const op_kind* repeat_for =
    op_of<repeat_op, op_target<typename Target::context, (Target::order > 0 ? 1 : 0)>>;

} // namespace nnet::detail
