// Finds a frame that a mask leaves with no key to attend to.
//
// nnet's attention gives zeros for it. A file that hides keys by adding a finite number to their
// scores gives it a mean of hidden values instead.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "nnet/io/onnx/import/tensor.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::detail::importing {

/// Where an array's elements lie, in the network's order.
inline index_map places_of(const onnx::port& one, const extents& shape) {
    return transposed({shape, one.type, index_map::counting(size_of(shape))}, one.order).map;
}

inline bool shows_key(const key_mask& mask, float value) {
    for (const auto [below, above, bound] : mask.comparisons) {
        bool holds = value == bound;
        if (below) holds = value < bound;
        if (above) holds = value > bound;
        value = holds ? 1 : 0;
    }
    return value != 0;
}

struct blind_frame {
    std::size_t example;
    std::size_t frame;
};

/// The first one. `given` is the array of the mask's input, with a value for each frame.
template <class Array>
std::optional<blind_frame> find_blind_frame(const key_mask& mask, const onnx::port& input,
                                            const Array& given, std::size_t batch) {
    if (given.values.empty() || batch == 0) return std::nullopt;
    std::vector<std::size_t> shown_before{0};
    places_of(input, given.shape).for_each([&](std::size_t place) {
        const bool shows = shows_key(mask, static_cast<float>(given.values[place]));
        shown_before.push_back(shown_before.back() + (shows ? 1 : 0));
    });
    const std::size_t frames = given.values.size() / batch;
    const std::size_t reach = mask.window == 0 ? frames : std::min(mask.window, frames);
    for (std::size_t example = 0; example < batch; ++example)
        for (std::size_t frame = 0; frame < frames; ++frame) {
            const std::size_t first = frame - std::min(frame, reach - 1);
            const std::size_t end = mask.causal ? frame + 1 : std::min(frames, frame + reach);
            if (shown_before[example * frames + first] == shown_before[example * frames + end])
                return blind_frame{example, frame};
        }
    return std::nullopt;
}

} // namespace nnet::detail::importing
