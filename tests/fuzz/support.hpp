// What the fuzz targets share: an input as a file, and a model that any file can fill.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "fuzz/outcome.hpp"
#include "nnet/images.hpp"
#include "nnet/io/kaldi/networks.hpp"
#include "nnet/io/kaldi/nnet2/networks.hpp"
#include "nnet/io/onnx.hpp"
#include "nnet/io/safetensors.hpp"
#include "nnet/transformers.hpp"

namespace fuzz {

using nnet::dynamic;

/// In the working folder, which is the run's own.
inline std::string as_file(const std::string& bytes) {
    std::ofstream{"input", std::ios::binary} << bytes;
    return "input";
}

/// A slash can then only be that of a closing token, so a name in the text leads to no other
/// folder.
inline bool stays_in_the_folder(std::string_view text) {
    for (std::size_t at = text.find('/'); at != std::string_view::npos; at = text.find('/', at + 1))
        if (at == 0 || text[at - 1] != '<') return false;
    return true;
}

template <class... Nnet2, class... Others>
auto joined(nnet::runtime<Nnet2...>, nnet::runtime<Others...>)
    -> nnet::runtime<Nnet2..., Others...>;

namespace layers {
using namespace nnet;
using namespace kaldi::nnet1;
using beyond_nnet2 =
    runtime<identity, leaky_relu<>, gelu, silu, layer_norm, block_softmax<dynamic>,
            class_softmax<dynamic>, embedding<dynamic, dynamic>, dropout<>,
            dropout<0.5, scaling::at_evaluation>, padded_splice<dynamic>, lstm<dynamic>,
            gru<dynamic>, rnn<dynamic>, projected_lstm<dynamic, dynamic>,
            reversed<projected_lstm<dynamic, dynamic>>, length_norm, parametric_relu,
            average_pooling<dynamic, dynamic, dynamic>, frame_pooling<dynamic>, kl_hmm<dynamic>,
            sentence_mean, basis_mixture<dynamic>, conv2d<dynamic, dynamic>,
            transposed_conv2d<dynamic, dynamic>, max_pool<dynamic>, average_pool<dynamic>,
            resize<dynamic, dynamic, interpolation::bilinear>, flatten, unflatten<dynamic, dynamic>,
            batch_norm, group_norm<dynamic>, attention<dynamic>, learnt_positions<dynamic>,
            sinusoidal_positions<dynamic>>;
} // namespace layers

using any_model =
    nnet::model<decltype(joined(nnet::kaldi::nnet2::network{}, layers::beyond_nnet2{})),
                nnet::reference>;

/// What has loaded must also run, export and save. A workspace grows with the widths, which cost a
/// file nothing, so only a small model is run.
inline void use(const std::optional<any_model>& model) {
    if (!model) return;
    std::stringstream saved;
    nnet::save(*model, saved);
    require(nnet::load<any_model>(saved).parameters().flat() == model->parameters().flat(),
            "a saved model loads");

    const auto is_small = [](const nnet::layer_info& layer) {
        return std::ranges::all_of(layer.sizes, [](std::size_t size) { return size < 100; }) &&
               std::max(layer.widths.input, layer.widths.output) < 100 &&
               std::max(layer.input_image.pixels(), layer.output_image.pixels()) < 100;
    };
    if (model->layers().size() > 100 || !std::ranges::all_of(model->layers(), is_small)) return;
    const auto has_one_position = [](const nnet::layer_info& layer) {
        return layer.name == "learnt_positions" && layer.sizes[0] == 1;
    };
    if (std::ranges::any_of(model->layers(), has_one_position)) return;
    const nnet::matrix<std::int32_t> tokens(2, model->token_count());
    const nnet::matrix<double> reals(2, model->input_width() - model->token_count(), 0.5);
    nnet::workspace work{*model, nnet::max_rows{2}};
    require(model->forward({tokens, reals}, work)[0].rows() == 2, "each row has an output");
    attempt<nnet::error>([&] {
        nnet::onnx::save(*model, saved);
        return true;
    });
}

} // namespace fuzz
