// Exports attention, and the layers that add positions.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "nnet/io/onnx/export_context.hpp"
#include "nnet/io/onnx/splices.hpp"
#include "nnet/layer/attention/attention.hpp"
#include "nnet/layer/attention/positions.hpp"

namespace nnet::detail::ir {

inline value cast_to(graph_builder& g, element type, const value& x) {
    return g("Cast", {x}, {{"to", static_cast<int>(type)}});
}

/// In chunks, a layer's state starts with the count of each stream's earlier frames.
class frame_counter {
public:
    /// `state` is empty unless the graph runs in chunks.
    frame_counter(const export_context& at, const value& state) : at_{&at} {
        graph_builder& g = at.g;
        positions_ = at.frame_numbers();
        if (state.empty()) return;
        before_ = cast_to(g, element::int64, g.columns(state, 0, 1));
        positions_ = g("Add", {positions_, before_});
    }

    /// Frames x batch x 1, or frames x 1 x 1.
    [[nodiscard]] const value& positions() const { return positions_; }
    [[nodiscard]] const value& before() const { return before_; }

    [[nodiscard]] value after() const {
        return cast_to(at_->g, element::real, at_->g("Add", {before_, at_->lengths()}));
    }

    [[nodiscard]] exported with_count(const value& output) const {
        return before_.empty() ? exported{output} : exported{output, after(), 1};
    }

    /// As `position_angles`.
    [[nodiscard]] value angles(const matrix<float>& steps) const {
        graph_builder& g = at_->g;
        const auto term = [&](const char* operation, std::size_t row) {
            const value count = g(operation, {positions_, g.integer(position_angles<float>::lap)});
            return g("Mul", {cast_to(g, element::real, count), row_of(steps, row)});
        };
        const value within_lap = term("Mod", 0);
        return g("Add", {within_lap, term("Div", 1)});
    }

    [[nodiscard]] value row_of(const matrix<float>& all, std::size_t row) const {
        return at_->g.reals(text(at_->layer, ".constants.", row), all.row(row), {all.columns()});
    }

private:
    const export_context* at_;
    value positions_;
    value before_;
};

inline exported export_learnt_positions(const export_context& at) {
    graph_builder& g = at.g;
    const frame_counter count{at, at.in_chunks() ? at.state(1) : value{}};
    const value places =
        at.ragged() ? g("Where", {at.live(), count.positions(), g.integer(0)}) : count.positions();
    const value rows = g("Gather", {at.tensor("weight"), g("Squeeze", {places, g.list({2})})});
    return count.with_count(at.without_padding(g("Add", {at.x(), rows})));
}

inline exported export_sinusoidal_positions(const export_context& at) {
    graph_builder& g = at.g;
    if (at.widths().input > max_picks / 4) fail("its width is over the limit of ", max_picks / 4);
    const frame_counter count{at, at.in_chunks() ? at.state(1) : value{}};
    const matrix<float> steps = sinusoidal_positions<>::constants(at.widths(), at.sizes());
    const value angles = count.angles(steps);
    const value waves = g("Sin", {g("Add", {angles, count.row_of(steps, 2)})});
    return count.with_count(at.without_padding(g("Add", {at.x(), waves})));
}

/// In chunks, the count is followed by the cached frames, oldest first, as many as the caller has.
/// Scores are batch x key-value heads x group x frames x keys.
class attention_exporter {
public:
    static exported run(const export_context& at) { return attention_exporter{at}.whole(); }

private:
    explicit attention_exporter(const export_context& at)
        : at_{&at}, form_{at.widths(), at.sizes()},
          state_{at.in_chunks() ? at.growing_state() : value{}}, count_{at, state_} {}

    [[nodiscard]] graph_builder& g() const { return at_->g; }

    [[nodiscard]] value project(const value& rows, const std::string& prefix) const {
        const value weight = at_->tensor(prefix + "weight");
        return at_->product(rows, weight, form_.bias ? at_->tensor(prefix + "bias") : value{});
    }

    [[nodiscard]] value turned(const value& rows, std::size_t heads) const {
        if (form_.rotary == 0) return rows;
        const std::size_t half = form_.head_width / 2;
        const value angles =
            g()("Unsqueeze",
                {count_.angles(attending::constants(at_->widths(), at_->sizes())), g().list({2})});
        const value cos = g()("Cos", {angles});
        const value sin = g()("Sin", {angles});
        const values point = g().split(at_->reshaped(rows, {heads, 2 * half}), extents{half, half});
        const auto times = [&](std::size_t side, const value& by) {
            return g()("Mul", {point[side], by});
        };
        return at_->reshaped(g().side_by_side({g()("Sub", {times(0, cos), times(1, sin)}),
                                               g()("Add", {times(1, cos), times(0, sin)})}),
                             {heads * form_.head_width});
    }

    /// The queries, and for each frame what a cache holds.
    [[nodiscard]] std::pair<value, value> projections() const {
        const value x = g().columns(at_->x(), 0, form_.width);
        const std::size_t keys = form_.key_width();
        values parts;
        if (form_.cross) {
            const value memory = g().columns(at_->x(), form_.width, form_.memory_width);
            parts = g().split(project(memory, "kv_proj_"), extents{keys, keys});
            parts.insert(parts.begin(), project(x, "q_proj_"));
        } else {
            parts = g().split(project(x, "in_proj_"), extents{form_.query_width(), keys, keys});
        }
        values stored{turned(parts[1], form_.key_value_heads), parts[2]};
        if (form_.masked)
            stored.push_back(g().columns(at_->x(), form_.width + form_.memory_width, 1));
        return {turned(parts[0], form_.heads), at_->without_padding(g().side_by_side(stored))};
    }

    [[nodiscard]] value from(const value& all, std::int64_t first, int axis) const {
        return g()("Slice",
                   {all, g().list({first}), g().list({std::numeric_limits<std::int64_t>::max()}),
                    g().list({axis})});
    }

    [[nodiscard]] value with_cache(const value& stored) const {
        const value shape = g().list({0, -1, to_signed(form_.cached_width())});
        const value chunk = g()("Flatten", {first_axes_swapped(g(), stored)});
        return first_axes_swapped(
            g(), g()("Reshape", {g().side_by_side({from(state_, 1, 1), chunk}), shape}));
    }

    /// Batch x frames x keys.
    [[nodiscard]] value visible(const value& stored) const {
        const auto number = [&](const value& list) { return g()("Squeeze", {list}); };
        const value frames = number(g().extent(at_->x(), 0));
        // The chunk's first frame is key 0, so those of the cache are negative.
        const value keys = g()(
            "Range", {g()("Sub", {frames, number(g().extent(stored, 0))}), frames, g().integer(1)});
        const value own = first_axes_swapped(g(), at_->frame_numbers());
        const value age = g()("Sub", {own, keys});
        const auto by_stream = [&](const value& column) {
            return g()("Reshape", {column, g().list({-1, 1, 1})});
        };
        const value lengths = by_stream(at_->lengths());
        value seen = g()("And", {g()("Less", {own, lengths}), g()("Less", {keys, lengths})});
        const auto demand = [&](const value& condition) { seen = g()("And", {seen, condition}); };
        if (form_.causal) demand(g()("GreaterOrEqual", {age, g().integer(0)}));
        if (form_.window > 0)
            demand(g()("Less", {g()("Abs", {age}), g().integer(to_signed(form_.window))}));
        if (at_->in_chunks())
            demand(g()("GreaterOrEqual", {by_stream(count_.before()), g()("Neg", {keys})}));
        if (form_.masked) {
            const value mask = g()("Transpose", {g().columns(stored, 2 * form_.key_width(), 1)},
                                   {{"perm", integers{1, 2, 0}}});
            demand(g()("Not", {g()("Equal", {mask, g().real(0)})}));
        }
        return seen;
    }

    [[nodiscard]] value by_heads(const value& rows, std::size_t group,
                                 const integers& order) const {
        return g()("Transpose",
                   {at_->reshaped(rows, {form_.key_value_heads, group, form_.head_width})},
                   {{"perm", order}});
    }

    [[nodiscard]] exported whole() const {
        auto [queries, stored] = projections();
        if (at_->in_chunks()) stored = with_cache(stored);
        const std::size_t width = form_.key_width();
        const value seen = visible(stored);
        const value dots =
            g()("MatMul", {by_heads(queries, form_.heads / form_.key_value_heads, {1, 2, 3, 0, 4}),
                           by_heads(g().columns(stored, 0, width), 1, {1, 2, 3, 4, 0})});
        const value scores =
            g()("Mul", {dots, g().real(1 / std::sqrt(static_cast<float>(form_.head_width)))});
        const value weights =
            g()("Softmax", {g()("Where", {g()("Unsqueeze", {seen, g().list({1, 2})}), scores,
                                          g().real(std::numeric_limits<float>::lowest())})});
        const value mixed = g()(
            "MatMul", {weights, by_heads(g().columns(stored, width, width), 1, {1, 2, 3, 0, 4})});
        const value rows = at_->reshaped(
            g()("Transpose", {mixed}, {{"perm", integers{3, 0, 1, 2, 4}}}), {form_.query_width()});
        const value count = g().summed(cast_to(g(), element::real, seen), {2});
        const value output =
            at_->zero_unless(g()("Greater", {first_axes_swapped(g(), count), g().real(0)}),
                             project(rows, "out_proj."));
        if (!at_->in_chunks()) return output;
        if (form_.window > 0) stored = from(stored, -to_signed(form_.window), 0);
        return {
            output,
            g().side_by_side({count_.after(), g()("Flatten", {first_axes_swapped(g(), stored)})}),
            dynamic};
    }

    const export_context* at_;
    attention_form form_;
    value state_;
    frame_counter count_;
};

} // namespace nnet::detail::ir
