// What a backend is asked for when a network convolves.
//
// Images have a row for each pixel. The filters have a row for each output channel, which holds its
// group's input channels for each tap, line after line.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail {

/// Tap k of output i reads input i `stride` + k `dilation` - `before`, or 0 if there is none.
struct convolution_axis {
    std::size_t input = 1;
    std::size_t output = 1;
    std::size_t kernel = 1;
    std::size_t stride = 1;
    std::size_t dilation = 1;
    std::size_t before = 0;
};

enum class convolution_pass : std::uint8_t {
    forward,    ///< From the input and the filters, the output.
    transposed, ///< From the output's gradient and the filters, the input's.
    filters,    ///< From the input and the output's gradient, the filters'.
};

struct convolution_shape {
    convolution_axis down;
    convolution_axis across;
    std::size_t inputs = 1; ///< Channels.
    std::size_t outputs = 1;
    std::size_t groups = 1;
    convolution_pass pass = convolution_pass::forward;

    // clang-format off
    [[nodiscard]] constexpr std::size_t taps() const          { return down.kernel * across.kernel; }
    [[nodiscard]] constexpr std::size_t group_inputs() const  { return inputs / groups; }
    [[nodiscard]] constexpr std::size_t group_outputs() const { return outputs / groups; }
    [[nodiscard]] constexpr std::size_t filter_size() const   { return taps() * group_inputs(); }
    [[nodiscard]] constexpr bool is_depthwise() const         { return groups > 1 && groups == inputs && groups == outputs; }
    [[nodiscard]] constexpr bool is_transposed() const        { return pass == convolution_pass::transposed; }

    // The channels of one group that the pass reads, and those that it makes.
    [[nodiscard]] constexpr std::size_t sources() const { return is_transposed() ? group_outputs() : group_inputs(); }
    [[nodiscard]] constexpr std::size_t targets() const { return is_transposed() ? group_inputs() : group_outputs(); }
    // clang-format on

    /// Of one image that the pass makes, or for the filters, of one that their gradient sums over.
    [[nodiscard]] constexpr std::size_t pixels() const {
        return is_transposed() ? down.input * across.input : down.output * across.output;
    }

    /// Whether it is the plain product of each pixel with the filters.
    [[nodiscard]] constexpr bool is_pointwise() const {
        const auto is_plain = [](const convolution_axis& axis) {
            return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 &&
                   axis.input == axis.output;
        };
        return groups == 1 && is_plain(down) && is_plain(across);
    }
};

template <class T>
struct convolution_task : convolution_shape {
    std::size_t images = 0;
    matrix_view<const T> first;
    matrix_view<const T> second;
    T* room = nullptr; ///< Aligned scratch memory, of the size that the convolver has asked for.
    std::size_t layer = 0; ///< By which a frozen model knows its packed filters.
};

/// For each backend, it has
///   room(shape, images, threads)     the scratch memory that a task needs;
///   run(kernels, task, epilogue)     hands each element of the pass's matrix to the epilogue.
template <class Kernels>
struct convolver;

} // namespace nnet::detail
