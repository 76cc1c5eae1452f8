// A schedule as text: one line for each kernel.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/exec/model_schedule.hpp"
#include "nnet/exec/schedule.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/graph.hpp"

namespace nnet {
namespace detail {

class plan_writer {
public:
    plan_writer(schedule plan, const controls& set) : plan_{std::move(plan)} {
        plan_.select_heads([&](std::size_t head) {
            return plan_.ops.loss != nullptr || set.heads_on[head] != 0 ? head_use::output
                                                                        : head_use::off;
        });
    }

    [[nodiscard]] std::string forward() const {
        std::string lines = "forward\n";
        std::size_t shown_join = no_index; // its copies have one line
        for (const schedule_step& step : plan_.steps(0)) {
            if (step.cleared != no_index) continue;
            const op_node& node = plan_.ops.nodes[step.call.node];
            if (node.of_loss || node.is_derived) {
                lines += text("  ", names(step.call), '\n');
                continue;
            }
            const std::size_t layer = node.layer;
            // A norm's moments belong to the line of the kernel that uses them.
            if (is_for_own_layer(step.call)) continue;
            if (!network().wired[layer].traits.joins() || std::exchange(shown_join, layer) != layer)
                lines += forward_line(step.call);
        }
        return lines;
    }

    /// The line of one head's loss.
    [[nodiscard]] std::string loss(std::size_t head, std::string_view loss_name) const {
        if (plan_.use_of(head) == head_use::off) return "";
        if (plan_.ops.loss != nullptr) return text("  the mean of ", loss_name, '\n');
        const std::size_t output = plan_.ops.heads[head].output;
        return text("  ", network().heads.size() > 1 ? text("head ", head, ": ") : "",
                    output < network().heads[head].end_layer ? name(output) + " + " : "", loss_name,
                    " + its gradient\n");
    }

    [[nodiscard]] std::string kept() const {
        std::string line = "kept for backward: input";
        for (std::size_t value = 1; value <= network().layers.size(); ++value)
            if (plan_.is_kept(value) && plan_.has(value)) line += text(", ", name(value - 1));
        return line + '\n';
    }

    /// `update` is what follows each layer's parameter gradients in the same kernel.
    [[nodiscard]] std::string backward(std::string_view update, const auto& trains) {
        plan_.select_gradients(1, every_head, trains);
        std::string lines = "backward\n";
        for (const schedule_step& step : plan_.steps(1))
            if (step.cleared == no_index) lines += backward_line(step.call, update);
        return lines;
    }

    [[nodiscard]] std::string without_trainer() {
        return forward() + kept() + backward("", [](std::size_t /*layer*/) { return true; });
    }

private:
    [[nodiscard]] const graph& network() const { return *plan_.ops.network; }

    [[nodiscard]] std::string name(std::size_t layer) const {
        return text(layer, ' ', network().layers[layer].name);
    }

    [[nodiscard]] bool is_for_own_layer(kernel_call call) const {
        const op_node& node = plan_.ops.nodes[call.node];
        return node.kind->is_stencil && !node.kind->is_product &&
               node.outputs[0].value != node.layer + 1;
    }

    /// A layer of several products names each one.
    [[nodiscard]] bool is_named(const op_node& node) const {
        return !node.name.empty() && !network().wired[node.layer].traits.affine;
    }

    /// In backward, the layers of a chain come last to first.
    [[nodiscard]] std::string names(const op_node& node) const {
        if (node.of_loss) return node.phase > 0 ? "slope of the loss" : "part of the loss";
        std::string list = node.is_derived && node.phase == 0 ? "derivative of " : "";
        for (std::size_t link = 0; link < node.layer_count; ++link)
            list += text(link > 0 ? " + " : "", node.phase > 0 ? node.kind->label : "",
                         name(node.layer + (node.phase > 0 ? node.layer_count - 1 - link : link)));
        if (!is_named(node)) return list;
        return text(list,
                    node.kind->is_product || !plan_.ops.in_workspace(node.outputs[0]) ? " ("
                                                                                      : " (for ",
                    node.name, ')');
    }

    [[nodiscard]] std::string names(kernel_call call) const {
        const std::string last = names(plan_.ops.nodes[call.node]);
        return call.product == no_index ? last
                                        : names(plan_.ops.nodes[call.product]) + " + " + last;
    }

    [[nodiscard]] const char* sum_so_far(const op_node& node) const {
        return plan_.mode(node, 0) == write_mode::add ? " + the sum so far" : "";
    }

    [[nodiscard]] std::string forward_line(kernel_call call) const {
        const op_node& last = plan_.ops.nodes[call.node];
        const op_node& first = call.product == no_index ? last : plan_.ops.nodes[call.product];
        const layer_info& layer = network().layers[first.layer];
        const bool joins = network().wired[first.layer].traits.joins();
        const value_shape from{is_named(first) ? first.inputs[0].count : layer.widths.input,
                               layer.input_image};
        const value_shape to{joins ? layer.widths.output : last.outputs.back().count,
                             layer.output_image};
        std::string line = text("  ", names(call), last.kind->is_product ? sum_so_far(last) : "",
                                ": ", from, " -> ", to);
        if (layer.sources != std::vector{first.layer})
            for (const char* before = ", from "; const std::size_t value : layer.sources)
                line += text(std::exchange(before, " and "),
                             value == 0 ? "the input" : name(value - 1));
        return line + '\n';
    }

    [[nodiscard]] std::string backward_line(kernel_call call, std::string_view update) const {
        const op_node& node = plan_.ops.nodes[call.node];
        const bool updates = node.outputs.back() && !plan_.ops.in_workspace(node.outputs.back());
        const bool for_parameters = node.outputs[0] && !plan_.ops.in_workspace(node.outputs[0]);
        return text("  ", names(call), sum_so_far(node), updates || for_parameters ? update : "",
                    '\n');
    }

    schedule plan_;
};

} // namespace detail

/// The kernels of `model.forward` and `model.backward`. Parts joined by "+" share one. A trainer's
/// own `plan()` shows the loss and the optimiser too.
template <class Model>
std::string plan(const Model& model) {
    return detail::plan_writer{detail::schedule_of<1, detail::no_kernels>(model),
                               detail::inside(model)}
        .without_trainer();
}

} // namespace nnet
