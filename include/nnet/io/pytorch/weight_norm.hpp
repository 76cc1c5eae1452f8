// PyTorch's `weight_norm` keeps a weight as lengths g and directions v: w = g v / |v|. The norm
// runs over each axis along which g has one value.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/stored_tensor.hpp"

namespace nnet::detail::torch {

/// The place in `lengths` that serves an element of a tensor of this shape.
inline std::size_t length_of(std::size_t element, std::span<const std::size_t> shape,
                             std::span<const std::size_t> lengths) {
    std::size_t place = 0;
    for (std::size_t axis = lengths.size(), step = 1; axis-- > 0; element /= shape[axis]) {
        if (lengths[axis] > 1) place += element % shape[axis] * step;
        step *= lengths[axis];
    }
    return place;
}

inline stored_tensor joined_weight(const stored_tensor& lengths, const stored_tensor& directions) {
    const auto fits = [](std::size_t own, std::size_t whole) { return own == 1 || own == whole; };
    if (!lengths.shape.empty() && !std::ranges::equal(lengths.shape, directions.shape, fits))
        fail<file_error>("its lengths of ", shape_text(lengths.shape),
                         " do not fit its directions of ", shape_text(directions.shape));
    std::vector<double> factors;
    std::vector<double> values;
    decode_tensor(lengths, factors);
    decode_tensor(directions, values);
    std::vector<double> squares(factors.size());
    for (std::size_t element = 0; element < values.size(); ++element)
        squares[length_of(element, directions.shape, lengths.shape)] +=
            values[element] * values[element];
    for (std::size_t element = 0; element < values.size(); ++element) {
        const std::size_t place = length_of(element, directions.shape, lengths.shape);
        values[element] *= factors[place] / std::sqrt(squares[place]);
    }
    return encode_tensor<double, double>(values, directions.shape);
}

/// The length of each of so many rows. A row of zeros has no direction, so it gets one of ones.
inline std::vector<float> split_weight(std::span<float> values, std::size_t rows) {
    std::vector<float> lengths;
    for (std::size_t first = 0; first < values.size(); first += values.size() / rows) {
        const std::span row = values.subspan(first, values.size() / rows);
        double squares = 0;
        for (const double value : row) squares += value * value;
        lengths.push_back(static_cast<float>(std::sqrt(squares)));
        if (squares == 0) std::ranges::fill(row, 1.0F);
    }
    return lengths;
}

} // namespace nnet::detail::torch
