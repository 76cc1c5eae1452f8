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
#include <vector>

namespace tools {

namespace detail = nnet::detail;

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
};

struct opened_file {
    detail::tensor_file content;
    tools::format format;
};

inline bool is_nnet2(const std::string& path) {
    detail::ark::source bytes{detail::ark::input_location(path, detail::ark::from_caller({}))};
    return bytes.blame([&] {
        detail::ark::check_start(bytes);
        const detail::ark::decoder in{bytes};
        in.accept("<Nnet>");
        return detail::ark::identify(in) == "an nnet2 model";
    });
}

/// The format is told by the first bytes. Kaldi's reader names whatever else it is given.
inline opened_file open(const source& from) {
    if (std::error_code ignored; std::filesystem::is_fifo(from.path, ignored))
        detail::fail(from.path, ": is a pipe, which cannot be read twice; save it to a file first");
    const std::string start = detail::blaming(from.path, [&] {
        std::ifstream in = detail::open_for_reading(from.path);
        return detail::read_up_to(in, 9);
    });
    const bool is_cslm = start.starts_with("HPerf ");
    // The reader of safetensors explains the zip archives of torch.save.
    const bool has_tensors =
        !is_cslm && (start.starts_with("PK\3\4") || (start.size() == 9 && start.back() == '{'));
    if (!is_cslm && !(from.class_sizes.empty() && from.dropout.empty()))
        detail::fail(from.path, ": is no CSLM file, so it takes no --class-sizes or --dropout");
    if (!is_cslm && !has_tensors && is_nnet2(from.path))
        return {detail::to_tensor_file(
                    nnet::kaldi::nnet2::load(from.path, {.windowed = from.windowed})),
                {"nnet/io/kaldi/nnet2/networks.hpp", "nnet::kaldi::nnet2::load"}};
    if (from.windowed) detail::fail(from.path, ": is no nnet2 model, so it takes no --windowed");
    if (is_cslm)
        return {
            detail::to_tensor_file(nnet::cslm::load(from.path, {from.class_sizes, from.dropout})),
            {"nnet/io/cslm.hpp", "nnet::cslm::load"}};
    if (has_tensors)
        return {detail::blaming(from.path, [&] { return detail::read_tensor_file(from.path); }),
                {"nnet/io/safetensors.hpp", "nnet::load"}};
    return {detail::to_tensor_file(nnet::kaldi::nnet1::load(from.path)),
            {"nnet/io/kaldi/networks.hpp", "nnet::kaldi::nnet1::load"}};
}

} // namespace tools
