// Says where a `state_dict` keeps the projections of an attention layer.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/pytorch/binding.hpp"
#include "nnet/io/pytorch/options.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/layer/attention/attention.hpp"

namespace nnet::detail::torch {

class attention_naming {
public:
    static std::vector<binding> of(const graph& network, std::size_t layer,
                                   const pytorch::submodule& whole) {
        const std::size_t count = whole.members.size();
        if (count != 0 && count != 2 && count != 4)
            fail("modules: \"", printable(whole.name),
                 "\" names 4 projections, or 2 if one makes the queries, keys and values; found ",
                 count);
        attention_naming all{network, layer, whole};
        for (const bool is_bias : {false, true})
            for (std::size_t part = 0; part < 4 && (all.form_.bias || !is_bias); ++part)
                all.add(part, is_bias);
        return std::move(all.bindings_);
    }

private:
    // The parts are the projections of the queries, the keys, the values and the output.
    static constexpr std::size_t output = 3;

    attention_naming(const graph& network, std::size_t layer, const pytorch::submodule& whole)
        : network_{&network}, layer_{layer}, module_{&whole},
          form_{network.layers[layer].widths, network.layers[layer].sizes} {}

    /// The outputs of the parts before this one.
    [[nodiscard]] std::size_t start(std::size_t part) const {
        return part == 0 ? 0 : form_.query_width() + (part - 1) * form_.key_width();
    }

    [[nodiscard]] const pytorch::submodule& member(std::size_t part) const {
        const std::vector<pytorch::submodule>& members = module_->members;
        if (members.empty()) return *module_;
        return members[members.size() == 4 ? part : part / output];
    }

    /// Whether the file has the first three parts in one tensor.
    [[nodiscard]] bool is_joined(bool is_bias) const {
        if (!module_->members.empty()) return module_->members.size() == 2;
        return is_bias || !form_.cross || form_.memory_width == form_.width;
    }

    [[nodiscard]] std::string name_of(std::size_t part, bool is_bias) const {
        const char* const tensor = is_bias ? "bias" : "weight";
        if (!module_->members.empty())
            return joined_path(module_->name, joined_path(member(part).name, tensor));
        constexpr std::array prefixes{"q_proj_", "k_proj_", "v_proj_", "out_proj."};
        return joined_path(
            module_->name,
            text(part != output && is_joined(is_bias) ? "in_proj_" : prefixes[part], tensor));
    }

    void add(std::size_t part, bool is_bias) {
        const bool is_stored = form_.cross && part != 0;
        const std::size_t projection = (is_stored ? 1U : 0U) + (part == output ? 1U : 0U);
        const tensor_slot& slot =
            network_->slots_of(layer_)[projection * (form_.bias ? 2 : 1) + (is_bias ? 1 : 0)];
        binding use{&slot, layer_, {name_of(part, is_bias)}};
        use.transposed = !is_bias && member(part).transposed;
        if (is_bias && member(part).bias == pytorch::bias::no) use.names.clear();
        if (part == output) return bindings_.push_back(use);

        shape& size = use.declared.shape;
        use.first = (start(part) - (is_stored ? start(1) : 0)) * (is_bias ? 1 : size.columns);
        (is_bias ? size.columns : size.rows) = start(part + 1) - start(part);
        if (is_joined(is_bias)) {
            use.skipped_outputs = start(part);
            use.all_outputs = start(output);
        }
        if (part > 0 && is_joined(is_bias) && bindings_.back().slot == &slot) {
            shape& before = bindings_.back().declared.shape;
            (is_bias ? before.columns : before.rows) += start(part + 1) - start(part);
        } else {
            bindings_.push_back(use);
        }
    }

    const graph* network_;
    std::size_t layer_;
    const pytorch::submodule* module_;
    attention_form form_;
    std::vector<binding> bindings_;
};

} // namespace nnet::detail::torch
