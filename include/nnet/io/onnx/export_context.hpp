// What the function that exports a layer is handed.
//
// Values are batch x width. In a network over time, or behind a window, they are
// frames x batch x width. Images are batch x height x width x channels, but a sequence layer is
// handed their pixels as frames.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/onnx/graph_builder.hpp"
#include "nnet/io/onnx/options.hpp"
#include "nnet/io/parameter_tensors.hpp"
#include "nnet/io/plain_model.hpp"

namespace nnet::detail::ir {

inline constexpr const char* lengths_name = "lengths";

/// A layer without parameters can claim any width, and its table of columns takes memory.
inline constexpr std::size_t max_picks = std::size_t{1} << 24U;

inline std::string state_name(std::size_t layer) { return text("state_", layer); }
inline std::string next_state_name(std::size_t layer) { return text("next_state_", layer); }

struct export_context {
    graph_builder& g; // NOLINT(*-ref-data-members)
    const plain_model* model;
    std::size_t layer;
    onnx::sequences mode;
    values inputs;

    [[nodiscard]] const value& x() const { return inputs[0]; }
    [[nodiscard]] const layer_info& info() const { return model->network().layers[layer]; }
    [[nodiscard]] layer_widths widths() const { return info().widths; }
    [[nodiscard]] layer_sizes sizes() const { return info().sizes; }

    [[nodiscard]] float setting(const std::string& name) const {
        return model->described().layers[layer].settings.at(name);
    }

    /// By the layer's own name for it, which one that shares need not have from its owner.
    [[nodiscard]] const tensor_slot* find(std::string_view name) const {
        for (std::size_t i = 0; i < info().parameters.size(); ++i)
            if (info().parameters[i].name == name) return &model->network().slots_of(layer)[i];
        return nullptr;
    }

    [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }

    [[nodiscard]] std::span<const float> numbers(std::string_view name) const {
        return model->values(*find(name));
    }

    /// Named and shaped as in nnet's own files.
    [[nodiscard]] value tensor(std::string_view name) const {
        const parameter& declared = find(name)->declared;
        return g.reals(tensor_name(*find(name)),
                       reordered(numbers(name), declared, order_of::files), stored_shape(declared));
    }

    /// `rows` W' + `bias`, for rows of any rank.
    [[nodiscard]] value product(const value& rows, const value& weight,
                                const value& bias = {}) const {
        const value sums = g("MatMul", {rows, g("Transpose", {weight})});
        return bias.empty() ? sums : g("Add", {sums, bias});
    }

    /// The frames of the layer's output, if it is behind a window.
    [[nodiscard]] std::span<const int> times() const { return model->network().times(layer + 1); }
    [[nodiscard]] bool over_pixels() const { return model->network().wired[layer].over_pixels; }
    [[nodiscard]] bool has_frames() const {
        return model->network().over_time || over_pixels() || !times().empty();
    }
    [[nodiscard]] bool is_image() const { return info().input_image.is_image() && !over_pixels(); }
    [[nodiscard]] integers row_axes() const {
        if (is_image()) return {0, 1, 2};
        return has_frames() ? integers{0, 1} : integers{0};
    }

    /// Gives each row this shape.
    [[nodiscard]] value reshaped(const value& rows, const extents& each) const {
        integers shape(row_axes().size(), 0);
        for (const std::size_t extent : each) shape.push_back(to_signed(extent));
        return g("Reshape", {rows, g.list(shape)});
    }

    [[nodiscard]] value flattened(const value& rows) const {
        return reshaped(rows, {widths().output});
    }

    /// The input's columns at `place(i, j)`, as two last axes of these extents.
    [[nodiscard]] value
    picked(std::size_t outer, std::size_t inner,
           const std::function<std::size_t(std::size_t, std::size_t)>& place) const {
        if (outer > max_picks / inner)
            fail("it reads ", outer, " x ", inner, " columns, over the limit of ", max_picks);
        integers places;
        for (std::size_t i = 0; i < outer; ++i)
            for (std::size_t j = 0; j < inner; ++j) places.push_back(to_signed(place(i, j)));
        return g("Gather", {x(), g.table(places, {outer, inner})}, {{"axis", -1}});
    }

    [[nodiscard]] bool ragged() const { return mode == onnx::sequences::ragged; }
    [[nodiscard]] bool in_chunks() const { return mode == onnx::sequences::chunks; }

    /// 0, 1, ... for the frames or the streams.
    [[nodiscard]] value counted(int axis) const {
        return g("Range", {g.integer(0), g("Squeeze", {g.extent(x(), axis)}), g.integer(1)});
    }

    /// Each frame's number, as frames x 1 x 1.
    [[nodiscard]] value frame_numbers() const {
        return g("Unsqueeze", {counted(0), g.list({1, 2})});
    }

    /// The input `lengths`. The runtime refuses one that is negative or beyond the frames.
    [[nodiscard]] value checked_lengths() const {
        const value end = g("Add", {g("Squeeze", {g.extent(x(), 0)}), g.integer(1)});
        return g.looked_up(g("Range", {g.integer(0), end, g.integer(1)}), lengths_name, 0);
    }

    /// Each stream's frames, as a column or as one number for all.
    [[nodiscard]] value lengths() const {
        return ragged() ? g("Unsqueeze", {checked_lengths(), g.list({1})}) : g.extent(x(), 0);
    }

    /// Which rows are no padding.
    [[nodiscard]] value live() const { return g("Less", {frame_numbers(), lengths()}); }

    [[nodiscard]] value zero_unless(const value& condition, const value& otherwise) const {
        return g("Where", {condition, otherwise, g.real(0)});
    }

    [[nodiscard]] value without_padding(const value& rows) const {
        return ragged() ? zero_unless(live(), rows) : rows;
    }

    /// Batch x `width`: an input of the graph if it runs in chunks, and else zeros.
    [[nodiscard]] value state(std::size_t width) const {
        if (in_chunks()) return g.input({state_name(layer), element::real, {"batch", width}});
        return g("ConstantOfShape",
                 {g.side_by_side({g.extent(x(), 1), g.list({to_signed(width)})})});
    }

    /// An input of the graph, whose width the caller chooses in each call.
    [[nodiscard]] value growing_state() const {
        const std::string width = text(state_name(layer), "_width");
        return g.input({state_name(layer), element::real, {"batch", width}});
    }
};

/// A layer's output, and its state after a chunk, if it has one.
struct exported {
    value output;
    value state = {};
    std::size_t state_width = 0; ///< `dynamic` for a `growing_state`.

    exported(value result) : output{std::move(result)} {}
    exported(value result, value carried, std::size_t width)
        : output{std::move(result)}, state{std::move(carried)}, state_width{width} {}
};

using exporter = std::function<exported(const export_context&)>;

} // namespace nnet::detail::ir
