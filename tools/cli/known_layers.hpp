// Every layer of the library, by name, for the commands that need no kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <nnet/io/model_file.hpp>
#include <nnet/io/onnx/exporters.hpp>
#include <string_view>
#include <vector>

#include "every_layer.hpp"

namespace tools {

namespace detail = nnet::detail;

using plan_target = detail::op_target<detail::no_kernels, 1>;

struct known_layer {
    std::string_view name;
    detail::part_rule rule;
    detail::layer_declarer declare;
    detail::layer_lowering lower; ///< For its plan, without kernels.
    /// Checks the settings of layer `index`, and gives what exports a layer that has them.
    detail::ir::exporter (*restore)(const detail::architecture&, const detail::graph&,
                                    std::size_t index);
};

template <class Layer>
detail::ir::exporter restore(const detail::architecture& found, const detail::graph& network,
                             std::size_t index) {
    Layer layer;
    detail::restore_settings(layer, found, network, index);
    return detail::ir::exporter_for(layer);
}

template <class... Layers>
void add_layers(std::vector<known_layer>& all, nnet::runtime<Layers...> /*list*/) {
    all.insert(all.end(),
               {known_layer{detail::name_of<Layers>(), detail::rule_of<Layers>,
                            &detail::declare_layer<Layers>,
                            &detail::lower_layer<plan_target, Layers>, &restore<Layers>}...});
}

/// Stands for a layer that a user wrote, of which a file has only the widths and the tensors.
struct own_layer {
    static constexpr std::size_t output_width = nnet::dynamic;
    static std::array<nnet::parameter, 0> parameters(nnet::layer_widths /*widths*/) { return {}; }
    // A plan shows these, and nothing calls them.
    static void forward(const auto& pass);
    static void backward(const auto& pass);
    static void parameter_gradients(const auto& pass);
};

/// The last is `own_layer`.
inline std::vector<known_layer> known_layers() {
    using namespace nnet;
    std::vector<known_layer> all;
    add_layers(all, every_layer{});
    add_layers(all,
               runtime<detail::slice<dynamic>, detail::concat_join, detail::sum_join,
                       detail::mean_join, detail::branch_sum, detail::branch_product, own_layer>{});
    return all;
}

inline const known_layer& layer_for(const detail::layer_record& record) {
    static const std::vector<known_layer> all = known_layers();
    if (!detail::may_be_built_in(record)) return all.back();
    return *std::ranges::find(all.begin(), all.end() - 1, record.name, &known_layer::name);
}

inline bool is_own(const detail::layer_record& record) {
    return layer_for(record).name == detail::name_of<own_layer>();
}

} // namespace tools
