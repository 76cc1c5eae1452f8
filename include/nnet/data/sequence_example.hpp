// Reads an element of `sequences` as a batch of one stream.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/data/batch.hpp"
#include "nnet/data/example.hpp"
#include "nnet/expr/frames.hpp"
#include "nnet/graph/inputs.hpp"

namespace nnet::detail {

/// A matrix has a row for each frame. A plain range has the frames one after the other.
template <class T, class Input>
inputs<T> frames_in(const graph& network, const Input& given) {
    if constexpr (std::ranges::contiguous_range<Input>) {
        const std::size_t size = std::ranges::size(given);
        if (size % network.input_width != 0)
            fail("input: ", size, " values are not a whole number of frames of ",
                 network.input_width);
        return {std::ranges::data(given), size / network.input_width, network.input_width};
    } else {
        return inputs<T>(given);
    }
}

/// Throws for targets or weights that only a head of the other kind could take.
template <class Target, class Weight>
void check_head_kinds(const graph& network, const flags& heads_on, std::size_t frames) {
    for (std::size_t head = 0; head < network.heads.size(); ++head) {
        if (heads_on[head] == 0) continue;
        const bool pools = network.heads[head].per_sequence;
        if (pools && frames == 0) fail("it has no frames to pool");
        if (pools && std::ranges::range<Weight>)
            fail("its weight is a range, but a head that pools over time takes one number; for "
                 "another head's frames, use with_weights");
        if (!pools && std::is_arithmetic_v<Target> && frames > 1)
            fail("found one target for ", frames,
                 " frames; give one for each, or pool over time, as mean_over_time does");
    }
}

/// Returns `use(batch)`. Each head has weights, which lie in `weights`.
template <class Loss, class T>
auto with_sequence(const graph& network, const flags& heads_on, const auto& element,
                   std::vector<T>& weights, const auto& use) {
    const auto& [given, target, weight] = parts_of(element);
    const inputs<T> input = frames_in<T>(network, given);
    check_head_kinds<std::remove_cvref_t<decltype(target)>, decltype(weight)>(network, heads_on,
                                                                              input.rows());
    fill_weights(weights, weight, input.rows());
    if (weights.size() != input.rows())
        fail("weights: expected ", input.rows(), ", one for each frame, found ", weights.size());
    const auto& targets = targets_of_heads<Loss, T>(target);
    auto rows = make_batch<Loss>(network, heads_on, input, targets, row_info<T>{.streams = 1});
    for_each_index<head_losses<Loss>::count>([&](auto head) {
        at<head>(rows.heads).weights[0] =
            as_column(std::span<const T>{weights}.first(rows.rows_of(network.heads[head])));
    });
    return use(rows);
}

} // namespace nnet::detail
