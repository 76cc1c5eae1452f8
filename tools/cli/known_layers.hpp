// Every layer of the library, by name. A table, because a `runtime` of so many is slow to compile.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <nnet/encodings.hpp>
#include <nnet/images.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/kaldi/nnet2/networks.hpp>
#include <nnet/io/model_file.hpp>
#include <nnet/io/onnx/exporters.hpp>
#include <nnet/layer/mish.hpp>
#include <nnet/math.hpp>
#include <nnet/nnet.hpp>
#include <nnet/tables.hpp>
#include <nnet/transformers.hpp>
#include <string_view>
#include <vector>

namespace tools {

namespace detail = nnet::detail;

using plan_target = detail::op_target<detail::no_kernels, 1>;

struct known_layer {
    std::string_view name;
    detail::part_rule rule;
    detail::layer_declarer declare;
    detail::layer_lowering lower; ///< For its plan, without kernels.
    /// Checks the settings of layer `index`, and gives what exports a layer that has them.
    detail::ir::exporter (*restore)(const detail::architecture&, const detail::graph&,
                                    std::size_t index);
};

template <class Layer>
detail::ir::exporter restore(const detail::architecture& found, const detail::graph& network,
                             std::size_t index) {
    Layer layer;
    detail::restore_settings(layer, found, network, index);
    return detail::ir::exporter_for(layer);
}

template <class... Layers>
void add_layers(std::vector<known_layer>& all, nnet::runtime<Layers...> /*list*/) {
    all.insert(all.end(),
               {known_layer{detail::name_of<Layers>(), detail::rule_of<Layers>,
                            &detail::declare_layer<Layers>,
                            &detail::lower_layer<plan_target, Layers>, &restore<Layers>}...});
}

template <class... Layers>
using both_ways = nnet::runtime<Layers..., nnet::reversed<Layers>...>;

template <class... Norms>
using with_and_without_weights = nnet::runtime<Norms..., nnet::without_weights<Norms>...>;

/// Stands for a layer that a user wrote, of which a file has only the widths and the tensors.
struct own_layer {
    static constexpr std::size_t output_width = nnet::dynamic;
    static std::array<nnet::parameter, 0> parameters(nnet::layer_widths /*widths*/) { return {}; }
    // A plan shows these, and nothing calls them.
    static void forward(const auto& pass);
    static void backward(const auto& pass);
    static void parameter_gradients(const auto& pass);
};

/// The last is `own_layer`.
inline std::vector<known_layer> known_layers() {
    using namespace nnet;
    std::vector<known_layer> all;
    add_layers(all, kaldi::nnet1::network{});
    add_layers(all, kaldi::nnet2::network{});
    add_layers(all,
               both_ways<lstm<dynamic>, lstm<dynamic, dynamic>, lstm<dynamic, 0, peepholes::yes>,
                         gru<dynamic>, rnn<dynamic>, rnn<dynamic, relu>, rnn<dynamic, sigmoid>>{});
    add_layers(all,
               runtime<elu, relu6, hard_sigmoid, hard_swish, gelu_tanh, mish, prelu, rms_norm>{});
    add_layers(
        all,
        runtime<conv1d<dynamic, dynamic>, conv2d<dynamic, dynamic>,
                transposed_conv1d<dynamic, dynamic>, transposed_conv2d<dynamic, dynamic>,
                max_pool<dynamic>, average_pool<dynamic>, adaptive_average_pool<dynamic, dynamic>,
                global_average_pool, global_max_pool, detail::any_resizing<false>,
                detail::any_resizing<true>, flatten, unflatten<dynamic, dynamic>>{});
    add_layers(all, with_and_without_weights<batch_norm, group_norm<dynamic>, instance_norm>{});
    add_layers(all,
               runtime<without_weights<layer_norm>, without_weights<rms_norm>, scalar_prelu>{});
    add_layers(all, runtime<detail::any_hash_grid, frequency_encoding<dynamic>, sine<>,
                            free_parameter<dynamic>, standardise, unstandardise>{});
    add_layers(all,
               runtime<math::exp, math::log, math::sqrt, math::abs, math::square, math::reciprocal,
                       math::sin, math::cos, math::erf, math::softplus, math::sign, math::floor,
                       math::times<>, math::plus<>, math::power<>, math::at_least<>,
                       math::at_most<>, math::greater<>, math::less<>, math::equal<>>{});
    add_layers(all, runtime<gain, shift, choose, argmax<dynamic>, as_strided<dynamic>,
                            take<dynamic>, batched_product<dynamic>, reshape<dynamic>,
                            crop<dynamic>, pad<dynamic>, sum_over_time>{});
    add_layers(all, runtime<mean_over_time, max_over_time, first_frame, last_frame>{});
    add_layers(
        all,
        runtime<attention<dynamic>, learnt_positions<dynamic>, sinusoidal_positions<dynamic>>{});
    add_layers(
        all, runtime<identity, relu, leaky_relu<>, gelu, silu, log_softmax, class_softmax<dynamic>,
                     layer_norm, embedding<dynamic, dynamic>, dropout<0.5, scaling::at_evaluation>,
                     padded_splice<dynamic>, detail::slice<dynamic>, detail::concat_join,
                     detail::sum_join, detail::mean_join, detail::branch_sum,
                     detail::branch_product, slice_columns<dynamic, dynamic>, own_layer>{});
    return all;
}

inline const known_layer& layer_for(const detail::layer_record& record) {
    static const std::vector<known_layer> all = known_layers();
    if (!detail::may_be_built_in(record)) return all.back();
    return *std::ranges::find(all.begin(), all.end() - 1, record.name, &known_layer::name);
}

inline bool is_own(const detail::layer_record& record) {
    return layer_for(record).name == detail::name_of<own_layer>();
}

} // namespace tools
