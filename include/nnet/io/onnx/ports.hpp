// The named inputs and outputs of an ONNX file, and where they lie in the network made of it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "nnet/io/onnx/element_type.hpp" // IWYU pragma: export

namespace nnet::onnx {

/// A number, unless it has a name.
struct dimension {
    std::size_t size = 1;
    std::string name = {};

    friend bool operator==(const dimension&, const dimension&) = default;
};

/// A column of a recurrent layer's `stream_state`.
struct state_column {
    std::size_t layer = 0;
    std::size_t column = 0;

    friend bool operator==(state_column, state_column) = default;
};

struct port {
    std::string name;
    element_type type = element_type::unknown;
    std::vector<dimension> shape = {}; ///< As the file has it.
    /// Its axes in the network's order: the batch, then frames or pixels, then columns.
    std::vector<std::size_t> order = {};
    std::optional<std::size_t> head = std::nullopt; ///< Of an output.
    /// Of a port that is a state: a place for each of a stream's values.
    std::vector<state_column> state = {};

    friend bool operator==(const port&, const port&) = default;
};

/// Columns of the network's input that come from one of the file's inputs.
struct feed {
    std::size_t input = 0;
    std::size_t width = 0;
    std::vector<std::size_t> columns = {}; ///< Of that input. Empty for all of them.
    bool are_tokens = false;
    std::size_t table = 0;  ///< A negative token counts back from so many.
    bool is_binary = false; ///< The network takes them to be 0 or 1.

    friend bool operator==(const feed&, const feed&) = default;
};

struct ports {
    std::vector<port> inputs = {};
    std::vector<port> outputs = {};
    std::vector<feed> feeds = {}; ///< In the order of the network's columns.
    dimension batch = {};
    /// The frames of a network whose rows are frames, and else the pixels of its input.
    dimension length = {};
    bool over_time = false;
    /// Unless 0, the most frames at which the network is known to compute what the file does.
    std::size_t longest = 0;

    friend bool operator==(const ports&, const ports&) = default;
};

} // namespace nnet::onnx
