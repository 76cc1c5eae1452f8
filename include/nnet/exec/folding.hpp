// Takes layers that only scale and shift columns out of a model, and into the products beside them.
//
// A folded layer keeps its index, and its type in a typed network. No pass runs it,
// and its readers read its source.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/matrix_view.hpp"
#include "nnet/exec/model_schedule.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet::detail {

/// y = factor scale x + shift, by column. Either row may be empty.
struct column_map {
    double factor = 1;
    std::vector<double> scales = {};
    std::vector<double> shifts = {};
    /// Whether the layer's first tensor may become the bias of a product that has none.
    bool lends_bias = false;

    [[nodiscard]] double scale(std::size_t column) const {
        return scales.empty() ? factor : factor * scales[column];
    }
    [[nodiscard]] double shift(std::size_t column) const {
        return shifts.empty() ? 0 : shifts[column];
    }
    [[nodiscard]] bool does_nothing() const {
        return factor == 1 && scales.empty() && shifts.empty();
    }
};

template <class Layer>
concept batch_norm_layer = requires { requires Layer::has_running_statistics; };

template <class Layer>
concept foldable = is_dropout<Layer> || batch_norm_layer<Layer> ||
                   requires { Layer::scale_parameter; } || requires { Layer::shift_parameter; };

/// The last two tensors are the running mean and variance. Any before them are the gain and the
/// bias.
inline column_map batch_norm_map(tensor_views<const float> tensors, double epsilon) {
    const std::size_t mean = tensors.slots.size() - 2;
    column_map map{.lends_bias = tensors.slots[0].users == 1};
    for (std::size_t column = 0; column < tensors[0].columns(); ++column) {
        const auto at = [&](std::size_t tensor) {
            return static_cast<double>(tensors[tensor](0, column));
        };
        map.scales.push_back((mean > 0 ? at(0) : 1) / std::sqrt(at(mean + 1) + epsilon));
        map.shifts.push_back((mean > 0 ? at(1) : 0) - map.scales.back() * at(mean));
    }
    return map;
}

template <foldable Layer>
column_map column_map_of([[maybe_unused]] const Layer& layer,
                         [[maybe_unused]] tensor_views<const float> tensors) {
    [[maybe_unused]] const auto row = [&](std::size_t tensor) {
        return std::vector<double>(tensors[tensor].row(0).begin(), tensors[tensor].row(0).end());
    };
    column_map map;
    if constexpr (is_dropout<Layer>) map.factor = layer.formula(1.0);
    if constexpr (batch_norm_layer<Layer>) map = batch_norm_map(tensors, layer.epsilon);
    if constexpr (requires { Layer::scale_parameter; }) map.scales = row(Layer::scale_parameter);
    if constexpr (requires { Layer::shift_parameter; }) map.shifts = row(Layer::shift_parameter);
    return map;
}

/// `Tensors` has the `graph`, `view` and `of_layer` of a `tensor_storage`.
template <class Tensors>
class folder {
public:
    /// `rounds` says that products round their inputs to fewer bits.
    folder(Tensors& tensors, bool rounds)
        : tensors_{&tensors}, network_{*tensors.graph}, rounds_{rounds} {}

    /// `maps` has an entry for each layer, which is empty unless that may be folded.
    void fold(std::span<const std::optional<column_map>> maps) && {
        for (std::size_t layer = maps.size(); layer-- > 0;)
            if (const auto& map = maps[layer]) into_next(layer, *map);
        for (std::size_t layer = 0; layer < maps.size(); ++layer)
            if (const auto& map = maps[layer]; map && !network_.wired[layer].folded)
                into_previous(layer, *map);
        tensors_->graph = std::make_shared<const graph>(std::move(network_));
    }

private:
    [[nodiscard]] bool can_take(std::size_t layer, const column_map& map) const {
        const auto slots = network_.slots_of(layer);
        return network_.wired[layer].traits.affine && slots[0].users == 1 &&
               (map.shifts.empty() || slots.size() == 2);
    }

    /// A shift of inputs far from 0, such as pressures or dates, is exact. Folded, it would leave
    /// the difference of two large rounded sums. So no fold may bring in terms larger than this,
    /// which costs an output of ordinary size a bit or two.
    static constexpr double largest_term = 4;

    [[nodiscard]] bool keeps_accuracy(matrix_view<const float> weights,
                                      const column_map& map) const {
        if (map.shifts.empty()) return true;
        // The product would round the input to 8 bits before the shift, not after.
        if (rounds_) return false;
        for (std::size_t row = 0; row < weights.rows(); ++row) {
            double squares = 0;
            for (std::size_t column = 0; column < weights.columns(); ++column)
                squares +=
                    std::pow(static_cast<double>(weights(row, column)) * map.shift(column), 2);
            if (squares > largest_term * largest_term) return false;
        }
        return std::ranges::none_of(map.shifts,
                                    [](double shift) { return std::abs(shift) > largest_term; });
    }

    /// The same, for a bias that takes a large sum back to near 0.
    static bool keeps_accuracy_of(std::span<const float> biases, const column_map& map) {
        for (std::size_t row = 0; row < biases.size(); ++row)
            if (std::abs(biases[row]) * std::max(1.0, std::abs(map.scale(row))) > largest_term)
                return false;
        return true;
    }

    /// W (scale x + shift) + b = (W scale) x + (b + W shift).
    void into_next(std::size_t layer, const column_map& map) {
        std::size_t next = layer + 1;
        const std::span<const wired_layer> all = network_.wired;
        while (next < all.size() && all[next].follows && all[next].folded) ++next;
        if (next == all.size() || !all[next].follows) return;
        if (map.does_nothing()) return bypass(layer);
        if (!can_take(next, map)) return;
        const auto tensors = tensors_->of_layer(next);
        if (!keeps_accuracy(tensors[0], map)) return;
        for (std::size_t row = 0; row < tensors[0].rows(); ++row) {
            double shifted = 0;
            for (std::size_t column = 0; float& weight : tensors[0].row(row)) {
                shifted += static_cast<double>(weight) * map.shift(column);
                change(weight, map.scale(column++), 0);
            }
            if (!map.shifts.empty()) change(tensors[1](0, row), 1, shifted);
        }
        bypass(layer);
    }

    /// It is empty if the layer has none.
    [[nodiscard]] std::span<float> bias_of(std::size_t layer) const {
        if (const auto lent = network_.nodes[layer].lent_bias)
            return tensors_->view(network_.slots[*lent]).row(0);
        const auto tensors = tensors_->of_layer(layer);
        return tensors.slots.size() == 2 ? tensors[1].row(0) : std::span<float>{};
    }

    /// The output that an element of a layer's weight serves. A transposed convolution has a row
    /// for each input, which holds its group's outputs for each tap.
    [[nodiscard]] std::size_t output_of(std::size_t layer, std::size_t row,
                                        std::size_t column) const {
        if (!network_.wired[layer].traits.transposes) return row;
        const layer_info& info = network_.layers[layer];
        const std::size_t outputs =
            info.parameters[0].dimensions.value_or(dimensions{}).extents()[1];
        return row / (info.widths.input / (info.widths.output / outputs)) * outputs +
               column % outputs;
    }

    /// scale (W x + b) + shift = (scale W) x + (scale b + shift).
    void into_previous(std::size_t layer, const column_map& map) {
        const std::size_t source = network_.wired[layer].source;
        if (source == 0) return;
        const std::size_t product = source - 1;
        const layer_traits& traits = network_.wired[product].traits;
        if (!(traits.affine || traits.convolves) || network_.slots_of(product)[0].users > 1) return;
        for (std::size_t between = source; between <= layer; ++between)
            if (!network_.wired[between].follows) return;
        if (!keeps_accuracy_of(bias_of(product), map)) return;
        if (!map.shifts.empty() && bias_of(product).empty()) {
            if (!map.lends_bias) return;
            network_.nodes[product].lent_bias = network_.nodes[layer].first_slot;
            std::ranges::fill(bias_of(product), 0.0F);
        }
        const auto weights = tensors_->of_layer(product)[0];
        for (std::size_t row = 0; row < weights.rows(); ++row)
            for (std::size_t column = 0; float& weight : weights.row(row))
                change(weight, map.scale(output_of(product, row, column++)), 0);
        for (std::size_t output = 0; float& bias : bias_of(product)) {
            change(bias, map.scale(output), map.shift(output));
            ++output;
        }
        network_.wired[product].ends_head = std::exchange(network_.wired[layer].ends_head, false);
        bypass(layer);
    }

    static void change(float& value, double scale, double shift) {
        value = static_cast<float>(static_cast<double>(value) * scale + shift);
    }

    void bypass(std::size_t layer) {
        wired_layer& gone = network_.wired[layer];
        gone.folded = true;
        for (std::size_t later = layer + 1; later < network_.wired.size(); ++later) {
            wired_layer& reader = network_.wired[later];
            if (reader.source == layer + 1) reader.source = gone.source;
            std::ranges::replace(network_.layers[later].sources, layer + 1, gone.source);
        }
    }

    Tensors* tensors_;
    graph network_;
    bool rounds_;
};

/// The model is then good for inference only. Dropout that shares a kernel with other layers stays
/// there: it is one multiplication, or none.
template <class Model>
void fold_layers(Model& model) {
    auto& tensors = inside(model.parameters());
    std::vector<std::optional<column_map>> maps(model.layers().size());
    for_each_layer(inside(model).layers, [&]<class Layer>([[maybe_unused]] std::size_t index,
                                                          [[maybe_unused]] const Layer& layer) {
        if constexpr (foldable<Layer>)
            maps[index] = column_map_of(layer, std::as_const(tensors).of_layer(index));
    });
    const std::span<const wired_layer> wired = tensors.graph->wired;
    for (std::size_t layer = 0; Model::fusion_steps.epilogues && layer < wired.size();) {
        const std::size_t count = chain_length(wired, layer, model_traits<Model>::longest_chain);
        const bool is_epilogue =
            layer > 0 && wired[layer].follows && wired[layer - 1].traits.affine;
        for (std::size_t link = 0; (count > 1 || is_epilogue) && link < count; ++link)
            maps[layer + link].reset();
        layer += std::max<std::size_t>(count, 1);
    }
    folder{tensors, kernels_of(tensors.backend).products().rounds}.fold(maps);
}

} // namespace nnet::detail
