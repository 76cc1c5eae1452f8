// Says what PyTorch calls each of a network's tensors, and in which shape it keeps it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/pytorch/attention_naming.hpp"
#include "nnet/io/pytorch/binding.hpp"
#include "nnet/io/pytorch/options.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/recurrence.hpp"

namespace nnet::detail::torch {

/// What PyTorch's `weight_norm` calls the lengths and the directions of a weight.
inline std::pair<std::string, std::string> weight_norm_names(const std::string& weight,
                                                             pytorch::weight_norm form) {
    if (form == pytorch::weight_norm::legacy) return {weight + "_g", weight + "_v"};
    const std::size_t start = weight.rfind('.') + 1;
    const std::string prefix =
        text(weight.substr(0, start), "parametrizations.", weight.substr(start), ".original");
    return {prefix + '0', prefix + '1'};
}

/// PyTorch's batch norm counts its steps beside its running mean. nnet has no use for that.
inline std::optional<std::string> step_count_name(const binding& use) {
    constexpr std::string_view mean = "running_mean";
    if (use.slot->declared.role != parameter_role::statistic || use.slot->declared.name != mean)
        return std::nullopt;
    return use.names[0].substr(0, use.names[0].size() - mean.size()) + "num_batches_tracked";
}

class naming {
public:
    /// Throws `argument_error` unless the modules are one for each of the network's.
    static std::vector<binding> of(const graph& network,
                                   std::span<const pytorch::submodule> given) {
        naming all{network};
        for (const pytorch::submodule& part :
             given.empty() ? all.sequential_modules() : unlisted(given))
            all.add_module(part);
        if (all.find_next())
            fail("modules: none is left for ", network.title(all.next_),
                 "; a recurrent module of 2 layers is written {\"name\", 2}");
        return std::move(all.bindings_);
    }

private:
    explicit naming(const graph& network) : network_{&network} {}

    [[nodiscard]] const layer_info& info(std::size_t layer) const {
        return network_->layers[layer];
    }

    [[nodiscard]] bool is_recurrent(std::size_t layer) const {
        return std::ranges::count(info(layer).parameters, "weight_hh", &parameter::name) > 0;
    }

    /// Whether it is the second half of a `bidirectional`.
    [[nodiscard]] bool is_way_back(std::size_t layer) const {
        return layer > 0 && layer < network_->layers.size() &&
               info(layer).name == text(reversed_prefix, info(layer - 1).name) &&
               info(layer).sources == info(layer - 1).sources;
    }

    [[nodiscard]] bool is_product(std::size_t layer) const {
        return network_->wired[layer].traits.affine;
    }

    /// Whether it is a product of the frames that a layer of this name has put side by side.
    [[nodiscard]] bool reads(std::size_t layer, std::string_view splice) const {
        return layer > 0 && is_product(layer) && network_->wired[layer].follows &&
               info(layer - 1).name == splice;
    }

    [[nodiscard]] bool is_convolution(std::size_t layer) const {
        return reads(layer, "padded_splice");
    }

    [[nodiscard]] std::size_t taps(std::size_t layer) const {
        if (!is_convolution(layer) && !reads(layer, "splice")) return 1;
        return info(layer - 1).widths.output / info(layer - 1).widths.input;
    }

    [[nodiscard]] std::vector<pytorch::submodule> sequential_modules() const {
        std::vector<pytorch::submodule> modules;
        for (std::size_t layer = 0, count = 0; layer < network_->layers.size(); ++layer) {
            const layer_traits& traits = network_->wired[layer].traits;
            if (traits.slices || traits.joins() || is_way_back(layer)) continue;
            if (!is_convolution(layer)) ++count;
            if (!info(layer).parameters.empty()) modules.emplace_back(text(count - 1));
        }
        return modules;
    }

    bool find_next() {
        while (next_ < network_->layers.size() && info(next_).parameters.empty()) ++next_;
        return next_ < network_->layers.size();
    }

    void add_module(const pytorch::submodule& part) {
        for (std::size_t level = 0; level < std::max<std::size_t>(part.layers, 1); ++level) {
            if (!find_next())
                fail("modules: the network has no layer left for \"", printable(part.name), '"');
            if (part.layers != 1 && !is_recurrent(next_))
                fail("modules: \"", printable(part.name), "\" is given as recurrent, but meets ",
                     network_->title(next_));
            const std::string suffix =
                is_recurrent(next_) && part.layers != pytorch::cell ? text("_l", level) : "";
            add_layer(part, suffix);
            if (!suffix.empty() && is_way_back(next_)) add_layer(part, suffix + "_reverse");
        }
    }

    void add_layer(const pytorch::submodule& part, const std::string& suffix) {
        const std::size_t layer = next_++;
        if (network_->wired[layer].traits.attends) {
            for (const binding& use : attention_naming::of(*network_, layer, part)) bind(use);
            return;
        }
        if (!part.members.empty() || (part.transposed && (!is_product(layer) || taps(layer) > 1)))
            fail("modules: \"", printable(part.name), "\" is given as ",
                 part.transposed ? "a transposed product" : "attention", ", but meets ",
                 network_->title(layer));
        add_tensors(layer, part, suffix);
    }

    void add_tensors(std::size_t layer, const pytorch::submodule& part, const std::string& suffix) {
        const auto path = [&](std::string_view tensor) {
            return joined_path(part.name, text(tensor, suffix));
        };
        for (std::size_t index = 0; const tensor_slot& slot : network_->slots_of(layer)) {
            const parameter& own = info(layer).parameters[index++];
            if (is_recurrent(layer) && own.name.starts_with("peephole"))
                fail(network_->title(layer), " has peepholes, which PyTorch's LSTM lacks");
            binding use{&slot, layer, {path(own.name)}};
            if (is_recurrent(layer) && own.name == "bias")
                use.names = {path("bias_ih"), path("bias_hh")};
            if (own.role == parameter_role::bias && part.bias == pytorch::bias::no)
                use.names.clear();
            use.transposed = part.transposed && own.role == parameter_role::weight;
            if (is_product(layer) && own.role == parameter_role::weight && !use.transposed) {
                use.taps = taps(layer);
                use.convolution = is_convolution(layer);
            }
            if (own.role == parameter_role::weight && !is_recurrent(layer))
                use.weight_norm = part.weight_norm;
            bind(use);
        }
    }

    void bind(const binding& use) {
        for (const std::string& name : use.names)
            if (use.skipped_outputs == 0) claim(name, use);
        bindings_.push_back(use);
    }

    /// A module may come twice only where the network shares its parameters.
    void claim(const std::string& name, const binding& use) {
        const tensor_slot* const first = owners_.emplace(name, use.slot).first->second;
        if (first != use.slot)
            fail("modules: \"", printable(name), "\" would stand for a tensor of ",
                 network_->title(first->layer), " and for one of ", network_->title(use.layer));
    }

    const graph* network_;
    std::size_t next_ = 0;
    std::vector<binding> bindings_;
    std::map<std::string, const tensor_slot*> owners_;
};

} // namespace nnet::detail::torch
