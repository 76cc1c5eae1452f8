// Turns a model into tensors and metadata, and checks those against a network on the way back.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/io/architecture.hpp"
#include "nnet/io/network_in_file.hpp"
#include "nnet/io/parameter_tensors.hpp"
#include "nnet/io/seal.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/inspect.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/make_layout.hpp"
#include "nnet/network/model.hpp"

namespace nnet::detail {

inline constexpr const char* architecture_key = "nnet.architecture";

/// Without settings, options or the seed.
inline architecture architecture_of(const layout& network) {
    architecture described{network.width(0), {}, {}, network.structure};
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
inline void check_fit(const tensor_file& file, const architecture& found, const layout& network) {
    check_same_layers(architecture_of(network), found);
    check_tensors(file, network);
    const auto width_in_file = [&](std::size_t value) {
        return value == 0 ? found.input : found.layers[value - 1].widths.output;
    };
    for (std::size_t layer = 0; layer < found.layers.size(); ++layer) {
        const bool joins = is_join(network.wired[layer].traits.kind);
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
[[gnu::noinline]] void record_settings(const Layer& layer, setting_values& values) {
    for (const auto& entry : settings_of<Layer>())
        values[std::string{entry.name}] = layer.*entry.value;
}

inline float take_setting(setting_values& values, std::string_view name) {
    const auto found = values.extract(std::string{name});
    if (found.empty()) fail<file_error>("the file has no setting \"", name, '"');
    return found.mapped();
}

template <class Layer>
[[gnu::noinline]] void restore_settings(Layer& layer, const architecture& found,
                                        const layout& network, std::size_t index) {
    blaming(network.title(index), [&] {
        setting_values unused = found.layers[index].settings;
        for (const auto& entry : settings_of<Layer>())
            layer.*entry.value = take_setting(unused, entry.name);
        if (!unused.empty())
            fail<file_error>("the layer has no setting \"", printable(unused.begin()->first), '"');
        check_settings(layer);
    });
}

template <class Model>
architecture full_architecture(const Model& model) {
    architecture described = architecture_of(*inside(model.parameters()).layout);
    described.seed = model.seed();
    for_each_layer(inside(model).layers, [&](std::size_t index, const auto& layer) {
        described.layers[index].training = model.training(index);
        record_settings(layer, described.layers[index].settings);
    });
    return described;
}

/// Throws `non_finite_error` rather than make a file that would replace a good one.
template <class Model>
tensor_file unsealed_tensor_file(const Model& model) {
    check_finite(model);
    tensor_file file{{{architecture_key, architecture_json(full_architecture(model))}}, {}};
    add_tensors<typename Model::scalar>(file, *inside(model.parameters()).layout,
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
    const layout& network = *inside(model.parameters()).layout;
    check_fit(file, found, network);
    auto configuration = inside(model);
    configuration.origin = found.seed;
    for_each_layer(configuration.layers, [&](std::size_t index, auto& layer) {
        configuration.options[index] = found.layers[network.layers[index].owner].training;
        restore_settings(layer, found, network, index);
    });
    model.parameters().set_flat(flat_parameters<typename Model::scalar>(file, network));
    inside(model) = std::move(configuration);
}

template <class Model>
void restore(Model& model, const tensor_file& file) {
    restore(model, file, architecture_in(file));
}

template <class Model>
Model from_tensor_file(const tensor_file& file, const typename Model::backend_type& backend) {
    using network = typename Model::network_type;
    const architecture found = architecture_in(file);
    const auto given = description_in<network>(found);
    check_fit(file, found, *layout_for<network>(given)); // before the widths allocate anything
    Model model{found.seed, given, backend};
    restore(model, file, found);
    return model;
}

} // namespace nnet::detail
