// Exports the layers that put neighbouring frames side by side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "nnet/io/onnx/site.hpp"
#include "nnet/layer/splice.hpp"

namespace nnet::detail::ir {

/// In chunks, the state is the `depth` frames before the chunk, oldest first. If the ends repeat,
/// one more value says whether the stream has begun.
struct splice_exporter {
    bool repeats_ends;

    exported operator()(const site& at) const {
        graph& g = at.g;
        const std::size_t depth = at.sizes()[0] - 1;
        if (!at.in_chunks() || depth == 0) return whole(at);
        const std::size_t width = at.widths().input;
        const std::size_t state_width = depth * width + (repeats_ends ? 1 : 0);
        const value state = at.state(state_width);
        const auto swapped = [&](const value& x) {
            return g("Transpose", {x}, {{"perm", integers{1, 0, 2}}});
        };
        value past = swapped(g("Reshape", {g.columns(state, 0, depth * width),
                                           g.list({0, to_signed(depth), to_signed(width)})}));
        if (repeats_ends)
            past = g("Where", {g("Greater", {g.columns(state, depth * width, 1), g.real(0)}), past,
                               g("Slice", {at.x(), g.list({0}), g.list({1})})});
        const value frames = g("Concat", {past, at.x()}, {{"axis", 0}});
        const value kept = g("Slice", {frames, g.list({-to_signed(depth)}),
                                       g.list({std::numeric_limits<std::int64_t>::max()})});
        value next = g("Flatten", {swapped(kept)});
        if (repeats_ends) next = g("Pad", {next, g.list({0, 0, 0, 1}), g.real(1)});
        return {at.flattened(gathered(at, frames, wanted(at, depth))), next, state_width};
    }

private:
    /// The frame that each block of each frame reads, after `earlier` others: frames x 1 x blocks.
    static value wanted(const site& at, std::size_t earlier) {
        integers offsets;
        for (const int offset : offsets_in(at.sizes()))
            offsets.push_back(offset + to_signed(earlier));
        return at.g("Add", {at.frame_numbers(), at.g.list(offsets)});
    }

    /// Frames x batch x blocks x width.
    static value gathered(const site& at, const value& frames, const value& numbers) {
        graph& g = at.g;
        const value streams = g("Unsqueeze", {at.counted(1), g.list({1})});
        const value rows = g("Add", {g("Mul", {numbers, g.extent(at.x(), 1)}), streams});
        return g("Gather", {g("Flatten", {frames}, {{"axis", 2}}), rows});
    }

    [[nodiscard]] value whole(const site& at) const {
        graph& g = at.g;
        const value numbers = wanted(at, 0);
        const value last = g("Sub", {at.lengths(), g.integer(1)});
        const value nearest = g("Max", {g("Min", {numbers, last}), g.integer(0)});
        value blocks = gathered(at, at.x(), nearest);
        if (!repeats_ends)
            blocks = at.zero_unless(g("Unsqueeze", {g("Equal", {numbers, nearest}), g.list({-1})}),
                                    blocks);
        return at.without_padding(at.flattened(blocks));
    }
};

} // namespace nnet::detail::ir
