// Finds how long a sequence must be before a graph may treat it differently, as a window of
// attention or a table of positions does.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <set>
#include <string>

#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/steps.hpp"

namespace nnet::detail::importing {

class horizon {
public:
    static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

    /// The largest fixed number that meets one that follows from a shape.
    std::size_t farthest = 0;
    /// The frames that the graph's tables have room for.
    std::size_t room = unlimited;
    /// A node that compares a number that may be the batch with a larger, fixed one.
    std::string bound_on_batch;

    /// `length` is that of the pass that is traced.
    void note(const call& at, std::size_t length) {
        const file_node& source = *at.source;
        const auto follows = [&](const std::string& name) { return from_shapes_.contains(name); };
        const bool are_constant =
            std::ranges::all_of(at.inputs, [](const auto& x) { return !x || x->is_constant(); });
        if (is_any(source, {"Shape", "Size"}) ||
            (are_constant && std::ranges::any_of(source.reads, follows)))
            from_shapes_.insert(source.outputs.begin(), source.outputs.end());
        from_shapes_.erase("");

        if (source.operation == "Slice") note_bounds(at, length);
        if (!are_constant || std::ranges::none_of(source.inputs, follows)) return;
        if (is_any(source, {"Slice", "Gather"}) && !follows(source.inputs[0]))
            note_table(at, length);
        const bool compares = is_any(source, {"Min", "Max", "Clip", "Equal", "Less", "Greater",
                                              "LessOrEqual", "GreaterOrEqual"});
        if (compares || is_any(source, {"Add", "Sub", "Div", "Mod", "Trilu"}))
            note_numbers(at, compares);
    }

private:
    /// Larger numbers stand for "never", as the bias of a mask and the end of a slice do.
    static std::size_t size_in(double number) {
        return is_finite(number) && std::abs(number) < 1e6
                   ? static_cast<std::size_t>(std::abs(number))
                   : 0;
    }

    void note_numbers(const call& at, bool compares) {
        std::size_t fixed = 0;
        bool has_batch = false;
        for (std::size_t input = 0; input < at.inputs.size(); ++input) {
            if (!at.has(input) || at.x(input).size() != 1) continue;
            const std::size_t size = size_in(at.x(input)[0]);
            if (from_shapes_.contains(at.source->inputs[input]))
                has_batch = has_batch || size == at.g.batch;
            else
                fixed = std::max(fixed, size);
        }
        farthest = std::max(farthest, fixed);
        if (compares && has_batch && fixed >= at.g.batch) bound_on_batch = at.source->title();
    }

    static extents sliced_axes(const call& at) {
        return at.has(3) ? axes_in(at.list(3), at.x().rank()) : all_axes(at.x(1).size());
    }

    void note_bounds(const call& at, std::size_t length) {
        for (std::size_t i = 0; const std::size_t axis : sliced_axes(at)) {
            const std::size_t extent = at.x().shape[axis];
            for (const std::size_t input : {1U, 2U}) {
                const std::size_t bound =
                    from_shapes_.contains(at.source->inputs[input]) ? 0 : size_in(at.x(input)[i]);
                if (extent == length) farthest = std::max(farthest, bound);
                if (extent == at.g.batch && bound >= extent) bound_on_batch = at.source->title();
            }
            ++i;
        }
    }

    /// Of a table whose rows are read up to one that grows with the length.
    void note_table(const call& at, std::size_t length) {
        const auto note_end = [&](double end, std::size_t extent) {
            if (end < static_cast<double>(length) || end > static_cast<double>(extent)) return;
            room = std::min(room, extent + length - static_cast<std::size_t>(end));
        };
        if (at.operation() == "Gather") {
            double last = 0;
            for (const double place : values_of<double>(compact(at.x(1))))
                last = std::max(last, place);
            return note_end(last + 1, at.x().shape[at.axis(0)]);
        }
        for (std::size_t i = 0; const std::size_t axis : sliced_axes(at))
            note_end(at.x(2)[i++], at.x().shape[axis]);
    }

    std::set<std::string> from_shapes_;
};

} // namespace nnet::detail::importing
