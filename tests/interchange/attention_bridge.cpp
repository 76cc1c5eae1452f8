// nnet's side of the checks of attention. It reads a list of layers as JSON, loads their weights,
// runs them forward and backward, and writes the results and the model into the current folder.
#include <cstddef>
#include <exception>
#include <iostream>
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
    runtime<attention<dynamic>, learnt_positions<dynamic>, sinusoidal_positions<dynamic>,
            slice_columns<dynamic, dynamic>, affine<dynamic>, layer_norm, relu>;
using parts = blueprint<network>;

widths widths_in(const json& layer) {
    if (layer.contains("heads"))
        return attention_widths(layer.at("heads"),
                                {layer.value("causal", false), layer.value("window", 0U),
                                 layer.value("key_value_heads", 0U), layer.value("head_width", 0U),
                                 layer.value("rotary", 0U), layer.value("bias", true), 0,
                                 layer.value("cross", false), layer.value("masked", false)});
    widths all;
    for (const std::size_t size : layer.value("widths", json::array()))
        all.values.emplace_back(size);
    return all;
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
    }
    return all;
}

// NOLINTNEXTLINE(misc-no-recursion): so do modules
std::vector<pytorch::submodule> modules_in(const json& list) {
    std::vector<pytorch::submodule> all;
    for (const json& entry : list) {
        const std::string name = entry.is_string() ? entry : entry.at("name");
        if (entry.contains("repeated"))
            all.push_back(
                pytorch::repeated(entry.at("repeated"), name, modules_in(entry.at("of"))));
        else if (entry.contains("of"))
            all.push_back(pytorch::projections(name, modules_in(entry.at("of"))));
        else
            all.push_back(entry.is_string() ? pytorch::submodule{name} : pytorch::transposed(name));
    }
    return all;
}

json run(const json& job) {
    const std::vector<float> input = job.at("input");
    const std::vector<float> slopes = job.at("slopes");
    const std::vector<std::size_t> lengths = job.at("lengths");
    const std::size_t width = job.at("width");
    model<network> subject{seed{1}, with_layers(parts{width}, job.at("layers"))};
    const std::vector<pytorch::submodule> modules = modules_in(job.at("modules"));
    pytorch::load(subject, "given.safetensors", {modules});
    pytorch::save(subject, "state_dict.safetensors", {modules});
    save(subject, "model.safetensors");
    onnx::save(subject, "ragged.onnx", {onnx::sequences::ragged});

    const auto values_of = [](matrix_view<const float> rows) {
        const matrix<float> dense{rows};
        return std::vector(dense.flat().begin(), dense.flat().end());
    };
    const matrix_view x{input.data(), input.size() / width, width};
    json found;
    const frozen_model frozen{load<model<network>>("model.safetensors")};
    workspace quick{frozen, max_rows{x.rows()}};
    found["frozen"] = values_of(frozen.forward(x, quick, {.lengths = lengths})[0]);
    tape record{subject, max_rows{x.rows()}};
    tensor_set gradient{subject};
    found["output"] = values_of(subject.forward(x, record, {.lengths = lengths})[0]);
    found["input_gradient"] = values_of(subject.backward(
        matrix_view{slopes.data(), x.rows(), slopes.size() / x.rows()}, record, gradient));
    subject.parameters().set_flat(gradient.flat());
    pytorch::save(subject, "gradient.safetensors", {modules});
    return found;
}

} // namespace

int main() try {
    std::cout << run(json::parse(std::cin)) << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
