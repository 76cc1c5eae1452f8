// A fusion plan as text: one line for each kernel.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/passes.hpp"
#include "nnet/network/plan.hpp"
#include "nnet/network/workspace.hpp"

namespace nnet {
namespace detail {

/// What a trainer adds to a model's plan.
struct training_route {
    bool absorbs_last = false;
    bool updates_in_epilogue = false;
    std::size_t tile_rows = 0;
};

class plan_writer {
public:
    plan_writer(const layout& network, plan_view plan) : network_{&network}, plan_{plan} {}

    [[nodiscard]] std::string forward() const {
        std::string lines = "forward\n";
        for (const stage& now : plan_.stages) {
            lines += text("  ", name(now.begin));
            for (std::size_t layer = now.begin + 1; layer < now.end; ++layer)
                lines += text(" + ", name(layer));
            lines += text(": ", network_->width(now.begin), " -> ", network_->width(now.end), '\n');
        }
        return lines;
    }

    [[nodiscard]] std::string kept() const {
        std::string line = "kept for backward: input";
        for (std::size_t value = 1; value < plan_.values.size(); ++value)
            if (plan_.values[value].kept_for_backward) line += text(", ", name(value - 1));
        return line + '\n';
    }

    /// `update` is what follows each layer's parameter gradients in the same kernel.
    [[nodiscard]] std::string backward(std::size_t lowest, std::string_view update,
                                       const auto& trains) const {
        std::string lines = "backward\n";
        for (std::size_t index = plan_.stages.size(); index-- > 0;) {
            const stage& now = plan_.stages[index];
            if (now.chain_begin < lowest) break;
            if (now.chain_length() > 0 && !now.chain_joins_next)
                lines += text("  ", slopes(now).substr(3), '\n');
            if (now.kind == layer_kind::elementwise) continue;
            if (now.begin >= lowest)
                lines += text("  input gradient of ", name(now.begin),
                              slopes(joining_stage(plan_, index)), '\n');
            if (!network_->layers[now.begin].parameters.empty() && trains(now.begin))
                lines += text("  parameter gradients of ", name(now.begin), update, '\n');
        }
        return lines;
    }

    [[nodiscard]] std::string name(std::size_t layer) const {
        return text(layer, ' ', network_->layers[layer].name);
    }

private:
    [[nodiscard]] std::string slopes(const stage& chain) const {
        std::string list;
        for (std::size_t layer = chain.end; layer-- > chain.chain_begin;)
            list += text(" + slope of ", name(layer));
        return list;
    }

    const layout* network_;
    plan_view plan_;
};

} // namespace detail

/// The kernels of `model.forward` and `model.backward`. Parts joined by "+" share one. A trainer's
/// own `plan()` shows the loss and the optimiser too.
template <class Model>
std::string plan(const Model& model) {
    const detail::plan_writer writer{*detail::inside(model.parameters()).layout,
                                     detail::plan_of<Model>::view()};
    return writer.forward() + writer.kept() +
           writer.backward(0, "", [](std::size_t /*layer*/) { return true; });
}

} // namespace nnet
