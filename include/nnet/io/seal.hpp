// The format version and the checksum, which mark a safetensors file as nnet's and as undamaged.
#pragma once

#include "nnet/core/dependencies.hpp" // IWYU pragma: keep

#include <boost/crc.hpp>
#include <charconv>
#include <cstddef>
#include <iomanip>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/tensor_file.hpp"

namespace nnet::detail {

/// Goes up when an older release would misread a file.
inline constexpr unsigned format_version = 1;

inline constexpr const char* version_key = "nnet.version";
inline constexpr const char* checksum_key = "nnet.checksum";

/// Covers the content and not its layout, so other tools may reorder a file or add metadata.
inline std::string checksum_of(const tensor_file& file) {
    boost::crc_32_type crc;
    const auto add = [&crc](std::string_view field) {
        crc.process_bytes(field.data(), field.size());
        crc.process_byte(0);
    };
    for (const auto& [key, value] : file.metadata) {
        if (!key.starts_with("nnet.") || key == checksum_key) continue;
        add(key);
        add(value);
    }
    for (const auto& [name, tensor] : file.tensors) {
        add(name);
        add(tensor.type);
        for (const std::size_t extent : tensor.shape) add(text(extent));
        tensor.read(
            [&crc](std::string_view bytes) { crc.process_bytes(bytes.data(), bytes.size()); });
        crc.process_byte(0);
    }
    return text("crc32:", std::hex, std::setfill('0'), std::setw(8), crc.checksum());
}

/// The last step before a file is written.
inline void seal(tensor_file& file) {
    file.metadata[version_key] = text(format_version);
    file.metadata[checksum_key] = checksum_of(file);
}

inline const std::string& metadata_value(const tensor_file& file, const char* key) {
    const auto found = file.metadata.find(key);
    if (found == file.metadata.end())
        fail<file_error>("is a safetensors file, but its metadata has no \"", key,
                         "\": nnet did not write it, or a tool has dropped the metadata. A "
                         "state_dict does not say what its network is; nnet::pytorch::load reads "
                         "one into a model");
    return found->second;
}

/// The version comes first, as a newer one may have another checksum.
inline void check_seal(const tensor_file& file) {
    const std::string& stated = metadata_value(file, version_key);
    const char* const end = stated.data() + stated.size();
    unsigned version = 0;
    if (std::from_chars(stated.data(), end, version).ptr != end || version == 0)
        fail<file_error>("expected a format version, found \"", printable(stated), '"');
    if (version > format_version)
        fail<file_error>("has format version ", version, ", but this release of nnet reads up to ",
                         format_version, "; use a newer one");
    const std::string& expected = metadata_value(file, checksum_key);
    if (const std::string found = checksum_of(file); found != expected)
        fail<file_error>("is damaged or was edited: expected the checksum ", printable(expected),
                         ", found ", found);
}

} // namespace nnet::detail
