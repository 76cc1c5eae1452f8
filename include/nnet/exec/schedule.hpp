// The flat list of kernel calls that differentiation and fusion make of an op graph, and which of
// them one pass runs.
//
// Heads can be switched off and layers frozen between two passes, which must not allocate. So the
// list stays, and a pass takes those calls that lead from what it is given to what it wants.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/exec/fusion.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"

namespace nnet::detail {

struct schedule_options {
    std::size_t order = 0; ///< How often the network is differentiated.
    bool epilogues = true;
    bool input_gradient = false;
    bool copies_input = false;
    bool everything = false; ///< Every layer's output and gradient is stored.
};

enum class head_use : std::uint8_t {
    off,
    output,
    scored, ///< The loss scores labels in place of the last layer.
};

enum class write_mode : std::uint8_t { skip, assign, add };

/// One thing for the executor to do: a call, or else setting a value to zero.
struct schedule_step {
    kernel_call call;
    std::size_t cleared = no_index;
};

class schedule {
public:
    op_graph ops;
    schedule_options options;
    lean_vector<kernel_call> calls; ///< Phase after phase.

    /// `forward` has been compiled for at least that order.
    [[NNET_NOINLINE]] schedule(op_graph forward, const schedule_options& wanted)
        : ops{std::move(forward)}, options{wanted} {
        differentiate();
        kept_.resize(ops.values.size());
        fuser fused{ops, live_nodes()};
        if (options.epilogues) fused.join_products(!options.everything);
        calls = fused.calls();
        find_kept();
        const std::size_t heads = ops.heads.size();
        for (std::size_t phase = 0; phase < ops.phase_count(); ++phase)
            phases_.push_back({lean_vector<schedule_step>(calls.size() + ops.values.size()),
                               flags(heads + (phase > 0 ? ops.network->layers.size() : 0))});
        present_.resize(ops.values.size());
        needed_.resize(ops.values.size());
        runs_.resize(ops.nodes.size());
        modes_.resize(ops.output_count);
        last_terms_.resize(ops.output_count);
    }

    /// Before forward. `use_of(head)` gives a `head_use`.
    void select_heads(const auto& use_of) {
        for (std::size_t head = 0; head < ops.heads.size(); ++head)
            choose(0, head, static_cast<std::uint8_t>(use_of(head)));
        update(0);
    }

    /// Before a later phase: which heads have a gradient, and which layers want theirs.
    void select_gradients(std::size_t phase, const auto& has_gradient, const auto& trains) {
        const std::size_t heads = ops.heads.size();
        for (std::size_t head = 0; head < heads; ++head)
            choose(phase, head, use_of(head) != head_use::off && has_gradient(head) ? 1 : 0);
        for (std::size_t layer = 0; heads + layer < phases_[phase].choices.size(); ++layer)
            choose(phase, heads + layer, trains(layer) ? 1 : 0);
        update(phase);
    }

    [[nodiscard]] std::span<const schedule_step> steps(std::size_t phase) const {
        return std::span{phases_[phase].steps}.first(phases_[phase].count);
    }

    [[nodiscard]] head_use use_of(std::size_t head) const {
        return static_cast<head_use>(phases_[0].choices[head]);
    }

    /// Whether the latest pass of its phase makes the value.
    [[nodiscard]] bool has(std::size_t value) const {
        return value != no_index && present_[value] != 0;
    }

    [[nodiscard]] write_mode mode(const op_node& node, std::size_t output) const {
        return modes_[node.first_output + output];
    }

    [[nodiscard]] bool is_last_term(const op_node& node, std::size_t output) const {
        return last_terms_[node.first_output + output] != 0;
    }

    /// Whether a caller or a later phase reads the value.
    [[nodiscard]] bool is_kept(std::size_t value) const { return kept_[value] != 0; }

    /// The values that a caller sets before a phase, for all the heads.
    [[nodiscard]] std::vector<std::size_t> seeds(std::size_t phase) const {
        std::vector<std::size_t> all = results_before(phase);
        for (std::size_t& value : all) value = ops.gradient(value, phase);
        return all;
    }

private:
    struct phase_state {
        lean_vector<schedule_step> steps;
        flags choices; ///< Of each head, and then of each layer.
        std::size_t count = 0;
        bool is_stale = true;
    };

    [[nodiscard]] std::size_t result_of(std::size_t head, head_use use) const {
        const head_values& own = ops.heads[head];
        if (use != head_use::scored) return own.output;
        return own.scoring_node == no_index ? no_index
                                            : ops.nodes[own.scoring_node].outputs[0].value;
    }

    /// What that phase differentiates.
    [[nodiscard]] std::vector<std::size_t> results_before(std::size_t phase) const {
        std::vector<std::size_t> all;
        if (phase == 2) all.push_back(ops.gradient(0));
        for (std::size_t head = 0; phase == 1 && head < ops.heads.size(); ++head)
            for (const head_use use : {head_use::output, head_use::scored})
                if (result_of(head, use) != no_index) all.push_back(result_of(head, use));
        return all;
    }

    void differentiate() {
        for (std::size_t phase = 1; phase <= options.order; ++phase)
            gradient_builder::differentiate(ops, results_before(phase));
    }

    /// Sets the flag of each gradient that callers read after a phase.
    void mark_gradients_read(std::size_t phase, flags& values) const {
        if (options.input_gradient) values[ops.gradient(0, phase)] = 1;
        for (std::size_t value = 1;
             options.everything && phase == 1 && value <= ops.network->layers.size(); ++value)
            if (ops.gradient(value) != no_index) values[ops.gradient(value)] = 1;
    }

    void check_exists(const op_node& node) const {
        if (node.kind == &missing_derivative || node.kind == &missing_second_derivative)
            fail(node.of_loss ? "a fixed model in a loss" : ops.network->title(node.layer),
                 node.kind == &missing_derivative && node.phase == 1
                     ? " has no derivative: it lacks backward or parameter_gradients"
                     : " has no second derivative");
    }

    /// The nodes that any pass could need. Throws if one of them is a missing derivative.
    [[nodiscard]] flags live_nodes() {
        for (const std::size_t value : results_before(1)) kept_[value] = 1;
        for (std::size_t phase = 1; phase < ops.phase_count(); ++phase)
            mark_gradients_read(phase, kept_);
        flags read = kept_;
        flags live(ops.nodes.size());
        for (std::size_t index = live.size(); index-- > 0;) {
            const op_node& node = ops.nodes[index];
            for (const operand output : node.outputs)
                if (output && (read[output.value] != 0 || !ops.in_workspace(output)))
                    live[index] = 1;
            if (live[index] == 0) continue;
            check_exists(node);
            for (const operand input : node.inputs)
                if (input) read[input.value] = 1;
        }
        return live;
    }

    void find_kept() {
        for (std::size_t value = 0; options.everything && value <= ops.network->layers.size();
             ++value)
            kept_[value] = 1;
        for (std::size_t value = 0; value < kept_.size(); ++value)
            if (ops.values[value].pinned) kept_[value] = 1;
        for (const kernel_call call : calls)
            for (const std::size_t index : {call.product, call.node})
                if (index != no_index) keep_earlier_inputs(ops.nodes[index]);
    }

    void keep_earlier_inputs(const op_node& node) {
        for (const operand input : node.inputs)
            if (ops.in_workspace(input) && ops.values[input.value].phase < node.phase)
                kept_[input.value] = 1;
    }

    void choose(std::size_t phase, std::size_t index, std::uint8_t choice) {
        if (std::exchange(phases_[phase].choices[index], choice) != choice)
            phases_[phase].is_stale = true;
    }

    void update(std::size_t phase) {
        if (phases_[phase].is_stale) prune(phase);
    }

    [[NNET_NOINLINE]] void prune(std::size_t phase) {
        for (phase_state& later : std::span{phases_}.subspan(phase)) later.is_stale = true;
        const auto in_phase = [&](std::size_t index) {
            return index != no_index && ops.nodes[index].phase == phase;
        };
        begin_with_seeds(phase);
        for (const kernel_call call : calls)
            for (const std::size_t index : {call.product, call.node})
                if (in_phase(index)) find_whether_possible(index);
        mark_wanted(phase);
        for (std::size_t place = calls.size(); place-- > 0;)
            for (const std::size_t index : {calls[place].node, calls[place].product})
                if (in_phase(index)) find_whether_needed(index);
        begin_with_seeds(phase);
        phases_[phase].count = 0;
        for (const kernel_call call : calls)
            if (in_phase(call.node)) add_steps(phases_[phase], call);
        phases_[phase].is_stale = false;
    }

    void begin_with_seeds(std::size_t phase) {
        for (std::size_t value = 0; value < present_.size(); ++value)
            if (ops.values[value].phase == phase)
                present_[value] = value == 0 || ops.values[value].given ||
                                          ops.values[value].lies_in == storage::parameter
                                      ? 1
                                      : 0;
        for (std::size_t head = 0; phase == 1 && head < ops.heads.size(); ++head)
            if (phases_[1].choices[head] != 0)
                present_[ops.gradient(result_of(head, use_of(head)))] = 1;
        if (phase == 2) present_[ops.gradient(ops.gradient(0), 2)] = 1;
    }

    /// A node of backward needs all that it reads of earlier phases, and any of its gradients.
    void find_whether_possible(std::size_t index) {
        const op_node& node = ops.nodes[index];
        bool has_earlier = true;
        bool reads_gradient = false;
        bool has_gradient = false;
        for (const operand input : node.inputs) {
            if (!ops.in_workspace(input)) continue;
            if (ops.values[input.value].phase < node.phase) {
                has_earlier = has_earlier && (has(input.value) || node.kind->skips_absent_inputs);
            } else {
                reads_gradient = true;
                has_gradient = has_gradient || has(input.value);
            }
        }
        runs_[index] =
            node.phase == 0 || (has_earlier && (has_gradient || !reads_gradient)) ? 1 : 0;
        for (const operand output : node.outputs)
            if (output && runs_[index] != 0) present_[output.value] = 1;
    }

    void mark_wanted(std::size_t phase) {
        const std::size_t heads = ops.heads.size();
        for (std::size_t value = 0; value < needed_.size(); ++value) {
            const op_value& own = ops.values[value];
            needed_[value] =
                phase > 0 && own.lies_in == storage::parameter_gradient && own.phase == phase
                    ? phases_[phase].choices[heads + ops.network->slots[own.slot].layer]
                    : 0;
        }
        if (phase > 0) return mark_gradients_read(phase, needed_);
        for (std::size_t head = 0; head < heads; ++head)
            if (use_of(head) != head_use::off) needed_[result_of(head, use_of(head))] = 1;
    }

    /// A value's flag is 2 once its last writer has been found.
    void find_whether_needed(std::size_t index) {
        const op_node& node = ops.nodes[index];
        const bool possible = std::exchange(runs_[index], 0) != 0;
        for (std::size_t place = node.first_output; const operand output : node.outputs) {
            if (possible && output && needed_[output.value] != 0) {
                runs_[index] = 1;
                last_terms_[place] = std::exchange(needed_[output.value], 2) == 1 ? 1 : 0;
            }
            ++place;
        }
        for (const operand input : node.inputs)
            if (runs_[index] != 0 && ops.in_workspace(input)) needed_[input.value] = 1;
    }

    void add_steps(phase_state& phase, kernel_call call) {
        if (call.product != no_index && runs_[call.node] == 0) call = {call.product};
        if (runs_[call.node] == 0) return;
        for (const std::size_t index : {call.product, call.node}) {
            if (index == no_index) continue;
            const op_node& node = ops.nodes[index];
            for (const operand input : node.inputs)
                if (ops.in_workspace(input) && !node.kind->skips_absent_inputs)
                    clear(phase, input.value);
            set_modes(phase, node);
        }
        phase.steps[phase.count++] = {call};
    }

    /// Unless it has been written.
    void clear(phase_state& phase, std::size_t value) {
        if (std::exchange(present_[value], 1) == 0) phase.steps[phase.count++] = {{}, value};
    }

    /// The parts of a value lie side by side, but those of a derivative are terms, and may overlap.
    void set_modes(phase_state& phase, const op_node& node) {
        for (std::size_t place = node.first_output; const operand output : node.outputs) {
            write_mode& mode = modes_[place++] = write_mode::skip;
            if (!output || (needed_[output.value] == 0 && kept_[output.value] == 0)) continue;
            const bool whole = ops.is_whole(output);
            if (!whole && node.is_derived) clear(phase, output.value);
            const bool begun = std::exchange(present_[output.value], 1) != 0;
            mode = begun && (whole || node.is_derived) ? write_mode::add : write_mode::assign;
        }
    }

    lean_vector<phase_state> phases_;
    // For each value:
    flags kept_;
    flags present_;
    flags needed_;
    flags runs_; ///< For each node.
    // For each output of each node:
    lean_vector<write_mode> modes_;
    flags last_terms_;
};

} // namespace nnet::detail
