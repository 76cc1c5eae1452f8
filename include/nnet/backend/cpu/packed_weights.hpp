// Weights that are packed once, and that products then recognise by their address.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/few_outputs.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/product.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail::inline NNET_ISA {

class packed_weights {
public:
    /// Weights for products x W', which will name them by a view that is never read.
    struct source {
        matrix_view<const float> known_as;
        matrix_view<const float> values;
    };

    packed_weights() = default;

    /// They come in the order of the addresses that they are known by, and are put side by side, so
    /// that they fill the cache's sets evenly.
    packed_weights(std::span<const source> all, const product_kernels& products) {
        std::size_t size = 0;
        for (const source& each : all) {
            entries_.push_back({each.known_as, size});
            size +=
                products.words(each.values.columns()) * round_up(each.values.rows(), lane_count);
        }
        packed_.resize(size);
        for (std::size_t index = 0; index < all.size(); ++index)
            for (std::size_t column = 0; column < all[index].values.rows(); column += panel_width)
                products.prepack({all[index].values, true}, column,
                                 &packed_[entries_[index].first]);
    }

    /// The packed form of a product's right side, or null.
    [[nodiscard]] const float* find(const factor<float>& side) const {
        const entry* const found = std::ranges::lower_bound(
            entries_, side.view.data(), {}, [](const entry& each) { return each.plain.data(); });
        if (found == entries_.end() || found->plain.data() != side.view.data()) return nullptr;
        const matrix_view<const float> plain = found->plain;
        const bool same = side.columns() == plain.rows() && side.rows() == plain.columns() &&
                          side.column_step() == plain.stride() &&
                          (side.transposed || side.rows() == 1);
        return same ? &packed_[found->first] : nullptr;
    }

    /// The filters of each layer, if it is a convolution. Their order depends on its image.
    lean_vector<aligned_buffer<float>> filters;

    [[nodiscard]] const float* filters_of(std::size_t layer) const { return filters[layer].data(); }

private:
    struct entry {
        matrix_view<const float> plain;
        std::size_t first; ///< In `packed_`.
    };

    lean_vector<entry> entries_;
    aligned_buffer<float> packed_;
};

} // namespace nnet::detail::inline NNET_ISA
