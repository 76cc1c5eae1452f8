// What the recurrent layers have in common: their memory, their products and their walk over time.
// `reversed` turns that walk round.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/cell_values.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/timeline.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail {

/// A recurrent layer whose first three parameters are the input's weights, the state's weights and
/// a bias, and which uses its weights in products alone. Its `cell(parameters)` is one step as a
/// program of `cell_value`s, which leaves the output in `expr::result`.
struct cell_form {
    std::size_t gates = 0; ///< 0 for any other layer.
    std::size_t cells = 0;
    bool has_memory = false; ///< The state is the output, and then a value for each cell.
    bool sums_apart = false; ///< The state's sums stay apart, with parameter 3 as their bias.
    bool projects = false;   ///< Parameter 3 maps the cells to the output.
};

/// It is not inherited, since a derived layer may compute something else.
template <class Layer>
inline constexpr cell_form cell_form_of{};

template <class Layer>
    requires(cell_form_of<Layer>.gates > 0)
inline constexpr bool takes_pixels<Layer> = true;

/// Cuts matrices out of a pass's `saved`, one after another. Those that there is no room for are
/// empty, which is how inference does without what only backward needs.
template <class T>
class carver {
public:
    /// Only counts the columns.
    carver() = default;

    explicit carver(matrix_view<T> saved) : saved_{saved} {}

    /// Rows start on a cache line, and are never a multiple of 1 KiB apart.
    matrix_view<T> operator()(std::size_t width) {
        if (width == 0) return {};
        const std::size_t stride = round_up(width, 16) + (round_up(width, 16) % 256 == 0 ? 16 : 0);
        const std::size_t first = std::exchange(used_, used_ + stride);
        if (used_ > saved_.columns()) return {};
        return {saved_.data() + first * saved_.rows(), saved_.rows(), width, stride};
    }

    /// Marks the end of what inference needs.
    void end_inference() { inference_ = used_; }

    /// Completes the needs of a recurrent layer.
    [[nodiscard]] sequence_needs needs(sequence_needs others) const {
        others.inference_width = inference_;
        others.training_width = used_;
        others.settable = true;
        return others;
    }

private:
    matrix_view<T> saved_;
    std::size_t used_ = 0;
    std::size_t inference_ = 0;
};

/// Block `index` of `width` columns. An empty view stays so.
template <class T>
matrix_view<T> block_of(matrix_view<T> all, std::size_t index, std::size_t width) {
    return column_block{index, index * width, width}(all);
}

/// A value that each step hands to the next. Training leaves in `past` what every step was handed;
/// inference updates it in place.
template <class T>
class handed_on {
public:
    handed_on(auto& kernels, const timeline<T>& time, bool training, matrix_view<T> past,
              matrix_view<T> state)
        : time_{&time}, training_{training}, past_{past}, state_{state} {
        if (state.data() == nullptr)
            kernels.map(before(0).shape(), assign(before(0), expr::zero));
        else if (training)
            kernels.map(state.shape(), assign(before(0), state));
    }

    [[nodiscard]] matrix_view<T> before(std::size_t step) const {
        if (training_) return time_->at(past_, step);
        return state_.data() == nullptr ? time_->at(past_, 0) : state_;
    }

    /// The statement that hands `value` on. Padding hands on what it was handed.
    [[nodiscard]] auto set(std::size_t step, const auto& value) const {
        return assign(step + 1 < time_->frames ? before(step + 1) : state_,
                      where(time_->live(step), value, before(step)));
    }

    /// Also makes it the step's output.
    [[nodiscard]] auto give(std::size_t step, const auto& value, matrix_view<T> output) const {
        return expr::program(
            assign(time_->at(output, step), where(time_->live(step), value, expr::zero)),
            set(step, value));
    }

private:
    const timeline<T>* time_;
    bool training_;
    matrix_view<T> past_;
    matrix_view<T> state_;
};

/// The room that `prepack_weights` needs for a matrix, whichever way round it is used.
constexpr std::size_t prepacked_size(shape weights) {
    return round_up(weights.rows, 16) * round_up(weights.columns, 16);
}

/// The right side of a product that every frame repeats. It takes its room from `spare`.
template <class T>
factor<T> prepack_weights(auto& kernels, const timeline<T>& time, factor<T> weights, T*& spare) {
    T* const room = std::exchange(spare, spare + prepacked_size(weights.view.shape()));
    return time.frames > 2 ? kernels.prepack(weights, room) : weights;
}

/// sums = x W' + b.
template <class T>
void affine_sums(auto& kernels, matrix_view<const T> x, factor<T> weights,
                 matrix_view<const T> bias, matrix_view<T> sums) {
    // The weights of a single input lie as one row too, which spares a product its transposing.
    if (weights.transposed && weights.prepacked == nullptr && weights.view.stride() == 1)
        weights = {{weights.view.data(), 1, weights.columns()}};
    kernels.multiply(
        {x}, weights,
        expr::program(add_to(expr::result, per_column(bias)), assign(sums, expr::result)));
}

/// Backward through time. `slopes` becomes the derivative by each frame's output, with what later
/// steps add through `sum_slopes` and `weights`. `cell(step)` makes that step's `sum_slopes`.
template <class T>
void walk_back(auto& kernels, const timeline<T>& time, matrix_view<const T> output_gradient,
               matrix_view<T> slopes, matrix_view<T> sum_slopes, factor<T> weights,
               const auto& cell) {
    kernels.map(slopes.shape(), assign(slopes, where(time.live(), output_gradient, expr::zero)));
    for (std::size_t step = time.frames; step-- > 0;) {
        cell(step);
        if (step > 0)
            kernels.multiply({time.at(sum_slopes, step)}, weights,
                             add_to(time.at(slopes, step - 1), expr::result));
    }
}

/// The input is the same for every step, so its gradient is one product with the first parameter.
template <class Backend, class T>
void pass_down(const backward_pass<Backend>& pass, matrix_view<T> sum_slopes) {
    if (pass.input_gradient.data() != nullptr)
        kernels_of(pass.backend)
            .multiply({sum_slopes}, {pass.parameters[0]},
                      assign(pass.input_gradient, expr::result));
}

template <class T>
void take_product(const auto& take, std::size_t index, matrix_view<T> slopes,
                  matrix_view<const T> x) {
    take.product(index, transposed(slopes), factor<T>{x});
}

void take_sums(auto& kernels, const auto& take, std::size_t index, shape size, const auto& terms) {
    take(index, [&](const auto& epilogue) { kernels.sum_columns(size, as_tree(terms), epilogue); });
}

/// All of a recurrent layer's parameters start uniform in +-1 / sqrt(cells), as in PyTorch.
inline parameter recurrent_parameter(std::string_view name, parameter_role role, shape size,
                                     std::size_t cells) {
    return {name, role, size, {.spread = 1 / std::sqrt(static_cast<float>(cells))}};
}

/// A limit of 0 is none.
auto clipped(const auto& value, float limit) {
    const double bound = limit > 0 ? limit : infinite<double>();
    return clamp(value, -bound, bound);
}

inline void check_clip(std::string_view name, float limit) {
    if (is_nan(limit) || limit < 0) fail("expected a ", name, " of 0 or more, found ", limit);
}

/// Storage for a layer's name that is made of two others.
template <const std::string_view& First, const std::string_view& Second>
struct joined_name {
    static constexpr auto letters = [] {
        std::array<char, First.size() + Second.size()> all{};
        std::copy(Second.begin(), Second.end(), std::copy(First.begin(), First.end(), all.begin()));
        return all;
    }();
    static constexpr std::string_view value{letters.data(), letters.size()};
};

template <class Layer>
inline constexpr std::string_view name_constant = name_of<Layer>();

inline constexpr std::string_view reversed_prefix = "reversed_";

} // namespace nnet::detail

namespace nnet {

/// A recurrent layer that runs from the end of each stream to its start. It carries no state.
template <class Layer>
struct reversed : Layer {
    static_assert(
        requires { requires Layer::reversible; },
        "nnet: only an lstm, a gru or an rnn can be reversed or bidirectional");

    static constexpr bool reversible = false;
    static constexpr std::string_view name =
        detail::joined_name<detail::reversed_prefix, detail::name_constant<Layer>>::value;

    static sequence_needs over_time(layer_widths widths, layer_sizes given) {
        sequence_needs mine = Layer::over_time(widths, given);
        mine.state_width = 0;
        mine.settable = false;
        mine.looks_ahead = true;
        return mine;
    }

    void forward(const auto& pass, auto time) const {
        time.reversed = true;
        Layer::forward(pass, time);
    }

    void backward(const auto& pass, auto time, const auto& take) const {
        time.reversed = true;
        Layer::backward(pass, time, take);
    }
};

template <class Layer>
inline constexpr detail::cell_form detail::cell_form_of<reversed<Layer>> = cell_form_of<Layer>;

} // namespace nnet
