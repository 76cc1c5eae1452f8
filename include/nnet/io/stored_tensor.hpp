// A tensor as a file holds it: an element type, a shape and little-endian bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <istream>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/io/half.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/subnormals.hpp"

namespace nnet::detail {

static_assert(std::endian::native == std::endian::little,
              "nnet: files can be read and written only on a little-endian processor");

struct stored_tensor {
    std::string type; ///< As safetensors names it: "F32", "F64", "I64".
    std::vector<std::size_t> shape;
    std::string bytes;
    /// If there is a file, the bytes are still there, and not in `bytes`.
    std::shared_ptr<std::istream> file = nullptr;
    std::size_t place_in_file = 0;
    std::size_t size_in_file = 0;

    /// Calls `visit(bytes)` for consecutive pieces of a run of its bytes. Each holds whole
    /// elements.
    void read(function_ref<void(std::string_view)> visit, std::size_t first = 0,
              std::size_t count = std::string::npos) const {
        if (!file) return visit(std::string_view{bytes}.substr(first, count));
        constexpr std::size_t piece = std::size_t{1} << 18U;
        file->seekg(static_cast<std::streamoff>(place_in_file + first));
        for (count = std::min(count, size_in_file - first); count > 0;
             count -= std::min(count, piece))
            visit(read_exactly(*file, std::min(count, piece), "a tensor"));
    }
};

/// "512 x 440", for messages.
inline std::string shape_text(std::span<const std::size_t> shape) {
    std::string joined;
    for (const std::size_t extent : shape) joined += text(joined.empty() ? "" : " x ", extent);
    return shape.empty() ? "a scalar" : printable(joined);
}

/// Nothing for a type that is not listed. The format gains new ones, and a file may hold any of
/// them in a tensor that nobody decodes.
inline std::optional<std::size_t> element_bytes(std::string_view type) {
    constexpr auto sizes = std::to_array<std::pair<std::string_view, std::size_t>>({
        {"BOOL", 1},
        {"U8", 1},
        {"I8", 1},
        {"F8_E4M3", 1},
        {"F8_E5M2", 1},
        {"U16", 2},
        {"I16", 2},
        {"F16", 2},
        {"BF16", 2},
        {"U32", 4},
        {"I32", 4},
        {"F32", 4},
        {"U64", 8},
        {"I64", 8},
        {"F64", 8},
        {"C64", 8},
    });
    for (const auto& [name, size] : sizes)
        if (name == type) return size;
    return std::nullopt;
}

/// The bytes that a tensor of this type and shape takes, if the type is known.
inline std::optional<std::size_t> byte_count(const stored_tensor& tensor) {
    const std::optional<std::size_t> each = element_bytes(tensor.type);
    if (!each) return std::nullopt;
    std::size_t count = *each;
    for (const std::size_t extent : tensor.shape) {
        if (extent != 0 && count > std::numeric_limits<std::size_t>::max() / extent)
            fail<file_error>("a shape of ", shape_text(tensor.shape), " is too large");
        count *= extent;
    }
    return count;
}

/// "512 x 440 F32", for messages.
inline std::string tensor_text(const stored_tensor& tensor) {
    return text(shape_text(tensor.shape), tensor.shape.empty() ? " of " : " ",
                printable(tensor.type));
}

/// The bytes of `convert(value)` for each value.
template <class T>
std::string bytes_of(std::span<const T> values, const auto& convert) {
    std::string bytes(values.size() * sizeof convert(T{}), '\0');
    for (char* next = bytes.data(); const T value : values) {
        const auto stored = convert(value);
        std::memcpy(next, &stored, sizeof stored);
        next += sizeof stored;
    }
    return bytes;
}

/// Stores `values` as `Stored`, which is float or double.
template <class Stored, class T>
stored_tensor encode_tensor(std::span<const T> values, std::vector<std::size_t> shape) {
    const keep_subnormals exact;
    return {sizeof(Stored) == 4 ? "F32" : "F64", std::move(shape),
            bytes_of(values, [](T value) { return static_cast<Stored>(value); })};
}

/// Appends a tensor's values, or `count` of them from `first` on. Each is copied, so the bytes need
/// no alignment.
template <class T>
void decode_tensor(const stored_tensor& tensor, std::vector<T>& values, std::size_t first = 0,
                   std::size_t count = std::string::npos / 8) {
    const keep_subnormals exact;
    const auto append = [&](auto stored, const auto& convert) {
        const auto decode = [&](std::string_view bytes) {
            std::size_t next = values.size();
            values.resize(next + bytes.size() / sizeof stored);
            for (std::size_t at = 0; next < values.size(); at += sizeof stored) {
                std::memcpy(&stored, &bytes[at], sizeof stored);
                values[next++] = static_cast<T>(convert(stored));
            }
        };
        tensor.read(decode, first * sizeof stored, count * sizeof stored);
    };
    if (tensor.type == "F32") return append(float{}, std::identity{});
    if (tensor.type == "F64") return append(double{}, std::identity{});
    for (const half_format& format : {f16_format, bf16_format})
        if (tensor.type == format.type)
            return append(std::uint16_t{}, [&](std::uint16_t bits) { return format.value(bits); });
    fail<file_error>("expected F16, BF16, F32 or F64 values, found ", printable(tensor.type));
}

} // namespace nnet::detail
