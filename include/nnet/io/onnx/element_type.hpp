// The types of the elements of ONNX's tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace nnet::onnx {

/// With the numbers that onnx.proto gives them.
enum class element_type : std::uint8_t {
    unknown = 0,
    float32 = 1,
    uint8 = 2,
    int8 = 3,
    uint16 = 4,
    int16 = 5,
    int32 = 6,
    int64 = 7,
    boolean = 9,
    float16 = 10,
    float64 = 11,
    uint32 = 12,
    uint64 = 13,
    bfloat16 = 16,
};

} // namespace nnet::onnx

namespace nnet::detail {

struct element_facts {
    onnx::element_type type;
    std::string_view name;
    char kind; ///< As in NumPy: 'f', 'i', 'u' or 'b'.
    std::size_t bytes;
};

/// By the type's number. Those of `unknown` for one that nnet does not read.
inline element_facts facts_of(auto type) {
    using enum onnx::element_type;
    // clang-format off
    constexpr auto all = std::to_array<element_facts>({
        {float32, "float32", 'f', 4}, {float64, "float64", 'f', 8}, {float16, "float16", 'f', 2},
        {bfloat16, "bfloat16", 'f', 2}, {boolean, "bool", 'b', 1},
        {int8, "int8", 'i', 1}, {int16, "int16", 'i', 2}, {int32, "int32", 'i', 4}, {int64, "int64", 'i', 8},
        {uint8, "uint8", 'u', 1}, {uint16, "uint16", 'u', 2}, {uint32, "uint32", 'u', 4}, {uint64, "uint64", 'u', 8},
        {unknown, "unknown", '?', 0}});
    // clang-format on
    return *std::find_if(all.begin(), all.end() - 1, [type](const element_facts& one) {
        return static_cast<std::int64_t>(one.type) == static_cast<std::int64_t>(type);
    });
}

inline bool is_real(onnx::element_type type) { return facts_of(type).kind == 'f'; }

} // namespace nnet::detail
