// The inlined kernels whose rows are the pixels of one image. A convolution is the inlined product,
// with a left side that finds each tap's pixel.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/convolution/task.hpp"
#include "nnet/backend/cpu/fixed_product.hpp"
#include "nnet/backend/cpu/fixed_rows.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/exec/inlined/kernels.hpp"

namespace nnet::detail::inline NNET_ISA {

/// One group's channels of the pixels under each tap. Beyond the image it finds zeros.
template <convolution_shape Shape>
struct patch_rows {
    static constexpr std::size_t width = Shape.sources();
    static constexpr std::size_t taps = Shape.taps();
    static constexpr std::size_t channels = width * Shape.groups;

    const float* first;

    /// The pixel that a tap of a pixel of the output reads, or null.
    [[nodiscard]] NNET_ALWAYS_INLINE const float* find(std::size_t pixel, std::size_t tap) const {
        constexpr std::size_t across = made(Shape.across);
        const std::size_t y = place<Shape.down>(pixel / across, tap / Shape.across.kernel);
        const std::size_t x = place<Shape.across>(pixel % across, tap % Shape.across.kernel);
        if (y >= read(Shape.down) || x >= read(Shape.across)) return nullptr;
        return first + (y * read(Shape.across) + x) * fixed_rows<channels>::stride;
    }

    [[nodiscard]] NNET_ALWAYS_INLINE const float* row(std::size_t pixel, std::size_t tap) const {
        const float* const found = find(pixel, tap);
        return found == nullptr ? zero_row<width>.data() : found;
    }

private:
    static constexpr std::size_t read(convolution_axis axis) {
        return Shape.is_transposed() ? axis.output : axis.input;
    }

    static constexpr std::size_t made(convolution_axis axis) {
        return Shape.is_transposed() ? axis.input : axis.output;
    }

    /// A place before the image wraps round, and so lies beyond it too.
    template <convolution_axis Axis>
    NNET_ALWAYS_INLINE static std::size_t place(std::size_t output, std::size_t tap) {
        if constexpr (!Shape.is_transposed())
            return output * Axis.stride + tap * Axis.dilation - Axis.before;
        const std::size_t reach = output + Axis.before - tap * Axis.dilation;
        return reach % Axis.stride == 0 ? reach / Axis.stride : read(Axis);
    }
};

/// The filters have a row for each tap and channel of a group, and a column for each output.
template <convolution_shape Shape>
struct convolution_kernel {
    static constexpr std::size_t outputs = Shape.targets() * Shape.groups;

    patch_rows<Shape> x;
    fixed_rows<outputs> y;
    const float* filters;
    const float* bias; ///< It may be null.

    NNET_ALWAYS_INLINE void run() const {
        constexpr std::size_t pixels = Shape.pixels();
        NNET_UNROLL(1)
        for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
            if constexpr (Shape.is_depthwise()) {
                weigh_channels(pixel);
            } else {
                NNET_UNROLL(1)
                for (std::size_t group = 0; group < Shape.groups; ++group) multiply(pixel, group);
            }
        }
    }

private:
    NNET_ALWAYS_INLINE void multiply(std::size_t pixel, std::size_t group) const {
        constexpr std::size_t columns = Shape.targets();
        const std::size_t first = group * columns;
        multiply_fixed<1, patch_rows<Shape>, columns>(
            {x.first + group * Shape.sources()}, pixel, unpacked_weights<outputs>{filters + first},
            from_bias{bias == nullptr ? nullptr : bias + first},
            [&](std::size_t /*row*/, std::size_t vector, float_vector sum) NNET_ALWAYS_INLINE {
                float* const to = y.row(pixel) + first + vector * lane_count;
                if (columns % lane_count == 0 || (vector + 1) * lane_count < columns)
                    store_lanes<lane_count>(to, sum);
                else
                    store_lanes<columns % lane_count>(to, sum);
            });
    }

    /// With a group for each channel, the vectors lie across the groups.
    NNET_ALWAYS_INLINE void weigh_channels(std::size_t pixel) const {
        const auto each_vector = [&](const auto& value) NNET_ALWAYS_INLINE {
            for_each_vector<fixed_rows<outputs>::stride>(
                [&](std::size_t vector, auto /*count*/)
                    NNET_ALWAYS_INLINE { y.store(pixel, vector, value(vector)); });
        };
        each_vector([&](std::size_t vector)
                        NNET_ALWAYS_INLINE { return from_bias{bias}(0, vector); });
        NNET_UNROLL(1)
        for (std::size_t tap = 0; tap < patch_rows<Shape>::taps; ++tap) {
            const float* const from = x.find(pixel, tap);
            if (from == nullptr) continue;
            each_vector([&](std::size_t vector) NNET_ALWAYS_INLINE {
                return ieee::multiply_add(hn::Load(float_tag{}, from + vector * lane_count),
                                          unpacked_weights<outputs>{filters}.at(tap, vector),
                                          y.load(pixel, vector));
            });
        }
    }
};

/// A source of a join that has one row, which stands for each pixel of the others.
template <std::size_t Width>
struct spread_row {
    fixed_rows<Width> one;

    [[nodiscard]] NNET_ALWAYS_INLINE float_vector load(std::size_t /*index*/,
                                                       std::size_t vector) const {
        return one.load(0, vector);
    }
};

/// Copies a value into rows of another width. Read without gaps, the input is a matrix of `Rows`
/// rows, and the output is its transpose. So with one row, the order stays.
template <std::size_t Rows, std::size_t Size, std::size_t From, std::size_t To>
NNET_ALWAYS_INLINE inline void reorder_rows(fixed_rows<From> x, fixed_rows<To> y) {
    NNET_UNROLL(1)
    for (std::size_t index = 0; index < Size; ++index) {
        const std::size_t source = index % Rows * (Size / Rows) + index / Rows;
        y.row(index / To)[index % To] = x.row(source / From)[source % From];
    }
}

} // namespace nnet::detail::inline NNET_ISA
