// The header of a .npy file: a signature, a version, a length, and a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::numpy {

inline constexpr std::string_view signature = "\x93NUMPY";
inline constexpr std::size_t max_header_bytes = 65'535;
inline constexpr std::size_t max_rank = 64;

struct header {
    char kind = 'f'; ///< 'b' for bool, 'i', 'u' or 'f'.
    std::size_t element_size = 4;
    std::endian byte_order = std::endian::native;
    bool fortran_order = false;
    std::vector<std::size_t> shape = {};
};

/// The product of the extents. Those beside a 0 are held to the limit too.
inline std::size_t value_count(std::span<const std::size_t> shape) {
    if (shape.size() > max_rank)
        fail("expected at most ", max_rank, " dimensions, found ", shape.size());
    std::size_t count = 1;
    for (const std::size_t extent : shape) {
        if (extent > max_block / count) fail("the shape has more than ", max_block, " values");
        count *= std::max<std::size_t>(extent, 1);
    }
    return std::ranges::count(shape, 0U) > 0 ? 0 : count;
}

/// At most 8 bytes, as an unsigned number.
inline std::uint64_t unsigned_from(std::string_view bytes, std::endian order) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
        value = value << 8U | static_cast<unsigned char>(
                                  bytes[order == std::endian::big ? i : bytes.size() - 1 - i]);
    return value;
}

/// It knows only the literals that a header needs, and evaluates nothing.
class dictionary_parser {
public:
    static header parse(std::string_view dictionary) {
        dictionary_parser parser{dictionary};
        std::set<std::string_view> keys;
        parser.expect("{");
        parser.take_items("}", [&] {
            const std::string_view key = parser.take_string();
            if (!keys.insert(key).second) fail<file_error>("header: has '", key, "' twice");
            parser.expect(":");
            parser.take_value(key);
        });
        parser.skip_spaces();
        if (!parser.rest_.empty()) parser.refuse("its end");
        for (const std::string_view key : {"descr", "fortran_order", "shape"})
            if (!keys.contains(key)) fail<file_error>("header: has no '", key, '\'');
        return parser.found_;
    }

private:
    explicit dictionary_parser(std::string_view dictionary) : rest_{dictionary} {}

    void take_value(std::string_view key) {
        if (key == "descr") {
            if (take("[")) fail<file_error>("expected an array of numbers, found one of records");
            set_type(take_string());
        } else if (key == "fortran_order") {
            found_.fortran_order = take("True");
            if (!found_.fortran_order && !take("False")) refuse("True or False");
        } else if (key == "shape") {
            expect("(");
            take_items(")", [&] { found_.shape.push_back(take_extent()); });
        } else {
            fail<file_error>("header: has the unknown key '", printable(key), '\'');
        }
    }

    void set_type(std::string_view descr) {
        std::string_view code = descr;
        if (code.starts_with('<')) found_.byte_order = std::endian::little;
        if (code.starts_with('>')) found_.byte_order = std::endian::big;
        if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
        if (code.starts_with('O'))
            fail<file_error>(
                "expected an array of numbers, found pickled Python objects, which are "
                "never read; save array.astype('float32')");
        const auto known = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"};
        if (std::ranges::count(known, code) == 0)
            fail<file_error>(
                "expected bool, integers, float16, float32 or float64, found the type '",
                printable(descr), '\'');
        found_.kind = code[0];
        found_.element_size = static_cast<std::size_t>(code[1] - '0');
    }

    /// Items with commas between them, and perhaps one after the last.
    void take_items(std::string_view closing, const auto& take_item) {
        while (!take(closing)) {
            take_item();
            if (!take(",")) return expect(closing);
        }
    }

    std::string_view take_string() {
        skip_spaces();
        const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
        const std::size_t end = opens ? rest_.find(rest_[0], 1) : std::string_view::npos;
        if (end == std::string_view::npos) refuse("a string");
        const std::string_view inside = rest_.substr(1, end - 1);
        rest_.remove_prefix(end + 1);
        return inside;
    }

    std::size_t take_extent() {
        skip_spaces();
        std::size_t extent = 0;
        const auto [end, fault] =
            std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
        if (fault != std::errc{}) refuse("a size");
        rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
        take("L"); // as Python 2 wrote it
        return extent;
    }

    void skip_spaces() {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    }

    bool take(std::string_view token) {
        skip_spaces();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!take(token)) refuse(token);
    }

    [[noreturn]] void refuse(std::string_view expected) const {
        fail<file_error>("header: expected ", expected, ", found \"", printable(rest_, 24), '"');
    }

    std::string_view rest_;
    header found_;
};

inline header read_header(std::istream& in) {
    const std::string start = read_up_to(in, signature.size());
    if (start.starts_with("PK"))
        fail<file_error>("expected a .npy file, found a zip archive, such as .npz; unzip it");
    if (start != signature)
        fail<file_error>("expected a .npy file, found one that starts with \"", printable(start),
                         '"');
    const std::string version = read_exactly(in, 2, "version");
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        fail<file_error>("expected version 1.0, 2.0 or 3.0, found ",
                         +static_cast<unsigned char>(version[0]), '.',
                         +static_cast<unsigned char>(version[1]));
    const std::uint64_t length = unsigned_from(
        read_exactly(in, version[0] == 1 ? 2 : 4, "the header's length"), std::endian::little);
    if (length > max_header_bytes)
        fail<file_error>("expected a header of at most ", max_header_bytes, " bytes, found ",
                         length);
    return dictionary_parser::parse(read_exactly(in, static_cast<std::size_t>(length), "header"));
}

/// Version 1.0, padded so that the values start at a multiple of 64 bytes.
inline std::string header_bytes(const header& array) {
    std::string extents;
    for (const std::size_t extent : array.shape)
        extents += text(extents.empty() ? "" : ", ", extent);
    const char order = array.byte_order == std::endian::big ? '>' : '<';
    std::string dictionary =
        text("{'descr': '", array.element_size == 1 ? '|' : order, array.kind, array.element_size,
             "', 'fortran_order': ", array.fortran_order ? "True" : "False", ", 'shape': (",
             extents, array.shape.size() == 1 ? "," : "", "), }");
    dictionary.append(63 - (signature.size() + 4 + dictionary.size()) % 64, ' ') += '\n';
    return text(signature, '\1', '\0', static_cast<char>(dictionary.size() & 0xFFU),
                static_cast<char>(dictionary.size() >> 8U), dictionary);
}

} // namespace nnet::detail::numpy
