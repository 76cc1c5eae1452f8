// The fusion plan: which layers share a kernel, and which values reach memory.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "nnet/layer/traits.hpp"

namespace nnet {

/// The four steps of fusion. Switching one off changes speed and rounding, and nothing else.
struct fusion {
    /// Element-wise layers join the product before them, and their derivatives the one after.
    bool epilogues = true;
    /// A last softmax or sigmoid joins its cross-entropy.
    bool loss = true;
    /// The optimiser's step joins the weight-gradient product.
    bool optimiser = true;
    /// A narrow network goes forward and backward on one tile of rows at a time.
    bool row_tiles = true;
};

inline constexpr fusion no_fusion{false, false, false, false};

namespace detail {

/// A stage is one forward kernel: a product, a chain of element-wise layers, a product with such a
/// chain, or any other layer alone. It holds the layers from `begin` up to `end`.
struct stage {
    layer_kind kind = layer_kind::general;
    std::size_t begin = 0;
    std::size_t chain_begin = 0;
    std::size_t end = 0;
    bool chain_joins_next = false; ///< Its chain's derivative is the next product's epilogue.

    [[nodiscard]] constexpr std::size_t chain_length() const { return end - chain_begin; }
};

/// The lifetime of a value between two layers, and of its gradient. A value that passes from one
/// kernel to the next, or a gradient that does, lives in one of two buffers that take turns.
struct value_plan {
    bool passes = false;
    bool kept_for_backward = false;
    bool gradient_passes = false;
};

/// Fills `values`, which has one entry more than `layers`, and the first entries of `stages`.
/// Returns the number of stages.
constexpr std::size_t make_plan(std::span<const layer_traits> layers, fusion steps,
                                std::span<stage> stages, std::span<value_plan> values) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const layer_kind kind = layers[i].kind;
        const bool after_chain = count > 0 && stages[count - 1].kind != layer_kind::general;
        if (steps.epilogues && after_chain && kind == layer_kind::elementwise) {
            ++stages[count - 1].end;
        } else {
            if (steps.epilogues && count > 0 && kind == layer_kind::product)
                stages[count - 1].chain_joins_next = stages[count - 1].chain_length() > 0;
            stages[count++] = {kind, i, kind == layer_kind::elementwise ? i : i + 1, i + 1};
        }
        values[i].kept_for_backward |= layers[i].needs_input;
        values[i + 1].kept_for_backward |= layers[i].needs_output;
    }
    values.front().gradient_passes = true;
    values.back().kept_for_backward = true;
    for (const stage& step : stages.first(count)) {
        values[step.end].passes = true;
        values[step.end].gradient_passes |= !step.chain_joins_next;
        values[step.chain_begin].gradient_passes = true;
    }
    return count;
}

struct plan_view {
    std::span<const stage> stages;
    std::span<const value_plan> values;
};

/// The plan for the first `Count` layers of a list.
template <class Layers, std::size_t Count, fusion Steps>
struct static_plan {
    struct arrays {
        std::array<stage, Count> stages{};
        std::array<value_plan, Count + 1> values{};
        std::size_t stage_count = 0;
    };

    static constexpr arrays planned = [] {
        arrays result;
        result.stage_count =
            make_plan(std::span{Layers::traits}.first(Count), Steps, result.stages, result.values);
        return result;
    }();

    static constexpr std::size_t layer_count = Count;

    static constexpr plan_view view() {
        return {std::span{planned.stages}.first(planned.stage_count), planned.values};
    }
};

} // namespace detail
} // namespace nnet
