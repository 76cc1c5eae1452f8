// What the ops share in which a row reads other rows. Like a product, each hands its result to an
// epilogue, and has a bias or nothing as its third input.
#pragma once

#include <cstddef>
#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

/// `Op::compute(here, node, epilogue)` is the kernel.
template <class Op>
struct stencil_op { // NOLINT(bugprone-crtp-constructor-accessibility): it is never made
    static constexpr op_kind kind{
        .label = "input gradient of ", .is_product = true, .is_stencil = true};
    static constexpr bool has_gradient = true;

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const auto store =
            store_result(here.output(node, 0), here.adds(node, 0), here.input(node, 2));
        if constexpr (Context::erases_epilogues) {
            const erased<Context> any{&store};
            produce(here, node, &any);
        } else {
            Op::compute(here, node, store);
        }
    }

    template <class Context>
    static void produce(const Context& here, const op_node& node, const void* epilogue) {
        Op::compute(here, node, *static_cast<const erased<Context>*>(epilogue));
    }

protected:
    /// For a result that is a tree, each of whose elements reads about so many others.
    template <class Context>
    static void evaluate(const Context& here, shape size, std::size_t reads, const auto& value,
                         const auto& epilogue) {
        if constexpr (Context::erases_epilogues)
            here.kernels().stencil(size, reads, value, epilogue);
        else
            here.kernels().stencil(size, reads,
                                   expr::program(assign(expr::result, value), epilogue));
    }

private:
    template <class Context>
    using erased = typename kernels_type<typename Context::backend_type>::any_epilogue;
};

/// For an op whose rule gives ops of its own kind, so that one compiled form serves every order.
template <class Op, class Target>
inline constexpr const op_kind* linear_op_of =
    op_of<Op, op_target<typename Target::context, (Target::order > 0 ? 1 : 0)>>;

/// For an op that has no rule.
template <class Op, class Target>
inline constexpr const op_kind* last_op_of = op_of<Op, op_target<typename Target::context, 0>>;

} // namespace nnet::detail
