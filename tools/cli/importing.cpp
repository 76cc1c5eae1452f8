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

/// Throws for lengths that differ, which the network has in one row.
bool takes(const nnet::onnx::ports& ports, named_arrays arrays) {
    std::erase_if(arrays, [&](const auto& one) {
        return std::ranges::count(ports.inputs, one.first, &nnet::onnx::port::name) == 0;
    });
    const std::size_t length = importing::sizes_from(ports.inputs, arrays)[ports.length.name];
    return ports.longest == 0 || length <= ports.longest;
}

/// With symbolic sizes if those serve the arrays, since that is the network that `codegen` prints.
tensor_file with_any_sizes(const importing::file_model& file, nnet::onnx::load_options options,
                           const named_arrays& arrays) {
    const auto sizes = importing::sizes_from(file.graph.inputs, arrays);
    if (!sizes.empty()) try {
            tensor_file made = importing::importer::file_of(file, options);
            const nnet::onnx::ports ports =
                nnet::detail::parse_ports(made.metadata.at(nnet::detail::ports_key));
            if (takes(ports, arrays)) return made;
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
        const importing::file_model file = importing::read_model(path);
        return arrays.empty() ? importing::importer::file_of(file, options)
                              : for_arrays(file, options, arrays);
    });
}

} // namespace tools
