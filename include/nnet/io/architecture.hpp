// All that a file says about a model besides its tensors, and its form in JSON.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/random.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail {

using setting_values = std::map<std::string, float>;

struct layer_record {
    std::string name;
    std::size_t output = 0;
    setting_values settings;
    training_options training = {};
};

struct architecture {
    std::size_t input = 0;
    std::vector<layer_record> layers;
    nnet::seed seed = {};
};

/// Real numbers are strings in the JSON: exact, as short as they were typed, able to be infinite,
/// and out of reach of the C locale, which the JSON parser consults.
inline std::string real_text(float value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

inline float parse_real(const json_view& field) {
    const std::string& digits = field.string();
    const char* const end = digits.data() + digits.size();
    float value = 0;
    const auto [stop, fault] = std::from_chars(digits.data(), end, value);
    if (stop != end || fault != std::errc{})
        fail<file_error>(field.place(), ": expected a number, found \"", printable(digits), '"');
    return value;
}

inline json layer_json(const layer_record& layer) {
    json entry{{"name", layer.name}, {"output", layer.output}};
    for (const auto& [name, value] : layer.settings) entry["settings"][name] = real_text(value);
    if (layer.training != training_options{})
        entry["training"] = {{"rate_factor", real_text(layer.training.rate_factor)},
                             {"bias_rate_factor", real_text(layer.training.bias_rate_factor)},
                             {"max_norm", real_text(layer.training.max_norm)},
                             {"frozen", layer.training.frozen}};
    return entry;
}

inline layer_record parse_layer(const json_view& entry) {
    layer_record layer{entry["name"].string(), entry["output"].count(), {}};
    if (entry.object().contains("settings"))
        for (const json_view settings = entry["settings"];
             const auto& [name, value] : settings.object())
            layer.settings[name] = parse_real(settings[name]);
    if (entry.object().contains("training")) {
        const json_view training = entry["training"];
        layer.training = {parse_real(training["rate_factor"]),
                          parse_real(training["bias_rate_factor"]),
                          parse_real(training["max_norm"]), training["frozen"].boolean()};
    }
    return layer;
}

inline std::string architecture_json(const architecture& network) {
    json layers = json::array();
    for (const layer_record& layer : network.layers) layers.push_back(layer_json(layer));
    return json{{"input", network.input}, {"layers", layers}, {"seed", network.seed.value}}.dump();
}

inline architecture parse_architecture(std::string_view source) {
    const json parsed = parse_json(source, "the architecture");
    const json_view root{parsed, "the architecture"};
    architecture network{root["input"].count(), {}, {root["seed"].count()}};
    for (const json_view layers = root["layers"]; const json& entry : layers.array())
        network.layers.push_back(
            parse_layer({entry, text("the architecture's layer ", network.layers.size())}));
    return network;
}

/// "input 784, affine 10, softmax 10", for messages.
inline std::string outline(const architecture& network) {
    const auto width = [](std::size_t value) { return value == dynamic ? "dynamic" : text(value); };
    std::string line = text("input ", width(network.input));
    for (const layer_record& layer : network.layers)
        line += text(", ", layer.name, ' ', width(layer.output));
    return printable(line, 4000);
}

/// Throws, and shows both, unless they have the same kinds of layers in the same order.
inline void check_same_layers(const architecture& wanted, const architecture& found) {
    const auto name = [](const architecture& network, std::size_t layer) {
        return layer < network.layers.size() ? printable(network.layers[layer].name) : "nothing";
    };
    std::size_t layer = 0;
    while (layer < wanted.layers.size() && layer < found.layers.size() &&
           wanted.layers[layer].name == found.layers[layer].name)
        ++layer;
    if (layer < wanted.layers.size() || layer < found.layers.size())
        fail<file_error>("holds another architecture: at layer ", layer, " the network has ",
                         name(wanted, layer), ", the file has ", name(found, layer),
                         "\n  network: ", outline(wanted), "\n  file:    ", outline(found));
}

} // namespace nnet::detail
