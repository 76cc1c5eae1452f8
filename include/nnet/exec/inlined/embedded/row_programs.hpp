// Runs the expression trees of layers on rows, with no thread, no scratch memory and no checks.
#pragma once

#include <concepts>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/exec/inlined/embedded/description.hpp"
#include "nnet/expr/derivative.hpp"
#include "nnet/expr/run_row.hpp"
#include "nnet/layer/build.hpp"

namespace nnet::detail::inline NNET_ISA {

/// The backend that an embedded layer's `forward` is handed. It has `map` alone.
struct row_backend {
    using scalar = float;
    static constexpr bool trusts_views = true;

    struct kernels {
        NNET_ALWAYS_INLINE static void map(shape size, auto program) {
            NNET_UNROLL(1)
            for (std::size_t row = 0; row < size.rows; ++row)
                row_runner<vector_team>{{0, size.columns}, row}.run(program);
        }
    };

    kernels kernels_; // NOLINT(readability-identifier-naming): `kernels_of` looks for this name
};

/// The tree with `replace(leaf)` in place of each leaf of that type.
template <class Leaf, class Tree>
NNET_ALWAYS_INLINE constexpr auto with_leaves(const Tree& tree,
                                              [[maybe_unused]] const auto& replace) {
    if constexpr (std::same_as<Tree, Leaf>)
        return replace(tree);
    else if constexpr (has_symbols<Tree> && composite<Tree>)
        return tree.parts.apply([&](const auto&... part) {
            return rebuild(tree, with_leaves<Leaf>(part, replace)...);
        });
    else
        return tree;
}

/// The tree of a `build` that has no products, with its rows found among a header's values. The
/// layer's input is still a `formula_value`.
constexpr auto built_formula(const auto& layer, layer_widths widths, layer_sizes sizes,
                             const embedded_layer& stored, const float* values) {
    width_finder finder;
    return with_leaves<formula_row>(
        interpret(layer, finder, widths, sizes), [&](const formula_row& row) {
            std::size_t index = 0;
            while (stored.tensors[index].name != row.name) ++index;
            return column_values<float>{{}, {values + stored.tensors[index].first, 1, row.count}};
        });
}

} // namespace nnet::detail::inline NNET_ISA
