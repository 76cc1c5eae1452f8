// Walks the stages of a typed network, forward or backward.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/plan.hpp"
#include "nnet/network/stages.hpp"

namespace nnet::detail {

/// Copies of `sizeof...(I)` layers, from `First` on.
template <std::size_t First, class Layers, std::size_t... I>
NNET_ALWAYS_INLINE inline auto slice_layers([[maybe_unused]] const Layers& layers,
                                            std::index_sequence<I...> /*all*/) {
    return make_pack(at<First + I>(layers)...);
}

template <stage Stage, class Layers>
NNET_ALWAYS_INLINE inline auto chain_of(const Layers& layers) {
    return slice_layers<Stage.chain_begin>(layers,
                                           std::make_index_sequence<Stage.chain_length()>{});
}

/// The stage before `index`, if its derivative joins this one, and otherwise one with no chain.
constexpr stage joining_stage(plan_view plan, std::size_t index) {
    return index > 0 && plan.stages[index - 1].chain_joins_next ? plan.stages[index - 1] : stage{};
}

template <class Plan, bool Training, class Layers, class Backend>
void run_forward(const Layers& layers, const frame<Backend>& here) {
    for_each_index<Plan::planned.stage_count>([&](auto index) {
        constexpr stage now = Plan::planned.stages[index];
        if constexpr (now.kind == layer_kind::product)
            forward_product<Training, has_bias<type_at<now.begin, Layers>>>(here, now.begin,
                                                                            chain_of<now>(layers));
        else if constexpr (now.kind == layer_kind::elementwise)
            forward_map<Training>(here, now.begin, chain_of<now>(layers));
        else
            forward_general(here, now.begin, at<now.begin>(layers), Training);
    });
}

/// Starts from the gradient of the last value, and stops at that of value `lowest`. Each layer
/// passes the gradient down before the sink, which may update it, sees its own.
template <class Plan, class Layers, class Backend, class Sink>
void run_backward(const Layers& layers, const frame<Backend>& here, std::size_t lowest,
                  Sink& sink) {
    constexpr std::size_t count = Plan::planned.stage_count;
    for_each_index<count>([&](auto from_end) {
        constexpr std::size_t index = count - 1 - from_end;
        constexpr stage now = Plan::planned.stages[index];
        if (now.chain_begin < lowest) return;
        if constexpr (now.chain_length() > 0 && !now.chain_joins_next)
            backward_map(here, now.chain_begin, now.end, chain_of<now>(layers));
        if constexpr (now.kind == layer_kind::product) {
            constexpr stage before = joining_stage(Plan::view(), index);
            if (now.begin >= lowest)
                backward_product(here, now.begin, before.chain_begin, chain_of<before>(layers));
            if (sink.trains(now.begin)) product_gradients(here, now.begin, sink);
        } else if constexpr (now.kind == layer_kind::general) {
            backward_general(here, now.begin, at<now.begin>(layers), now.begin >= lowest, sink);
        }
    });
}

} // namespace nnet::detail
