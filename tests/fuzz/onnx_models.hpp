// The fuzz target for ONNX files.
#pragma once

#include <cstddef>
#include <string>

#include "fuzz/outcome.hpp"
#include "nnet/io/onnx_import.hpp"

namespace fuzz {

/// What the importer gives must pass the checks of loading.
inline void onnx_models(const std::string& bytes) {
    namespace importing = nnet::detail::importing;
    using nnet::onnx::network;
    constexpr std::size_t work = std::size_t{1} << 20U;
    const auto file = attempt<nnet::error>([&] {
        return importing::importer::file_of(importing::model_reader::read(bytes, {}),
                                            {.longest = 32}, work);
    });
    if (!file) return;
    const auto found = nnet::detail::architecture_in(*file);
    nnet::detail::check_fit(*file, found,
                            *nnet::detail::graph_for(nnet::detail::blueprint_in<network>(found)));
    const std::string& ports = file->metadata.at(nnet::detail::ports_key);
    require(nnet::detail::ports_text(nnet::detail::parse_ports(ports)) == ports,
            "ports are read as they were written");
}

} // namespace fuzz
