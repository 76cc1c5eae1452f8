// The arithmetic of an LSTM, forward and backward. It is compiled once for all widths.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/recurrence.hpp"
#include "nnet/layer/timeline.hpp"

namespace nnet::detail {

/// The four blocks of a step's gates, or of their derivatives.
template <class T>
struct lstm_gates {
    matrix_view<T> i, f, g, o;

    lstm_gates(matrix_view<T> all, std::size_t cells)
        : i{block_of(all, 0, cells)}, f{block_of(all, 1, cells)}, g{block_of(all, 2, cells)},
          o{block_of(all, 3, cells)} {}
};

template <bool Projects, bool Peeps>
struct lstm_cell {
    /// The parameters: weight_ih, weight_hh, bias, the projection if any, and the peepholes.
    static constexpr std::size_t projection = 3;
    static constexpr std::size_t first_peephole = Projects ? 4 : 3;

    std::size_t cells;
    std::size_t width;
    float cell_clip = 0;
    float derivative_clip = 0;
    float cell_derivative_clip = 0;

    template <class T>
    struct memory {
        matrix_view<T> gates, past_h, past_c, m;
        matrix_view<T> c, tanh_c, gate_slopes, h_slopes;
        matrix_view<T> m_slope, c_slope; ///< Of one step.
    };

    template <class T>
    memory<T> carve(carver<T>& cut) const {
        memory<T> all;
        all.gates = cut(4 * cells);
        all.past_h = cut(width);
        all.past_c = cut(cells);
        all.m = cut(Projects ? cells : 0);
        cut.end_inference();
        all.c = cut(Peeps ? cells : 0);
        all.tanh_c = cut(cells);
        all.gate_slopes = cut(4 * cells);
        all.h_slopes = cut(width);
        all.m_slope = cut(Projects ? cells : 0);
        all.c_slope = cut(cells);
        return all;
    }

    [[nodiscard]] sequence_needs needs() const {
        carver<float> cut;
        carve(cut);
        return cut.needs({.state_width = width + cells,
                          .spare = prepacked_size({4 * cells, width}) +
                                   (Projects ? prepacked_size({width, cells}) : 0),
                          .widest = 4 * cells});
    }

    template <class Backend, class T>
    [[NNET_NOINLINE]] void forward(const forward_pass<Backend>& pass,
                                   const timeline<T>& time) const {
        auto& kernels = kernels_of(pass.backend);
        carver<T> cut{pass.saved};
        const memory<T> all = carve(cut);
        const handed_on<T> h{kernels, time, pass.training, all.past_h,
                             column_block{0, 0, width}(time.state)};
        const handed_on<T> c{kernels, time, pass.training, all.past_c,
                             column_block{1, width, cells}(time.state)};
        T* spare = time.spare;
        const auto recurrent =
            prepack_weights(kernels, time, transposed(pass.parameters[1]), spare);
        const auto projecting =
            Projects
                ? prepack_weights(kernels, time, transposed(pass.parameters[projection]), spare)
                : factor<T>{};

        affine_sums(kernels, pass.input, transposed(pass.parameters[0]), pass.parameters[2],
                    all.gates);
        for (std::size_t step = 0; step < time.frames; ++step) {
            kernels.multiply({h.before(step)}, recurrent,
                             add_to(time.at(all.gates, step), expr::result));
            const auto gates = forward_gates(pass.parameters, time, all, c, step);
            if constexpr (Projects) {
                const auto m = time.at(all.m, step);
                kernels.map(m.shape(),
                            expr::program(gates, assign(m, where(time.live(step), expr::result,
                                                                 expr::zero))));
                kernels.multiply({m}, projecting, h.give(step, expr::result, pass.output));
            } else {
                kernels.map({time.streams, cells},
                            expr::program(gates, h.give(step, expr::result, pass.output)));
            }
        }
    }

    template <class Backend, class T, class Take>
    [[NNET_NOINLINE]] void backward(const backward_pass<Backend>& pass, const timeline<T>& time,
                                    const Take& take) const {
        auto& kernels = kernels_of(pass.backend);
        carver<T> cut{pass.saved};
        const memory<T> all = carve(cut);
        through_time(pass, time, all);
        take_product<T>(take, 0, all.gate_slopes, pass.input);
        take_product<T>(take, 1, all.gate_slopes, all.past_h);
        take_sums(kernels, take, 2, all.gate_slopes.shape(), all.gate_slopes);
        if constexpr (Projects) take_product<T>(take, projection, all.h_slopes, all.m);
        if constexpr (Peeps) {
            const lstm_gates<T> d{all.gate_slopes, cells};
            take_sums(kernels, take, first_peephole, all.c.shape(), d.i * all.past_c);
            take_sums(kernels, take, first_peephole + 1, all.c.shape(), d.f * all.past_c);
            take_sums(kernels, take, first_peephole + 2, all.c.shape(), d.o * all.c);
        }
    }

    /// Turns the four sums into gates, in place, and leaves o tanh(c) in `expr::result`. `keep_c`
    /// finds the new c there.
    auto one_step(const auto& parameters, auto i, auto f, auto g, auto o, auto past,
                  const auto& keep_c, auto tanh_c) const {
        using expr::assign;
        constexpr auto c = expr::result;
        constexpr auto gate = expr::variable<1>;
        constexpr auto other = expr::variable<2>;
        // clang-format off
        return expr::program(
            assign(gate, expr::sigmoid(peeping(i, parameters, 0, past))), assign(i, gate),
            assign(other, expr::tanh(g)),                                 assign(g, other),
            assign(c, gate * other),
            assign(gate, expr::sigmoid(peeping(f, parameters, 1, past))), assign(f, gate),
            assign(c, clipped(c + gate * past, cell_clip)),               keep_c,
            assign(gate, expr::sigmoid(peeping(o, parameters, 2, c))),    assign(o, gate),
            assign(other, expr::tanh(c)),                                 assign(tanh_c, other),
            assign(expr::result, gate * other));
        // clang-format on
    }

private:
    /// `sum`, and with peepholes also `value` times that of a gate: 0 is i, 1 is f and 2 is o.
    static auto peeping(const auto& sum, [[maybe_unused]] const auto& parameters,
                        [[maybe_unused]] std::size_t gate, [[maybe_unused]] const auto& value) {
        if constexpr (Peeps)
            return sum + per_column(parameters[first_peephole + gate]) * value;
        else
            return sum;
    }

    template <class T>
    auto forward_gates(const tensor_views<const T>& parameters, const timeline<T>& time,
                       const memory<T>& all, const handed_on<T>& cell, std::size_t step) const {
        const lstm_gates<T> a{time.at(all.gates, step), cells};
        const auto keep_c =
            expr::program(assign(time.at(all.c, step), expr::result), cell.set(step, expr::result));
        return one_step(parameters, a.i, a.f, a.g, a.o, cell.before(step), keep_c,
                        time.at(all.tanh_c, step));
    }

    template <class Backend, class T>
    [[NNET_NOINLINE]] void through_time(const backward_pass<Backend>& pass, const timeline<T>& time,
                                        const memory<T>& all) const {
        auto& kernels = kernels_of(pass.backend);
        T* spare = time.spare;
        const auto recurrent = prepack_weights<T>(kernels, time, {pass.parameters[1]}, spare);
        const auto projecting =
            Projects ? prepack_weights<T>(kernels, time, {pass.parameters[projection]}, spare)
                     : factor<T>{};
        const auto c_slope = time.at(all.c_slope, 0);
        kernels.map(c_slope.shape(), assign(c_slope, expr::zero));
        walk_back(kernels, time, pass.output_gradient, all.h_slopes, all.gate_slopes, recurrent,
                  [&](std::size_t step) {
                      const auto h_slope = time.at(all.h_slopes, step);
                      const auto m_slope = Projects ? time.at(all.m_slope, 0) : h_slope;
                      if constexpr (Projects)
                          kernels.multiply({h_slope}, projecting, assign(m_slope, expr::result));
                      kernels.map(m_slope.shape(),
                                  backward_gates(pass.parameters, time, all, m_slope, step));
                  });
        pass_down(pass, all.gate_slopes);
    }

    /// Makes a step's `gate_slopes`, and takes `c_slope` one step back. Clips mask no derivative.
    template <class T>
    auto backward_gates(const tensor_views<const T>& parameters, const timeline<T>& time,
                        const memory<T>& all, matrix_view<T> m_slope, std::size_t step) const {
        using expr::assign;
        using expr::one;
        constexpr auto dc = expr::variable<0>;
        constexpr auto gate = expr::variable<1>;
        constexpr auto other = expr::variable<2>;
        const lstm_gates<T> a{time.at(all.gates, step), cells};
        const lstm_gates<T> d{time.at(all.gate_slopes, step), cells};
        const auto h = time.at(all.tanh_c, step);
        const auto carried = time.at(all.c_slope, 0);
        const auto live = time.live(step);
        const auto limited = [this](const auto& value) { return clipped(value, derivative_clip); };
        return expr::program(
            assign(other, where(live, m_slope * a.o, expr::zero)),
            assign(gate, other * h * (one - a.o)), assign(d.o, limited(gate)),
            assign(dc, peeping(other * (one - h * h) + carried, parameters, 2, gate)),
            assign(dc, where(live, clipped(dc, cell_derivative_clip), expr::zero)),
            assign(d.g, limited(dc * a.i * (one - a.g * a.g))),
            assign(gate, limited(dc * a.g * a.i * (one - a.i))), assign(d.i, gate),
            assign(other, limited(dc * time.at(all.past_c, step) * a.f * (one - a.f))),
            assign(d.f, other),
            assign(carried, peeping(peeping(dc * a.f, parameters, 0, gate), parameters, 1, other)));
    }
};

} // namespace nnet::detail
