// The graph of ops that layers emit, and that gradient rules add to.
//
// A value is the sum of all that nodes write to it, and its readers come after all its writers. So
// a sum of branches and a gradient with several terms need no node of their own. Values 0 to n are
// those of `graph`: the input, and each layer's output.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/graph.hpp"

namespace nnet::detail {

/// In place of the index of a value or a node.
inline constexpr std::size_t no_index = std::numeric_limits<std::size_t>::max();

enum class row_kind : std::uint8_t {
    example,
    frame, ///< Of a stream, so that it may be padding; or of an example behind a `window`.
    pixel, ///< Of an image. These rows have no gaps, so callers see an image as one row.
    batch, ///< The value has its `rows` for the whole batch, as the moments of a norm do.
};

struct value_type {
    std::size_t width = 0;
    row_kind row = row_kind::example;
    std::size_t rows = 1; ///< For each row of the network's input.
};

enum class storage : std::uint8_t { workspace, parameter, parameter_gradient };

struct op_value {
    value_type type;
    std::size_t site = 0;
    /// 0 is forward, 1 is backward, and 2 is backward through both.
    std::size_t phase = 0;
    storage lies_in = storage::workspace;
    std::size_t slot = 0; ///< Of a parameter or its gradient, among the network's slots.
    bool dense = false;   ///< Its rows have no gaps, because callers see it.
    bool pinned = false;  ///< It has a buffer of its own, whoever reads it.
    bool given = false;   ///< The caller sets it before forward.
};

/// Some columns of a value, or nothing.
struct operand {
    std::size_t value = no_index;
    std::size_t first = 0;
    std::size_t count = 0;

    explicit operator bool() const { return value != no_index; }

    [[nodiscard]] operand columns(std::size_t from, std::size_t width) const {
        return {value, first + from, width};
    }
};

struct op_node;
class gradient_builder;
class tangent_builder;

/// How an op's outputs change with its inputs, for derivatives in forward mode.
enum class tangent_rule : std::uint8_t {
    own,    ///< As its `add_tangent` says, if it has one.
    linear, ///< It is linear in its first input, and any others are parameters.
    zero,
};

/// What the planner knows of an op. It knows no layer.
struct op_kind {
    /// What a plan prints before the layer's name. GCC 16 crashes on a `string_view` here.
    const char* label = "";
    /// An element-wise reader can run as its epilogue. The op is x W' or x W, or it has `produce`.
    bool is_product = false;
    /// It calls kernels that a frozen model cannot record.
    bool is_stencil = false;
    bool is_epilogue = false;
    /// The input that an epilogue takes from registers, so that it need not be stored.
    std::size_t result_input = no_index;
    bool is_copy = false;
    /// The node runs if any of its gradients has arrived, and does not read the others.
    bool skips_absent_inputs = false;
    /// It stores parameters' gradients before an optimiser can see them.
    bool stores_parameter_gradients = false;
    /// Its rule applies although no gradient reaches it.
    bool observes = false;
    tangent_rule tangent = tangent_rule::own;
    /// Adds the nodes that make the gradients of a node's inputs from those of its outputs.
    void (*add_gradient)(gradient_builder&, const op_node&) = nullptr;
    /// Adds those that make the tangents of its outputs from those of its inputs.
    void (*add_tangent)(tangent_builder&, const op_node&) = nullptr;
};

struct op_node {
    const op_kind* kind = nullptr;
    std::size_t layer = 0; ///< For its settings, its dropout key, its device and messages.
    lean_vector<operand> inputs = {};
    lean_vector<operand> outputs = {};
    std::size_t layer_count = 1; ///< Above 1 for a chain of activations.
    std::string_view name = {};  ///< Which of a layer's products or formulas it is.
    double factor = 1;           ///< Of a copy.
    bool transposed = false;     ///< Of a product: x W', and not x W. Of a stencil: its reverse.
    std::size_t site = no_index; ///< By default, that of its layer.
    std::size_t index = 0;       ///< Tells the nodes of one op in a loss formula apart.
    bool of_loss = false;        ///< It belongs to a loss formula, and not to its layer.
    /// It is part of a derivative, so its outputs are terms of sums, and slices may overlap.
    bool is_derived = false;
    std::size_t phase = 0;
    std::size_t first_output = 0; ///< Its outputs' place among those of all the nodes.
};

/// One kernel: a node, or a product with a node as its epilogue.
struct kernel_call {
    std::size_t node = no_index;
    std::size_t product = no_index;
};

/// Where a head ends, and its loss begins. Under a loss formula, each of its terms is a head.
struct head_values {
    std::size_t output = no_index;
    std::size_t site = 0;
    bool per_sequence = false;
    /// The node that stands for the last layer when the loss scores labels without its output.
    std::size_t scoring_node = no_index;
};

struct op_graph {
    shared_graph network;
    lean_vector<op_value> values;
    lean_vector<op_node> nodes;
    lean_vector<head_values> heads;
    /// For each phase after the first, the gradient of each earlier value, if it has one.
    lean_vector<std::vector<std::size_t>> gradients;
    std::size_t output_count = 0;
    const op_kind* copy = nullptr; ///< The op that adds a term to a gradient.
    /// The ops for a join that repeats one pixel over an image. They come with the layer that made
    /// either, so that other networks do not compile them.
    const op_kind* spread = nullptr;
    const op_kind* spread_gate = nullptr;
    const void* loss = nullptr; ///< The `loss_trace` of a loss formula.
    /// Makes one thread's memory for the fixed models that such a loss runs through.
    std::shared_ptr<void> (*make_guests)(const op_graph&, const void* backend,
                                         std::size_t rows) = nullptr;

    /// It has the values of the layers and of the parameters, and no nodes.
    explicit op_graph(shared_graph layers) : network{std::move(layers)} {
        const graph& all = *network;
        for (std::size_t value = 0; value <= all.layers.size(); ++value) {
            const bool frames = all.over_time || !all.times(value).empty();
            const row_kind plain = frames ? row_kind::frame : row_kind::example;
            values.push_back(
                {.type = {all.width(value), all.image(value).is_image() ? row_kind::pixel : plain,
                          all.rows(value)},
                 .site = all.site_of_value(value),
                 .dense = value == 0 || all.wired[value - 1].ends_head});
        }
        for (std::size_t index = 0; const tensor_slot& slot : all.slots)
            values.push_back({.type = {slot.declared.shape.columns},
                              .site = slot.site,
                              .lies_in = storage::parameter,
                              .slot = index++});
    }

    [[nodiscard]] std::size_t phase_count() const { return gradients.size() + 1; }

    [[nodiscard]] std::size_t gradient(std::size_t value, std::size_t phase = 1) const {
        return value == no_index ? no_index : gradients[phase - 1][value];
    }

    [[nodiscard]] operand whole(std::size_t value) const {
        return {value, 0, values[value].type.width};
    }

    [[nodiscard]] bool is_whole(operand part) const {
        return part.count == values[part.value].type.width;
    }

    [[nodiscard]] bool in_workspace(operand part) const {
        return part && values[part.value].lies_in == storage::workspace;
    }

    /// Of a parameter or its gradient.
    [[nodiscard]] const tensor_slot& slot_of(operand tensor) const {
        return network->slots[values[tensor.value].slot];
    }

    [[nodiscard]] operand output_of(std::size_t layer) const { return whole(layer + 1); }

    /// What a layer reads: its source, or the copy of that on the layer's own device.
    [[nodiscard]] operand input_of(std::size_t layer, std::size_t index = 0) const {
        const std::size_t source = network->layers[layer].sources[index];
        const std::size_t site = network->nodes[layer].site;
        for (const sent_value& each : sent_)
            if (each.original == source && values[each.copy].site == site) return whole(each.copy);
        return whole(source);
    }

    /// A layer's tensor, by its place among the layer's parameters.
    [[nodiscard]] operand parameter(std::size_t layer, std::size_t index) const {
        return whole(network->layers.size() + 1 + network->nodes[layer].first_slot + index);
    }

    /// See `graph_node::lent_bias`.
    [[nodiscard]] operand lent_bias(std::size_t layer) const {
        const auto slot = network->nodes[layer].lent_bias;
        return slot ? whole(network->layers.size() + 1 + *slot) : operand{};
    }

    [[NNET_NOINLINE]] operand add_value(const op_value& value) {
        values.push_back(value);
        return whole(values.size() - 1);
    }

    /// A value of the latest phase, with the rows and the device of another.
    operand add_value_like(operand rows_of, std::size_t width) {
        const op_value& like = values[rows_of.value];
        return add_value({{width, like.type.row, like.type.rows}, like.site, phase_count() - 1});
    }

    /// The value that stands for another on a further device. A copy between devices overlaps later
    /// kernels, so neither buffer is ever used again.
    operand add_copy_on(std::size_t site, std::size_t original) {
        values[original].pinned = true;
        op_value sent = values[original];
        sent.site = site;
        sent_.push_back({original, values.size()});
        return add_value(sent);
    }

    [[NNET_NOINLINE]] void add(const op_node& given) {
        op_node& node = nodes.emplace_back() = given;
        if (node.site == no_index) node.site = network->nodes[node.layer].site;
        node.phase = phase_count() - 1;
        node.is_derived = node.is_derived || node.phase > 0;
        node.first_output = std::exchange(output_count, output_count + node.outputs.size());
    }

private:
    struct sent_value {
        std::size_t original;
        std::size_t copy;
    };

    lean_vector<sent_value> sent_;
};

/// In place of a pass's context, for a graph that is only looked at.
struct no_kernels {
    static constexpr bool on_device = true;
    static constexpr bool erases_epilogues = true;
};

/// What ops are compiled for: a backend's pass context, how often they may be differentiated in
/// reverse, and how often in forward mode before that.
template <class Context, std::size_t Order, std::size_t Tangents = 0>
struct op_target {
    using context = Context;
    using derivative = op_target<Context, (Order > 0 ? Order - 1 : 0)>;
    using tangent = op_target<Context, 1, (Tangents > 0 ? Tangents - 1 : 0)>;
    static constexpr std::size_t order = Order;
    static constexpr std::size_t tangents = Tangents;
    static constexpr bool has_second_derivatives = Order > 1 || Tangents > 0;
};

template <class Context>
struct compiled_op : op_kind {
    void (*run)(const Context&, kernel_call) = nullptr;
    /// Runs the node, and hands its result to the backend's `any_epilogue`.
    void (*produce)(const Context&, const op_node&, const void* epilogue) = nullptr;
    /// The scratch memory that the node needs, for so many rows and threads.
    std::size_t (*room)(const op_graph&, const op_node&, std::size_t rows,
                        std::size_t threads) = nullptr;
};

/// An op is a type with
///   kind                         an `op_kind` without its rule;
///   run(context, call)           its kernel;
///   produce, room, has_room      optionally: see `compiled_op`;
///   has_gradient                 whether it has a rule;
///   add_gradient<Target>(builder, node)   that rule, which adds ops for `Target`;
///   has_tangent, add_tangent<Target>      optionally, the same for forward mode.
template <class Op, class Target>
inline constexpr auto compiled = [] {
    using context = typename Target::context;
    compiled_op<context> made{Op::kind};
    if constexpr (!std::same_as<context, no_kernels>) {
        made.run = &Op::template run<context>;
        if constexpr (requires { requires Op::has_room; }) made.room = &Op::template room<context>;
        if constexpr (Op::kind.is_stencil && Op::kind.is_product) {
            made.is_product = context::erases_epilogues;
            if constexpr (context::erases_epilogues) made.produce = &Op::template produce<context>;
        }
    }
    if constexpr (Target::order > 0 && Op::has_gradient)
        made.add_gradient = &Op::template add_gradient<typename Target::derivative>;
    if constexpr (Target::tangents > 0 && requires { requires Op::has_tangent; })
        made.add_tangent = &Op::template add_tangent<typename Target::tangent>;
    return made;
}();

template <class Context>
const compiled_op<Context>& compiled_for(const op_node& node) {
    return *static_cast<const compiled_op<Context>*>(node.kind);
}

template <class Op, class Target>
inline constexpr const op_kind* op_of = &compiled<Op, Target>;

} // namespace nnet::detail
