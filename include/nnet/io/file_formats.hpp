// Tells a file's format from its first bytes, so that a wrong file is refused by its name.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"

namespace nnet::detail {

/// How many of a file's first bytes the functions below can use.
inline constexpr std::size_t signature_bytes = 512;

enum class model_format : std::uint8_t { safetensors, cslm, kaldi, onnx, other };

/// Protobuf has no signature, but ONNX starts with a small `ir_version` and then another field.
inline bool is_onnx(std::string_view start) {
    constexpr std::string_view next_fields = "\x12\x1A\x22\x28\x32\x3A\x42";
    return start.size() > 2 && start[0] == '\x08' && start[1] >= 3 && start[1] < 64 &&
           next_fields.find(start[2]) != std::string_view::npos;
}

inline model_format model_format_of(std::string_view start) {
    using namespace std::string_view_literals;
    // This comes first, because the length of a header can spell any short signature.
    if (start.size() > 4 && start.substr(4).starts_with("\0\0\0\0{"sv))
        return model_format::safetensors;
    if (start.starts_with("HPerf ")) return model_format::cslm;
    for (const std::string_view mark : {"\0B<"sv, "<Nnet"sv, "<TransitionModel>"sv})
        if (start.starts_with(mark)) return model_format::kaldi;
    return is_onnx(start) ? model_format::onnx : model_format::other;
}

/// Throws for a format that is well known, and that no reader of nnet takes.
inline void reject_foreign_format(std::string_view start) {
    using namespace std::string_view_literals;
    constexpr std::string_view pickle =
        "is a Python pickle, as from torch.save; write the state_dict with "
        "safetensors.torch.save_file";
    constexpr auto signatures = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"version https://git-lfs",
         "is a Git LFS pointer; fetch the file itself with `git lfs pull`"},
        {"PK\3\4", "is a zip archive, as from torch.save, numpy.savez or Keras; write a state_dict "
                   "with safetensors.torch.save_file, or unpack it"},
        {"\x80\2", pickle},
        {"\x80\3", pickle},
        {"\x80\4", pickle},
        {"\x80\5", pickle},
        {"\x93NUMPY", "is a NumPy array (.npy), and no model; open it with nnet::npy::load"},
        {"\x89HDF\r\n", "is an HDF5 file, as from Keras or h5py, which nnet does not read"},
        {"GGUF\1", "is a GGUF model, which nnet does not read"},
        {"GGUF\2", "is a GGUF model, which nnet does not read"},
        {"GGUF\3", "is a GGUF model, which nnet does not read"},
        {"\x1F\x8B", "is compressed with gzip; unpack it first"},
        {"BZh91AY&SY", "is compressed with bzip2; unpack it first"},
        {"\3757zXZ", "is compressed with xz; unpack it first"},
        {"\x28\xB5\x2F\xFD", "is compressed with zstd; unpack it first"},
        {"<!DOCTYPE", "is a web page, as a failed download leaves"},
        {"<!doctype", "is a web page, as a failed download leaves"},
        {"<html", "is a web page, as a failed download leaves"},
    });
    if (model_format_of(start) != model_format::other) return;
    for (const auto& [signature, cause] : signatures)
        if (start.starts_with(signature)) fail<file_error>(cause);
    const auto from = [start](std::size_t byte) {
        return start.substr(std::min(byte, start.size()));
    };
    if (from(3).starts_with("\0TFL3"sv))
        fail<file_error>("is a TensorFlow Lite model, which nnet does not read");
    if (from(256).starts_with("\0ustar"sv)) fail<file_error>("is a tar archive; unpack it first");
}

/// Throws if the file is known to be of another format than the reader's.
inline void reject_other_format(std::string_view start, model_format expected) {
    if (start.empty()) fail<file_error>("is empty");
    reject_foreign_format(start);
    const model_format found = model_format_of(start);
    if (found == expected) return;
    if (found == model_format::safetensors)
        fail<file_error>("is a safetensors file; open it with nnet::load or nnet::pytorch::load");
    if (found == model_format::cslm)
        fail<file_error>("is a CSLM model; open it with nnet::cslm::load");
    if (found == model_format::onnx)
        fail<file_error>("is an ONNX model; open it with nnet::onnx::load");
    if (found == model_format::kaldi)
        fail<file_error>("is a Kaldi file; open it with nnet::kaldi::nnet1::load or nnet2::load");
}

} // namespace nnet::detail
