// Finds an LSTM or a GRU whose cell was called in a loop, and so was exported once for each step.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/rules/activations.hpp"
#include "nnet/io/onnx/import/rules/linear_forms.hpp"

namespace nnet::detail::importing {

/// One step of a cell. The first step of a loop has lost what its state of zeros multiplied.
struct cell_step {
    static constexpr std::size_t none = term::number;

    std::size_t output = none;
    std::size_t cell = none; ///< Of an LSTM.
    std::size_t input = none;
    std::size_t earlier_output = none;
    /// By a tensor's name and a gate. They are empty where the step does not show them.
    std::map<std::pair<std::string_view, std::size_t>, std::vector<float>> blocks = {};

    /// Whether it has the other's weights, as far as it shows any.
    [[nodiscard]] bool agrees_with(const cell_step& other) const {
        const auto near = [](float a, float b) { return is_near(a, b, 1e-6 * (1 + std::abs(b))); };
        return std::ranges::all_of(blocks, [&](const auto& block) {
            return other.blocks.contains(block.first) &&
                   std::ranges::equal(block.second, other.blocks.at(block.first), near);
        });
    }

    /// Sorts a gate's sums into those of the input and those of the output before.
    bool add_gate(std::size_t gate, const std::optional<linear_form>& form, std::string_view bias) {
        if (!form) return false;
        for (const auto& [source, weights] : form->weights) {
            if (source != earlier_output && input == none) input = source;
            if (source != earlier_output && source != input) return false;
            blocks[{source == earlier_output ? "weight_hh" : "weight_ih", gate}] = weights;
        }
        blocks[{bias, gate}] = form->bias;
        return true;
    }
};

/// The sums of which a node is an activation, whether that came before or after any slicing.
inline std::optional<linear_form> sums_under(const layer_graph& g, std::size_t id,
                                             std::string_view activation) {
    std::vector<terms> sums;
    for (const terms& column : columns_of(g, id)) {
        if (column.size() != 1 || !column[0].is_plain() || g[column[0].value].kind != activation)
            return std::nullopt;
        sums.push_back(terms_of(g, g[column[0].value].inputs[0], column[0].column));
    }
    return linear_form::of(g, sums);
}

/// The earlier steps, by their outputs.
using cell_steps = std::map<std::size_t, cell_step>;

/// h = sigmoid(o) tanh(c), with c = sigmoid(i) tanh(g) + sigmoid(f) times the c before.
inline std::optional<cell_step> lstm_step_at(const layer_graph& g, std::size_t id,
                                             const cell_steps& earlier) {
    const auto output = operands_of(g, id, "product", {"tanh"});
    if (!output) return std::nullopt;
    cell_step made{id, g[output->first].inputs[0]};
    std::size_t fresh = made.cell;
    std::size_t forget = cell_step::none;
    for (std::size_t place = 0; place < 4 && g[made.cell].kind == "sum"; ++place) {
        const node& kept = g.input_of(made.cell, place / 2);
        if (kept.kind != "product") return std::nullopt;
        const auto before = std::ranges::find(earlier | std::views::values, kept.inputs[place % 2],
                                              &cell_step::cell);
        if (before.base() == earlier.end()) continue;
        made.earlier_output = (*before).output;
        forget = kept.inputs[1 - place % 2];
        fresh = g[made.cell].inputs[1 - place / 2];
    }
    const auto admitted = operands_of(g, fresh, "product", {"tanh"});
    const auto add = [&](std::size_t gate, std::size_t value) {
        return made.add_gate(gate, sums_under(g, value, gate == 2 ? "tanh" : "sigmoid"), "bias");
    };
    const bool is_one = admitted && add(0, admitted->second) && add(2, admitted->first) &&
                        add(3, output->second) && (forget == cell_step::none || add(1, forget));
    return is_one ? std::optional{made} : std::nullopt;
}

/// The nodes z, n and h, if this one is (1 - z) n + z h in any form. At the first step, h is
/// `none`.
inline std::optional<std::array<std::size_t, 3>> blend_at(const layer_graph& g, std::size_t id,
                                                          const cell_steps& earlier) {
    std::array<std::size_t, 3> found{cell_step::none, cell_step::none, cell_step::none};
    std::set<std::size_t> inner;
    for (node_list open{id}; !open.empty();) {
        const std::size_t next = open.back();
        open.pop_back();
        if (!earlier.contains(next) && g[next].is({"sum", "product", "math.times", "math.plus"})) {
            if (inner.insert(next).second) open = open + g[next].inputs;
            if (inner.size() > 8) return std::nullopt;
            continue;
        }
        std::size_t& own =
            g[next].kind == "tanh" ? found[1] : found.at(earlier.contains(next) ? 2 : 0);
        if (const std::size_t other = std::exchange(own, next);
            other != next && other != cell_step::none)
            return std::nullopt;
    }
    const auto agrees = [&](std::array<double, 3> at) {
        const double h = found[2] == cell_step::none ? 0 : at[2];
        return is_near(value_of(g, inner, {{found[0], at[0]}, {found[1], at[1]}, {found[2], h}}),
                       (1 - at[0]) * at[1] + at[0] * h, 1e-9);
    };
    const bool blends = found[0] != cell_step::none && found[1] != cell_step::none &&
                        agrees({0.3, 0.7, -1.1}) && agrees({0.9, -0.2, 0.6});
    return blends ? std::optional{found} : std::nullopt;
}

/// Takes from a GRU's candidate the term r (W h + b), whose first step is r b. Gives r.
inline std::optional<std::size_t> take_reset(const layer_graph& g, cell_step& made,
                                             linear_form& candidate) {
    const std::size_t width = candidate.bias.size();
    const auto found = std::ranges::find_if(candidate.weights, [&](const auto& one) {
        const auto sides = operands_of(g, one.first, "product", {"sigmoid"});
        return g[one.first].shape.width == width &&
               (made.earlier_output == cell_step::none ? g[one.first].kind == "sigmoid"
                                                       : sides.has_value());
    });
    if (found == candidate.weights.end()) return std::nullopt;
    const std::size_t value = found->first;
    std::vector<float> weights = std::move(candidate.weights.extract(found).mapped());
    std::vector<float> diagonal;
    while (diagonal.size() < width)
        diagonal.push_back(std::exchange(weights[diagonal.size() * (width + 1)], 0));
    if (weights != std::vector<float>(weights.size())) return std::nullopt;
    const auto sides = operands_of(g, value, "product", {"sigmoid"});
    if (!sides) {
        made.blocks[{"bias_hh", 2}] = diagonal;
        return value;
    }
    const auto past = linear_form::of(g, columns_of(g, sides->second));
    const bool reads_past =
        past && past->weights.size() == 1 && past->weights.contains(made.earlier_output);
    return reads_past && diagonal == std::vector<float>(width, 1) &&
                   made.add_gate(2, past, "bias_hh")
               ? std::optional{sides->first}
               : std::nullopt;
}

inline std::optional<cell_step> gru_step_at(const layer_graph& g, std::size_t id,
                                            const cell_steps& earlier) {
    const auto blend = blend_at(g, id, earlier);
    if (!blend) return std::nullopt;
    cell_step made{.output = id, .earlier_output = (*blend)[2]};
    auto candidate = sums_under(g, (*blend)[1], "tanh");
    if (!candidate || !made.add_gate(1, sums_under(g, (*blend)[0], "sigmoid"), "bias_ih"))
        return std::nullopt;
    const auto reset = take_reset(g, made, *candidate);
    const bool is_one = reset && !candidate->weights.contains(made.earlier_output) &&
                        made.add_gate(2, candidate, "bias_ih") &&
                        made.add_gate(0, sums_under(g, *reset, "sigmoid"), "bias_ih");
    return is_one ? std::optional{made} : std::nullopt;
}

/// Replaces the outputs of these steps by the pixels of one layer.
inline bool roll_up(layer_graph& g, const std::vector<const cell_step*>& steps) {
    const cell_step& model = *steps.back();
    const bool is_lstm = model.cell != cell_step::none;
    const std::size_t cells = g[model.output].shape.width;
    if (steps.size() < 2 ||
        !std::ranges::all_of(steps, [&](const cell_step* one) { return one->agrees_with(model); }))
        return false;
    // An input that follows from the loop's own outputs is not known beforehand.
    std::vector<bool> follows(g.size());
    for (std::size_t id = steps[0]->output; id <= model.output; ++id)
        follows[id] =
            id == steps[0]->output ||
            std::ranges::any_of(g[id].inputs, [&](std::size_t input) { return follows[input]; });
    node_list inputs;
    for (const cell_step* one : steps) {
        if (follows[one->input] || g[one->input].pixels() > 1) return false;
        inputs.push_back(one->input);
    }

    g.origin = g[model.output].origin;
    const std::size_t width = g[model.input].shape.width;
    node layer{is_lstm ? "lstm" : "gru",
               {with_shape(g, joined(g, "concat", inputs), line_of(steps.size(), width))},
               line_of(steps.size(), cells),
               is_lstm ? extents{cells} : extents{}};
    const std::size_t rows = (is_lstm ? 4 : 3) * cells;
    std::map<std::string_view, std::vector<float>> all{
        {"weight_ih", std::vector<float>(rows * width)},
        {"weight_hh", std::vector<float>(rows * cells)}};
    for (const auto& [place, block] : model.blocks) {
        all[place.first].resize(rows / cells * block.size());
        std::ranges::copy(block, &all[place.first][place.second * block.size()]);
    }
    for (const auto& [name, values] : all)
        layer.tensors.emplace(
            name,
            trained(name.starts_with("bias") ? extents{rows} : extents{rows, values.size() / rows},
                    values));
    const std::size_t made = g.add(layer);
    for (std::size_t frame = 0; frame < steps.size(); ++frame)
        g.replace(steps[frame]->output, {"crop", {made}, {cells, {1, 1}}, {0, frame, 1, 1}});
    return true;
}

/// One loop at a time, since rolling one up puts the nodes out of order.
inline bool roll_up_cells(layer_graph& g) {
    g.tidy();
    cell_steps found;
    std::map<std::size_t, std::vector<const cell_step*>> loops_by_last;
    for (std::size_t id = 0; id < g.size() && !g.over_time; ++id) {
        if (!g[id].is({"sum", "product"}) || g[id].pixels() > 1) continue;
        auto next = lstm_step_at(g, id, found);
        if (!next) next = gru_step_at(g, id, found);
        if (!next || next->input == cell_step::none) continue;
        const auto before = loops_by_last.find(next->earlier_output);
        if (next->earlier_output != cell_step::none && before == loops_by_last.end()) continue;
        if (before != loops_by_last.end())
            loops_by_last[id] = std::move(loops_by_last.extract(before).mapped());
        loops_by_last[id].push_back(&found.emplace(id, std::move(*next)).first->second);
    }
    return std::ranges::any_of(loops_by_last,
                               [&](const auto& one) { return roll_up(g, one.second); });
}

} // namespace nnet::detail::importing
