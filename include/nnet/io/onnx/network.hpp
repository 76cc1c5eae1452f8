// The kinds of layer that an ONNX file may become.
#pragma once

#include <boost/mp11/list.hpp>

#include "nnet/images.hpp"
#include "nnet/layer/mish.hpp"
#include "nnet/math.hpp"
#include "nnet/sequences.hpp"
#include "nnet/transformers.hpp"

namespace nnet::detail {

template <class... Layers>
using both_ways = runtime<Layers..., reversed<Layers>...>;

template <class... Norms>
using with_and_without_weights = runtime<Norms..., without_weights<Norms>...>;

} // namespace nnet::detail

namespace nnet::onnx {

// clang-format off
using network = boost::mp11::mp_append<
    runtime<affine<dynamic>, linear<dynamic>, block_affine<dynamic, dynamic>, embedding<dynamic, dynamic>,
            free_parameter<dynamic>, gain, shift, batch_norm, prelu, scalar_prelu, softmax, log_softmax>,
    detail::with_and_without_weights<layer_norm, rms_norm, group_norm<dynamic>, instance_norm>,
    runtime<identity, relu, relu6, leaky_relu<>, elu, sigmoid, tanh, hard_sigmoid, hard_swish, silu, mish, gelu, gelu_tanh>,
    runtime<math::exp, math::log, math::sqrt, math::abs, math::square, math::reciprocal, math::sin, math::cos,
            math::erf, math::softplus, math::sign, math::floor, math::times<>, math::plus<>, math::power<>,
            math::at_least<>, math::at_most<>, math::greater<>, math::less<>, math::equal<>>,
    runtime<slice_columns<dynamic, dynamic>, as_strided<dynamic>, take<dynamic>, choose, argmax<dynamic>,
            sum_group<dynamic>, maxout<dynamic>, batched_product<dynamic>>,
    runtime<conv1d<dynamic, dynamic>, conv2d<dynamic, dynamic>, transposed_conv1d<dynamic, dynamic>,
            transposed_conv2d<dynamic, dynamic>, max_pool<dynamic>, average_pool<dynamic>, global_average_pool,
            global_max_pool, detail::any_resizing<false>, detail::any_resizing<true>, flatten,
            unflatten<dynamic, dynamic>, reshape<dynamic>, crop<dynamic>, pad<dynamic>>,
    detail::both_ways<lstm<dynamic>, lstm<dynamic, 0, peepholes::yes>, gru<dynamic>, rnn<dynamic>,
                      rnn<dynamic, relu>, rnn<dynamic, sigmoid>>,
    runtime<attention<dynamic>, learnt_positions<dynamic>, sinusoidal_positions<dynamic>, padded_splice<dynamic>,
            mean_over_time, sum_over_time, max_over_time, first_frame, last_frame>>;
// clang-format on

} // namespace nnet::onnx
