// Reads a TensorProto, whose values may be in another file. The numbers are onnx.proto's field
// tags.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "nnet/io/half.hpp"
#include "nnet/io/onnx/import/tensor.hpp"
#include "nnet/io/protobuf.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::importing {

/// One field of a message. protozero only asserts that a field has the type that it is read as.
class field {
public:
    explicit field(protozero::pbf_reader& message)
        : tag{message.tag()}, wire_{message.wire_type()} {
        if (wire_ == wire::varint) {
            bits_ = message.get_uint64();
        } else if (wire_ == wire::fixed32) {
            bits_ = message.get_fixed32();
        } else if (wire_ == wire::fixed64) {
            bits_ = message.get_fixed64();
        } else {
            const protozero::data_view view = message.get_view();
            bytes_ = {view.data(), view.size()};
        }
    }

    std::uint32_t tag;

    [[nodiscard]] std::string_view bytes() const {
        expect(wire::length_delimited);
        return bytes_;
    }

    [[nodiscard]] std::int64_t integer() const {
        expect(wire::varint);
        return static_cast<std::int64_t>(bits_);
    }

    /// For a repeated field, packed or not.
    void for_each_integer(const auto& visit) const {
        if (wire_ != wire::length_delimited) return visit(integer());
        const char* const end = bytes_.data() + bytes_.size();
        for (const char* next = bytes_.data(); next != end;)
            visit(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
    }

    /// The little-endian bytes of a repeated field of floats or doubles.
    void append_reals(std::string& all) const {
        if (wire_ == wire::length_delimited) return void(all += bytes_);
        if (wire_ != wire::fixed64) expect(wire::fixed32);
        all.append(reinterpret_cast<const char*>(&bits_), wire_ == wire::fixed32 ? 4 : 8);
    }

private:
    using wire = protozero::pbf_wire_type;

    void expect(wire wanted) const {
        if (wire_ != wanted) fail<file_error>("is damaged: field ", tag, " has the wrong type");
    }

    wire wire_;
    std::uint64_t bits_ = 0;
    std::string_view bytes_;
};

// NOLINTNEXTLINE(misc-no-recursion): subgraphs, whose depth is limited
void for_each_field(std::string_view message, const auto& visit) {
    for (protozero::pbf_reader reader{message.data(), message.size()}; reader.next();)
        visit(field{reader});
}

inline std::size_t checked_extent(std::int64_t extent) {
    if (extent < 0 || std::cmp_greater(extent, max_elements))
        fail("expected an extent from 0 to ", max_elements, ", found ", extent);
    return static_cast<std::size_t>(extent);
}

/// The files beside a model that hold its weights.
class external_files {
public:
    /// The path is empty for a model that comes from a stream.
    explicit external_files(std::filesystem::path model) : model_{std::move(model)} {}

    std::string read(const std::map<std::string, std::string>& entries, std::size_t size) {
        const std::string location = entry(entries, "location", "");
        return blaming(text("external data \"", printable(location), '"'), [&] {
            const std::filesystem::path path = resolved(location);
            const std::uint64_t offset = count(entry(entries, "offset", "0"));
            if (const std::uint64_t stated = count(entry(entries, "length", text(size)));
                stated != size)
                fail("expected a length of ", size, " bytes, found ", stated);
            const std::uint64_t all = std::filesystem::file_size(path);
            if (offset > all || size > all - offset)
                refuse_short(size, "a tensor",
                             static_cast<std::size_t>(all - std::min(offset, all)));
            bytes_read_[path] += size;
            if (bytes_read_[path] > max_uses * all)
                fail("the tensors take more than ", max_uses, " times its bytes");
            std::ifstream in = open_for_reading(path);
            in.seekg(static_cast<std::streamoff>(offset));
            return read_exactly(in, size, "a tensor");
        });
    }

private:
    static constexpr std::size_t max_uses = 4;

    static std::string entry(const std::map<std::string, std::string>& entries,
                             const std::string& key, const std::string& usual) {
        return entries.contains(key) ? entries.at(key) : usual;
    }

    static std::uint64_t count(const std::string& digits) {
        std::uint64_t number = 0;
        const char* const end = digits.data() + digits.size();
        if (const auto [stop, fault] = std::from_chars(digits.data(), end, number);
            stop != end || fault != std::errc{})
            fail("expected a count of bytes, found \"", printable(digits), '"');
        return number;
    }

    /// A download cache holds links to its files. So the folder of the model's target counts too,
    /// but only for a link: a name cannot reach it.
    [[nodiscard]] std::filesystem::path resolved(const std::string& location) const {
        namespace fs = std::filesystem;
        if (model_.empty()) fail("a stream has no folder; load the model by its path");
        const auto climbs = [](const fs::path& relative) {
            return relative.empty() || relative.has_root_path() || *relative.begin() == "..";
        };
        if (location.find('\0') != std::string::npos ||
            climbs(path_from(location).lexically_normal()))
            fail("lies outside the model's folder");
        const fs::path folder = fs::canonical(fs::absolute(model_).parent_path());
        std::error_code fault;
        fs::path path = fs::canonical(folder / path_from(location), fault);
        if (fault) fail("cannot open it: ", fault.message());
        if (climbs(path.lexically_relative(folder)) &&
            path.parent_path() != fs::canonical(model_).parent_path())
            fail("lies outside the model's folder");
        if (!fs::is_regular_file(path)) fail("is no regular file");
        return path;
    }

    std::filesystem::path model_;
    std::map<std::filesystem::path, std::uint64_t> bytes_read_;
};

inline double number_in(std::uint64_t bits, element_facts facts) {
    const std::uint64_t sign = std::uint64_t{1} << (8 * facts.bytes - 1);
    bits &= sign | (sign - 1);
    if (facts.kind == 'b') return bits != 0 ? 1 : 0;
    if (facts.kind == 'u') return static_cast<double>(bits);
    if (facts.kind == 'i')
        return static_cast<double>(static_cast<std::int64_t>((bits ^ sign) - sign));
    if (facts.bytes == 8) return std::bit_cast<double>(bits);
    if (facts.bytes == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    return (facts.type == element_type::float16 ? f16_format : bf16_format)
        .value(static_cast<std::uint16_t>(bits));
}

inline tensor decoded(const extents& shape, element_facts facts, std::string_view bytes) {
    const std::size_t size = size_of(shape);
    if (bytes.size() != size * facts.bytes)
        fail("expected ", size * facts.bytes, " bytes for ", shape_text(shape), ' ', facts.name,
             ", found ", bytes.size());
    numbers all{.from_file = true};
    const auto fill = [&]<class T>(std::vector<T>& list) {
        list.resize(size);
        if (size > 0 && facts.kind == 'f' && facts.bytes == sizeof(T))
            return void(std::memcpy(list.data(), bytes.data(), bytes.size()));
        for (std::size_t i = 0; i < size; ++i) {
            std::uint64_t bits = 0;
            std::memcpy(&bits, &bytes[i * facts.bytes], facts.bytes);
            list[i] = static_cast<T>(number_in(bits, facts));
        }
    };
    if (numbers::are_wide(facts.type))
        fill(all.doubles);
    else
        fill(all.floats);
    return constant_of(shape, facts.type, std::move(all));
}

/// Its name, and its values. A type that nnet does not read is `unknown`, which no operator takes.
inline std::pair<std::string, tensor> read_tensor(std::string_view message, external_files& files) {
    std::string name;
    element_facts facts = facts_of(0);
    for_each_field(message, [&](const field& one) {
        if (one.tag == 2) facts = facts_of(one.integer());
        if (one.tag == 8) name = one.bytes();
    });
    if (facts.bytes == 0) return {name, constant_of({0}, element_type::unknown, {})};
    return {name, blaming(text("tensor \"", printable(name), '"'), [&] {
                extents shape;
                std::string listed;
                std::string_view raw;
                std::map<std::string, std::string> external;
                bool is_external = false;
                const auto add_extent = [&](std::int64_t extent) {
                    shape.push_back(checked_extent(extent));
                    size_of(shape);
                };
                const auto add_integer = [&](std::int64_t number) {
                    listed.append(reinterpret_cast<const char*>(&number), facts.bytes);
                };
                const auto add_entry = [&](std::string_view entry) {
                    std::map<std::uint32_t, std::string> parts;
                    for_each_field(entry,
                                   [&](const field& part) { parts[part.tag] = part.bytes(); });
                    external[parts[1]] = parts[2];
                };
                for_each_field(message, [&](const field& one) {
                    switch (one.tag) {
                    case 1: return one.for_each_integer(add_extent);
                    case 4:
                    case 10: return one.append_reals(listed);
                    case 5:
                    case 7:
                    case 11: return one.for_each_integer(add_integer);
                    case 9: raw = one.bytes(); return;
                    case 13: return add_entry(one.bytes());
                    case 14: is_external = one.integer() == 1; return;
                    default: return;
                    }
                });
                if (is_external) listed = files.read(external, size_of(shape) * facts.bytes);
                return decoded(shape, facts, is_external || raw.empty() ? listed : raw);
            })};
}

} // namespace nnet::detail::importing
