// The safetensors container: named tensors and string metadata, whoever wrote them.
//
// 8 bytes   the header's length, little-endian
// header    {"__metadata__": {key: string}, name: {"dtype", "shape", "data_offsets"}, ...}
// data      the tensors, with no gaps; offsets count from here
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <istream>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/file_formats.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/stored_tensor.hpp"

namespace nnet::detail {

struct tensor_file {
    std::map<std::string, std::string> metadata;
    std::map<std::string, stored_tensor> tensors;
};

/// Room for more than 100,000 tensors.
inline constexpr std::size_t max_header_bytes = std::size_t{16} << 20U;

inline void check_header_size(std::uint64_t size) {
    if (size > max_header_bytes)
        fail<file_error>("its header of ", size, " bytes is over the limit of ", max_header_bytes);
}

inline void write_tensor_file(const tensor_file& file, std::ostream& out) {
    json entries{{"__metadata__", file.metadata}};
    std::size_t offset = 0;
    for (const auto& [name, tensor] : file.tensors) {
        entries[name] = {{"dtype", tensor.type},
                         {"shape", tensor.shape},
                         {"data_offsets", {offset, offset + tensor.bytes.size()}}};
        offset += tensor.bytes.size();
    }
    std::string header = json_text(entries);
    header.resize(round_up(header.size(), 8), ' '); // for readers that map the file
    check_header_size(header.size());

    const auto put = [&out](std::string_view bytes) {
        out.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    };
    const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
    put({length.data(), length.size()});
    put(header);
    for (const auto& [name, tensor] : file.tensors) put(tensor.bytes);
}

void save_tensor_file(const tensor_file& file, auto& path_or_stream) {
    write_to(path_or_stream, [&](std::ostream& out) { write_tensor_file(file, out); });
}

inline json read_header(std::istream& in) {
    std::uint64_t length = 0;
    const std::string start = read_up_to(in, sizeof length + 1);
    if (start.empty()) fail<file_error>("is empty");
    if (start.size() <= sizeof length)
        fail<file_error>("is cut short, or not a safetensors file: it ends after byte ",
                         start.size());
    std::memcpy(&length, start.data(), sizeof length);
    if (model_format_of(start) != model_format::safetensors || length == 0) {
        reject_other_format(start + read_up_to(in, signature_bytes), model_format::safetensors);
        fail<file_error>("is not a safetensors file: it starts with \"", printable(start), '"');
    }
    check_header_size(length);
    const std::string header =
        '{' + read_exactly(in, static_cast<std::size_t>(length - 1), "header");
    if (header[header.find_last_not_of(' ')] != '}')
        fail<file_error>("the header does not end where its length says");
    return parse_json(header, "the header");
}

/// Where the header says that a tensor lies.
struct tensor_place {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::string title;
    stored_tensor* tensor = nullptr;
};

inline tensor_place parse_entry(const json_view& entry, stored_tensor& tensor) {
    tensor.type = entry["dtype"].string();
    for (const json_view shape = entry["shape"]; const json& extent : shape.array())
        tensor.shape.push_back(json_view{extent, shape.place()}.count());
    const json_view offsets = entry["data_offsets"];
    if (offsets.array().size() != 2)
        fail<file_error>(offsets.place(), ": expected 2 numbers, found ", offsets.array().size());
    const std::size_t begin = json_view{offsets.array()[0], offsets.place()}.count();
    const std::size_t end = json_view{offsets.array()[1], offsets.place()}.count();
    const auto size = blaming(entry.place(), [&] { return byte_count(tensor); });
    if (end < begin && !size)
        fail<file_error>(entry.place(), ": its offsets are ", begin, " to ", end);
    if (size && (end < begin || end - begin != *size))
        fail<file_error>(entry.place(), ": its type and shape take ", *size,
                         " bytes, but its offsets are ", begin, " to ", end);
    return {begin, end, entry.place(), &tensor};
}

/// Puts the places in the order of the data, which they must cover exactly once.
inline void order_places(std::vector<tensor_place>& places) {
    std::ranges::sort(places, {}, [](const tensor_place& p) { return std::pair{p.begin, p.end}; });
    for (std::size_t i = 0; i < places.size(); ++i) {
        const std::size_t expected = i == 0 ? 0 : places[i - 1].end;
        if (places[i].begin < expected)
            fail<file_error>(places[i].title, " overlaps ", places[i - 1].title);
        if (places[i].begin > expected)
            fail<file_error>(places[i].title, " leaves a gap: expected the offset ", expected,
                             ", found ", places[i].begin);
    }
}

/// Reads the header into `file`, and gives the places of its tensors in the order of the data.
inline std::vector<tensor_place> read_entries(std::istream& in, tensor_file& file) {
    const json header = read_header(in);
    std::vector<tensor_place> places;
    for (const auto& [name, entry] : header.get_ref<const json::object_t&>()) {
        if (name != "__metadata__") {
            places.push_back(
                parse_entry({entry, text("tensor \"", printable(name), '"')}, file.tensors[name]));
        } else if (!entry.is_null()) {
            const json_view metadata{entry, "the metadata"};
            for (const auto& [key, value] : metadata.object())
                file.metadata[key] = metadata[key].string();
        }
    }
    order_places(places);
    return places;
}

/// Never seeks, and stops after the last tensor, where another file may begin.
inline tensor_file read_tensor_file(std::istream& in) {
    tensor_file file;
    for (const tensor_place& place : read_entries(in, file))
        place.tensor->bytes = read_exactly(in, place.end - place.begin, place.title);
    return file;
}

[[noreturn]] inline void refuse_further_bytes() {
    fail<file_error>("has more bytes after its last tensor; to read several models from one "
                     "file, load them from a stream");
}

inline tensor_file read_tensor_file(const std::filesystem::path& path) {
    std::ifstream in = open_for_reading(path);
    tensor_file file = read_tensor_file(in);
    if (!read_up_to(in, 1).empty()) refuse_further_bytes();
    return file;
}

/// Leaves the tensors' bytes in the file until they are read. A pipe cannot seek, and is read
/// whole.
inline tensor_file open_tensor_file(const std::filesystem::path& path) {
    std::error_code ignored; // opening the file reports it
    if (!std::filesystem::is_regular_file(path, ignored)) return read_tensor_file(path);
    const auto in = std::make_shared<std::ifstream>(open_for_reading(path));
    tensor_file file;
    const std::vector<tensor_place> places = read_entries(*in, file);
    const auto position = [&in] { return static_cast<std::size_t>(std::streamoff{in->tellg()}); };
    const std::size_t start = position();
    in->seekg(0, std::ios::end);
    const std::size_t size = position() - start;
    for (const tensor_place& place : places) {
        if (place.end > size)
            refuse_short(place.end - place.begin, place.title, size - place.begin);
        place.tensor->file = in;
        place.tensor->place_in_file = start + place.begin;
        place.tensor->size_in_file = place.end - place.begin;
    }
    if (size > (places.empty() ? 0 : places.back().end)) refuse_further_bytes();
    return file;
}

} // namespace nnet::detail
