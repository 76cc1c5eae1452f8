// nnet's side of the checks against other tools. It reads a job as JSON, runs one of its networks,
// writes that model into the current folder, and prints each head's outputs as JSON.
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <map>
#include <nnet/io/onnx.hpp>
#include <nnet/io/pytorch.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/layer/mish.hpp>
#include <nnet/sequences.hpp>
#include <random>
#include <string>
#include <vector>

#include "support/user_layers.hpp"

namespace {

using nnet::dynamic, nnet::reversed;
using json = nlohmann::json;

/// It has the name of one of nnet's, another formula, and every operation that mish lacks.
struct silu : nnet::activation<silu> {
    static constexpr auto formula(auto x) {
        const auto inside = (x > -0.5 && !(x >= 0.5)) || equal(nnet::expr::column, 2);
        return where(inside, sin(x) / (2 + cos(x)),
                     log1p(sqrt(abs(x))) - log(exp(-x) + min(x, 0) * x));
    }
};

constexpr nnet::affine<dynamic> affine;
constexpr nnet::linear<dynamic> linear;
constexpr nnet::embedding<dynamic, dynamic> embedding;
constexpr nnet::padded_splice<dynamic> taps;
constexpr nnet::gru<dynamic> gru;
constexpr nnet::lstm<dynamic> lstm;
constexpr nnet::lstm<dynamic, dynamic> projected;
using peeping = nnet::lstm<dynamic, 0, nnet::peepholes::yes>;
using relu_rnn = nnet::rnn<dynamic, nnet::relu>;
using plain_dropout = nnet::dropout<0.25, nnet::scaling::at_evaluation>;

using network =
    nnet::runtime<nnet::mean_over_time, nnet::max_over_time, nnet::first_frame, nnet::last_frame,
                  nnet::affine<dynamic>, nnet::linear<dynamic>, nnet::embedding<dynamic, dynamic>,
                  nnet::padded_splice<dynamic>, nnet::splice<dynamic>, nnet::gru<dynamic>,
                  reversed<nnet::gru<dynamic>>, nnet::lstm<dynamic>, reversed<nnet::lstm<dynamic>>,
                  nnet::lstm<dynamic, dynamic>, reversed<nnet::lstm<dynamic, dynamic>>, peeping,
                  relu_rnn, reversed<relu_rnn>, nnet::layer_norm, nnet::relu, nnet::gelu,
                  nnet::silu, nnet::leaky_relu<0.2>, plain_dropout, nnet::log_softmax, test::mish,
                  silu, nnet::sigmoid, nnet::rms_norm, nnet::prelu, nnet::elu, nnet::relu6,
                  nnet::hard_sigmoid, nnet::hard_swish, nnet::gelu_tanh, nnet::mish, nnet::tanh,
                  nnet::slice_columns<dynamic, dynamic>, test::swiglu<7>, test::glu_block<dynamic>,
                  test::centring>;
using parts = nnet::blueprint<network>;

parts convolution(const std::vector<int>& offsets, std::size_t width) {
    return parts{}.add(taps, {nnet::frame_offsets(offsets)}).add(affine, {width});
}

/// What a PyTorch model can have, with a head for each kind so that none hides another's fault.
parts modules() {
    return parts{2}
        .add(embedding, {11, 3})
        .add_split(
            {parts{}.add(affine, {6}).add(linear, {4}), parts{}.add(nnet::layer_norm{}),
             convolution({-2, 0, 2}, 6), convolution({-3, -2, -1, 0}, 5),
             convolution({-1, 0, 1, 2}, 5), parts{}.add(lstm, {6}).add(lstm, {6}),
             parts{}.add_bidirectional(lstm, {4}).add_bidirectional(lstm, {4}),
             parts{}.add_bidirectional(projected, {5, 3}).add_bidirectional(projected, {5, 3}),
             parts{}.add(gru, {6}).add(gru, {6}).add(gru, {6}),
             parts{}.add_bidirectional(gru, {4}).add_bidirectional(gru, {4}),
             parts{}.add_bidirectional(relu_rnn{}, {3}), parts{}.add(gru, {2}),
             parts{}.add(lstm, {2})});
}

parts sequential() {
    return parts{3}
        .add(convolution({-1, 0, 1}, 4))
        .add(nnet::relu{})
        .add(convolution({0}, 4))
        .add(nnet::layer_norm{})
        .add(affine, {2});
}

/// A head for each layer that has a PyTorch module of its own.
parts row_layers() {
    const auto each = [](const auto&... layer) { return std::vector{parts{}.add(layer)...}; };
    return parts{5}.add_split(each(nnet::rms_norm{}, nnet::prelu{}, nnet::elu{{}, 0.5F},
                                   nnet::relu6{}, nnet::hard_sigmoid{}, nnet::hard_swish{},
                                   nnet::gelu_tanh{}, nnet::mish{}));
}

/// Gated blocks with summed skips. Nothing reads the last block's residual output.
parts wavenet() {
    parts all = parts{3}.remember("x").add(linear, {5}).remember("skips").recall("x");
    for (const int dilation : {1, 2, 4}) {
        all.add(convolution({-dilation, 0}, 8))
            .add_parallel_product({parts{4}.add(nnet::tanh{}), parts{4}.add(nnet::sigmoid{})})
            .remember("gate")
            .add_sum({parts{}.recall("skips"), parts{}.add(affine, {5})})
            .remember("skips")
            .recall("gate")
            .add_sum({parts{}.recall("x"), parts{}.add(affine, {3})})
            .remember("x");
    }
    return all.recall("skips")
        .add(nnet::relu{})
        .add(nnet::slice_columns<dynamic, dynamic>{}, {1, 3});
}

/// Layers of a user's own, which only their formulas describe.
parts formulas() {
    return parts{5}.add_split({parts{}.add(test::swiglu<7>{}).add(test::centring{}),
                               parts{}.add(test::glu_block<dynamic>{.epsilon = 0.5F}, {4}),
                               parts{}.add(silu{})});
}

parts tied() {
    return parts{1}
        .add_shared(0, parts{}.add(embedding, {11, 3}))
        .add_shared(0, parts{}.add(linear, {11}));
}

parts causal() {
    return parts{3}.add_split(
        {convolution({-4, -2, 0}, 2),
         parts{}.add(nnet::splice<dynamic>{}, {nnet::frame_offsets({-3, -1})}),
         parts{}.add(gru, {4}).add(lstm, {3}), parts{}.add(peeping{}, {4}),
         parts{}.add(peeping{.cell_clip = 0.1F}, {4}), parts{}.add(projected, {5, 2}),
         parts{}.add(relu_rnn{}, {3})});
}

parts pooled() {
    const auto head = [](auto pooling) { return parts{}.add(pooling).add(affine, {2}); };
    return parts{3}
        .add(affine, {4})
        .add_split({parts{}.add(gru, {2}), head(nnet::mean_over_time{}),
                    head(nnet::max_over_time{}), head(nnet::first_frame{}),
                    parts{}.add(nnet::last_frame{})});
}

parts branches() {
    const parts twice = parts{}.add_shared(0, parts{}.add(affine, {13}));
    return parts{6}
        .add_parallel({parts{2}, parts{1}.add(embedding, {11, 4}), parts{1},
                       parts{2}.add(embedding, {11, 3})})
        .add(twice)
        .add_residual(parts{}.add(nnet::gelu{}).add(twice))
        .add_average({parts{}.add(nnet::silu{}), parts{}.add(nnet::leaky_relu<0.2>{}), parts{}})
        .add_split({parts{}.add(nnet::layer_norm{.epsilon = 0.1F}).add(plain_dropout{}),
                    parts{}.add(nnet::log_softmax{}), parts{}.add(test::mish{}),
                    parts{}.add(silu{}), parts{}.add_average({parts{}.add(nnet::relu{})})});
}

/// A head for each formula that a runtime's own operator would compute less exactly.
parts far_out() {
    return parts{6}.add_split({parts{}.add(nnet::layer_norm{}), parts{}.add(nnet::log_softmax{}),
                               parts{}.add(nnet::sigmoid{}), parts{}.add(nnet::silu{}),
                               parts{}.add(nnet::gelu{}), parts{}.add(test::mish{})});
}

std::vector<nnet::pytorch::submodule> modules_in(const json& job) {
    std::vector<nnet::pytorch::submodule> all;
    for (const json& entry : job.at("modules"))
        all.emplace_back(entry.at(0), entry.at(1), entry.at(2).get<nnet::pytorch::bias>());
    return all;
}

json outputs(const nnet::model<network>& model, const json& job) {
    const std::size_t rows = job.at("rows");
    const auto tokens = job.value("tokens", std::vector<std::int32_t>{});
    const auto reals = job.value("input", std::vector<float>{});
    const auto lengths = job.value("lengths", std::vector<std::size_t>{});
    nnet::workspace work{model, nnet::max_rows{rows}};
    json heads = json::array();
    for (const auto head : model.forward(
             {nnet::matrix_view{tokens.data(), rows, model.token_count()},
              nnet::matrix_view{reals.data(), rows, model.input_width() - model.token_count()}},
             work, {.streams = job.at("streams"), .lengths = lengths})) {
        const nnet::matrix<float> dense{head};
        heads.push_back(std::vector(dense.flat().begin(), dense.flat().end()));
    }
    return heads;
}

} // namespace

int main() try {
    const std::map<std::string, parts (*)()> networks{
        {"modules", modules},       {"sequential", sequential}, {"tied", tied},
        {"causal", causal},         {"branches", branches},     {"far_out", far_out},
        {"row_layers", row_layers}, {"wavenet", wavenet},       {"formulas", formulas},
        {"pooled", pooled}};
    const json job = json::parse(std::cin);
    nnet::model<network> model{nnet::seed{1}, networks.at(job.at("network"))()};
    std::vector<float> values(model.parameter_count());
    std::mt19937 random{1};
    for (float& value : values) value = std::uniform_real_distribution{-0.5F, 0.5F}(random);
    model.parameters().set_flat(values);

    if (job.contains("load"))
        nnet::pytorch::load(model, job.at("load").get<std::string>(),
                            {modules_in(job), job.value("ignored", std::vector<std::string>{})});
    if (job.contains("modules"))
        nnet::pytorch::save(model, "state_dict.safetensors", {modules_in(job)});
    nnet::save(model, "model.safetensors");
    nnet::onnx::save(model, "model.onnx", {job.value("sequences", nnet::onnx::sequences::whole)});
    std::cout << outputs(model, job) << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
