// Reads the model files of the CSLM toolkit, versions 1 to 4, and writes version 4. Open streams in
// binary mode.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <filesystem>
#include <istream>
#include <ostream>

#include "nnet/io/atomic_file.hpp"
#include "nnet/io/cslm/options.hpp" // IWYU pragma: export
#include "nnet/io/cslm/reader.hpp"
#include "nnet/io/cslm/transfer.hpp"
#include "nnet/io/cslm/writer.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/model/model.hpp"

namespace nnet::cslm {

/// The layers that any CSLM file can need.
using network =
    runtime<embedding<dynamic, dynamic>, affine<dynamic>, nnet::tanh, relu, sigmoid, softmax,
            class_softmax<dynamic>, identity, dropout<0.5, scaling::at_evaluation>>;

template <backend Backend = cpu>
using model = nnet::model<network, Backend>;

/// Makes a new model, whose structure or `dynamic` widths come from the file. Throws `file_error`
/// if the file is damaged, or does not fit the network or the options.
template <class Model = model<>>
[[nodiscard]] Model load(const std::filesystem::path& path, const load_options& options = {},
                         const typename Model::backend_type& backend = {}) {
    return detail::blaming(detail::path_text(path), [&] {
        return detail::mach::from_file<Model>(detail::mach::read_file(path), options, backend);
    });
}

/// Reads one model and not a byte more. The stream need not be able to seek.
template <class Model = model<>>
[[nodiscard]] Model load(std::istream& in, const load_options& options = {},
                         const typename Model::backend_type& backend = {}) {
    return detail::blaming(detail::stream_name, [&] {
        return detail::mach::from_file<Model>(detail::mach::read_file(in), options, backend);
    });
}

/// Replaces the parameters, and the dropout rates that the file records. If it throws `file_error`,
/// the model is as it was.
template <class Network, class Backend, fusion Fusion>
properties load(nnet::model<Network, Backend, Fusion>& target, const std::filesystem::path& path) {
    return detail::blaming(detail::path_text(path), [&] {
        return detail::mach::restore(target, detail::mach::read_file(path));
    });
}

template <class Network, class Backend, fusion Fusion>
properties load(nnet::model<Network, Backend, Fusion>& target, std::istream& in) {
    return detail::blaming(detail::stream_name, [&] {
        return detail::mach::restore(target, detail::mach::read_file(in));
    });
}

/// Atomic: if it throws, a file that was there is still whole. Throws `argument_error` for a layer
/// that CSLM cannot express, `non_finite_error` for an infinite or NaN parameter, and `file_error`
/// if the file cannot be written.
template <class Network, class Backend, fusion Fusion>
void save(const nnet::model<Network, Backend, Fusion>& source, const std::filesystem::path& path,
          const properties& kept = {}) {
    detail::save_bytes(detail::mach::writer::encode(detail::mach::to_file(source, kept)), path);
}

/// A model that is refused leaves the stream as it was.
template <class Network, class Backend, fusion Fusion>
void save(const nnet::model<Network, Backend, Fusion>& source, std::ostream& out,
          const properties& kept = {}) {
    detail::save_bytes(detail::mach::writer::encode(detail::mach::to_file(source, kept)), out);
}

} // namespace nnet::cslm

#include "nnet/core/restore_macros.hpp"
