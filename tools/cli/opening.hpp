// Opens a model file of any format, and gives what a safetensors file of that model holds.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <nnet/io/cslm.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/kaldi/nnet2/networks.hpp>
#include <nnet/io/safetensors.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "importing.hpp"

namespace tools {

namespace detail = nnet::detail;

inline constexpr const char* priors_key = "kaldi.priors";

/// How a program loads a kind of file.
struct format {
    std::string_view header;
    std::string_view call;
};

struct source {
    std::string path;
    // What a CSLM file does not record.
    std::vector<std::size_t> class_sizes;
    std::vector<float> dropout;
    bool windowed = false; ///< As in nnet2's `load_options`.
    nnet::onnx::load_options onnx;
};

struct opened_file {
    detail::tensor_file content;
    tools::format format;
};

/// Throws for a file that is none of Kaldi's.
inline bool is_nnet2(const std::string& path) {
    detail::ark::source bytes{detail::ark::location{.target = path, .name = path}};
    const auto [is_kaldis, content] = bytes.blame([&] {
        detail::ark::check_start(bytes);
        const detail::ark::decoder in{bytes};
        const bool has_token = bytes.skip_space() == '<';
        in.accept("<Nnet>");
        const std::string_view found = detail::ark::identify(in);
        return std::pair{has_token || !found.empty(), found};
    });
    if (!is_kaldis)
        detail::fail(path, ": is no ONNX, safetensors, Kaldi or CSLM model: it starts with \"",
                     detail::printable(bytes.ahead(20)), '"');
    return content == "an nnet2 model";
}

/// The priors are no part of the network, so they go into the metadata, as a JSON list.
inline detail::tensor_file nnet2_content(const source& from) {
    namespace nnet2 = nnet::kaldi::nnet2;
    const nnet2::description model = nnet2::read(from.path);
    detail::tensor_file file = detail::to_tensor_file(detail::blaming(
        from.path, [&] { return nnet2::build(model, {.windowed = from.windowed}); }));
    std::string list;
    for (const float prior : model.priors)
        list += (list.empty() ? '[' : ',') + detail::real_text(prior);
    if (!list.empty()) file.metadata[priors_key] = list + ']';
    return file;
}

/// The format is told by the first bytes. Kaldi's reader names its files that are no models. An
/// ONNX file is imported so that it can take any `arrays`.
inline opened_file open(const source& from, const named_arrays& arrays) {
    const std::filesystem::path file = detail::path_from(from.path);
    if (std::error_code ignored; std::filesystem::is_fifo(file, ignored))
        detail::fail(from.path, ": is a pipe, which cannot be read twice; save it to a file first");
    const detail::model_format found = detail::blaming(from.path, [&] {
        std::ifstream in = detail::open_for_reading(file);
        const std::string start = detail::read_up_to(in, detail::signature_bytes);
        if (start.empty()) detail::fail("is empty");
        detail::reject_foreign_format(start);
        return detail::model_format_of(start);
    });
    const bool is_cslm = found == detail::model_format::cslm;
    const bool has_tensors = found == detail::model_format::safetensors;
    if (!is_cslm && !(from.class_sizes.empty() && from.dropout.empty()))
        detail::fail(from.path, ": is no CSLM file, so it takes no --class-sizes or --dropout");
    const bool is_onnx = found == detail::model_format::onnx;
    if (!is_onnx && !(from.onnx.sizes.empty() && from.onnx.constants.empty()))
        detail::fail(from.path, ": is no ONNX file, so it takes no --size or --constant");
    if (!is_cslm && !has_tensors && !is_onnx && is_nnet2(from.path))
        return {nnet2_content(from),
                {"nnet/io/kaldi/nnet2/networks.hpp", "nnet::kaldi::nnet2::load"}};
    if (from.windowed) detail::fail(from.path, ": is no nnet2 model, so it takes no --windowed");
    if (is_onnx)
        return {imported(from.path, from.onnx, arrays), {"nnet/io/safetensors.hpp", "nnet::load"}};
    if (is_cslm)
        return {detail::to_tensor_file(nnet::cslm::load(file, {from.class_sizes, from.dropout})),
                {"nnet/io/cslm.hpp", "nnet::cslm::load"}};
    if (has_tensors)
        return {detail::blaming(from.path, [&] { return detail::read_tensor_file(file); }),
                {"nnet/io/safetensors.hpp", "nnet::load"}};
    return {detail::to_tensor_file(nnet::kaldi::nnet1::load(from.path)),
            {"nnet/io/kaldi/networks.hpp", "nnet::kaldi::nnet1::load"}};
}

} // namespace tools
