// Layers that add to each frame a vector for its position in its stream.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/expr/positions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/timeline.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {
namespace detail {

template <class T>
stream_positions<T> positions_in(const timeline<T>& time) {
    return {time.grid(), time.state, static_cast<std::uint32_t>(time.frame_step()),
            static_cast<std::uint32_t>(time.stream_step())};
}

/// Adds the chunk's frames to the count that ends each stream's state, if there is a state.
template <class T>
void count_frames(auto& kernels, const timeline<T>& time) {
    if (time.state.size() == 0) return;
    const auto counts = time.state.slice_columns(time.state.columns() - 1, 1);
    kernels.map(counts.shape(), assign(counts, frames_so_far<T>{{}, positions_in(time)}));
}

template <class T>
void pass_gradient_on(const auto& pass, const timeline<T>& time) {
    if (pass.input_gradient.data() != nullptr)
        evaluate(pass.backend, pass.input_gradient,
                 where(time.live(), pass.output_gradient, expr::zero));
}

} // namespace detail

/// Adds row p of a table to the frame at position p. A stream has at most `Positions` frames. The
/// table starts as an embedding's does.
template <std::size_t Positions>
struct learnt_positions {
    static constexpr std::string_view name = "learnt_positions";
    static constexpr std::array sizes{Positions};
    static constexpr needs backward_needs = needs::nothing;

    static std::array<parameter, 1> parameters(layer_widths widths, layer_sizes given) {
        return {{{"weight", parameter_role::table, {given[0], widths.input}, {.spread = 0.1F}}}};
    }

    static sequence_needs over_time(layer_widths /*widths*/, layer_sizes given) {
        if (given.size() != 1 || given[0] > detail::max_frames)
            detail::fail("expected one number of positions, of at most ", detail::max_frames);
        return {.state_width = 1, .positions = given[0], .recalls_state = true};
    }

    template <class T>
    static void forward(const auto& pass, const timeline<T>& time) {
        const detail::position_rows<T> rows{{}, detail::positions_in(time), pass.parameters[0]};
        evaluate(pass.backend, pass.output, where(time.live(), pass.input + rows, expr::zero));
        detail::count_frames(detail::kernels_of(pass.backend), time);
    }

    template <class T>
    static void backward(const auto& pass, const timeline<T>& time, const auto& take) {
        detail::pass_gradient_on(pass, time);
        const detail::position_sums<T> sums{{}, detail::positions_in(time), pass.output_gradient};
        take(0, [&](const auto& epilogue) {
            detail::kernels_of(pass.backend)
                .stencil(pass.parameters[0].shape(), time.streams,
                         expr::program(assign(expr::result, sums), epilogue));
        });
    }
};

/// Adds sin(p / `Base`^(i / width)) to each even column i, and the cosine to the column after it
/// (Vaswani and others, 2017).
template <std::size_t Base = 10000>
struct sinusoidal_positions {
    static constexpr std::string_view name = "sinusoidal_positions";
    static constexpr std::array sizes{Base};
    static constexpr needs backward_needs = needs::nothing;

    static sequence_needs over_time(layer_widths /*widths*/, layer_sizes given) {
        if (given.size() != 1) detail::fail("expected one base, found ", given.size());
        return {.state_width = 1, .positions = detail::max_frames};
    }

    /// The steps of the angles, and a row of phases, which make every other sine a cosine.
    static matrix<float> constants(layer_widths widths, layer_sizes given) {
        matrix<float> all(3, widths.input);
        for (std::size_t column = 0; column < widths.input; ++column) {
            detail::set_frequency(all, column, given[0],
                                  static_cast<double>(column - column % 2) /
                                      static_cast<double>(widths.input));
            all(2, column) = column % 2 == 0 ? 0 : std::numbers::pi_v<float> / 2;
        }
        return all;
    }

    template <class T>
    static void forward(const auto& pass, const timeline<T>& time) {
        const detail::position_angles<T> angle{{}, detail::positions_in(time), pass.constants};
        const auto wave = sin(angle + per_column(pass.constants.slice_rows(2, 1)));
        evaluate(pass.backend, pass.output, where(time.live(), pass.input + wave, expr::zero));
        detail::count_frames(detail::kernels_of(pass.backend), time);
    }

    template <class T>
    static void backward(const auto& pass, const timeline<T>& time, const auto& /*take*/) {
        detail::pass_gradient_on(pass, time);
    }
};

template <std::size_t Positions>
inline constexpr bool detail::takes_pixels<learnt_positions<Positions>> = true;
template <std::size_t Base>
inline constexpr bool detail::takes_pixels<sinusoidal_positions<Base>> = true;

} // namespace nnet
