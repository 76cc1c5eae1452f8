// The weights of a layer whose outputs are sums of pixels, axis by axis: means and resizing.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix.hpp"

namespace nnet::detail {

/// The places that one place reads, which lie side by side.
struct weighted_run {
    std::size_t first = 0;
    std::vector<float> weights = {};
};

using axis_runs = std::vector<weighted_run>;

/// The runs of the gradient: for each of the `inputs`, the outputs that read it.
inline axis_runs reversed_runs(const axis_runs& runs, std::size_t inputs) {
    axis_runs readers(inputs);
    for (std::size_t output = 0; output < runs.size(); ++output) {
        for (std::size_t input = runs[output].first; const float weight : runs[output].weights) {
            weighted_run& own = readers[input++];
            if (own.weights.empty()) own.first = output;
            own.weights.resize(output - own.first);
            own.weights.push_back(weight);
        }
    }
    return readers;
}

/// The layer's `constants`. Each row is an `axis_weights`: down, across, and the gradient's two.
inline matrix<float> axis_tables(const axis_runs& down, const axis_runs& across, image_size input) {
    const std::array all{down, across, reversed_runs(down, input.height),
                         reversed_runs(across, input.width)};
    std::size_t longest = 0;
    for (const axis_runs& runs : all) {
        std::size_t size = 3 * runs.size();
        for (const weighted_run& run : runs) size += run.weights.size();
        longest = std::max(longest, size);
    }
    if (longest > max_pixels)
        fail("averaging or resizing an image of ", input, " needs more than ", max_pixels,
             " weights");
    matrix<float> tables(all.size(), longest);
    for (std::size_t row = 0; row < all.size(); ++row) {
        std::size_t next = 3 * all[row].size();
        for (std::size_t entry = 0; const weighted_run& run : all[row]) {
            for (const std::size_t number : {run.first, run.weights.size(), next})
                tables(row, entry++) = static_cast<float>(number);
            for (const float weight : run.weights) tables(row, next++) = weight;
        }
    }
    return tables;
}

/// The base of those layers. `Layer::runs(axis, input, output, sizes)` gives the weights of axis 0,
/// which runs down, or of axis 1.
template <class Layer>
struct weighing_layer { // NOLINT(bugprone-crtp-constructor-accessibility): layers are aggregates
    static matrix<float> constants(image_size input, image_size output,
                                   std::span<const std::size_t> sizes) {
        return axis_tables(Layer::runs(0, input.height, output.height, sizes),
                           Layer::runs(1, input.width, output.width, sizes), input);
    }

    static void emit(auto& ops) { add_weighted_sums(ops); }
};

} // namespace nnet::detail
