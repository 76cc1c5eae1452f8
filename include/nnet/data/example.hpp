// The elements of a stream, and how each is read as a small batch.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <tuple>
#include <vector>

#include "nnet/core/sparse.hpp"
#include "nnet/data/batch.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/loss/per_head.hpp"

namespace nnet {

/// One row: a range of numbers or tokens, with a label, a number, or a range of numbers or of
/// `sparse_entry`. Or several rows, such as an utterance, in the forms that `trainer::step` takes,
/// with one weight for all or a range of them. Several heads take a tuple of targets.
template <class Input, class Target, class Weight = float>
struct example {
    Input input;
    Target target;
    Weight weight = 1;
};

template <class Input, class Target>
example(Input, Target) -> example<Input, Target>;

template <class Input, class Target, class Weight>
example(Input, Target, Weight) -> example<Input, Target, Weight>;

namespace detail {

template <class T>
struct sparse_row {
    std::span<const sparse_entry<T>> entries;
    std::array<std::size_t, 2> offsets{0, entries.size()};

    operator sparse_view<T>() const { return {offsets, entries}; }
};

/// A target in a form that a batch takes.
template <class T, class Target>
decltype(auto) as_rows(const Target& target) {
    if constexpr (std::integral<Target>)
        return std::span{&target, 1};
    else if constexpr (std::floating_point<Target>)
        return std::array{static_cast<T>(target)};
    else if constexpr (std::convertible_to<const Target&, std::span<const sparse_entry<T>>>)
        return sparse_row<T>{target};
    else
        return target; // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// An element as (input, target, weight).
template <class Element>
auto parts_of(const Element& element) {
    if constexpr (requires { element.input, element.target, element.weight; }) {
        return std::tie(element.input, element.target, element.weight);
    } else {
        static_assert(
            requires {
                requires std::tuple_size<Element> {}
                () / 2 == 1;
            }, "nnet: a stream's elements are nnet::example, or tuples (input, target[, weight])");
        static constexpr float one = 1;
        if constexpr (std::tuple_size_v<Element> == 2)
            return std::tie(std::get<0>(element), std::get<1>(element), one);
        else
            return std::tie(std::get<0>(element), std::get<1>(element), std::get<2>(element));
    }
}

template <class Loss, class T, class Target>
decltype(auto) targets_of_heads(const Target& target) {
    if constexpr (head_losses<Loss>::several)
        return std::apply(
            [](const auto&... each) {
                return std::tuple<decltype(as_rows<T>(each))...>{as_rows<T>(each)...};
            },
            target);
    else
        return as_rows<T>(target);
}

/// From a range, or from one number for all the rows. An empty range stands for ones.
template <class T, class Weight>
void fill_weights(std::vector<T>& weights, const Weight& weight, std::size_t rows) {
    if constexpr (std::ranges::range<Weight>) {
        weights.clear();
        for (const auto each : weight) weights.push_back(static_cast<T>(each));
        if (weights.empty()) weights.assign(rows, 1);
    } else {
        weights.assign(rows, static_cast<T>(weight));
    }
}

/// Returns `use(batch)`, with an element's rows. They always have weights, which lie in `weights`.
template <class Loss, class T>
auto with_batch(const graph& network, const flags& heads_on, const auto& element,
                std::vector<T>& weights, const auto& use) {
    const auto parts = parts_of(element);
    const inputs<T> input(std::get<0>(parts));
    fill_weights(weights, std::get<2>(parts), input.rows());
    const auto& targets = targets_of_heads<Loss, T>(std::get<1>(parts));
    return use(make_batch<Loss>(network, heads_on, input, targets, row_info<T>{weights}));
}

} // namespace detail
} // namespace nnet
