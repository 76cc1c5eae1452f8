// How a tensor of a network stands to those of a `state_dict`.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/parameter_tensors.hpp"
#include "nnet/io/pytorch/options.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail::torch {

/// One layer's use of a tensor, or of some of its outputs.
struct binding {
    const tensor_slot* slot;
    std::size_t layer;
    /// The tensor is the sum of these: of two for some recurrent biases, of none for `bias::no`.
    std::vector<std::string> names;
    parameter declared = slot->declared; ///< Of the outputs that it stands for,
    std::size_t first = 0;               ///< which start at this element of the slot.
    std::size_t all_outputs = 0;         ///< Unless 0, the file's tensor has so many,
    std::size_t skipped_outputs = 0;     ///< of which these come before its own.
    bool transposed = false;             ///< The file's tensor has a row for each input.
    std::size_t taps = 0;     ///< Unless 0, it may be the weight of a `Conv1d` with this kernel.
    bool convolution = false; ///< Whether it is written as one.
    pytorch::weight_norm weight_norm = pytorch::weight_norm::no; ///< How a weight is written.

    /// Its place among the elements of the file's tensor, were that not transposed.
    [[nodiscard]] std::size_t skipped() const {
        return skipped_outputs *
               (declared.role == parameter_role::bias ? 1 : declared.shape.columns);
    }

    [[nodiscard]] std::vector<std::size_t> plain_shape() const {
        std::vector<std::size_t> extents = stored_shape(declared);
        if (all_outputs > 0) extents[0] = all_outputs;
        if (transposed) std::swap(extents[0], extents[1]);
        return extents;
    }

    [[nodiscard]] std::vector<std::size_t> convolution_shape() const {
        return {declared.shape.rows, declared.shape.columns / taps, taps};
    }

    [[nodiscard]] std::vector<std::size_t> shape() const {
        return convolution ? convolution_shape() : plain_shape();
    }
};

} // namespace nnet::detail::torch
