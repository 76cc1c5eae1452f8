// Runs one stage of a plan, forward or backward. These are compiled once for each kind of stage,
// however often it occurs.
//
// Backward hands parameter gradients to a sink, which has:
//   trains(layer)              whether it wants that layer's at all;
//   take(slot, compute)        calls `compute(epilogue)`, with the program that uses the gradient;
//   take_layer(layer, add)     calls `add(views)`, which adds the layer's gradients to the views.
#pragma once

#include <cstddef>
#include <tuple>

#include "nnet/backend/backend.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/chain.hpp"
#include "nnet/network/tensor_set.hpp"

namespace nnet::detail {

/// One batch, or one tile of it, on its way through a network.
template <class Backend>
struct frame {
    using scalar = typename Backend::scalar;

    const tensor_storage<Backend>* parameters;
    activations<Backend>* memory;
    matrix_view<const scalar> batch;
    random_key step_key = {};
    std::size_t first_row = 0;

    [[nodiscard]] auto& kernels() const { return kernels_of(memory->backend); }
    [[nodiscard]] shape shape_of(std::size_t index) const {
        return {batch.rows(), memory->layout->width(index)};
    }

    [[gnu::noinline, nodiscard]] matrix_view<scalar> value(std::size_t index) const {
        return memory->value(index, batch.rows());
    }
    [[gnu::noinline, nodiscard]] matrix_view<scalar> gradient(std::size_t index) const {
        return memory->gradient(index, batch.rows());
    }
    [[nodiscard]] matrix_view<scalar> saved(std::size_t layer) const {
        return memory->saved(layer, batch.rows());
    }
    [[nodiscard]] matrix_view<const scalar> input(std::size_t index) const {
        return index == 0 ? batch : value(index);
    }
    [[nodiscard]] detail::noise noise(std::size_t layer) const {
        return {{}, step_key[layer], first_row};
    }
};

template <class Layer>
inline constexpr bool has_bias = std::tuple_size_v<decltype(Layer::parameters({}))> == 2;

/// The epilogue of a product stage: the bias, then the chain.
template <bool Training, bool Bias, class Places, class Chain>
auto forward_epilogue(Places& places, std::size_t layer, [[maybe_unused]] const auto& tensors,
                      const Chain& chain) {
    const auto bias = [&] {
        if constexpr (Bias)
            return add_to(expr::result, per_column(tensors[1]));
        else
            return expr::program();
    }();
    return expr::program(bias, assign(places.value(layer + 1), expr::result),
                         forward_chain<Training>(places, layer + 1, chain));
}

template <bool Training, bool Bias, class Backend, class Chain>
[[gnu::noinline]] void forward_product(const frame<Backend>& here, std::size_t layer,
                                       const Chain& chain) {
    const auto tensors = here.parameters->of_layer(layer);
    here.kernels().multiply({here.input(layer)}, transposed(tensors[0]),
                            forward_epilogue<Training, Bias>(here, layer, tensors, chain));
}

template <bool Training, class Backend, class Chain>
[[gnu::noinline]] void forward_map(const frame<Backend>& here, std::size_t first,
                                   const Chain& chain) {
    here.kernels().map(here.shape_of(first),
                       expr::program(assign(expr::result, here.input(first)),
                                     forward_chain<Training>(here, first, chain)));
}

template <class Backend, class Layer>
[[gnu::noinline]] void forward_general(const frame<Backend>& here, std::size_t index,
                                       const Layer& layer, bool training) {
    layer.forward(forward_pass<Backend>{
        here.memory->backend, here.input(index), here.value(index + 1), here.saved(index),
        here.parameters->of_layer(index), here.noise(index), training});
}

/// The epilogue of the product that makes the input gradient of `layer`: the derivative of the
/// chain before it.
template <class Places, class Chain>
auto backward_epilogue(Places& places, std::size_t layer, std::size_t chain_begin,
                       const Chain& before) {
    return expr::program(assign(places.gradient(layer), expr::result),
                         backward_chain(places, chain_begin, before));
}

template <class Backend, class Chain>
[[gnu::noinline]] void backward_product(const frame<Backend>& here, std::size_t layer,
                                        std::size_t chain_begin, const Chain& before) {
    here.kernels().multiply({here.gradient(layer + 1)}, {here.parameters->of_layer(layer)[0]},
                            backward_epilogue(here, layer, chain_begin, before));
}

template <class Backend, class Sink>
[[gnu::noinline]] void product_gradients(const frame<Backend>& here, std::size_t layer,
                                         Sink& sink) {
    const auto slots = here.memory->layout->slots_of(layer);
    const auto dy = here.gradient(layer + 1);
    sink.take(slots[0], [&](const auto& epilogue) {
        here.kernels().multiply(transposed(dy), {here.input(layer)}, epilogue);
    });
    if (slots.size() == 1) return;
    sink.take(slots[1], [&](const auto& epilogue) {
        here.kernels().sum_columns(dy.shape(), as_tree(dy), epilogue);
    });
}

template <class Backend, class Chain>
[[gnu::noinline]] void backward_map(const frame<Backend>& here, std::size_t first, std::size_t end,
                                    const Chain& chain) {
    here.kernels().map(here.shape_of(first), expr::program(assign(expr::result, here.gradient(end)),
                                                           backward_chain(here, first, chain)));
}

template <class Backend, class Layer, class Sink>
[[gnu::noinline]] void backward_general(const frame<Backend>& here, std::size_t index,
                                        const Layer& layer, bool wants_input_gradient,
                                        [[maybe_unused]] Sink& sink) {
    using view = matrix_view<const typename Backend::scalar>;
    constexpr layer_traits traits = traits_of<Layer>();
    const backward_pass<Backend> pass{here.memory->backend,
                                      traits.needs_input ? here.input(index) : view{},
                                      traits.needs_output ? here.input(index + 1) : view{},
                                      here.saved(index),
                                      here.parameters->of_layer(index),
                                      here.noise(index),
                                      here.gradient(index + 1),
                                      here.gradient(index),
                                      {}};
    if (wants_input_gradient) layer.backward(pass);
    if constexpr (has_parameters<Layer>) {
        if (!sink.trains(index)) return;
        sink.take_layer(index, [&](const auto& gradients) {
            backward_pass<Backend> with_gradients = pass;
            with_gradients.gradients = gradients;
            layer.parameter_gradients(with_gradients);
        });
    }
}

} // namespace nnet::detail
