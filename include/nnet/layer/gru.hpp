// The gated recurrent unit.
#pragma once

#include <array>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/layer/timeline.hpp"

namespace nnet {
namespace detail {

template <class T>
struct gru_memory {
    matrix_view<T> gates; ///< First the input's sums, and then r, z and n.
    matrix_view<T> past;
    matrix_view<T> past_sums;
    matrix_view<T> gate_slopes, past_sum_slopes, slopes;
    matrix_view<T> kept_slope; ///< Of one step: what reaches the step before through z.

    gru_memory(carver<T>& cut, std::size_t width)
        : gates{cut(3 * width)}, past{cut(width)}, past_sums{cut(3 * width)} {
        cut.end_inference();
        gate_slopes = cut(3 * width);
        past_sum_slopes = cut(3 * width);
        slopes = cut(width);
        kept_slope = cut(width);
    }
};

template <class T>
struct gru_gates {
    matrix_view<T> r, z, n;

    gru_gates(matrix_view<T> all, std::size_t width)
        : r{block_of(all, 0, width)}, z{block_of(all, 1, width)}, n{block_of(all, 2, width)} {}
};

/// Turns the input's three sums into gates, in place, and leaves the new h in `expr::result`.
auto gru_step(auto r, auto z, auto n, auto past_r, auto past_z, auto past_n, auto h) {
    constexpr auto gate = expr::variable<1>;
    constexpr auto value = expr::result;
    return expr::program(assign(gate, expr::sigmoid(r + past_r)), assign(r, gate),
                         assign(value, expr::tanh(n + gate * past_n)), assign(n, value),
                         assign(gate, expr::sigmoid(z + past_z)), assign(z, gate),
                         assign(value, value + gate * (h - value)));
}

template <class Backend, class T>
[[NNET_NOINLINE]] void forward_gru(const forward_pass<Backend>& pass, const timeline<T>& time) {
    auto& kernels = kernels_of(pass.backend);
    const std::size_t width = pass.output.columns();
    carver<T> cut{pass.saved};
    const gru_memory<T> all{cut, width};
    const handed_on<T> h{kernels, time, pass.training, all.past, time.state};
    T* spare = time.spare;
    const auto recurrent = prepack_weights(kernels, time, transposed(pass.parameters[1]), spare);
    affine_sums(kernels, pass.input, transposed(pass.parameters[0]), pass.parameters[2], all.gates);
    for (std::size_t step = 0; step < time.frames; ++step) {
        affine_sums<T>(kernels, h.before(step), recurrent, pass.parameters[3],
                       time.at(all.past_sums, step));
        const gru_gates<T> a{time.at(all.gates, step), width};
        const gru_gates<T> u{time.at(all.past_sums, step), width};
        kernels.map(a.r.shape(),
                    expr::program(gru_step(a.r, a.z, a.n, u.r, u.z, u.n, h.before(step)),
                                  h.give(step, expr::result, pass.output)));
    }
}

template <class T>
auto backward_gru_gates(const timeline<T>& time, const gru_memory<T>& all, std::size_t step) {
    using expr::one;
    const std::size_t width = all.past.columns();
    const gru_gates<T> a{time.at(all.gates, step), width};
    const gru_gates<T> u{time.at(all.past_sums, step), width};
    const gru_gates<T> da{time.at(all.gate_slopes, step), width};
    const gru_gates<T> du{time.at(all.past_sum_slopes, step), width};
    const auto kept = time.at(all.kept_slope, 0);
    constexpr auto dh = expr::variable<0>;
    constexpr auto gate = expr::variable<1>;
    return expr::program(
        assign(dh, where(time.live(step), time.at(all.slopes, step) + kept, expr::zero)),
        assign(kept, dh * a.z),
        assign(gate, dh * (time.at(all.past, step) - a.n) * a.z * (one - a.z)), assign(da.z, gate),
        assign(du.z, gate), assign(gate, dh * (one - a.z) * (one - a.n * a.n)), assign(da.n, gate),
        assign(gate, gate * a.r), assign(du.n, gate), assign(gate, gate * u.n * (one - a.r)),
        assign(da.r, gate), assign(du.r, gate));
}

template <class Backend, class T>
[[NNET_NOINLINE]] void gru_through_time(const backward_pass<Backend>& pass, const timeline<T>& time,
                                        const gru_memory<T>& all) {
    auto& kernels = kernels_of(pass.backend);
    const auto kept = time.at(all.kept_slope, 0);
    kernels.map(kept.shape(), assign(kept, expr::zero));
    T* spare = time.spare;
    walk_back(
        kernels, time, pass.output_gradient, all.slopes, all.past_sum_slopes,
        prepack_weights<T>(kernels, time, {pass.parameters[1]}, spare),
        [&](std::size_t step) { kernels.map(kept.shape(), backward_gru_gates(time, all, step)); });
    pass_down(pass, all.gate_slopes);
}

} // namespace detail

/// PyTorch's form, in which r acts after the product. With h that of the frame before:
///
///     [r z n] = x weight_ih' + bias_ih        [r₋ z₋ n₋] = h weight_hh' + bias_hh
///     z = sigmoid(z + z₋)                     n = tanh(n + sigmoid(r + r₋) n₋)
///     h = (1 - z) n + z h
///
/// h is the output and the state.
template <std::size_t Width>
struct gru {
    static constexpr std::size_t output_width = Width;
    static constexpr needs backward_needs = needs::input;
    static constexpr bool reversible = true;

    static std::array<parameter, 4> parameters(layer_widths widths) {
        using detail::recurrent_parameter;
        const std::size_t cells = widths.output;
        return {recurrent_parameter("weight_ih", parameter_role::weight, {3 * cells, widths.input},
                                    cells),
                recurrent_parameter("weight_hh", parameter_role::weight, {3 * cells, cells}, cells),
                recurrent_parameter("bias_ih", parameter_role::bias, {1, 3 * cells}, cells),
                recurrent_parameter("bias_hh", parameter_role::bias, {1, 3 * cells}, cells)};
    }

    static sequence_needs over_time(layer_widths widths, layer_sizes /*sizes*/) {
        detail::carver<float> cut;
        [[maybe_unused]] const detail::gru_memory<float> all{cut, widths.output};
        return cut.needs({.state_width = widths.output,
                          .spare = detail::prepacked_size({3 * widths.output, widths.output}),
                          .widest = 3 * widths.output});
    }

    static void forward(const auto& pass, const auto& time) { detail::forward_gru(pass, time); }

    static auto cell(const auto& /*tensors*/) {
        namespace at = detail::cell_value;
        return expr::program(detail::gru_step(at::sum<0>, at::sum<1>, at::sum<2>, at::past_sum<0>,
                                              at::past_sum<1>, at::past_sum<2>, at::memory),
                             assign(at::next_memory, expr::result));
    }

    template <class T>
    static void backward(const auto& pass, const timeline<T>& time, const auto& take) {
        auto& kernels = detail::kernels_of(pass.backend);
        detail::carver<T> cut{pass.saved};
        const detail::gru_memory<T> all{cut, pass.output_gradient.columns()};
        detail::gru_through_time(pass, time, all);
        detail::take_product<T>(take, 0, all.gate_slopes, pass.input);
        detail::take_product<T>(take, 1, all.past_sum_slopes, all.past);
        detail::take_sums(kernels, take, 2, all.gates.shape(), all.gate_slopes);
        detail::take_sums(kernels, take, 3, all.gates.shape(), all.past_sum_slopes);
    }
};

template <std::size_t Width>
inline constexpr detail::cell_form detail::cell_form_of<gru<Width>>{
    .gates = 3, .cells = Width, .sums_apart = true};

} // namespace nnet
