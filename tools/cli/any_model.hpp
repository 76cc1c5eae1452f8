// Wires up and checks the network of any file, without the types of its layers, and so with no
// kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/plain_model.hpp>
#include <nnet/nnet.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "opening.hpp"

namespace tools {

/// Stands for a layer that a user wrote, of which a file has only the widths and the tensors.
struct own_layer {
    static constexpr std::size_t output_width = nnet::dynamic;
    static std::array<nnet::parameter, 0> parameters(nnet::layer_widths /*widths*/) { return {}; }
};

template <class Listed, class... Recurrent>
struct with_other_layers;

template <class... Listed, class... Recurrent>
struct with_other_layers<nnet::runtime<Listed...>, Recurrent...> {
    using type = nnet::runtime<Listed..., Recurrent..., nnet::reversed<Recurrent>...,
                               nnet::reversed<nnet::rnn<nnet::dynamic>>, nnet::identity, nnet::relu,
                               nnet::leaky_relu<>, nnet::gelu, nnet::silu, nnet::log_softmax,
                               nnet::class_softmax<nnet::dynamic>, nnet::layer_norm,
                               nnet::embedding<nnet::dynamic, nnet::dynamic>,
                               nnet::dropout<0.5, nnet::scaling::at_evaluation>,
                               nnet::padded_splice<nnet::dynamic>, own_layer>;
};

/// Every layer of the library.
using any_network =
    with_other_layers<nnet::kaldi::nnet1::network, nnet::lstm<nnet::dynamic>,
                      nnet::lstm<nnet::dynamic, nnet::dynamic>,
                      nnet::lstm<nnet::dynamic, 0, nnet::peepholes::yes>, nnet::gru<nnet::dynamic>,
                      nnet::rnn<nnet::dynamic, nnet::relu>,
                      nnet::rnn<nnet::dynamic, nnet::sigmoid>>::type;

template <class... Layers>
bool is_listed(std::string_view name, std::type_identity<std::variant<Layers...>> /*kinds*/) {
    return ((detail::name_of<Layers>() == name) || ...);
}

inline bool is_own(std::string_view name) {
    return name == detail::name_of<own_layer>() ||
           !is_listed(name, std::type_identity<detail::network_traits<any_network>::layer>{});
}

/// The names in `layer` point into `record` and `file`.
inline void describe_own(nnet::layer_info& layer, const detail::layer_record& record,
                         const detail::tensor_file& file) {
    layer.name = record.name;
    layer.sizes = record.sizes;
    const std::string prefix = detail::text(layer.owner, '.');
    for (auto entry = file.tensors.lower_bound(prefix);
         entry != file.tensors.end() && entry->first.starts_with(prefix); ++entry) {
        const std::vector<std::size_t>& shape = entry->second.shape;
        if (shape.empty()) continue;
        const bool is_row = shape.size() == 1;
        layer.parameters.push_back(
            {std::string_view{entry->first}.substr(prefix.size()),
             is_row ? nnet::parameter_role::gain : nnet::parameter_role::weight,
             {is_row ? 1 : shape[0], shape.back()}});
    }
}

/// Makes all the checks that loading would. `found` and `file` must outlive the result.
inline detail::plain_model any_model(const detail::architecture& found,
                                     const detail::tensor_file& file) {
    detail::architecture known = found;
    for (detail::layer_record& record : known.layers)
        if (is_own(record.name))
            record = {std::string{detail::name_of<own_layer>()}, record.widths};
    auto plan = detail::blueprint_in<any_network>(known);
    detail::layout network = *detail::layout_for(plan);
    for (std::size_t index = 0; index < found.layers.size(); ++index) {
        const detail::layer_record& record = found.layers[index];
        if (!is_own(record.name)) continue;
        network.layers[index].owner = std::min(record.shares.value_or(index), index);
        describe_own(network.layers[index], record, file);
    }
    network.place_tensors();
    detail::check_fit(file, found, network);
    detail::for_each_layer(detail::inside(plan).layers, [&](std::size_t index, auto& layer) {
        detail::restore_settings(layer, known, network, index);
    });
    return {std::make_shared<const detail::layout>(std::move(network)), found, file};
}

} // namespace tools
