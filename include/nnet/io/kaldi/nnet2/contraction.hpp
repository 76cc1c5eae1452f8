// Turns a chain of layers into nnet2's components.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/io/kaldi/nnet2/expansion.hpp"
#include "nnet/io/lookup.hpp"

namespace nnet::kaldi::nnet2 {

/// How Kaldi is to go on training a network.
struct save_options {
    /// For a gradient that is summed over the frames. Each layer's `rate_factor` multiplies it.
    float learn_rate = 0.001F;
    /// `affine`, `affine_preconditioned` or `affine_online`, with the defaults of a config.
    kind affine = kind::affine_online;
    kaldi::format format = format::binary;
    kaldi::allow allow = {};
};

} // namespace nnet::kaldi::nnet2

namespace nnet::detail::net2 {

// clang-format off
inline constexpr auto kinds_of_layers = std::to_array<std::pair<std::string_view, kind>>({
    {"sigmoid", kind::sigmoid}, {"tanh", kind::tanh}, {"relu", kind::relu}, {"soft_hinge", kind::soft_hinge},
    {"softmax", kind::softmax}, {"log_softmax", kind::log_softmax}, {"normalise", kind::normalize},
    {"pnorm", kind::pnorm}, {"maxout", kind::maxout}, {"max_pooling", kind::maxpooling}, {"power", kind::power},
    {"scale", kind::scale}, {"sum_group", kind::sum_group}, {"copy_columns", kind::permute},
    {"linear", kind::fixed_linear}, {"rescale", kind::fixed_scale}, {"add_shift", kind::fixed_bias},
    {"splice", kind::splice}, {"dropout", kind::dropout}, {"scaled_dropout", kind::dropout},
    {"additive_noise", kind::additive_noise}, {"affine", kind::affine}, {"block_affine", kind::block_affine},
    {"convolutional", kind::convolutional},
});
// clang-format on

inline void set_fields(component& c, const part& layer) {
    const std::vector<std::size_t>& sizes = layer.sizes;
    switch (c.type) {
    case kind::pnorm:
    case kind::power: c.power = layer.settings[0]; break;
    case kind::scale:
    case kind::additive_noise: c.scale = layer.settings[0]; break;
    case kind::dropout:
        c.proportion = layer.settings[0];
        c.scale = layer.settings.size() > 1 ? layer.settings[1] : 0;
        break;
    case kind::maxpooling:
        check_equal(sizes[0], sizes[1], "as the step between pools");
        c.size = sizes[0];
        c.stride = sizes[2];
        break;
    case kind::sum_group:
        for (const std::size_t size : sizes) c.integers.push_back(ark::to_int32(size));
        break;
    case kind::permute:
        c.integers.assign(c.inputs, -1);
        for (std::int32_t target = 0; const std::size_t source : sizes)
            c.integers[source - 1] = target++;
        break;
    case kind::splice: c.integers = offsets_in(sizes); break;
    case kind::block_affine: c.blocks = sizes[1]; break;
    case kind::convolutional:
        c.size = sizes[1];
        c.step = sizes[2];
        c.stride = sizes[3];
        break;
    default: break;
    }
}

inline component component_for(const part& layer, const kaldi::nnet2::save_options& options) {
    const auto* const known =
        entry_with(kinds_of_layers, &std::pair<std::string_view, kind>::first, layer.name);
    if (known == nullptr) fail("nnet2 has no such component");
    component c{known->second, layer.widths.input, layer.widths.output};
    if (c.type == kind::affine)
        c.type = layer.training.frozen ? kind::fixed_affine : options.affine;
    if (c.trains())
        c.learn_rate = layer.training.frozen ? 0 : options.learn_rate * layer.training.rate_factor;
    if (c.type == kind::affine_preconditioned) c.alpha = 0.1F;
    if (c.type == kind::affine_online) c.max_change = 0.1F;
    set_fields(c, layer);
    store_tensors(layer, c);
    return c;
}

/// Returns whether the layer was the second half of a splicing component.
inline bool joins_splice(std::vector<component>& components, const part& layer) {
    if (layer.name != "first_max" && layer.name != "speaker_once") return false;
    if (components.empty() || components.back().type != kind::splice ||
        components.back().speaker > 0 || components.back().integers.size() != layer.sizes[0])
        fail("in nnet2 it must follow a splice of ", layer.sizes[0], " frames");
    component& c = components.back();
    c.outputs = layer.widths.output;
    if (layer.name == "first_max")
        c.type = kind::splice_max;
    else
        c.speaker = layer.sizes[1];
    return true;
}

inline description contraction(const parts& layers, const kaldi::nnet2::save_options& options) {
    if (options.affine < kind::affine || options.affine > kind::affine_online)
        fail("expected an affine kind that trains, found ", form_of(options.affine).name);
    description model;
    for (const part& layer : layers) {
        if (!layer.is_layer()) fail("nnet2 has no branches");
        within(layer.place, [&] {
            if (!layer.built_in) fail("nnet2 has no such component: the layer is not nnet's own");
            if (layer.name == "window" || joins_splice(model.components, layer)) return;
            model.components.push_back(component_for(layer, options));
            check_component(model.components.back());
        });
    }
    kaldi::nnet2::check(model);
    return model;
}

} // namespace nnet::detail::net2
