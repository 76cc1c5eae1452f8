// The ways to read a file's inputs as a network's rows. A file does not say which axis is the
// batch, time or the channels, so each is tried, the most likely first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "nnet/io/onnx/import/steps.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::detail::importing {

struct layout {
    onnx::ports ports; ///< With its inputs, its batch, and its length if it is over time.
    /// For each input, how many of its ordered axes are the batch, and how many after those are
    /// pixels.
    std::vector<std::pair<std::size_t, std::size_t>> axes = {};
    std::set<std::string> masks = {}; ///< The inputs that are taken to be 0 or 1.

    friend bool operator==(const layout&, const layout&) = default;
};

inline bool is_symbolic(const onnx::dimension& extent) { return !extent.name.empty(); }

/// The numeric inputs that reach the scores of an attention through arithmetic alone, as in
/// (1 - mask) * -10000.
inline std::set<std::string> arithmetic_masks(const file_graph& all) {
    std::set<std::string> reached;
    for (const step& nodes : step_finder::steps_of(all))
        for (std::size_t i = 1; i < nodes.size(); ++i)
            if (is_any(*nodes[i], {"Add", "Sub"}))
                reached.insert(nodes[i]->reads.begin(), nodes[i]->reads.end());
    for (const file_node& one : all.nodes | std::views::reverse) {
        if (one.operation == "Attention" && one.inputs.size() > 3) reached.insert(one.inputs[3]);
        if (!reached.contains(one.outputs[0]) || one.inputs.empty()) continue;
        const auto to = one.attributes.find("to");
        const bool tests =
            to != one.attributes.end() &&
            to->second.numbers == std::vector{static_cast<double>(element_type::boolean)};
        if (is_any(one, {"Add", "Sub", "Mul", "Where"}))
            reached.insert(one.reads.begin(), one.reads.end());
        if (!tests && is_any(one, {"Cast", "CastLike", "Identity", "Unsqueeze", "Reshape", "Expand",
                                   "Slice", "Tile", "Transpose"}))
            reached.insert(one.inputs[0]);
    }
    std::set<std::string> masks;
    for (const onnx::port& input : all.inputs)
        if (reached.contains(input.name) && input.type != element_type::boolean &&
            (!is_real(input.type) || input.shape.size() == 2))
            masks.insert(input.name);
    return masks;
}

class layout_finder {
public:
    /// Layouts that differ only in where the channels are come as one list, of which the best is
    /// taken.
    static std::vector<std::vector<layout>>
    layouts_of(const file_graph& all, const std::vector<onnx::port>& inputs, bool whole_sequences) {
        layout_finder finder{inputs};
        const bool has_sequences =
            !whole_sequences &&
            std::ranges::any_of(step_finder::steps_of(all), [](const step& nodes) {
                return nodes.size() > 1 || is_any(*nodes[0], {"LSTM", "GRU", "RNN", "Attention"});
            });
        const auto leads = inputs | std::views::take(4);
        for (const onnx::port& lead : leads) finder.add_over_time(lead, has_sequences, false);
        for (const onnx::port& lead : leads)
            for (const auto batch : batch_axes(lead)) finder.add(lead, batch, std::nullopt);
        for (const onnx::port& lead : leads) finder.add_over_time(lead, has_sequences, true);

        const std::set<std::string> masks = arithmetic_masks(all);
        std::vector<std::vector<layout>> with_masks;
        for (const std::vector<layout>& choices : finder.found_) {
            if (!masks.empty())
                for (layout& one : with_masks.emplace_back(choices)) one.masks = masks;
            with_masks.push_back(choices);
        }
        return with_masks;
    }

private:
    using maybe_axis = std::optional<std::size_t>;

    explicit layout_finder(const std::vector<onnx::port>& inputs) : inputs_{&inputs} {}

    /// The last is none: all the input is one example.
    static std::vector<maybe_axis> batch_axes(const onnx::port& lead) {
        std::vector<maybe_axis> all;
        for (std::size_t axis = 0; axis < lead.shape.size(); ++axis)
            if (axis == 0 || is_symbolic(lead.shape[axis]) ||
                (axis == 1 && lead.shape.size() <= 3 && lead.shape[axis].size > 1))
                all.emplace_back(axis);
        all.emplace_back();
        return all;
    }

    /// The axis of an input that is the lead's `axis`. Exporters may give it another name in each.
    static maybe_axis matching(const onnx::port& input, const onnx::port& lead, maybe_axis axis,
                               maybe_axis taken) {
        if (!axis) return std::nullopt;
        const onnx::dimension& wanted = lead.shape[*axis];
        const auto is_same = [&](std::size_t own) { return input.shape[own] == wanted; };
        const auto is_alias = [&](std::size_t own) {
            return is_symbolic(wanted) && is_symbolic(input.shape[own]) &&
                   std::ranges::count(lead.shape, input.shape[own]) == 0;
        };
        extents places =
            extents{*axis} +
            (is_symbolic(wanted) || wanted.size > 1 ? all_axes(input.shape.size()) : extents{});
        std::erase_if(places,
                      [&](std::size_t own) { return own >= input.shape.size() || own == taken; });
        auto found = std::ranges::find_if(places, is_same);
        if (found == places.end()) found = std::ranges::find_if(places, is_alias);
        return found == places.end() ? std::nullopt : maybe_axis{*found};
    }

    /// False if the input has no place in the layout.
    static bool place(layout& made, onnx::port input, maybe_axis batch, maybe_axis time,
                      bool channels_first) {
        extents rest = all_axes(input.shape.size());
        std::erase_if(rest, [&](std::size_t axis) { return axis == batch || axis == time; });
        if (std::ranges::any_of(rest,
                                [&](std::size_t axis) { return is_symbolic(input.shape[axis]); }) ||
            (!batch && made.ports.batch != onnx::dimension{}))
            return false;
        const bool may_be_tokens = !is_real(input.type) && facts_of(input.type).bytes >= 4;
        const bool is_image =
            !made.ports.over_time && !may_be_tokens && (rest.size() == 2 || rest.size() == 3);
        if (is_image && channels_first) std::ranges::rotate(rest, rest.begin() + 1);
        for (const auto& [axis, extent] :
             {std::pair{batch, made.ports.batch}, std::pair{time, made.ports.length}}) {
            if (axis) input.order.push_back(*axis);
            if (axis) input.shape[*axis] = extent;
        }
        input.order = input.order + rest;
        made.axes.emplace_back(batch ? 1 : 0,
                               is_image ? rest.size() - 1 : std::size_t{time.has_value()});
        made.ports.inputs.push_back(input);
        return true;
    }

    void add(const onnx::port& lead, maybe_axis batch, maybe_axis time) {
        std::vector<layout> choices;
        for (const bool channels_first : {true, false}) {
            layout made{{.over_time = time.has_value()}};
            if (batch) made.ports.batch = lead.shape[*batch];
            if (time) made.ports.length = lead.shape[*time];
            if (made.ports.batch == onnx::dimension{0} || made.ports.length == onnx::dimension{0})
                return;
            if (time && made.ports.batch.name == made.ports.length.name &&
                is_symbolic(made.ports.batch))
                made.ports.length.name += "_frames";
            for (const onnx::port& input : *inputs_) {
                const maybe_axis own = matching(input, lead, batch, std::nullopt);
                if (!place(made, input, own, matching(input, lead, time, own), channels_first))
                    return;
            }
            if (choices.empty() || choices[0] != made) choices.push_back(made);
        }
        if (std::ranges::count(found_, choices) == 0) found_.push_back(choices);
    }

    /// A symbolic axis that is the only one is more likely the batch than time.
    void add_over_time(const onnx::port& lead, bool has_sequences, bool only_time_is_symbolic) {
        for (const maybe_axis batch : batch_axes(lead)) {
            for (const std::size_t time : extents{1, 0} + all_axes(lead.shape.size(), 2)) {
                if (time >= lead.shape.size() || time == batch) continue;
                const bool varies = is_symbolic(lead.shape[time]);
                const bool is_alone = varies && !(batch && is_symbolic(lead.shape[*batch]));
                if (is_alone == only_time_is_symbolic &&
                    (varies || (has_sequences && lead.shape.size() <= 3)))
                    add(lead, batch, time);
            }
        }
    }

    const std::vector<onnx::port>* inputs_;
    std::vector<std::vector<layout>> found_;
};

} // namespace nnet::detail::importing
