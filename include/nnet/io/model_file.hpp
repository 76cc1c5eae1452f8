// Turns a model into tensors and metadata, and checks those against a network on the way back.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/architecture.hpp"
#include "nnet/io/network_in_file.hpp"
#include "nnet/io/parameter_tensors.hpp"
#include "nnet/io/seal.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/model/inspect.hpp"
#include "nnet/model/model.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"

namespace nnet::detail {

inline constexpr const char* architecture_key = "nnet.architecture";

/// Without settings, options or the seed.
inline architecture architecture_of(const graph& network) {
    architecture described{network.width(0),   {}, {}, network.structure, 0, network.value_names,
                           network.input_image};
    for (const layer_info& layer : network.layers)
        described.layers.push_back({std::string{layer.name}, layer.widths, layer.sizes,
                                    shared_with(layer.owner, described.layers.size())});
    return described;
}

/// The architecture of a file, once its version and checksum have passed.
inline architecture architecture_in(const tensor_file& file) {
    check_seal(file);
    return parse_architecture(metadata_value(file, architecture_key));
}

/// Throws unless the file holds this network. After it, the network is no larger than the file.
inline void check_fit(const tensor_file& file, const architecture& found, const graph& network) {
    check_same_layers(architecture_of(network), found);
    check_tensors(file, network);
    const auto width_in_file = [&](std::size_t value) {
        return value == 0 ? found.input : found.layers[value - 1].widths.output;
    };
    for (std::size_t layer = 0; layer < found.layers.size(); ++layer) {
        const bool joins = network.wired[layer].traits.joins();
        const layer_widths widths{width_in_file(joins ? layer + 1 : network.wired[layer].source),
                                  width_in_file(layer + 1)};
        if (network.layers[layer].sizes != found.layers[layer].sizes)
            fail<file_error>(network.title(layer), ": the network expects the sizes ",
                             shape_text(network.layers[layer].sizes), ", the file has ",
                             shape_text(found.layers[layer].sizes));
        if (const layer_widths wanted = network.layers[layer].widths; wanted != widths)
            fail<file_error>(network.title(layer), ": the network expects ", wanted.input,
                             " inputs and ", wanted.output, " outputs, the file has ", widths.input,
                             " and ", widths.output);
        check_options(network.title(layer), found.layers[layer].training);
    }
}

template <class Layer>
[[NNET_NOINLINE]] void record_settings(const Layer& layer, setting_values& values) {
    for (const auto& entry : settings_of<Layer>())
        values[std::string{entry.name}] = layer.*entry.value;
}

inline float take_setting(setting_values& values, std::string_view name) {
    const auto found = values.extract(std::string{name});
    if (found.empty()) fail<file_error>("the file has no setting \"", name, '"');
    return found.mapped();
}

template <class Layer>
[[NNET_NOINLINE]] void restore_settings(Layer& layer, const architecture& found,
                                        const graph& network, std::size_t index) {
    blaming(network.title(index), [&] {
        setting_values unused = found.layers[index].settings;
        for (const auto& entry : settings_of<Layer>())
            layer.*entry.value = take_setting(unused, entry.name);
        if (!unused.empty())
            fail<file_error>("the layer has no setting \"", printable(unused.begin()->first), '"');
        check_own_settings(layer, network.layers[index]);
    });
}

template <class Model>
inline constexpr bool is_typed = network_traits<typename Model::network_type>::typed;

template <class Model>
architecture full_architecture(const Model& model) {
    architecture described = architecture_of(*inside(model.parameters()).graph);
    described.seed = model.seed();
    described.draws = inside(model).draws.taken();
    for_each_layer(inside(model).layers, [&]<class Layer>(std::size_t index, const Layer& layer) {
        described.layers[index].training = model.training(index);
        described.layers[index].built_in = is_built_in<Layer> && is_later_name(name_of<Layer>());
        if constexpr ((formula_layer<Layer> || elementwise_layer<Layer>) && !is_built_in<Layer>)
            described.layers[index].formula = formula_recorder::of(
                layer, model.layers()[index].widths, model.layers()[index].sizes);
        record_settings(layer, described.layers[index].settings);
        if constexpr (is_dropout<Layer>)
            described.layers[index].declared_rate = is_typed<Model> ? Layer{}.rate : layer.rate;
    });
    return described;
}

/// Throws `non_finite_error` rather than make a file that would replace a good one.
template <class Model>
tensor_file unsealed_tensor_file(const Model& model) {
    check_finite(model);
    tensor_file file{{{architecture_key, architecture_json(full_architecture(model))}}, {}};
    add_tensors<typename Model::scalar>(file, *inside(model.parameters()).graph,
                                        model.parameters().flat());
    return file;
}

template <class Model>
tensor_file to_tensor_file(const Model& model) {
    tensor_file file = unsealed_tensor_file(model);
    seal(file);
    return file;
}

/// Every check comes before the first change. The parameters stay where they are, so views of
/// them stay valid.
template <class Model>
void restore(Model& model, const tensor_file& file, const architecture& found) {
    const graph& network = *inside(model.parameters()).graph;
    check_fit(file, found, network);
    auto configuration = inside(model);
    configuration.origin = found.seed;
    configuration.draws = draw_counter{found.draws};
    for_each_layer(configuration.layers, [&](std::size_t index, auto& layer) {
        configuration.options[index] = found.layers[network.layers[index].owner].training;
        restore_settings(layer, found, network, index);
    });
    set_parameters(inside(model.parameters()), file);
    inside(model) = std::move(configuration);
}

/// Puts the program's dropout rate in place of the file's, if the program has chosen one: by
/// setting it, or by a type with another rate than the type that was saved.
template <auto Rate, scaling Scaling>
void keep_chosen_rate(const dropout<Rate, Scaling>& layer, bool typed, layer_record& record) {
    const auto stored = record.settings.find("rate");
    if (stored == record.settings.end()) return;
    const auto declared = static_cast<float>(Rate);
    const bool retyped = typed && record.declared_rate.value_or(declared) != declared;
    if constexpr (Scaling == scaling::in_training) {
        if (retyped || layer.rate != declared) stored->second = layer.rate;
    } else if (retyped && layer.rate != stored->second) {
        fail<file_error>("the network has the rate ", layer.rate, ", the file has ", stored->second,
                         ", on which its outputs depend; load it into a type with that rate, and "
                         "then call set_dropout_rate");
    }
}

/// What the model computes comes from the file. So does how it trains, except where the program
/// has chosen that already.
template <class Model>
void load_into(Model& model, const tensor_file& file, architecture found) {
    const graph& network = *inside(model.parameters()).graph;
    check_fit(file, found, network);
    for_each_layer(inside(model).layers, [&]<class Layer>(std::size_t index, const Layer& layer) {
        layer_record& record = found.layers[index];
        if (model.training(index) != training_options{}) record.training = model.training(index);
        if constexpr (traits_of<Layer>().attends)
            if (layer.dropout != 0) record.settings["dropout"] = layer.dropout;
        if constexpr (is_dropout<Layer>)
            blaming(network.title(index),
                    [&] { keep_chosen_rate(layer, is_typed<Model>, record); });
    });
    restore(model, file, found);
}

template <class Model>
void restore(Model& model, const tensor_file& file) {
    load_into(model, file, architecture_in(file));
}

template <class Model>
Model from_tensor_file(const tensor_file& file, const typename Model::backend_type& backend) {
    using network = typename Model::network_type;
    const architecture found = architecture_in(file);
    const auto given = description_in<network>(found);
    check_fit(file, found, *graph_for<network>(given)); // before the widths allocate anything
    Model model{found.seed, given, backend};
    load_into(model, file, found);
    return model;
}

} // namespace nnet::detail
