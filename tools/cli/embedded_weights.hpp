// Turns a model's parameters into the constants of an embedded one: folded, and in the order in
// which its kernels read them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <nnet/exec/folding.hpp>
#include <nnet/exec/inlined/embedded/description.hpp>
#include <nnet/io/plain_model.hpp>
#include <nnet/layer/image/convolution.hpp>
#include <nnet/layer/math/as_strided.hpp>
#include <nnet/layer/math/take.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace tools {

namespace detail = nnet::detail;

/// A copy of a model's parameters, which folding may change.
struct loose_tensors {
    detail::shared_graph graph;
    std::vector<float> values;

    explicit loose_tensors(const detail::plain_model& model)
        : graph{std::make_shared<const detail::graph>(model.network())},
          values(graph->buffer_sizes[0]) {
        for (const detail::tensor_slot& slot : model.network().slots)
            std::ranges::copy(model.values(slot), view(slot).data());
    }

    nnet::matrix_view<float> view(const detail::tensor_slot& slot) {
        return {values.data() + slot.offset, slot.declared.shape.rows, slot.declared.shape.columns};
    }

    detail::tensor_views<float> of_layer(std::size_t layer) {
        const auto slots = graph->slots_of(layer);
        return {slots.empty() ? nullptr : view(slots[0]).data(), slots};
    }
};

/// What a header spells as an `embedded_tensor`.
struct placed_tensor {
    std::string_view name;
    std::size_t first = 0;
    nnet::shape shape;
};

/// What a header spells as an `embedded_layer`.
struct placed_layer {
    bool folded = false;
    std::vector<placed_tensor> tensors = {};
    detail::setting_values settings = {};
    std::optional<placed_tensor> constants = std::nullopt;
    std::size_t saved_width = 0;
};

/// Its names point into the model, which must outlive it.
class embedded_weights {
public:
    std::vector<placed_layer> layers;
    std::vector<float> values;

    explicit embedded_weights(const detail::plain_model& model)
        : records_{model.described().layers}, tensors_{model} {
        std::vector<std::optional<detail::column_map>> maps;
        while (maps.size() < records_.size()) maps.push_back(map_of(maps.size()));
        detail::folder{tensors_, false}.fold(maps);
        for (const std::optional<detail::column_map>& map : maps) {
            const bool is_gone =
                tensors_.graph->wired[layers.size()].folded || (map && map->does_nothing());
            layers.push_back(is_gone ? placed_layer{.folded = true} : described(layers.size()));
        }
        values.resize(values.size() + detail::embedded_margin);
    }

private:
    [[nodiscard]] bool is_batch_norm(std::size_t layer) const {
        return records_[layer].name.ends_with("batch_norm");
    }

    /// Of a layer that only scales and shifts its columns.
    std::optional<detail::column_map> map_of(std::size_t layer) {
        const detail::layer_record& record = records_[layer];
        const detail::tensor_views<float> own = tensors_.of_layer(layer);
        const auto row = [&] {
            return std::vector<double>(own[0].row(0).begin(), own[0].row(0).end());
        };
        if (is_batch_norm(layer))
            return detail::batch_norm_map({own.first, own.slots}, record.settings.at("epsilon"));
        if (record.name == "gain") return detail::column_map{.scales = row()};
        if (record.name == "shift") return detail::column_map{.shifts = row()};
        if (record.name == "dropout" || record.name == "identity") return detail::column_map{};
        return std::nullopt;
    }

    placed_layer described(std::size_t layer) {
        const detail::graph& network = *tensors_.graph;
        const detail::graph_node& node = network.nodes[layer];
        placed_layer made{.settings = records_[layer].settings, .saved_width = node.saved_width};
        if (is_batch_norm(layer)) return unfolded_batch_norm(layer);
        for (const detail::tensor_slot& slot : network.slots_of(layer))
            made.tensors.push_back(stored(layer, slot));
        if (node.lent_bias)
            made.tensors.push_back(appended("bias", tensors_.view(network.slots[*node.lent_bias])));
        if (node.constants != nullptr) made.constants = forward_constants(layer);
        return made;
    }

    /// The mean stays apart from the bias, since the two may be large, and cancel.
    placed_layer unfolded_batch_norm(std::size_t layer) {
        const detail::tensor_views<float> own = tensors_.of_layer(layer);
        const std::size_t mean = own.slots.size() - 2;
        const detail::column_map map = map_of(layer).value_or(detail::column_map{});
        std::vector<float> scales(map.scales.size());
        std::ranges::transform(map.scales, scales.begin(),
                               [](double scale) { return static_cast<float>(scale); });
        std::vector<float> zeros(scales.size());
        return {.tensors = {appended("mean", own[mean]), appended("scale", scales),
                            appended("bias", mean > 0 ? own[1] : nnet::matrix_view<float>{zeros})}};
    }

    /// Leaves out the tables that only backward reads.
    placed_tensor forward_constants(std::size_t layer) {
        const nnet::layer_info& info = tensors_.graph->layers[layer];
        const nnet::matrix<float> all = tensors_.graph->nodes[layer].constants(info);
        if (info.name != "take" && info.name != "as_strided")
            return appended("constants",
                            all.view().slice_rows(0, std::min<std::size_t>(all.rows(), 2)));
        const detail::gather_extents extents = info.name == "take"
                                                   ? detail::listed_runs::extents(info.sizes)
                                                   : detail::strided_columns::extents(info.sizes);
        return appended("constants", all.view().slice_columns(0, extents.outputs / extents.block));
    }

    /// Layers that share a tensor share its values too, if they read them in the same order.
    placed_tensor stored(std::size_t layer, const detail::tensor_slot& slot) {
        const detail::layer_traits& traits = tensors_.graph->wired[layer].traits;
        const bool multiplies =
            slot.declared.role == nnet::parameter_role::weight ||
            (slot.declared.role == nnet::parameter_role::table && !traits.looks_up);
        const auto [known, is_new] =
            known_.try_emplace({slot.offset, multiplies, traits.transposes});
        if (!is_new) return known->second;
        const nnet::matrix_view<const float> own = tensors_.view(slot);
        if (!multiplies) return known->second = appended(slot.declared.name, own);
        return known->second =
                   appended(slot.declared.name,
                            traits.transposes ? transposed_filters(layer, own) : transposed(own));
    }

    static nnet::matrix<float> transposed(nnet::matrix_view<const float> weights) {
        nnet::matrix<float> made(weights.columns(), weights.rows());
        for (std::size_t output = 0; output < weights.rows(); ++output)
            for (std::size_t term = 0; term < weights.columns(); ++term)
                made(term, output) = weights(output, term);
        return made;
    }

    /// A transposed convolution has a row for each input, with its group's outputs for each tap.
    [[nodiscard]] nnet::matrix<float>
    transposed_filters(std::size_t layer, nnet::matrix_view<const float> filters) const {
        const nnet::layer_info& info = tensors_.graph->layers[layer];
        const detail::convolution_shape all = detail::convolution_of(
            true, info.input_image, info.output_image, info.widths, info.sizes);
        nnet::matrix<float> made(all.taps() * all.sources(), info.widths.output);
        for (std::size_t input = 0; input < filters.rows(); ++input)
            for (std::size_t column = 0; column < filters.columns(); ++column)
                made(column / all.targets() * all.sources() + input % all.sources(),
                     input / all.sources() * all.targets() + column % all.targets()) =
                    filters(input, column);
        return made;
    }

    placed_tensor appended(std::string_view name, nnet::matrix_view<const float> tensor) {
        const std::size_t first = values.size();
        for (std::size_t row = 0; row < tensor.rows(); ++row)
            values.insert(values.end(), tensor.row(row).begin(), tensor.row(row).end());
        return {name, first, tensor.shape()};
    }

    std::span<const detail::layer_record> records_;
    loose_tensors tensors_;
    std::map<std::tuple<std::size_t, bool, bool>, placed_tensor> known_;
};

} // namespace tools
