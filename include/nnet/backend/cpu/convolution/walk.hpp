// One description of a convolution and of its transpose, so that the same kernels run both.
//
// With a stride, the pixels of a transposed pass fall into phases, each of which uses only some of
// the taps. Within a phase it is an ordinary convolution, of stride 1.
#pragma once

#include <cstddef>
#include <numeric>

#include "nnet/backend/convolution/task.hpp"
#include "nnet/backend/cpu/epilogue.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

/// The arithmetic wraps around, so a place before an image is one far beyond it.
struct axis_walk {
    std::size_t count = 0; ///< The places that are made,
    std::size_t first = 0; ///< from here on,
    std::size_t step = 1;
    std::size_t size = 0; ///< among so many.
    std::size_t source_first = 0;
    std::size_t source_step = 1;
    std::size_t source_size = 0;
    std::size_t taps = 0;
    std::size_t tap_step = 1;     ///< In the source.
    std::size_t kernel_first = 0; ///< Which of the filter's taps comes first.
    std::size_t kernel_step = 1;

    [[nodiscard]] std::size_t source(std::size_t place, std::size_t tap = 0) const {
        return source_first + place * source_step + tap * tap_step;
    }

    static axis_walk forward(const convolution_axis& axis) {
        return {.count = axis.output,
                .size = axis.output,
                .source_first = 0 - axis.before,
                .source_step = axis.stride,
                .source_size = axis.input,
                .taps = axis.kernel,
                .tap_step = axis.dilation};
    }

    /// It takes the filter's taps from the last to the first.
    static axis_walk transposed(const convolution_axis& axis, std::size_t phase) {
        const std::size_t period = axis.stride / std::gcd(axis.stride, axis.dilation);
        axis_walk walk{.count = phase < axis.input ? divide_up(axis.input - phase, axis.stride) : 0,
                       .first = phase,
                       .step = axis.stride,
                       .size = axis.input,
                       .source_size = axis.output,
                       .tap_step = period * axis.dilation / axis.stride,
                       .kernel_step = 0 - period};
        const std::size_t start = phase + axis.before;
        for (std::size_t tap = 0; tap < axis.kernel; ++tap) {
            if (tap * axis.dilation % axis.stride != start % axis.stride) continue;
            ++walk.taps;
            walk.kernel_first = tap;
            walk.source_first = start / axis.stride - tap * axis.dilation / axis.stride;
        }
        return walk;
    }
};

/// A pixel of a walk, by its places along the two axes.
struct walk_place {
    std::size_t image = 0;
    std::size_t y = 0;
    std::size_t x = 0;
};

struct image_walk {
    axis_walk down;
    axis_walk across;
    std::size_t kernel_width = 1;
    std::size_t taps_before = 0; ///< Those of the earlier phases.

    // clang-format off
    [[nodiscard]] std::size_t pixels() const { return down.count * across.count; }
    [[nodiscard]] std::size_t taps() const   { return down.taps * across.taps; }
    // clang-format on

    /// The filter's own number for one of the walk's taps.
    [[nodiscard]] std::size_t kernel_tap(std::size_t tap) const {
        return (down.kernel_first + tap / across.taps * down.kernel_step) * kernel_width +
               across.kernel_first + tap % across.taps * across.kernel_step;
    }

    [[nodiscard]] walk_place place_of(std::size_t index) const {
        return {index / pixels(), index % pixels() / across.count, index % across.count};
    }

    void advance(walk_place& place) const {
        if (++place.x < across.count) return;
        place.x = 0;
        if (++place.y < down.count) return;
        place.y = 0;
        ++place.image;
    }

    /// The row of the first pixel in a line of the source.
    [[nodiscard]] std::size_t source_line(std::size_t image, std::size_t y) const {
        return (image * down.source_size + y) * across.source_size;
    }

    /// Hands on the sums of the walk's pixels from `part.row` on.
    void deliver(const strip_epilogue& epilogue, const float* sums, const block& part) const {
        if (down.step == 1 && across.step == 1) return epilogue(sums, part);
        walk_place place = place_of(part.row);
        for (std::size_t row = 0; row < part.rows; ++row, advance(place)) {
            const std::size_t line = place.image * down.size + down.first + place.y * down.step;
            epilogue(sums + row * panel_width,
                     {line * across.size + across.first + place.x * across.step, 1, part.column,
                      part.columns});
        }
    }
};

/// Calls `visit(walk)` for each phase that has any pixels.
void for_each_walk(const convolution_shape& all, const auto& visit) {
    if (!all.is_transposed())
        return visit(image_walk{axis_walk::forward(all.down), axis_walk::forward(all.across),
                                all.across.kernel});
    std::size_t taps = 0;
    for (std::size_t y = 0; y < all.down.stride && y < all.down.input; ++y) {
        for (std::size_t x = 0; x < all.across.stride && x < all.across.input; ++x) {
            const image_walk walk{axis_walk::transposed(all.down, y),
                                  axis_walk::transposed(all.across, x), all.across.kernel, taps};
            visit(walk);
            taps += walk.taps();
        }
    }
}

} // namespace nnet::detail::inline NNET_ISA
