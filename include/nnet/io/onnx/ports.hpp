// The named inputs and outputs of an ONNX file, and where they lie in the network made of it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "nnet/io/onnx/element_type.hpp" // IWYU pragma: export

namespace nnet::detail {

/// An input that hides keys from an attention layer.
struct key_mask {
    /// Gives 1 or 0: whether a value is below the bound, or above it, or else equal to it.
    struct comparison {
        bool below = false;
        bool above = false;
        float bound = 0;

        friend bool operator==(comparison, comparison) = default;
    };

    std::size_t input = 0;
    /// Applied in turn to a frame's value. The frame is a key unless the result is 0.
    std::vector<comparison> comparisons = {};
    bool causal = false;
    std::size_t window = 0;

    friend bool operator==(const key_mask&, const key_mask&) = default;
};

} // namespace nnet::detail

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
    // The rest is internal: how a runner joins the ports to the network.
    std::vector<feed> feeds = {}; ///< In the order of the network's columns.
    dimension batch = {};
    /// The frames of a network whose rows are frames, and else the pixels of its input.
    dimension length = {};
    bool over_time = false;
    /// Unless 0, the most frames at which the network is known to compute what the file does.
    std::size_t longest = 0;
    /// Those under which the network differs from the file if a frame sees no key.
    std::vector<detail::key_mask> masks = {};

    friend bool operator==(const ports&, const ports&) = default;
};

} // namespace nnet::onnx
