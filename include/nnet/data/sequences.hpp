// Whole sequences of any lengths, as a source for a trainer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/data/example.hpp"
#include "nnet/data/example_range.hpp"
#include "nnet/data/reading_pass.hpp"
#include "nnet/data/sequence_batcher.hpp"
#include "nnet/data/source.hpp"
#include "nnet/exec/stream_state.hpp"
#include "nnet/exec/streams.hpp"

namespace nnet {

struct sequence_options {
    /// Above 0, a step takes at most so many frames of each sequence, and the state carries over.
    std::size_t chunk = 0;
    /// The sequences that are held in memory, to be shuffled and grouped by length.
    std::size_t buffer = 1024;
    /// The steps' batches that are kept ready.
    std::size_t read_ahead = 4;
    /// The frames to expect, which tell the time that is left. Those in containers are counted.
    std::size_t rows = 0;
    /// With chunks, what to do about a layer that reads later frames.
    nnet::look_ahead look_ahead = look_ahead::refused;
};

namespace detail {

/// Opens a range of inputs and one of targets as a range of examples.
template <class Inputs, class Targets>
struct paired_ranges {
    // NOLINTBEGIN(*-ref-data-members)
    Inputs inputs;
    Targets targets;
    // NOLINTEND(*-ref-data-members)

    auto operator()() {
        const std::ptrdiff_t count = std::ranges::ssize(inputs);
        if (std::ranges::ssize(targets) != count)
            fail("sequences: found ", count, " inputs, but ", std::ranges::ssize(targets),
                 " targets");
        return std::views::iota(std::ptrdiff_t{0}, count) |
               std::views::transform([this](std::ptrdiff_t index) { return pair_at(index); });
    }

    example<std::ranges::range_reference_t<Inputs>, std::ranges::range_reference_t<Targets>>
    pair_at(std::ptrdiff_t index) {
        return {std::ranges::begin(inputs)[index], std::ranges::begin(targets)[index]};
    }
};

/// Calls `visit(input)` for each example, if they lie in memory, so that it costs nothing.
template <class Origin>
void for_each_held_input([[maybe_unused]] const Origin& examples,
                         [[maybe_unused]] const auto& visit) {
    if constexpr (std::ranges::contiguous_range<const Origin>)
        for (const auto& example : examples) visit(std::get<0>(parts_of(example)));
}

template <class Inputs, class Targets>
void for_each_held_input([[maybe_unused]] const paired_ranges<Inputs, Targets>& both,
                         [[maybe_unused]] const auto& visit) {
    if constexpr (std::ranges::contiguous_range<const Inputs>)
        for (const auto& input : both.inputs) visit(input);
}

/// A `reading_pass`, with the states that its chunks carry.
template <class Loss, class Backend, class Open>
class sequence_pass {
    using scalar = typename Backend::scalar;
    using arranger =
        sequence_batcher<Loss, scalar, std::ranges::range_reference_t<std::invoke_result_t<Open>>>;

public:
    sequence_pass(Open open, const batching_plan& plan, const sequence_options& options,
                  const pass_request& request, pass_memory<Backend>& memory)
        : chunk_{plan.chunk}, streams_{plan.streams},
          batches_{std::move(open),
                   {with_states(plan, options, request, memory), request, *memory.graph},
                   options,
                   request,
                   *memory.graph} {}

    [[nodiscard]] std::optional<std::size_t> rows() const { return batches_.rows(); }
    [[nodiscard]] std::size_t buffer() const { return batches_.buffer(); }
    [[nodiscard]] std::size_t chunk() const { return chunk_; }
    data_digest digest(auto& runner) { return batches_.digest(runner); }

    auto next(auto& runner, std::size_t hand) {
        const auto first = batches_.next(runner, hand);
        // There may be fewer sequences than a batch takes.
        for (auto* one = &first; one != nullptr && one->streams.state != nullptr; one = one->more)
            state_behind<Backend>(one->streams.state).streams = one->streams.streams;
        return first;
    }

    std::vector<scalar> carried(auto& runner) {
        std::vector<scalar> all;
        for_each_state(runner, [&](auto& kernels, matrix_view<scalar> rows) {
            const matrix<scalar> copy = downloaded(kernels, matrix_view<const scalar>{rows});
            all.insert(all.end(), copy.flat().begin(), copy.flat().end());
        });
        return all;
    }

    void carry(auto& runner, std::span<const scalar> all) {
        for_each_state(runner, [&](auto& kernels, matrix_view<scalar> rows) {
            if (all.size() < rows.size())
                fail("trainer: the unfinished epoch lacks the states of its sequences; call "
                     "abandon_epoch()");
            kernels.upload(rows, matrix_view{all.data(), rows.rows(), rows.columns()});
            all = all.subspan(rows.size());
        });
    }

private:
    batching_plan with_states(batching_plan plan, const sequence_options& options,
                              const pass_request& request, pass_memory<Backend>& memory) {
        const auto backend_at = [&](std::size_t site) { return memory.sites[site].backend; };
        while (plan.chunk > 0 && states_.size() * plan.streams < request.batch)
            plan.states.push_back(&states_.emplace_back(
                memory.graph, backend_at, state_options{plan.streams, options.look_ahead}));
        return plan;
    }

    /// Layer by layer, so that the order does not depend on how a step is cut into batches.
    void for_each_state(auto& runner, const auto& visit) {
        for (std::size_t layer = 0; const graph_node& node : runner.graph().nodes) {
            for (stream_state<Backend>& state : states_)
                if (node.time.state_width > 0)
                    visit(runner.kernels(node.site),
                          matrix_view{inside(state).layers[layer].data(), streams_,
                                      inside(state).width(layer)});
            ++layer;
        }
    }

    std::size_t chunk_;
    std::size_t streams_;
    std::deque<stream_state<Backend>> states_;
    reading_pass<Loss, scalar, Open, arranger> batches_;
};

inline void check_suits_sequences(const graph& network, const pass_request& request,
                                  std::size_t chunk) {
    if (!network.over_time)
        fail("sequences: the network has no sequence layer over time; give its rows as a stream or "
             "a dataset");
    if (chunk == 0) return;
    if (request.hands > 1)
        fail("sequences: each chunk needs the state of the one before, so Hogwild takes none");
    for (std::size_t layer = 0; layer < network.nodes.size(); ++layer)
        if (network.nodes[layer].time.pools)
            fail("sequences: ", network.title(layer),
                 " needs whole sequences, so it takes no chunks");
}

} // namespace detail

/// A range of `example`, each a whole sequence, or a function that opens such a range anew for each
/// pass. A trainer's `batch` counts these sequences. A thread of its own reads them, in host
/// memory.
template <class Origin>
class sequences {
public:
    static constexpr bool is_data_source = true;

    /// It refers to a named range, which must outlive it, and takes a temporary one over.
    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): it is a reference or a value
    explicit sequences(Origin&& origin, const sequence_options& options = {})
        : range_{std::forward<Origin>(origin)}, options_{options} {
        if (options.buffer == 0 || options.buffer > detail::max_frames)
            detail::fail("sequences: expected a buffer of 1 to ", detail::max_frames,
                         " sequences, found ", options.buffer);
    }

    /// The inputs and the targets of the sequences, in two ranges with random access.
    template <std::ranges::random_access_range Inputs, std::ranges::random_access_range Targets>
    sequences(Inputs&& input, Targets&& targets, const sequence_options& options = {})
        : sequences{Origin{std::forward<Inputs>(input), std::forward<Targets>(targets)}, options} {}

    /// Every `count`th sequence, from number `index` on. It refers to this one's range.
    [[nodiscard]] sequences<Origin&> part(std::size_t index, std::size_t count) const& {
        if (index >= count) detail::fail("sequences: asked for part ", index, " of ", count);
        sequences<Origin&> one{range_.alias(), options_};
        one.options_.rows /= count;
        one.part_ = part_ + index * parts_;
        one.parts_ = parts_ * count;
        return one;
    }

    [[nodiscard]] sequences part(std::size_t index, std::size_t count) && {
        const auto one = part(index, count);
        options_ = one.options_;
        part_ = one.part_;
        parts_ = one.parts_;
        return std::move(*this);
    }

    template <class Loss, class Runner>
    auto open(const detail::pass_request& request, Runner& runner) const {
        using backend_type = typename Runner::backend_type;
        detail::check_suits_sequences(runner.graph(), request, options_.chunk);
        auto opener = range_.begin_pass("sequences");
        sequence_options options = options_;
        if (const std::size_t frames = count_frames<typename backend_type::scalar>(runner.graph()))
            options.rows = frames;
        return detail::sequence_pass<Loss, backend_type, decltype(opener)>{
            std::move(opener),
            {runner.batch(), options.chunk, options.buffer, part_, parts_},
            options,
            request,
            runner.memory};
    }

private:
    template <class>
    friend class sequences;

    sequences(detail::example_range<Origin> range, const sequence_options& options)
        : range_{std::move(range)}, options_{options} {}

    template <class T>
    [[nodiscard]] std::size_t count_frames(const detail::graph& network) const {
        std::size_t frames = 0;
        std::size_t number = 0;
        detail::for_each_held_input(range_.origin(), [&](const inputs<T>& input) {
            if (number++ % parts_ == part_)
                frames += (input.tokens.size() + input.reals.size()) / network.input_width;
        });
        return frames;
    }

    detail::example_range<Origin> range_;
    sequence_options options_;
    std::size_t part_ = 0;
    std::size_t parts_ = 1;
};

template <class Origin>
sequences(Origin&&) -> sequences<Origin>;

template <class Origin>
sequences(Origin&&, const sequence_options&) -> sequences<Origin>;

template <std::ranges::random_access_range Inputs, std::ranges::random_access_range Targets>
sequences(Inputs&&, Targets&&) -> sequences<detail::paired_ranges<Inputs, Targets>>;

template <std::ranges::random_access_range Inputs, std::ranges::random_access_range Targets>
sequences(Inputs&&, Targets&&, const sequence_options&)
    -> sequences<detail::paired_ranges<Inputs, Targets>>;

} // namespace nnet
