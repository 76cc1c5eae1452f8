// The protobuf messages of onnx.proto that a model needs. The numbers are that file's field tags.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/protobuf.hpp"

namespace nnet::detail::ir {

/// ONNX 1.12, which has LayerNormalization.
inline constexpr std::int64_t ir_version = 8;
inline constexpr std::int64_t opset = 17;

using integers = std::vector<std::int64_t>;

/// The name of a tensor in a graph.
using value = std::string;

enum class element : std::uint8_t { real = 1, int32 = 6, int64 = 7, boolean = 9 };

struct message {
    std::string bytes;

    message& add(protozero::pbf_tag_type tag, std::string_view content) {
        constexpr std::size_t limit = std::numeric_limits<std::int32_t>::max();
        if (bytes.size() + content.size() + 16 > limit)
            fail("the model is too large: an ONNX file holds less than 2 GiB");
        protozero::pbf_writer{bytes}.add_bytes(tag, content.data(), content.size());
        return *this;
    }

    message& add(protozero::pbf_tag_type tag, const message& inner) {
        return add(tag, inner.bytes);
    }

    message& add_integer(protozero::pbf_tag_type tag, auto number) {
        protozero::pbf_writer{bytes}.add_int64(tag, static_cast<std::int64_t>(number));
        return *this;
    }
};

struct attribute {
    message fields;

    // clang-format off
    attribute(std::string_view name, int number)         { start(name, 2).add_integer(3, number); }
    attribute(std::string_view name, std::size_t number) { start(name, 2).add_integer(3, number); }
    attribute(std::string_view name, const char* word)   { start(name, 3).add(4, word); }
    attribute(std::string_view name, const message& graph_builder) { start(name, 5).add(6, graph_builder); }
    // clang-format on

    attribute(std::string_view name, float number) {
        protozero::pbf_writer{start(name, 1).bytes}.add_float(2, number);
    }

    attribute(std::string_view name, const integers& numbers) {
        start(name, 7);
        for (const std::int64_t number : numbers) fields.add_integer(8, number);
    }

    attribute(std::string_view name, const std::vector<std::string>& words) {
        start(name, 8);
        for (const std::string& word : words) fields.add(9, word);
    }

private:
    message& start(std::string_view name, int type) {
        return fields.add(1, name).add_integer(20, type);
    }
};

/// A number, or the name of one that the caller chooses.
using dimension = std::variant<std::size_t, std::string>;

/// An input or an output of a graph.
struct port {
    value name;
    element type = element::real;
    std::vector<dimension> shape = {};
};

/// A GraphProto. Its nodes must come after those that they read.
class graph_message {
public:
    explicit graph_message(std::string_view name) { fields_.add(2, name); }

    [[nodiscard]] const message& fields() const { return fields_; }

    void add_node(std::string_view operation, std::span<const value> inputs,
                  std::span<const value> outputs, std::span<const attribute> attributes) {
        message node;
        for (const value& name : inputs) node.add(1, name);
        for (const value& name : outputs) node.add(2, name);
        node.add(3, outputs[0]).add(4, operation);
        for (const attribute& one : attributes) node.add(5, one.fields);
        fields_.add(1, node);
    }

    void add_initializer(const value& name, element type, std::span<const std::size_t> shape,
                         std::string_view little_endian) {
        message tensor;
        for (const std::size_t extent : shape) tensor.add_integer(1, extent);
        fields_.add(5, tensor.add_integer(2, type).add(8, name).add(9, little_endian));
    }

    void add_input(const port& one) { fields_.add(11, value_info(one)); }
    void add_output(const port& one) { fields_.add(12, value_info(one)); }

private:
    static message value_info(const port& one) {
        message shape;
        for (const dimension& extent : one.shape) {
            const auto* const name = std::get_if<std::string>(&extent);
            shape.add(1, name != nullptr ? message{}.add(2, *name)
                                         : message{}.add_integer(1, std::get<0>(extent)));
        }
        const message tensor = message{}.add_integer(1, one.type).add(2, shape);
        return message{}.add(1, one.name).add(2, message{}.add(1, tensor));
    }

    message fields_;
};

/// A ModelProto, which is the whole file.
inline std::string model_bytes(const graph_message& graph_builder) {
    message model;
    model.add_integer(1, ir_version).add(2, "nnet").add(7, graph_builder.fields());
    model.add(8, message{}.add(1, "").add_integer(2, opset));
    return std::move(model.bytes);
}

/// Further fields of a ModelProto, which may follow its bytes.
inline std::string metadata_bytes(const std::map<std::string, std::string>& entries) {
    message model;
    for (const auto& [key, content] : entries) model.add(14, message{}.add(1, key).add(2, content));
    return std::move(model.bytes);
}

} // namespace nnet::detail::ir
