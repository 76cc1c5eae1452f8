// What a loss formula has asked for, and the interpreter that it runs against.
//
// A formula computes nothing itself. Its first run adds nodes to the network's op graph, and leaves
// a trace of its calls. Its numbers may change between steps, so a kernel runs it again to get its
// tree, and each call then answers from the trace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/value_name.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/tangent_builder.hpp"

namespace nnet::detail {

class loss_interpreter;

struct loss_operand {
    operand part;
    /// Above 0, it is a row reduction, which each of its value's so many columns holds.
    std::size_t repeats = 0;
};

struct loss_trace {
    /// A value that is set before forward: a named column or, with no name, normal noise.
    struct datum {
        value_name name;
        operand value;
    };

    struct term {
        std::string_view name;
        std::size_t call = 0;
    };

    const void* formula = nullptr;
    void (*run)(const void* formula, loss_interpreter&) = nullptr;
    std::vector<loss_operand> results; ///< Of each call.
    std::uint64_t form = 0;            ///< A hash of the calls.
    operand weights;                   ///< Of the rows.
    std::vector<datum> data;
    std::vector<term> terms;
    std::vector<std::shared_ptr<const void>> guests; ///< See fixed_model.hpp.

    /// What that call was given: a tree or, with a null `kind`, the factor of a term.
    template <class Given>
    [[nodiscard]] Given pick(std::size_t call, const op_kind* kind) const;

    /// Throws unless the formula still makes the same calls.
    void check_form() const;
};

/// What only a formula's first run has.
struct loss_recording {
    struct axis {
        operand column;
        tangent_map tangents;
    };

    op_graph* ops;
    loss_trace* trace;
    tangent_builder tangents{*ops};
    std::deque<axis> axes = {};

    /// A value with the rows of the heads.
    [[nodiscard]] operand add_value(std::size_t width) const {
        return ops->add_value(
            {{width, ops->network->over_time ? row_kind::frame : row_kind::example}});
    }

    [[nodiscard]] operand add_given(std::size_t width) const {
        const operand made = add_value(width);
        ops->values[made.value].given = ops->values[made.value].pinned = true;
        return made;
    }

    /// Adds a node of one output, and returns that.
    operand add(op_node node, operand output) const { // NOLINT(*-use-nodiscard)
        node.layer = ops->network->layers.size() - 1;
        node.of_loss = true;
        node.outputs = {output};
        ops->add(node);
        return output;
    }

    /// Throws unless a value that the formula reads has the rows of its first head.
    void check_rows(operand part) const {
        const graph& network = *ops->network;
        if (part.value > network.layers.size()) return;
        const std::string title = part.value == 0 ? "the input" : network.title(part.value - 1);
        if (ops->values[part.value].type.rows != 1)
            fail("loss: ", title, " has several rows for each example, as an image has",
                 part.value == 0 ? "" : "; flatten it first");
        if (network.is_pooled(part.value) != network.heads[0].per_sequence)
            fail("loss: only one of ", title, " and head 0 is pooled over time");
    }
};

class loss_interpreter {
public:
    explicit loss_interpreter(loss_recording& first) : trace_{first.trace}, recording_{&first} {}

    /// For a later run.
    explicit loss_interpreter(const loss_trace& trace, std::size_t wanted = no_index,
                              const op_kind* kind = nullptr, void* found = nullptr)
        : trace_{&trace}, wanted_{wanted}, kind_{kind}, found_{found} {}

    [[nodiscard]] std::size_t next_call() const { return next_; }
    [[nodiscard]] std::uint64_t form() const { return form_.bits; }

    /// Each of these is part of what makes the next call the same as in the first run.
    void note(std::uint64_t fact) { form_ = form_[fact]; }
    void note(const void* address) { note(reinterpret_cast<std::uintptr_t>(address)); }
    void note(operand part) {
        note(part.value ^ (std::uint64_t{part.first} << 24U) ^ (std::uint64_t{part.count} << 44U));
    }
    void note(std::string_view name) {
        for (const char letter : name) note(std::uint64_t{static_cast<std::uint8_t>(letter)});
    }

    /// Comes before the call that `given` belongs to.
    template <class Given>
    void offer(const op_kind* kind, const Given& given) {
        note(kind);
        if (next_ == wanted_ && kind == kind_) *static_cast<Given*>(found_) = given;
    }

    loss_operand call(function_ref<loss_operand(loss_recording&)> emit) {
        note(std::uint64_t{next_});
        if (recording_ != nullptr) recording_->trace->results.push_back(emit(*recording_));
        if (next_ == trace_->results.size()) refuse_change();
        return trace_->results[next_++];
    }

    [[noreturn]] static void refuse_change() {
        fail("loss: its formula has changed since the trainer was made; only its numbers may");
    }

private:
    const loss_trace* trace_;
    loss_recording* recording_ = nullptr;
    std::size_t wanted_ = no_index;
    const op_kind* kind_ = nullptr;
    void* found_ = nullptr;
    std::size_t next_ = 0;
    random_key form_;
};

template <class Given>
Given loss_trace::pick(std::size_t call, const op_kind* kind) const {
    Given found{};
    loss_interpreter again{*this, call, kind, &found};
    run(formula, again);
    return found;
}

inline void loss_trace::check_form() const {
    loss_interpreter again{*this};
    run(formula, again);
    if (again.form() != form) loss_interpreter::refuse_change();
}

inline const loss_trace& trace_of(const op_graph& ops) {
    return *static_cast<const loss_trace*>(ops.loss);
}

} // namespace nnet::detail
