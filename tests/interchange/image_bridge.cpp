// nnet's side of the checks of image layers. It reads a list of layers as JSON, loads their
// weights, runs them forward and backward, and writes the results and the model into the current
// folder.
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/images.hpp>
#include <nnet/io/onnx.hpp>
#include <nnet/io/pytorch.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/transformers.hpp>
#include <string>
#include <vector>

namespace {

using namespace nnet;
using json = nlohmann::json;

using network =
    runtime<conv2d<dynamic, dynamic>, conv1d<dynamic, dynamic>, transposed_conv2d<dynamic, dynamic>,
            transposed_conv1d<dynamic, dynamic>, max_pool<dynamic>, average_pool<dynamic>,
            adaptive_average_pool<dynamic, dynamic>, global_average_pool, global_max_pool,
            detail::any_resizing<false>, detail::any_resizing<true>, flatten,
            unflatten<dynamic, dynamic>, batch_norm, group_norm<dynamic>, instance_norm,
            without_weights<batch_norm>, without_weights<group_norm<dynamic>>,
            without_weights<instance_norm>, without_weights<layer_norm>, without_weights<rms_norm>,
            affine<dynamic>, prelu, scalar_prelu, nnet::sigmoid, attention<2>,
            learnt_positions<dynamic>, gru<dynamic>, reversed<gru<dynamic>>>;
using parts = blueprint<network>;

margin margin_in(const json& ends) {
    return ends == "same" ? margin{same} : margin{ends.at(0), ends.at(1)};
}

widths widths_in(const json& layer) {
    const auto pair = [&](const char* key) {
        return sides{layer.at(key).at(0), layer.at(key).at(1)};
    };
    if (!layer.contains("kernel")) {
        widths all;
        for (const std::size_t size : layer.value("widths", json::array()))
            all.values.emplace_back(size);
        return all;
    }
    const margins padding{margin_in(layer.at("padding").at(0)),
                          margin_in(layer.at("padding").at(1))};
    if (!layer.contains("channels"))
        return pool_widths(pair("kernel"), {pair("stride"), padding, layer.at("rounds_up"),
                                            layer.at("counts_padding")});
    return conv2d_widths(layer.at("channels"), pair("kernel"),
                         {pair("stride"), padding, pair("output_padding"), pair("dilation"),
                          layer.at("groups"), layer.at("bias")});
}

template <class... Layers>
void add_named(parts& all, const json& layer, runtime<Layers...> /*kinds*/) {
    const auto add = [&](auto kind) {
        if (detail::name_of<decltype(kind)>() == layer.at("name").get<std::string>())
            all.add(kind, widths_in(layer));
    };
    (add(Layers{}), ...);
}

// NOLINTNEXTLINE(misc-no-recursion): branches nest
parts with_layers(parts all, const json& layers) {
    for (const json& layer : layers) {
        parts::branches branches;
        for (const json& branch : layer.value("branches", json::array()))
            branches.push_back(with_layers({}, branch));
        if (branches.empty()) add_named(all, layer, network{});
        if (layer.at("name") == "concat") all.add_concat(branches);
        if (layer.at("name") == "sum") all.add_sum(branches);
        if (layer.at("name") == "product") all.add_product(branches);
    }
    return all;
}

std::vector<float> values_of(matrix_view<const float> rows) {
    const matrix<float> dense{rows};
    return {dense.flat().begin(), dense.flat().end()};
}

json run(const json& job) {
    const std::vector<std::size_t> shape = job.at("shape");
    model<network> subject{seed{1},
                           with_layers(parts{{shape[2], shape[3]}, shape[1]}, job.at("layers"))};
    pytorch::save_options names;
    for (const json& entry : job.at("modules"))
        names.modules.emplace_back(entry.at(0), entry.at(1).get<pytorch::weight_norm>());
    pytorch::load(subject, "given.safetensors", {names.modules});
    pytorch::save(subject, "state_dict.safetensors", names);
    save(subject, "model.safetensors");
    onnx::save(subject, "model.onnx");

    const auto x = image_rows(job.at("input").get<std::vector<float>>(),
                              {shape[2], shape[3], shape[1], channel_order::first});
    const std::vector<float> slopes = job.at("slopes");
    json found;
    const frozen_model frozen{load<model<network>>("model.safetensors")};
    workspace quick{frozen, max_rows{x.rows()}};
    found["frozen"] = values_of(frozen.forward(x, quick)[0]);
    tape record{subject, max_rows{x.rows()}};
    tensor_set gradient{subject};
    found["output"] = values_of(subject.forward(x, record)[0]);
    found["input_gradient"] = values_of(subject.backward(
        matrix_view{slopes.data(), x.rows(), slopes.size() / x.rows()}, record, gradient));
    updater{subject, sgd{.learn_rate = 1}}.apply(gradient);
    for (pytorch::submodule& each : names.modules) each.weight_norm = pytorch::weight_norm::no;
    pytorch::save(subject, "stepped.safetensors", names);
    return found;
}

} // namespace

int main() try {
    std::cout << run(json::parse(std::cin)) << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
