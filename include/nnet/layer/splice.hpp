// Layers that put neighbouring frames side by side.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/timeline.hpp"

namespace nnet {
namespace detail {

inline constexpr std::int64_t max_offset = 1 << 20;

/// Sizes cannot be 0 or negative. So a splice numbers the frames that it spans from 1, and its
/// sizes are the number of the present frame and then those of the frames that it reads.
template <class Offsets>
constexpr void number_frames(const Offsets& offsets, auto& sizes) {
    std::int64_t present = 1;
    for (const std::int64_t offset : offsets) {
        if (offset < -max_offset || offset > max_offset)
            fail("splice: expected offsets within ", max_offset, " of 0, found ", offset);
        present = std::max(present, 1 - offset);
    }
    sizes[0] = static_cast<std::size_t>(present);
    for (std::size_t k = 0; k < offsets.size(); ++k)
        sizes[k + 1] = static_cast<std::size_t>(present + offsets[k]);
}

template <auto... Offsets>
constexpr auto splice_sizes() {
    static_assert(sizeof...(Offsets) > 0, "nnet: a splice needs at least one offset");
    if constexpr ((std::cmp_equal(Offsets, dynamic) || ...)) {
        static_assert(sizeof...(Offsets) == 1,
                      "nnet: a dynamic splice takes all its offsets later");
        return std::array{dynamic};
    } else {
        std::array<std::size_t, sizeof...(Offsets) + 1> sizes{};
        number_frames(std::array{static_cast<std::int64_t>(Offsets)...}, sizes);
        return sizes;
    }
}

template <bool RepeatsEnds>
struct splicing {
    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool splices = true;

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        return input * (given.size() - 1);
    }

    static sequence_needs over_time(layer_widths widths, layer_sizes given) {
        const auto [first, last] = std::ranges::minmax(given);
        if (first != 1 || std::cmp_greater(std::max(last - given[0], given[0] - 1), max_offset))
            fail("expected the list that nnet::frame_offsets makes");
        const std::size_t depth = given[0] - 1;
        return {.state_width = depth == 0 ? 0 : checked_size({depth, widths.input}) + 1,
                .training_width = 1,
                .looks_ahead = last > given[0]};
    }

    template <class Backend, class T>
    [[NNET_NOINLINE]] static void forward(const forward_pass<Backend>& pass,
                                          const timeline<T>& time) {
        auto& kernels = kernels_of(pass.backend);
        const std::size_t width = pass.input.columns();
        if (!pass.times.output.empty())
            return for_each_piece(
                pass.sizes, pass.times, pass.input, pass.output,
                [&](auto frame, auto piece) { kernels.map(piece.shape(), assign(piece, frame)); });
        const frame_ring<T> past{time.state, static_cast<int>(pass.sizes[0]) - 1,
                                 static_cast<int>(width)};
        for (std::size_t k = 0; k + 1 < pass.sizes.size(); ++k)
            kernels.map(
                pass.input.shape(),
                assign(pass.output.slice_columns(k * width, width),
                       shifted_frames<T>{{}, time.grid(), pass.input, past, shift(pass.sizes, k)}));
        const auto kept = pass.training && pass.saved.size() > 0
                              ? pass.saved.slice_rows(0, time.streams)
                              : matrix_view<T>{};
        if (time.state.data() == nullptr)
            return kernels.map(kept.shape(), assign(kept, expr::zero));
        const auto counts = time.state.slice_columns(time.state.columns() - 1, 1);
        kernels.map(pass.input.shape(), remember_frames<T>{time.grid(), pass.input, past});
        kernels.map(counts.shape(),
                    expr::program(assign(kept, counts),
                                  assign(counts, next_count<T>{{}, time.grid(), past})));
    }

    template <class Backend, class T>
    [[NNET_NOINLINE]] static void backward(const backward_pass<Backend>& pass,
                                           const timeline<T>& time, const auto& /*take*/) {
        auto& kernels = kernels_of(pass.backend);
        const auto sum = pass.input_gradient;
        kernels.map(sum.shape(), assign(sum, expr::zero));
        if (!pass.times.output.empty() && sum.size() > 0)
            return for_each_piece(
                pass.sizes, pass.times, sum, pass.output_gradient,
                [&](auto frame, auto piece) { kernels.map(frame.shape(), add_to(frame, piece)); });
        for (std::size_t k = 0; k + 1 < pass.sizes.size(); ++k) {
            const auto slopes =
                pass.output_gradient.slice_columns(k * sum.columns(), sum.columns());
            kernels.map(
                sum.shape(),
                add_to(sum, unshifted_frames<T>{
                                {}, time.grid(), slopes, pass.saved.data(), shift(pass.sizes, k)}));
        }
    }

    static constexpr frame_shift shift(layer_sizes given, std::size_t block) {
        return {static_cast<int>(given[block + 1]) - static_cast<int>(given[0]),
                RepeatsEnds ? 1 : 0};
    }

private:
    /// Behind a window: calls `visit(frame, piece)` for each block of each frame of the output,
    /// with the frame of the input that it holds.
    static void for_each_piece(layer_sizes given, frame_times times, auto input, auto output,
                               const auto& visit) {
        const std::size_t width = input.columns();
        for (std::size_t t = 0; t < times.output.size(); ++t) {
            for (std::size_t k = 0; k + 1 < given.size(); ++k) {
                const auto from =
                    std::ranges::lower_bound(times.input, times.output[t] + shift(given, k).offset);
                visit(one_frame(input, times.input,
                                static_cast<std::size_t>(from - times.input.begin())),
                      one_frame(output, times.output, t).slice_columns(k * width, width));
            }
        }
    }
};

} // namespace detail

/// Block k of frame t is the input's frame t + offset k. Beyond a stream's ends it repeats the
/// first or the last frame, as in Kaldi. `splice<dynamic>` takes `frame_offsets` as its width.
template <auto... Offsets>
struct splice : detail::splicing<true> {
    static constexpr auto sizes = detail::splice_sizes<Offsets...>();
};

/// A splice that finds zeros beyond a stream's ends, as a convolution does.
template <auto... Offsets>
struct padded_splice : detail::splicing<false> {
    static constexpr auto sizes = detail::splice_sizes<Offsets...>();
};

/// The entry of `widths` for a dynamic splice: `widths{40, frame_offsets({-2, 0, 2}), 256}`.
template <class Offsets = std::vector<int>>
std::vector<std::size_t> frame_offsets(const Offsets& offsets) {
    if (offsets.size() == 0) detail::fail("splice: expected at least one offset, found none");
    std::vector<std::size_t> sizes(offsets.size() + 1);
    detail::number_frames(offsets, sizes);
    return sizes;
}

/// The offsets of a splice, from the `sizes` in its `layer_info`.
template <class Sizes>
std::vector<int> offsets_in(const Sizes& sizes) {
    std::vector<int> offsets(sizes.empty() ? 0 : sizes.size() - 1);
    for (std::size_t k = 0; k < offsets.size(); ++k)
        offsets[k] = static_cast<int>(sizes[k + 1]) - static_cast<int>(sizes[0]);
    return offsets;
}

} // namespace nnet
