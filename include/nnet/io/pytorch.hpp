// Loads and writes the `state_dict` of a PyTorch model, as a safetensors file. It needs
// nlohmann/json and Boost.CRC. Open streams in binary mode.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <filesystem>
#include <istream>
#include <ostream>
#include <string_view>

#include "nnet/io/plain_model.hpp"
#include "nnet/io/pytorch/naming.hpp"
#include "nnet/io/pytorch/options.hpp" // IWYU pragma: export
#include "nnet/io/pytorch/reader.hpp"
#include "nnet/io/pytorch/writer.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/model/model.hpp"

namespace nnet::detail::torch {

template <class Model>
void restore(Model& model, std::string_view name, const auto& open,
             const pytorch::load_options& options) {
    const graph& network = *inside(model.parameters()).graph;
    const auto uses = naming::of(network, options.modules);
    blaming(name, [&] {
        reader<typename Model::scalar>::restore(inside(model.parameters()), open(), uses,
                                                options.ignored);
    });
}

} // namespace nnet::detail::torch

namespace nnet::pytorch {

/// Replaces the parameters, and nothing else. One `file_error` lists every tensor that is missing,
/// unused or misshapen, and leaves the model as it was. Throws `argument_error` if the modules do
/// not match the layers.
template <class Network, class Backend, fusion Fusion>
void load(model<Network, Backend, Fusion>& target, const std::filesystem::path& path,
          const load_options& options = {}) {
    detail::torch::restore(
        target, detail::path_text(path), [&] { return detail::open_tensor_file(path); }, options);
}

/// Reads one file and not a byte more. The stream need not be able to seek.
template <class Network, class Backend, fusion Fusion>
void load(model<Network, Backend, Fusion>& target, std::istream& in,
          const load_options& options = {}) {
    detail::torch::restore(
        target, detail::stream_name, [&] { return detail::read_tensor_file(in); }, options);
}

/// Atomic: if it throws, a file that was there is still whole. Throws `non_finite_error` for a
/// parameter that is not finite in the chosen type.
template <class Network, class Backend, fusion Fusion>
void save(const model<Network, Backend, Fusion>& source, const std::filesystem::path& path,
          const save_options& options = {}) {
    detail::save_tensor_file(detail::torch::state_dict(detail::plain_model{source}, options), path);
}

template <class Network, class Backend, fusion Fusion>
void save(const model<Network, Backend, Fusion>& source, std::ostream& out,
          const save_options& options = {}) {
    detail::save_tensor_file(detail::torch::state_dict(detail::plain_model{source}, options), out);
}

} // namespace nnet::pytorch

#include "nnet/core/restore_macros.hpp"
