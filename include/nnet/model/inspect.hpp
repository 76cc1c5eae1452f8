// Looking inside a model: a summary, statistics layer by layer, and a check for non-finite values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/value_statistics.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/model/model.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet {

struct layer_statistics {
    std::size_t layer = 0;
    std::string_view layer_name;
    std::string_view what; ///< A tensor's name, "output" or "output gradient".
    value_statistics values;
};

/// Prints as one line for each entry.
struct statistics_report {
    std::vector<layer_statistics> entries;

    friend std::ostream& operator<<(std::ostream& out, const statistics_report& report) {
        for (const layer_statistics& entry : report.entries)
            out << "layer " << entry.layer << " (" << entry.layer_name << ") " << entry.what << ": "
                << entry.values << '\n';
        return out;
    }
};

/// Of each tensor of a model's parameters, or of a gradient.
template <class Backend>
statistics_report statistics(const tensor_set<Backend>& tensors) {
    const detail::graph& network = *detail::inside(tensors).graph;
    statistics_report report;
    for (const detail::tensor_slot& slot : network.slots)
        report.entries.push_back({slot.layer, network.layers[slot.layer].name, slot.declared.name,
                                  describe(tensors.get(slot.layer, slot.declared.name))});
    return report;
}

/// Of each layer's latest output and, once backward has run on a tape, of its derivative. The
/// workspace or tape must have been made with `keep::every_layer`.
template <class Workspace>
    requires requires(const Workspace& work) { work.output(0); }
statistics_report statistics(const Workspace& work) {
    const auto& state = detail::inside(work);
    statistics_report report;
    for (std::size_t layer = 0; const layer_info& info : state.memory.graph->layers) {
        report.entries.push_back({layer, info.name, "output", describe(state.output(layer))});
        if (state.went_backward())
            report.entries.push_back(
                {layer, info.name, "output gradient", describe(state.output_gradient(layer))});
        ++layer;
    }
    return report;
}

/// Throws `non_finite_error`, naming the first tensor that holds an infinity or a NaN.
template <class Backend>
void check_finite(const tensor_set<Backend>& tensors) {
    if (const std::string found = detail::first_non_finite(detail::inside(tensors)); !found.empty())
        throw non_finite_error{found};
}

template <class Network, class Backend, fusion Fusion>
void check_finite(const model<Network, Backend, Fusion>& subject) {
    check_finite(subject.parameters());
}

namespace detail {

template <class Layer>
std::string settings_text(const Layer& layer) {
    std::string list;
    for (const auto& entry : settings_of<Layer>())
        list += text("  ", entry.name, ' ', layer.*entry.value);
    return list;
}

inline std::string options_text(const training_options& options) {
    std::string list;
    if (options.rate_factor != 1) list += text("  rate_factor ", options.rate_factor);
    if (options.bias_rate_factor != 1)
        list += text("  bias_rate_factor ", options.bias_rate_factor);
    if (options.max_norm != 0) list += text("  max_norm ", options.max_norm);
    return options.frozen ? list + "  frozen" : list;
}

/// What a layer reads, shares and ends, unless it is just the next link of a chain.
std::string wiring_text(const graph& network, std::size_t layer, const auto& about_head) {
    const layer_info& info = network.layers[layer];
    std::string list;
    if (info.sources != std::vector{layer})
        for (const std::size_t value : info.sources)
            list += text(list.empty() ? "  reads " : ", ", value == 0 ? "input" : text(value - 1));
    if (info.owner != layer) list += text("  shares ", info.owner);
    for (std::size_t index = 0; network.heads.size() > 1 && index < network.heads.size(); ++index)
        if (network.heads[index].end_layer == layer + 1)
            list += text("  head ", index, about_head(head{index}));
    return list;
}

/// A summary up to the number of parameters. The two functions give remarks for its lines.
std::string layer_table(const graph& network, const auto& about_layer, const auto& about_head) {
    int names = 14;
    for (const layer_info& info : network.layers)
        names = std::max(names, static_cast<int>(info.name.size()));
    const int sides = network.has_images ? 18 : 8;
    const auto line = [=](const auto& index, std::string_view name, const auto& input,
                          const auto& output, const auto& parameters) {
        return text(std::setw(5), index, "  ", std::left, std::setw(names), name, std::right,
                    std::setw(sides), input, std::setw(sides), output, std::setw(12), parameters);
    };
    std::string table = line("layer", "", "input", "output", "parameters") + '\n';
    for (std::size_t layer = 0; const layer_info& info : network.layers) {
        table += line(layer, info.name, text(value_shape{info.widths.input, info.input_image}),
                      text(value_shape{info.widths.output, info.output_image}),
                      info.owner == layer ? info.parameter_count() : 0);
        table += wiring_text(network, layer, about_head) + about_layer(layer) + '\n';
        ++layer;
    }
    return text(table, network.parameter_count, " parameters");
}

} // namespace detail

/// A table of the layers with their widths, parameter counts, settings and training options.
template <class Network, class Backend, fusion Fusion>
std::string summary(const model<Network, Backend, Fusion>& subject) {
    std::vector<std::string> settings;
    detail::for_each_layer(detail::inside(subject).layers,
                           [&](std::size_t /*index*/, const auto& layer) {
                               settings.push_back(detail::settings_text(layer));
                           });
    const auto about_layer = [&](std::size_t layer) {
        return settings[layer] + detail::options_text(subject.training(layer));
    };
    const auto about_head = [&](head which) {
        const Backend& own = subject.backend(which);
        return detail::text(subject.is_on(which) ? "" : " (off)",
                            &own == &subject.backend() ? "" : " on " + own.description());
    };
    return detail::text(detail::layer_table(detail::graph_of(subject), about_layer, about_head),
                        " on ", subject.backend().description(), '\n');
}

} // namespace nnet
