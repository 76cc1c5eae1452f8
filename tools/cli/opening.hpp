// Opens a model file of any format, and gives what a safetensors file of that model holds.
#pragma once

#include <cstddef>
#include <fstream>
#include <nnet/io/cslm.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/safetensors.hpp>
#include <string>
#include <string_view>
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
};

struct opened_file {
    detail::tensor_file content;
    tools::format format;
};

/// The format is told by the first bytes. Kaldi's reader names whatever else it is given.
inline opened_file open(const source& from) {
    const std::string start = detail::blaming(from.path, [&] {
        std::ifstream in = detail::open_for_reading(from.path);
        return detail::read_up_to(in, 9);
    });
    if (start.starts_with("HPerf "))
        return {
            detail::to_tensor_file(nnet::cslm::load(from.path, {from.class_sizes, from.dropout})),
            {"nnet/io/cslm.hpp", "nnet::cslm::load"}};
    if (!from.class_sizes.empty() || !from.dropout.empty())
        detail::fail(from.path, ": is no CSLM file, so it takes no --class-sizes or --dropout");
    const bool is_zip = start.starts_with("PK\3\4"); // as from torch.save
    if (is_zip || (start.size() == 9 && start.back() == '{'))
        return {detail::blaming(from.path, [&] { return detail::read_tensor_file(from.path); }),
                {"nnet/io/safetensors.hpp", "nnet::load"}};
    return {detail::to_tensor_file(nnet::kaldi::nnet1::load(from.path)),
            {"nnet/io/kaldi/networks.hpp", "nnet::kaldi::nnet1::load"}};
}

} // namespace tools
