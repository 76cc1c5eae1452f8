// Goes through the layers of an inlined network, and gives each its kernel. A frozen model and an
// embedded one both run this. They differ in where their values, weights and state lie.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/exec/inlined/cell_kernel.hpp"
#include "nnet/exec/inlined/kernels.hpp"
#include "nnet/exec/inlined/plan.hpp"
#include "nnet/exec/inlined/splice_kernel.hpp"

namespace nnet::detail::inline NNET_ISA {

/// `Most` is the most frames of a call. A `Pass` has the network's `objects`, `wired` and `plan`,
/// its type of `tensor`, and:
///
///   value<Value, Most>()          a value's `fixed_rows`
///   part<Index, Part, Most>()     the same for a source of a join
///   layer<Index>()                a layer's object
///   tensors<Index>()              its `tensor`s, and from `views<Index>()` their plain views
///   state_of<Index>(state)        its state
///   run_layer<Index, Most>(...)   runs it, which for most layers means calling `run_kernel`
///   launch<Most>(kernel, frames)  runs a kernel
template <class Pass>
struct inlined_walk {
    template <std::size_t Most, std::size_t First = 0>
    NNET_ALWAYS_INLINE static void run_layers(Pass& pass, std::size_t frames, auto state) {
        constexpr std::size_t all = Pass::wired.size();
        constexpr std::size_t count = std::min<std::size_t>(all - First, 128);
        unroll<count>([&](auto index) NNET_ALWAYS_INLINE {
            if constexpr (Pass::plan.steps[First + index()].runs)
                pass.template run_layer<First + index(), Most>(frames, state);
        });
        // In parts, because compilers limit the length of a fold.
        if constexpr (First + count < all) run_layers<Most, First + count>(pass, frames, state);
    }

    template <std::size_t Index, inlined_as Kind, std::size_t Most>
    NNET_ALWAYS_INLINE static void run_kernel(Pass& pass, std::size_t frames,
                                              [[maybe_unused]] auto state) {
        constexpr auto step = Pass::plan.steps[Index];
        [[maybe_unused]] const auto x = pass.template value<Pass::plan.source(Index), Most>();
        const auto y = pass.template value<Index + 1, Most>();
        constexpr std::size_t inputs = decltype(x)::width;
        constexpr std::size_t columns = decltype(y)::width;
        const auto launch = [&](const auto& kernel)
                                NNET_ALWAYS_INLINE { pass.template launch<Most>(kernel, frames); };
        if constexpr (step.gathers) {
            const auto block = spliced<Index - 1, Most>(pass, x, frames, state);
            launch(product_of<Index>(pass, block.rows(), y));
            block.remember();
        } else if constexpr (Kind == inlined_as::splice) {
            const auto block = spliced<Index, Most>(pass, x, frames, state);
            launch(splice_kernel<columns / inputs, inputs>{block.rows(), y});
            block.remember();
        } else if constexpr (Kind == inlined_as::product) {
            launch(product_of<Index>(pass, x, y));
        } else if constexpr (Kind == inlined_as::activation) {
            auto formula = formula_of<false>(pass.template layer<Index>(), expr::result, {});
            launch(activation_kernel<decltype(formula), columns>{formula, x, y});
        } else if constexpr (Kind == inlined_as::slice) {
            launch(slice_kernel<inputs, Pass::wired[Index].column, columns>{x, y});
        } else if constexpr (Kind == inlined_as::join) {
            launch(join_of<Index, Most>(pass, y, std::make_index_sequence<step.source_count>{}));
        } else {
            static_assert(Kind == inlined_as::cell);
            launch(cell_of<Index>(pass, x, y, pass.template state_of<Index>(state)));
        }
    }

    template <std::size_t Index, std::size_t Inputs, std::size_t Width>
    NNET_ALWAYS_INLINE static auto cell_of(const Pass& pass, fixed_rows<Inputs> x,
                                           fixed_rows<Width> y, auto* state) {
        constexpr cell_form form = cell_form_of<type_at<Index, typename Pass::objects>>;
        auto program = pass.template layer<Index>().cell(pass.template views<Index>());
        return cell_kernel<decltype(program), form, Inputs, Width, typename Pass::tensor>{
            program, x, y, pass.template tensors<Index>(), state};
    }

private:
    template <std::size_t Index, class Left, std::size_t Width>
    NNET_ALWAYS_INLINE static auto product_of(const Pass& pass, Left x, fixed_rows<Width> y) {
        const auto* const tensors = pass.template tensors<Index>();
        return product_kernel<Left, Width, typename Pass::tensor>{
            x, y, tensors[0], {tensors[1].plain}};
    }

    template <std::size_t Index, std::size_t Most, std::size_t Width>
    NNET_ALWAYS_INLINE static auto spliced(const Pass& pass, fixed_rows<Width> x,
                                           std::size_t frames, auto state) {
        return spliced_block<type_at<Index, typename Pass::objects>, Width, Most>{
            x, frames, pass.template state_of<Index>(state)};
    }

    template <std::size_t Index, std::size_t Most, std::size_t Width, std::size_t... Part>
    NNET_ALWAYS_INLINE static auto join_of(Pass& pass, fixed_rows<Width> y,
                                           std::index_sequence<Part...> /*all*/) {
        return join_kernel<Pass::wired[Index].traits.join, Width,
                           decltype(pass.template part<Index, Part, Most>())...>{
            {{pass.template part<Index, Part, Most>()}...}, y};
    }
};

} // namespace nnet::detail::inline NNET_ISA
