// What a caller chooses about reading an ONNX file.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "nnet/io/npy.hpp"

namespace nnet::onnx {

struct load_options {
    /// Numbers for symbolic dimensions, by their names. Only a batch and a length may stay
    /// symbolic. Axis 2 of an input "x" is called "x_2" if the file gives it no name.
    std::map<std::string, std::size_t> sizes = {};
    /// Inputs that become constants, such as weights or shapes that the file leaves to the caller.
    std::map<std::string, npy::array<double>> constants = {};
    /// The most frames at which a symbolic length is tried, and so the most positions that are
    /// kept.
    std::size_t longest = 2048;
    /// A sequence of a fixed length stays one example, an image of one line, even if a recurrent
    /// layer or attention could take its frames one by one.
    bool whole_sequences = false;
    /// Masked attention becomes plain products and a softmax, at fixed sizes. That is slower, but
    /// computes what the file does for a frame that sees no key.
    bool plain_attention = false;
};

} // namespace nnet::onnx
