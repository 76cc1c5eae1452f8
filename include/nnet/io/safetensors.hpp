// Saves and loads models as safetensors files. It needs nlohmann/json and Boost.CRC.
//
// A file holds the parameters, the layers' settings, the training options and the seed. Open
// streams in binary mode.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <filesystem>
#include <istream>
#include <ostream>

#include "nnet/io/model_file.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/model/model.hpp"

namespace nnet {

/// Atomic: if it throws, a file that was there is still whole. Throws `non_finite_error` if a
/// parameter is infinite or NaN, and `file_error` if the file cannot be written.
template <class Network, class Backend, fusion Fusion>
void save(const model<Network, Backend, Fusion>& source, const std::filesystem::path& path) {
    detail::save_tensor_file(detail::to_tensor_file(source), path);
}

/// Several models may follow one another in a stream.
template <class Network, class Backend, fusion Fusion>
void save(const model<Network, Backend, Fusion>& source, std::ostream& out) {
    detail::save_tensor_file(detail::to_tensor_file(source), out);
}

/// The file must have the model's layers and widths. Otherwise, or if it is damaged, this throws
/// `file_error` and leaves the model as it was. Dropout rates and training options that the program
/// has set stay.
template <class Network, class Backend, fusion Fusion>
void load(model<Network, Backend, Fusion>& target, const std::filesystem::path& path) {
    detail::blaming(detail::path_text(path),
                    [&] { detail::restore(target, detail::open_tensor_file(path)); });
}

/// Reads one model and not a byte more. The stream need not be able to seek.
template <class Network, class Backend, fusion Fusion>
void load(model<Network, Backend, Fusion>& target, std::istream& in) {
    detail::blaming(detail::stream_name,
                    [&] { detail::restore(target, detail::read_tensor_file(in)); });
}

/// Makes a new model, whose `dynamic` widths come from the file.
template <class Model>
[[nodiscard]] Model load(const std::filesystem::path& path,
                         const typename Model::backend_type& backend = {}) {
    return detail::blaming(detail::path_text(path), [&] {
        return detail::from_tensor_file<Model>(detail::open_tensor_file(path), backend);
    });
}

template <class Model>
[[nodiscard]] Model load(std::istream& in, const typename Model::backend_type& backend = {}) {
    return detail::blaming(detail::stream_name, [&] {
        return detail::from_tensor_file<Model>(detail::read_tensor_file(in), backend);
    });
}

} // namespace nnet

#include "nnet/core/restore_macros.hpp"
