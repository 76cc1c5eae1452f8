// Reads an ONNX file as a model. It needs protozero, nlohmann/json and Boost.CRC.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <filesystem>
#include <istream>

#include "nnet/io/model_file.hpp"
#include "nnet/io/onnx/import/importer.hpp"
#include "nnet/io/onnx/load_options.hpp" // IWYU pragma: export
#include "nnet/io/onnx/network.hpp"      // IWYU pragma: export
#include "nnet/io/onnx_runner.hpp"       // IWYU pragma: export

namespace nnet::onnx {

template <class Model>
struct imported {
    Model model;
    onnx::ports ports;
};

} // namespace nnet::onnx

namespace nnet::detail::importing {

template <class Model>
onnx::imported<Model> model_of(const tensor_file& file,
                               const typename Model::backend_type& backend) {
    return {from_tensor_file<Model>(file, backend), parse_ports(file.metadata.at(ports_key))};
}

} // namespace nnet::detail::importing

namespace nnet::onnx {

/// `Model` may also be of the type that `nnet codegen` prints for the file. Throws `file_error`,
/// which lists each node that nnet cannot compute.
template <class Model = model<network>>
[[nodiscard]] imported<Model> load(const std::filesystem::path& path,
                                   const load_options& options = {},
                                   const typename Model::backend_type& backend = {}) {
    using namespace detail::importing;
    return detail::blaming(detail::path_text(path), [&] {
        const detail::tensor_file file = importer::file_of(read_model(path), options);
        return model_of<Model>(file, backend);
    });
}

/// It reads the stream to its end. The file can have no external data.
template <class Model = model<network>>
[[nodiscard]] imported<Model> load(std::istream& in, const load_options& options = {},
                                   const typename Model::backend_type& backend = {}) {
    using namespace detail::importing;
    return detail::blaming(detail::stream_name, [&] {
        const detail::tensor_file file = importer::file_of(read_model(in, {}), options);
        return model_of<Model>(file, backend);
    });
}

} // namespace nnet::onnx

#include "nnet/core/restore_macros.hpp"
