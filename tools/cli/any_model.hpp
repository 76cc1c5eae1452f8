// Wires up and checks the network of any file, with no model, and so with no kernel.
#pragma once

#include <cstddef>
#include <memory>
#include <nnet/io/plain_model.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "known_layers.hpp"

namespace tools {

struct any_model {
    detail::plain_model plain;
    std::vector<detail::ir::exporter> exporters;
};

inline detail::graph graph_in(const detail::architecture& found) {
    detail::check_width(found.input);
    std::vector<detail::part_rule> rules{detail::input_rule({found.input, found.image})};
    std::vector<detail::layer_declarer> declarers;
    detail::for_each_part_in(
        found, [&](const detail::part_rule& mark) { rules.push_back(mark); },
        [&](const detail::layer_record& record) {
            rules.push_back(layer_for(record).rule);
            declarers.push_back(layer_for(record).declare);
        });
    if (declarers.empty()) detail::fail("its network has no layers");
    return *detail::make_graph(rules, declarers,
                               detail::widths_for(rules, {found.input, found.image}, found.layers));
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
        layer.parameters.push_back(detail::with_shape(
            {.name = std::string_view{entry->first}.substr(prefix.size()),
             .role = shape.size() < 2 ? nnet::parameter_role::gain : nnet::parameter_role::weight,
             .dimensions = nnet::dimensions{shape}}));
    }
}

/// Makes all the checks that loading would. `found` and `file` must outlive the result.
inline any_model model_in(const detail::architecture& found, const detail::tensor_file& file) {
    detail::graph network = graph_in(found);
    for (std::size_t index = 0; index < found.layers.size(); ++index)
        if (is_own(found.layers[index]))
            describe_own(network.layers[index], found.layers[index], file);
    network.place_tensors();
    detail::check_fit(file, found, network);
    std::vector<detail::ir::exporter> exporters;
    exporters.reserve(found.layers.size());
    for (const detail::layer_record& record : found.layers)
        if (!is_own(record))
            exporters.push_back(layer_for(record).restore(found, network, exporters.size()));
        else if (record.formula.empty())
            exporters.emplace_back();
        else
            exporters.emplace_back(detail::ir::export_recorded_formula);
    return {{std::make_shared<const detail::graph>(std::move(network)), found, file},
            std::move(exporters)};
}

} // namespace tools
