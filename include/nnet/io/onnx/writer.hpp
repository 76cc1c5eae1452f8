// Goes through a model's layers, and joins what each exports into one graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/onnx/export_context.hpp"
#include "nnet/io/onnx/graph_builder.hpp"
#include "nnet/io/onnx/options.hpp"
#include "nnet/io/onnx/pixel_streams.hpp"
#include "nnet/io/plain_model.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::ir {

class writer {
public:
    /// The bytes of the file. `exporters` has one for each layer, or an empty one.
    static std::string encode(const plain_model& model, std::span<const exporter> exporters,
                              const onnx::save_options& options) {
        writer all{model, options};
        all.check(exporters);
        const values heads = all.add_inputs_and_name_heads();
        for (std::size_t layer = 0; layer < exporters.size(); ++layer)
            all.add_layer(layer, exporters[layer]);
        for (std::size_t index = 0; const head_info& head : model.network().heads) {
            port result = all.rows(heads[index++], model.network().shape_of(head.end_layer));
            if (head.per_sequence) result.shape.erase(result.shape.begin());
            all.g_.output(result, all.result_of(head));
        }
        for (const auto& [state, from] : all.states_) all.g_.output(state, from);
        return all.g_.file();
    }

private:
    writer(const plain_model& model, const onnx::save_options& options)
        : model_{&model}, options_{&options}, results_(1) {}

    [[nodiscard]] const graph& network() const { return model_->network(); }
    [[nodiscard]] bool in_chunks() const { return options_->sequences == onnx::sequences::chunks; }

    [[nodiscard]] bool is_slice(std::size_t layer) const {
        return network().wired[layer].traits.slices;
    }

    void check(std::span<const exporter> exporters) const {
        std::string refused;
        for (std::size_t layer = 0; layer < exporters.size(); ++layer) {
            if (!exporters[layer] && !is_slice(layer))
                refused += text(refused.empty() ? "" : ", ", printable(network().title(layer)));
            if (in_chunks() && network().nodes[layer].time.looks_ahead)
                fail(network().title(layer), " reads later frames, so it cannot run in chunks");
        }
        if (!refused.empty()) fail("cannot export to ONNX: ", refused);
        if (network().over_time && network().has_images)
            fail("cannot export to ONNX: the network has both images and layers over time");
        if (!network().over_time && options_->sequences != onnx::sequences::whole)
            fail("sequences: the network has no sequence layer over time, so it takes no lengths "
                 "or state");
        if (!options_->outputs.empty() && options_->outputs.size() != network().heads.size())
            fail("outputs: expected a name for each of the ", network().heads.size(),
                 " heads, found ", options_->outputs.size());
    }

    /// Callers see images with their channels first, as is usual in ONNX.
    [[nodiscard]] port rows(const value& name, value_shape each,
                            element type = element::real) const {
        port one{name, type, {"batch", each.width}};
        if (each.image.is_image())
            one.shape.insert(one.shape.end(), {each.image.height, each.image.width});
        if (network().over_time) one.shape.insert(one.shape.begin(), "frames");
        return one;
    }

    /// Takes all the names that a caller sees, before any inner value can.
    values add_inputs_and_name_heads() {
        if (const std::size_t count = network().token_count; count > 0)
            g_.input(rows(g_.reserve(options_->tokens), {count}, element::int64));
        if (const std::size_t count = network().width(0) - network().token_count; count > 0)
            g_.input(rows(g_.reserve(options_->input), {count, network().input_image}));
        if (options_->sequences == onnx::sequences::ragged)
            g_.input({g_.reserve(lengths_name), element::int64, {"batch"}});
        for (std::size_t layer = 0; layer < network().layers.size(); ++layer) {
            if (!in_chunks() || network().nodes[layer].time.state_width == 0) continue;
            g_.reserve(state_name(layer));
            g_.reserve(next_state_name(layer));
        }
        values heads = options_->outputs;
        for (const std::size_t count = network().heads.size(); heads.size() < count;)
            heads.push_back(count == 1 ? "output" : text("output_", heads.size()));
        for (const value& name : heads) g_.reserve(name);
        return heads;
    }

    /// Slices are cut only here, since one of the input may hold both tokens and real numbers.
    value read(std::size_t source) {
        const std::size_t count = network().width(source);
        std::size_t first = 0;
        for (; source > 0 && is_slice(source - 1); source = network().wired[source - 1].source)
            first += network().wired[source - 1].column;
        const auto cut = [&](const value& all, std::size_t width, std::size_t from) {
            return count == width ? all : g_.columns(all, from, count);
        };
        if (source == 0 && network().input_image.is_image() && results_[0].empty())
            results_[0] = g_.channels_last(options_->input);
        if (!results_[source].empty()) return cut(results_[source], network().width(source), first);
        const input_run& run =
            *std::ranges::find_if(network().input_runs, [&](const input_run& one) {
                return first < one.first + one.count;
            });
        const std::size_t from = run.from + first - run.first;
        return run.tokens > 0
                   ? cut(options_->tokens, network().token_count, from)
                   : cut(options_->input, network().input_width - network().token_count, from);
    }

    /// Behind a window or after pooling over time, a head has one frame.
    value result_of(const head_info& head) {
        value all = read(head.end_layer);
        if (head.image.is_image()) return g_.channels_first(all);
        if (network().times(head.end_layer).empty() && !head.per_sequence) return all;
        return g_("Squeeze", {all, g_.list({0})});
    }

    void add_layer(std::size_t layer, const exporter& how) {
        results_.emplace_back();
        if (is_slice(layer)) return;
        g_.set_scope(text("layer_", layer));
        export_context at{g_, model_, layer, options_->sequences, {}};
        for (const std::size_t source : network().layers[layer].sources) {
            at.inputs.push_back(read(source));
            if (at.is_image() && !network().image(source).is_image()) // a row that joins images
                at.inputs.back() = g_("Unsqueeze", {at.inputs.back(), g_.list({1, 2})});
        }
        try {
            const exported done = at.over_pixels() ? export_over_pixels(at, how) : how(at);
            results_.back() = done.output;
            if (done.state.empty()) return;
            port next{next_state_name(layer), element::real, {"batch", done.state_width}};
            if (done.state_width == dynamic) next.shape[1] = text(next.name, "_width");
            states_.emplace_back(next, done.state);
        } catch (const argument_error& fault) {
            fail("cannot export to ONNX: ", network().title(layer), ": ", fault.what());
        }
    }

    const plain_model* model_;
    const onnx::save_options* options_;
    graph_builder g_;
    values results_; ///< By the numbers of `layer_info::sources`.
    std::vector<std::pair<port, value>> states_;
};

} // namespace nnet::detail::ir
