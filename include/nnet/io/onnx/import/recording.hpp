// Writes an imported graph as what a safetensors file of its model holds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "nnet/io/model_file.hpp"
#include "nnet/io/onnx/import/states.hpp"
#include "nnet/io/onnx/import/structure.hpp"
#include "nnet/io/onnx/ports_record.hpp"
#include "nnet/io/seal.hpp"

namespace nnet::detail::importing {

class recorder {
public:
    static tensor_file file_of(const layer_graph& g, onnx::ports ports) {
        recorder all{g};
        const std::vector<placed_part> parts = structure_finder::parts_of(g);
        for (const placed_part& part : parts)
            if (part.kind == part_kind::recall) ++all.recalls_[part.id];
        all.remember(0);
        for (const placed_part& part : parts) all.add(part);
        for (std::vector<onnx::port>* side : {&ports.inputs, &ports.outputs})
            for (onnx::port& one : *side)
                for (onnx::state_column& place : one.state)
                    place.layer = all.by_tag_.at(place.layer);
        all.file_.metadata = {{architecture_key, architecture_json(all.network_)},
                              {ports_key, ports_text(ports)}};
        seal(all.file_);
        return std::move(all.file_);
    }

private:
    explicit recorder(const layer_graph& g) : g_{&g} {
        network_.input = g[0].shape.width;
        if (!g.over_time) network_.image = g[0].shape.image;
    }

    /// A name is used again once its value has been recalled for the last time.
    void remember(std::size_t id) {
        if (!recalls_.contains(id) || names_.contains(id)) return;
        std::size_t number = id == 0 ? 0 : 1;
        while (!taken_.insert(number).second) ++number;
        names_[id] = number;
        add_name(part_kind::remember, number);
    }

    void add_name(part_kind kind, std::size_t number) {
        network_.structure.push_back(kind);
        network_.value_names.push_back(value_name{number == 0 ? "input" : text("value_", number)});
    }

    void add(const placed_part& part) {
        if (part.kind == part_kind::recall) {
            add_name(part.kind, names_.at(part.id));
            if (--recalls_[part.id] == 0) taken_.erase(names_.at(part.id));
            return;
        }
        network_.structure.push_back(part.kind);
        if (part.kind != part_kind::layer) return;
        const node& one = (*g_)[part.id];
        add_layer(part.layer.empty() ? one : node{part.layer, {}, one.shape});
        remember(part.id);
    }

    /// Layers that read the same weights of the file share their parameters.
    [[nodiscard]] std::optional<std::size_t> owner_for(const node& one) {
        const auto weight = one.tensors.find("weight");
        if (weight == one.tensors.end() || weight->second.rank() < 2 ||
            !weight->second.data->from_file)
            return std::nullopt;
        const auto is_same = [](const auto& a, const auto& b) {
            return a.second.data == b.second.data && a.second.map == b.second.map &&
                   a.second.shape == b.second.shape;
        };
        // Exporters store an output layer that is tied to an embedding once more, transposed.
        for (const auto& [layer, table] : tables_)
            if (one.kind == "linear" && have_same_values(table, weight->second)) return layer;
        const auto [first, end] = owners_.equal_range(weight->second.data.get());
        for (auto next = first; next != end; ++next) {
            const auto& [layer, owner] = next->second;
            if (one.kind == owner.kind && std::ranges::equal(one.tensors, owner.tensors, is_same))
                return layer;
        }
        if (one.kind == "embedding") tables_.emplace(network_.layers.size(), weight->second);
        owners_.emplace(weight->second.data.get(), std::pair{network_.layers.size(), one});
        return std::nullopt;
    }

    void add_layer(const node& one) {
        check_layer_count(network_.layers.size() + 1);
        layer_record record{
            one.kind, {0, one.shape.width}, one.sizes, owner_for(one), one.settings};
        record.built_in = is_later_name(one.kind);
        if (one.kind.ends_with("lstm"))
            record.settings = {{"cell_clip", 0}, {"cell_derivative_clip", 0}};
        if (is_recurrent(one) && !one.kind.ends_with("gru")) record.settings["derivative_clip"] = 0;
        record.training.frozen =
            !one.tensors.empty() && std::ranges::none_of(one.tensors, [](const auto& entry) {
                return entry.second.data->from_file;
            });
        for (const auto& [name, values] : record.shares ? named_tensors{} : one.tensors) {
            if (!is_all_finite(values)) refuse_node(one, "a weight is not finite");
            file_.tensors.emplace(text(network_.layers.size(), '.', name),
                                  encode_tensor<float, float>(values_of(values), values.shape));
        }
        by_tag_[one.tag] = network_.layers.size();
        network_.layers.push_back(record);
    }

    const layer_graph* g_;
    architecture network_;
    tensor_file file_;
    std::map<std::size_t, std::size_t> recalls_; ///< Those still to come, by node.
    std::map<std::size_t, std::size_t> names_;
    std::set<std::size_t> taken_;
    std::map<std::size_t, std::size_t> by_tag_;
    std::map<std::size_t, tensor> tables_;
    std::multimap<const numbers*, std::pair<std::size_t, node>> owners_;
};

} // namespace nnet::detail::importing
