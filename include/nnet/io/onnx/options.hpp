// What a caller chooses about an ONNX file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nnet::onnx {

/// What a call of a network with sequence layers is given.
enum class sequences : std::uint8_t {
    whole,  ///< Whole sequences of one length.
    ragged, ///< Whole sequences, and the frames that each has, in the input `lengths`.
    chunks, ///< The next frames of each stream, and an input and an output for each layer's state.
};

struct save_options {
    onnx::sequences sequences = sequences::whole;
    std::string input = "input";   ///< The name of the real numbers,
    std::string tokens = "tokens"; ///< and of the tokens.
    /// A name for each head. By default "output", or "output_0", "output_1" and so on.
    std::vector<std::string> outputs = {};
};

} // namespace nnet::onnx
