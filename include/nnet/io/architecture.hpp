// All that a file says about a model besides its tensors, and its form in JSON.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/core/random.hpp"
#include "nnet/io/decimals.hpp"
#include "nnet/io/dynamic_sizes.hpp"
#include "nnet/io/formula_record.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/lookup.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/subnormals.hpp"
#include "nnet/network/part_rules.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail {

using setting_values = std::map<std::string, float>;

struct layer_record {
    std::string name;
    layer_widths widths = {}; ///< A file holds the output's alone.
    std::vector<std::size_t> sizes = {};
    std::optional<std::size_t> shares =
        std::nullopt; ///< The earlier layer whose parameters it uses.
    setting_values settings = {};
    training_options training = {};
    /// Of dropout: the rate in the type of the network that was saved. Release 0.1 recorded none.
    std::optional<float> declared_rate = std::nullopt;
    bool built_in = false;       ///< Recorded only for `later_layer_names`.
    formula_record formula = {}; ///< Of a user's activation, or a layer with a `build`.
};

/// Layers that release 0.1 did not have. A file's layer of such a name is a user's own, unless the
/// file says that it is built in.
inline constexpr auto later_layer_names =
    std::to_array<std::string_view>({"adaptive_average_pool",
                                     "argmax",
                                     "as_strided",
                                     "attention",
                                     "average_pool",
                                     "batch_norm",
                                     "batched_product",
                                     "choose",
                                     "conv1d",
                                     "conv2d",
                                     "crop",
                                     "elu",
                                     "first_frame",
                                     "flatten",
                                     "free_parameter",
                                     "frequency_encoding",
                                     "gain",
                                     "gelu_tanh",
                                     "global_average_pool",
                                     "global_max_pool",
                                     "group_norm",
                                     "hard_sigmoid",
                                     "hard_swish",
                                     "hash_grid",
                                     "instance_norm",
                                     "last_frame",
                                     "learnt_positions",
                                     "math.abs",
                                     "math.at_least",
                                     "math.at_most",
                                     "math.cos",
                                     "math.equal",
                                     "math.erf",
                                     "math.exp",
                                     "math.floor",
                                     "math.greater",
                                     "math.less",
                                     "math.log",
                                     "math.plus",
                                     "math.power",
                                     "math.reciprocal",
                                     "math.sign",
                                     "math.sin",
                                     "math.softplus",
                                     "math.sqrt",
                                     "math.square",
                                     "math.times",
                                     "max_over_time",
                                     "max_pool",
                                     "mean_over_time",
                                     "mish",
                                     "pad",
                                     "prelu",
                                     "product",
                                     "relu6",
                                     "reshape",
                                     "resize",
                                     "rms_norm",
                                     "scalar_prelu",
                                     "shift",
                                     "sine",
                                     "sinusoidal_positions",
                                     "slice_columns",
                                     "standardise",
                                     "sum",
                                     "sum_over_time",
                                     "take",
                                     "transposed_conv1d",
                                     "transposed_conv2d",
                                     "unflatten",
                                     "unstandardise",
                                     "unweighted_batch_norm",
                                     "unweighted_group_norm",
                                     "unweighted_instance_norm",
                                     "unweighted_layer_norm",
                                     "unweighted_rms_norm",
                                     "upsample"});

inline bool is_later_name(std::string_view name) {
    return std::ranges::count(later_layer_names, name) > 0;
}

/// Whether a layer is nnet's own if nnet has one of its name.
inline bool may_be_built_in(const layer_record& layer) {
    return layer.built_in || (layer.formula.empty() && !is_later_name(layer.name));
}

struct architecture {
    std::size_t input = 0;
    std::vector<layer_record> layers;
    nnet::seed seed = {};
    lean_vector<part_kind> structure = {};    ///< As in `graph`.
    std::size_t draws = 0;                    ///< Those that the model has taken from its seed.
    lean_vector<value_name> value_names = {}; ///< As in `graph`.
    image_size image = {};                    ///< If the input is one, `input` is its channels.
};

/// The structure as text, which a chain of layers does without: "." is a layer, "{" and "}" enclose
/// heads, "(" opens the branches that a later layer joins, and ";" ends a head or a branch.
/// "=" is a `remember` and "@" a `recall`.
inline constexpr std::array<std::pair<part_kind, char>, 7> structure_signs{
    {{part_kind::layer, '.'},
     {part_kind::remember, '='},
     {part_kind::recall, '@'},
     {part_kind::fork, '('},
     {part_kind::split, '{'},
     {part_kind::branch_end, ';'},
     {part_kind::split_end, '}'}}};

inline std::string structure_text(std::span<const part_kind> structure) {
    std::string signs;
    for (const part_kind kind : structure)
        signs +=
            std::ranges::find(structure_signs, kind, &std::pair<part_kind, char>::first)->second;
    return signs;
}

inline lean_vector<part_kind> parse_structure(std::string_view signs, std::size_t layers) {
    lean_vector<part_kind> structure;
    for (const char sign : signs) {
        const auto* const found =
            entry_with(structure_signs, &std::pair<part_kind, char>::second, sign);
        if (found == nullptr)
            fail<file_error>("the architecture's structure has the unknown sign \"",
                             printable({&sign, 1}), '"');
        structure.push_back(found->first);
    }
    if (const auto count = std::ranges::count(structure, part_kind::layer);
        !std::cmp_equal(count, layers))
        fail<file_error>("the architecture has ", layers, " layers, but its structure has ", count);
    return structure;
}

/// Real numbers are strings in the JSON: exact, as short as they were typed, able to be infinite,
/// and out of reach of the C locale, which the JSON parser consults.
inline std::string real_text(float value) {
    const keep_subnormals exact;
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

inline float parse_real(const json_view& field) {
    const keep_subnormals exact;
    const std::string& digits = field.string();
    const char* const end = digits.data() + digits.size();
    float value = 0;
    const auto [stop, fault] = read_number(digits, value);
    if (stop != end || fault != std::errc{})
        fail<file_error>(field.place(), ": expected a number, found \"", printable(digits), '"');
    return value;
}

inline json step_json(const formula_step& step) {
    json entry{{"op", step.operation}};
    if (!step.arguments.empty()) entry["of"] = step.arguments;
    if (!step.tensor.empty()) entry["tensor"] = step.tensor;
    if (!step.sizes.empty()) entry["sizes"] = step.sizes;
    if (step.operation == "constant") entry["value"] = real_text(step.constant);
    return entry;
}

/// A list that may be left out.
inline std::vector<std::size_t> parse_counts(const json_view& entry, const std::string& key) {
    std::vector<std::size_t> counts;
    if (entry.object().contains(key))
        for (const json_view list = entry[key]; const json& count : list.array())
            counts.push_back(json_view{count, list.place()}.count());
    return counts;
}

inline formula_step parse_step(const json_view& entry) {
    formula_step step{entry["op"].string(), parse_counts(entry, "of"),
                      entry.object().contains("tensor") ? entry["tensor"].string() : "",
                      parse_counts(entry, "sizes")};
    if (step.operation == "constant") step.constant = parse_real(entry["value"]);
    return step;
}

inline json layer_json(const layer_record& layer) {
    json entry{{"name", layer.name}, {"output", layer.widths.output}};
    if (!layer.sizes.empty()) entry["sizes"] = layer.sizes;
    if (layer.built_in) entry["built_in"] = true;
    for (const formula_step& step : layer.formula) entry["formula"].push_back(step_json(step));
    if (layer.shares) entry["shares"] = *layer.shares;
    for (const auto& [name, value] : layer.settings) entry["settings"][name] = real_text(value);
    if (layer.declared_rate) entry["declared_rate"] = real_text(*layer.declared_rate);
    if (layer.training != training_options{})
        entry["training"] = {{"rate_factor", real_text(layer.training.rate_factor)},
                             {"bias_rate_factor", real_text(layer.training.bias_rate_factor)},
                             {"max_norm", real_text(layer.training.max_norm)},
                             {"frozen", layer.training.frozen}};
    return entry;
}

inline layer_record parse_layer(const json_view& entry) {
    layer_record layer{
        entry["name"].string(), {0, entry["output"].count()}, parse_counts(entry, "sizes")};
    if (entry.object().contains("formula"))
        for (const json_view steps = entry["formula"]; const json& step : steps.array())
            layer.formula.push_back(parse_step({step, steps.place()}));
    if (entry.object().contains("built_in")) layer.built_in = entry["built_in"].boolean();
    if (entry.object().contains("shares")) layer.shares = entry["shares"].count();
    if (entry.object().contains("settings"))
        for (const json_view settings = entry["settings"];
             const auto& [name, value] : settings.object())
            layer.settings[name] = parse_real(settings[name]);
    if (entry.object().contains("declared_rate")) {
        layer.declared_rate = parse_real(entry["declared_rate"]);
        check_fraction(entry.place(), "declared_rate", *layer.declared_rate);
    }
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
    json root{{"input", network.input}, {"layers", layers}, {"seed", network.seed.value}};
    if (network.structure.size() != network.layers.size())
        root["structure"] = structure_text(network.structure);
    for (const value_name& name : network.value_names)
        root["value_names"].push_back(std::string{name.view()});
    if (network.image.is_image()) root["image"] = {network.image.height, network.image.width};
    if (network.draws != 0) root["draws"] = network.draws;
    return json_text(root);
}

inline architecture parse_architecture(std::string_view source) {
    const json parsed = parse_json(source, "the architecture");
    const json_view root{parsed, "the architecture"};
    architecture network{root["input"].count(), {}, {root["seed"].bits()}};
    if (root.object().contains("draws")) network.draws = root["draws"].count();
    if (root.object().contains("image")) {
        const std::vector<std::size_t> sides = parse_counts(root, "image");
        if (sides.size() != 2 || sides[0] == 0)
            fail<file_error>("the architecture's image: expected a height and a width");
        network.image = {sides[0], sides[1]};
    }
    check_layer_count(root["layers"].array().size());
    for (const json_view layers = root["layers"]; const json& entry : layers.array())
        network.layers.push_back(
            parse_layer({entry, text("the architecture's layer ", network.layers.size())}));
    const std::size_t count = network.layers.size();
    network.structure = parse_structure(
        root.object().contains("structure") ? root["structure"].string() : std::string(count, '.'),
        count);
    if (root.object().contains("value_names"))
        for (const json_view names = root["value_names"]; const json& name : names.array())
            network.value_names.push_back(value_name{json_view{name, names.place()}.string()});
    if (const auto wanted = std::ranges::count_if(network.structure, is_named);
        !std::cmp_equal(wanted, network.value_names.size()))
        fail<file_error>("the architecture's structure needs ", wanted,
                         " names of values, but it has ", network.value_names.size());
    return network;
}

/// "input 784, affine 10, softmax 10", for messages.
inline std::string outline(const architecture& network) {
    const auto [height, width] = network.image;
    std::string line = network.image.is_image()
                           ? text("image ", size_text(height), " x ", size_text(width), " x ",
                                  size_text(network.input))
                           : text("input ", size_text(network.input));
    auto layer = network.layers.begin();
    const auto* name = network.value_names.begin();
    for (const char sign : structure_text(network.structure)) {
        if (sign != '.') {
            line += text(' ', sign, sign == '=' || sign == '@' ? name++->view() : "");
            continue;
        }
        line +=
            text(std::string_view{"({;"}.find(line.back()) == std::string_view::npos ? ", " : " ",
                 layer->name, ' ', size_text(layer->widths.output));
        if (const auto owner = layer->shares) line += text(" sharing ", *owner);
        ++layer;
    }
    return printable(line, 4000);
}

/// Throws, and shows both, unless they have the same kinds of layers, put together alike.
inline void check_same_layers(const architecture& wanted, const architecture& found) {
    const auto name = [](const architecture& network, std::size_t layer) {
        return layer < network.layers.size() ? printable(network.layers[layer].name) : "nothing";
    };
    std::size_t layer = 0;
    while (layer < wanted.layers.size() && layer < found.layers.size() &&
           wanted.layers[layer].name == found.layers[layer].name)
        ++layer;
    const auto refuse = [&](const std::string& difference) {
        fail<file_error>("holds another architecture: ", difference,
                         "\n  network: ", outline(wanted), "\n  file:    ", outline(found));
    };
    if (layer < wanted.layers.size() || layer < found.layers.size())
        refuse(text("at layer ", layer, " the network has ", name(wanted, layer), ", the file has ",
                    name(found, layer)));
    if (!fits(wanted.image.height, found.image.height) ||
        !fits(wanted.image.width, found.image.width) ||
        wanted.image.is_image() != found.image.is_image())
        refuse("its input has another shape");
    if (wanted.structure != found.structure) refuse("its layers are in other branches");
    if (wanted.value_names != found.value_names) refuse("its values have other names");
    if (!std::ranges::equal(wanted.layers, found.layers, {}, &layer_record::shares,
                            &layer_record::shares))
        refuse("other layers share their parameters");
}

} // namespace nnet::detail
