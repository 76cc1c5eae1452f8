// Imports LSTM, GRU and RNN: as nnet's layers where those compute the same, and else step by step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/products.hpp"
#include "nnet/layer/recurrence.hpp"

namespace nnet::detail::importing {

/// One direction of one of those operators.
class recurrence {
public:
    recurrence(const call& at, std::size_t direction)
        : at_{&at}, direction_{direction}, x_{time_first(at, at.flow())},
          backwards_{direction == 1 || at.word("direction", "") == "reverse"} {
        if (x_.rank() != 3 || x_.size() == 0 || at.x(2).rank() != 3 || at.x(2).size() == 0)
            fail("expected sequences, and weights for each direction");
        cells_ = at.x(2).shape[2];
        if (at.count("hidden_size", static_cast<double>(cells_)) != cells_)
            fail("hidden_size is not that of its weights");
        input_weights_ = own(1, {gates() * cells_, x_.shape[2]});
        state_weights_ = own(2, {gates() * cells_, cells_});
        biases_ =
            reshaped(at.has(3) ? own(3, {2 * gates() * cells_}) : filled({2 * gates() * cells_}, 0),
                     {2, gates() * cells_});
        for (std::size_t input = 5; input < (is("LSTM") ? 7U : 6U); ++input)
            states_.push_back(at.has(input)
                                  ? broadcast(picked(time_first(at, at.flow(input)), 0, direction),
                                              {x_.shape[1], cells_})
                                  : filled({x_.shape[1], cells_}, 0));
    }

    static std::size_t directions(const call& at) {
        return at.word("direction", "") == "bidirectional" ? 2 : 1;
    }

    /// Swaps the first two axes if the file has the batch first.
    static tensor time_first(const call& at, const tensor& x) {
        return at.flag("layout") ? axis_moved(x, 1, 0) : x;
    }

    /// All the outputs, the last one, and the last cell state.
    [[nodiscard]] tensors run() const { return has_layer() ? by_layer() : step_by_step(); }

private:
    [[nodiscard]] bool is(std::string_view operation) const {
        return at_->operation() == operation;
    }
    [[nodiscard]] std::size_t gates() const { return gate_order().size(); }

    /// The file's block for each of PyTorch's.
    [[nodiscard]] indices gate_order() const {
        if (is("LSTM")) return {0, 2, 3, 1};
        return is("GRU") ? indices{1, 0, 2} : indices{0};
    }

    [[nodiscard]] tensor own(std::size_t input, const extents& shape) const {
        return picked(at_->constant(input, extents{directions(*at_)} + shape), 0, direction_);
    }

    [[nodiscard]] names usual_activations() const {
        if (is("LSTM")) return {"sigmoid", "tanh", "tanh"};
        return is("GRU") ? names{"sigmoid", "tanh"} : names{"tanh"};
    }

    [[nodiscard]] names activations() const {
        names all = usual_activations();
        if (!at_->has("activations")) return all;
        const names& given = at_->attribute("activations").words;
        if (given.size() < directions(*at_) * all.size()) fail("it has too few activations");
        for (std::size_t i = 0; i < all.size(); ++i) {
            all[i] = given[direction_ * all.size() + i];
            all[i][0] = static_cast<char>(all[i][0] - 'A' + 'a');
        }
        return all;
    }

    [[nodiscard]] bool has_layer() const {
        const layer_graph& g = at_->g;
        const auto frames = static_cast<double>(x_.shape[0]);
        const auto can_start = [&](const tensor& state) {
            return only_value(state) == 0.0 || (g.over_time && state.is_flow() && !backwards_);
        };
        return x_.is_flow() && x_.shape[1] == g.batch &&
               (g.over_time || (frames > 1 && !at_->wants(2))) &&
               (is("RNN") || activations() == usual_activations()) && !at_->has("clip") &&
               !at_->flag("input_forget") && (!is("GRU") || at_->flag("linear_before_reset")) &&
               (!at_->has(4) || only_value(at_->x(4)) == frames) &&
               std::ranges::all_of(states_, can_start);
    }

    [[nodiscard]] named_tensors parameters() const {
        const index_map rows = index_map::listed(gate_order()).rows_of(cells_);
        const auto ordered = [&](const tensor& x) {
            return trained(x.shape, values_of(gathered(x, 0, rows)));
        };
        named_tensors all{{"weight_ih", ordered(input_weights_)},
                          {"weight_hh", ordered(state_weights_)}};
        if (is("GRU")) {
            all.emplace("bias_ih", ordered(picked(biases_, 0, 0)));
            all.emplace("bias_hh", ordered(picked(biases_, 0, 1)));
        } else {
            all.emplace("bias", ordered(at_->add(picked(biases_, 0, 0), picked(biases_, 0, 1))));
        }
        if (at_->has(7))
            for (std::size_t gate = 0;
                 const char* name : {"peephole_i", "peephole_o", "peephole_f"})
                all.emplace(name, peephole(gate++));
        return all;
    }

    [[nodiscard]] tensor peephole(std::size_t gate) const {
        return sliced(own(7, {3 * cells_}), 0, gate * cells_, cells_);
    }

    /// Its further inputs are the states that it starts from.
    [[nodiscard]] tensors by_layer() const {
        layer_graph& g = at_->g;
        const std::size_t frames = x_.shape[0];
        const std::size_t input = arranged(g, axis_moved(x_, 1, 0), line_of(frames, x_.shape[2]));
        node layer{is("GRU") ? "gru" : activations()[0] + "_rnn",
                   {input},
                   {cells_, g[input].shape.image},
                   {},
                   {},
                   parameters()};
        if (is("LSTM")) {
            layer.kind = at_->has(7) ? "peephole_lstm" : "lstm";
            layer.sizes = {cells_};
        }
        if (backwards_) layer.kind.insert(0, reversed_prefix);
        if (std::ranges::any_of(states_, &tensor::is_flow))
            for (const tensor& state : states_)
                layer.inputs.push_back(arranged(g, state, {cells_}));
        const std::size_t made = g.add(layer);
        const auto all_of_node = [&](std::size_t id, const extents& shape) {
            return g.flow(id, shape, index_map::counting(size_of(shape)), x_.type);
        };
        const tensor outputs = axis_moved(all_of_node(made, {g.batch, frames, cells_}), 0, 1);
        return {outputs, picked(outputs, 0, backwards_ ? 0 : frames - 1),
                all_of_node(g.add({"last_cell", {made}, {cells_}}), {g.batch, cells_})};
    }

    [[nodiscard]] tensor activated(std::size_t which, tensor sums) const {
        if (const double limit = at_->real("clip", 0); at_->has("clip"))
            sums = at_->bounded("math.at_most", at_->bounded("math.at_least", sums, scalar(-limit)),
                                scalar(limit));
        return at_->apply(activations()[which], sums);
    }

    [[nodiscard]] tensor block(const tensor& sums, std::size_t gate) const {
        return sliced(sums, 1, gate * cells_, cells_);
    }

    [[nodiscard]] tensor state_sums(const tensor& h) const {
        return at_->add(matrix_product(at_->g, h, last_axes_swapped(state_weights_)),
                        picked(biases_, 0, 1));
    }

    [[nodiscard]] tensors lstm_step(const tensor& sums, const tensor& c) const {
        const call& at = *at_;
        const auto gate = [&](std::size_t which, const tensor& cell) {
            return activated(0, at.has(7)
                                    ? at.add(block(sums, which), at.multiply(cell, peephole(which)))
                                    : block(sums, which));
        };
        const tensor admitted = gate(0, c);
        const tensor next =
            at.add(at.multiply(at.flag("input_forget") ? at.negate(admitted) : gate(2, c), c),
                   at.multiply(admitted, activated(1, block(sums, 3))));
        return {at.multiply(gate(1, next), at.apply(activations()[2], next)), next};
    }

    [[nodiscard]] tensors step(const tensor& input_sums, const tensors& states) const {
        const call& at = *at_;
        const tensor& h = states[0];
        const tensor past = state_sums(h);
        if (is("LSTM")) return lstm_step(at.add(input_sums, past), states[1]);
        if (is("RNN")) return {activated(0, at.add(input_sums, past))};
        const auto gate = [&](std::size_t which) {
            return activated(0, at.add(block(input_sums, which), block(past, which)));
        };
        const tensor recalled = at.flag("linear_before_reset")
                                    ? at.multiply(gate(1), block(past, 2))
                                    : block(state_sums(at.multiply(gate(1), h)), 2);
        const tensor fresh = activated(1, at.add(block(input_sums, 2), recalled));
        return {at.add(fresh, at.multiply(gate(0), at.subtract(h, fresh)))};
    }

    [[nodiscard]] tensors step_by_step() const {
        const call& at = *at_;
        const std::size_t frames = x_.shape[0];
        check_layer_count(frames);
        const tensor sums = at.add(matrix_product(at.g, x_, last_axes_swapped(input_weights_)),
                                   picked(biases_, 0, 0));
        tensors states = states_;
        tensors outputs(frames);
        for (std::size_t count = 0; count < frames; ++count) {
            const std::size_t frame = backwards_ ? frames - 1 - count : count;
            const tensor is_live =
                at.has(4) ? at.compare("math.greater", reshaped(at.x(4), {x_.shape[1], 1}),
                                       scalar(static_cast<double>(frame)))
                          : scalar(1);
            const tensors next = step(picked(sums, 0, frame), states);
            outputs[frame] = at.where(is_live, next[0], scalar(0));
            for (std::size_t i = 0; i < states.size(); ++i)
                states[i] = at.where(is_live, next[i], states[i]);
        }
        return {stacked(at.g, outputs, 0), states.front(), states.back()};
    }

    const call* at_;
    std::size_t direction_;
    tensor x_; ///< Frames x batch x width.
    bool backwards_;
    std::size_t cells_ = 0;
    tensor input_weights_, state_weights_, biases_;
    tensors states_;
};

inline results import_recurrence(const call& at) {
    std::vector<tensors> by_output(3);
    for (std::size_t direction = 0; direction < recurrence::directions(at); ++direction)
        for (std::size_t output = 0; const tensor& x : recurrence{at, direction}.run())
            by_output[output++].push_back(x);
    tensors all(at.operation() == "LSTM" ? 3 : 2);
    if (at.wants(0)) all[0] = stacked(at.g, by_output[0], 1);
    if (at.wants(0) && at.flag("layout")) all[0] = axis_moved(all[0], 2, 0);
    for (std::size_t output = 1; output < all.size(); ++output)
        if (at.wants(output))
            all[output] = recurrence::time_first(at, stacked(at.g, by_output[output], 0));
    return all;
}

} // namespace nnet::detail::importing
