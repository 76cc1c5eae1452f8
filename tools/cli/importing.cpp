// Imports an ONNX file for the program's commands.
#include "importing.hpp"

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <nnet/io/onnx/import/importer.hpp>
#include <nnet/io/onnx/port_traffic.hpp>
#include <optional>

namespace tools {
namespace {

namespace importing = nnet::detail::importing;
using nnet::detail::tensor_file;

nnet::onnx::ports ports_of(const tensor_file& made) {
    return nnet::detail::parse_ports(made.metadata.at(nnet::detail::ports_key));
}

/// Throws for lengths that differ, which the network has in one row.
bool takes(const nnet::onnx::ports& ports, named_arrays arrays) {
    std::erase_if(arrays, [&](const auto& one) {
        return std::ranges::count(ports.inputs, one.first, &nnet::onnx::port::name) == 0;
    });
    const std::size_t length = importing::sizes_from(ports.inputs, arrays)[ports.length.name];
    return ports.longest == 0 || length <= ports.longest;
}

bool blinds_a_frame(const tensor_file& made, const named_arrays& arrays) {
    const nnet::onnx::ports ports = ports_of(made);
    return std::ranges::any_of(ports.masks, [&](const nnet::detail::key_mask& mask) {
        const nnet::onnx::port& input = ports.inputs[mask.input];
        const auto given = arrays.find(input.name);
        if (given == arrays.end()) return false;
        const auto axis = std::ranges::find(input.shape, ports.batch) - input.shape.begin();
        const std::size_t batch = ports.batch.name.empty()
                                      ? ports.batch.size
                                      : given->second.shape.at(static_cast<std::size_t>(axis));
        return importing::find_blind_frame(mask, input, given->second, batch).has_value();
    });
}

/// With symbolic sizes if those serve the arrays, since that is the network that `codegen` prints.
tensor_file with_any_sizes(const importing::file_model& file, nnet::onnx::load_options options,
                           const named_arrays& arrays) {
    const auto sizes = importing::sizes_from(file.graph.inputs, arrays);
    if (!sizes.empty()) try {
            tensor_file made = importing::importer::file_of(file, options);
            if (takes(ports_of(made), arrays)) return made;
        } catch (const nnet::error&) { // NOLINT(bugprone-empty-catch): the next attempt reports it
        }
    options.sizes.insert(sizes.begin(), sizes.end());
    return importing::importer::file_of(file, options);
}

/// Weights and shapes come after the data, so inputs become constants from the last one back.
tensor_file for_arrays(const importing::file_model& file, nnet::onnx::load_options options,
                       const named_arrays& arrays) {
    const auto& inputs = file.graph.inputs;
    importing::sizes_from(inputs, arrays);
    for (std::size_t left = inputs.size();; --left) try {
            tensor_file made = with_any_sizes(file, options, arrays);
            for (std::size_t input = left; input < inputs.size(); ++input)
                std::cerr << "nnet: input \"" << nnet::detail::printable(inputs[input].name)
                          << "\" is taken as a constant\n";
            return made;
        } catch (const nnet::error&) {
            if (left <= 1 || !arrays.contains(inputs[left - 1].name)) throw;
            options.constants.insert(*arrays.find(inputs[left - 1].name));
        }
}

} // namespace

tensor_file imported(const std::string& path, const nnet::onnx::load_options& options,
                     const named_arrays& arrays) {
    return nnet::detail::blaming(path, [&] {
        const importing::file_model file = importing::read_model(nnet::detail::path_from(path));
        if (arrays.empty()) return importing::importer::file_of(file, options);
        if (tensor_file made = for_arrays(file, options, arrays); !blinds_a_frame(made, arrays))
            return made;
        nnet::onnx::load_options plain = options;
        plain.plain_attention = true;
        return for_arrays(file, plain, arrays);
    });
}

} // namespace tools
