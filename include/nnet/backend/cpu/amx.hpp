// bf16 products on Intel's matrix unit, AMX, whose eight registers each hold a square of words.
#pragma once

#include <type_traits>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/product.hpp"
#include "nnet/backend/cpu/terms.hpp"

#if NNET_HAS_AMX
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/cpu/tile.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/system/process.hpp"
#endif

namespace nnet::detail::inline NNET_ISA {

#if NNET_HAS_AMX
// NOLINTBEGIN(portability-simd-intrinsics): Highway lacks these

/// Registers 0 to 3 hold sums, two by two. 4 and 5 hold the left side, and 6 and 7 the right.
struct amx_terms : bf16_terms {
    using stored = amx_terms;

    static constexpr bool in_squares = true;
    static constexpr std::uint8_t height = strip_height / 2;

    struct alignas(cache_line) register_shapes {
        std::array<std::uint8_t, 16> header{1};
        std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
        std::array<std::uint8_t, 16> rows{height, height, height, height, height, height, 16, 16};
    };

    /// Computes all the rows of a strip, even of a short one.
    template <std::size_t Vectors>
    static void multiply_strip(const strip_product& strip) {
        std::atomic_signal_fence(std::memory_order_seq_cst); // GCC does not see what AMX touches
        for (std::size_t v = 0; v + 2 <= Vectors; v += 2)
            multiply_band<true>(strip, v * lane_count);
        if constexpr (Vectors % 2 == 1) multiply_band<false>(strip, (Vectors - 1) * lane_count);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

private:
    /// One vector of columns, or two if it is wide.
    template <bool Wide>
    static void multiply_band(const strip_product& strip, std::size_t column) {
        constexpr std::size_t sum_bytes = panel_width * sizeof(float);
        const std::size_t a_bytes = strip.a_row_step * sizeof(float);
        const std::size_t b_bytes = strip.b_stride * sizeof(float);
        float* const upper = strip.sums + column;
        float* const lower = upper + height * panel_width;
        if (strip.resume) {
            _tile_loadd(0, upper, sum_bytes);
            _tile_loadd(1, lower, sum_bytes);
            if constexpr (Wide) _tile_loadd(2, upper + lane_count, sum_bytes);
            if constexpr (Wide) _tile_loadd(3, lower + lane_count, sum_bytes);
        } else {
            _tile_zero(0);
            _tile_zero(1);
            _tile_zero(2);
            _tile_zero(3);
        }
        for (std::size_t word = 0; word < strip.depth; word += lane_count) {
            const float* const a = strip.a + word;
            const float* const b = strip.b + word * strip.b_stride + column;
            _tile_loadd(4, a, a_bytes);
            _tile_loadd(6, b, b_bytes);
            _tile_dpbf16ps(0, 4, 6);
            _tile_loadd(5, a + height * strip.a_row_step, a_bytes);
            _tile_dpbf16ps(1, 5, 6);
            if constexpr (Wide) {
                _tile_loadd(7, b + lane_count, b_bytes);
                _tile_dpbf16ps(2, 4, 7);
                _tile_dpbf16ps(3, 5, 7);
            }
            for (int i = 0; i < 2; ++i) strip.prefetches->take(1, upper).fetch();
        }
        _tile_stored(0, upper, sum_bytes);
        _tile_stored(1, lower, sum_bytes);
        if constexpr (Wide) _tile_stored(2, upper + lane_count, sum_bytes);
        if constexpr (Wide) _tile_stored(3, lower + lane_count, sum_bytes);
    }
};

/// Leaves the unit free, for other libraries and so that a switch of threads need not save it.
template <class Terms>
void compute_on_amx(const product& job, const block& part, product_scratch& scratch) {
    static constexpr typename Terms::register_shapes shapes;
    _tile_loadconfig(&shapes);
    block_product<Terms>::compute(job, part, scratch);
    _tile_release();
}

// NOLINTEND(portability-simd-intrinsics)
#endif

/// The fastest kernels for bf16. `User` makes it a template, so that only its users compile them.
template <class User>
const product_kernels& bf16_products() {
#if NNET_HAS_AMX
    using on_amx = std::conditional_t<true, amx_terms, User>;
    static constexpr product_kernels kernels{&compute_on_amx<on_amx>, &prepack_panel<on_amx>,
                                             &packed_words<on_amx>, true};
    if (amx_is_granted()) return kernels;
#endif
#if NNET_HAS_BF16
    return products_of<std::conditional_t<true, bf16_terms, User>>;
#else
    return products_of<std::conditional_t<true, rounded_terms, User>>;
#endif
}

} // namespace nnet::detail::inline NNET_ISA
