// Keeps a model's ports in the metadata of its safetensors file.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/io/architecture.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::detail {

inline constexpr const char* ports_key = "nnet.ports";

inline json dimension_json(const onnx::dimension& one) {
    return one.name.empty() ? json(one.size) : json(one.name);
}

inline json ports_json(const std::vector<onnx::port>& all) {
    json list = json::array();
    for (const onnx::port& one : all) {
        json entry{{"name", one.name},
                   {"type", static_cast<std::size_t>(one.type)},
                   {"order", one.order},
                   {"shape", json::array()}};
        for (const onnx::dimension& extent : one.shape)
            entry["shape"].push_back(dimension_json(extent));
        if (const std::optional<std::size_t> head = one.head) entry["head"] = *head;
        for (const auto [layer, column] : one.state) {
            entry["state_layers"].push_back(layer);
            entry["state_columns"].push_back(column);
        }
        list.push_back(entry);
    }
    return list;
}

inline json masks_json(const std::vector<key_mask>& all) {
    json list = json::array();
    for (const key_mask& one : all) {
        json comparisons = json::array();
        for (const auto [below, above, bound] : one.comparisons)
            comparisons.push_back({{"below", below}, {"above", above}, {"bound", bound}});
        list.push_back({{"input", one.input},
                        {"comparisons", comparisons},
                        {"causal", one.causal},
                        {"window", one.window}});
    }
    return list;
}

inline std::string ports_text(const onnx::ports& all) {
    json feeds = json::array();
    for (const onnx::feed& one : all.feeds)
        feeds.push_back({{"input", one.input},
                         {"width", one.width},
                         {"columns", one.columns},
                         {"tokens", one.are_tokens},
                         {"table", one.table},
                         {"binary", one.is_binary}});
    return json_text(
        {{"inputs", ports_json(all.inputs)},
         {"outputs", ports_json(all.outputs)},
         {"feeds", feeds},
         {"rows", json::array({dimension_json(all.batch), dimension_json(all.length)})},
         {"over_time", all.over_time},
         {"longest", all.longest},
         {"masks", masks_json(all.masks)}});
}

inline std::vector<onnx::dimension> parse_dimensions(const json_view& list) {
    std::vector<onnx::dimension> all;
    for (const json& one : list.array()) {
        const json_view extent{one, list.place()};
        all.push_back(one.is_string() ? onnx::dimension{0, extent.string()}
                                      : onnx::dimension{extent.count()});
    }
    return all;
}

inline std::vector<onnx::port> parse_port_list(const json_view& list) {
    std::vector<onnx::port> all;
    for (const json& one : list.array()) {
        const json_view entry{one, list.place()};
        onnx::port made{entry["name"].string(), facts_of(entry["type"].count()).type,
                        parse_dimensions(entry["shape"]), parse_counts(entry, "order")};
        if (entry.object().contains("head")) made.head = entry["head"].count();
        const std::vector<std::size_t> layers = parse_counts(entry, "state_layers");
        const std::vector<std::size_t> columns = parse_counts(entry, "state_columns");
        if (layers.size() != columns.size())
            fail<file_error>(list.place(), ": expected a layer for each column of a state");
        for (std::size_t i = 0; i < layers.size(); ++i)
            made.state.push_back({layers[i], columns[i]});
        all.push_back(made);
    }
    return all;
}

inline std::vector<key_mask> parse_masks(const json_view& list) {
    std::vector<key_mask> all;
    for (const json& one : list.array()) {
        const json_view entry{one, list.place()};
        key_mask made{
            entry["input"].count(), {}, entry["causal"].boolean(), entry["window"].count()};
        for (const json_view steps = entry["comparisons"]; const json& step : steps.array()) {
            const json_view test{step, steps.place()};
            made.comparisons.push_back({test["below"].boolean(), test["above"].boolean(),
                                        static_cast<float>(test["bound"].real())});
        }
        all.push_back(made);
    }
    return all;
}

/// A runner checks them against its model.
inline onnx::ports parse_ports(std::string_view source) {
    const json parsed = parse_json(source, "the ports");
    const json_view root{parsed, "the ports"};
    const std::vector<onnx::dimension> rows = parse_dimensions(root["rows"]);
    if (rows.size() != 2) fail<file_error>("the ports: expected a batch and a length");
    onnx::ports all{
        parse_port_list(root["inputs"]), parse_port_list(root["outputs"]), {}, rows[0], rows[1],
        root["over_time"].boolean(),     root["longest"].count()};
    for (const json_view feeds = root["feeds"]; const json& one : feeds.array()) {
        const json_view entry{one, feeds.place()};
        all.feeds.push_back({entry["input"].count(), entry["width"].count(),
                             parse_counts(entry, "columns"), entry["tokens"].boolean(),
                             entry["table"].count(), entry["binary"].boolean()});
    }
    if (root.object().contains("masks")) all.masks = parse_masks(root["masks"]);
    return all;
}

} // namespace nnet::detail
