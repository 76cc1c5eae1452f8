// The layers that a file's operators become, before they are put in order as a network.
//
// Here a sequence is an image of one line. Besides the names of layers, a node's kind may be:
//
//   input       columns of one of the file's inputs. Its sizes are that input's number, the rows of
//               the table that reads them if they are tokens, and 1 if they are all 0 or 1
//   constant    the tensor "value", with one row or one for each pixel
//   gather      some of its input's columns, in any order
//   global_sum  the sum over the pixels
//   attend      attention without its projections: of queries, keys, values and perhaps a mask. Its
//               sizes are the heads, whether it is causal, and the window
//   last_cell   the final cell state of an LSTM
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/io/architecture.hpp"
#include "nnet/io/onnx/import/tensor.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::detail::importing {

using node_list = std::vector<std::size_t>;
using named_tensors = std::map<std::string, tensor>;

struct node {
    std::string kind;
    node_list inputs = {};
    value_shape shape = {};
    extents sizes = {};
    setting_values settings = {};
    named_tensors tensors = {};                 ///< Shaped as in files.
    index_map columns = index_map::counting(0); ///< Of a gather, or of an input unless it has all.
    std::string origin = {};                    ///< The file's node, for messages.
    std::size_t tag = 0;                        ///< Unless 0, what ports call it.

    [[nodiscard]] std::size_t pixels() const { return shape.image.pixels(); }
    [[nodiscard]] std::size_t size() const { return pixels() * shape.width; }
    [[nodiscard]] double setting() const { return settings.empty() ? 0 : settings.begin()->second; }

    [[nodiscard]] bool is(std::initializer_list<std::string_view> kinds) const {
        return std::ranges::count(kinds, kind) > 0;
    }

    /// In all but the tensors.
    [[nodiscard]] bool is_like(const node& other) const {
        return kind == other.kind && inputs == other.inputs && shape == other.shape &&
               sizes == other.sizes && settings == other.settings && columns == other.columns;
    }
};

inline setting_values value_setting(double number) {
    return {{"value", static_cast<float>(number)}};
}

class layer_graph {
public:
    std::size_t batch = 1;  ///< The examples of the pass that is traced.
    bool over_time = false; ///< Whether its lines will become frames.
    std::string origin;     ///< That of the nodes that are added next.
    node_list outputs;
    bool has_plain_attention = false; ///< Whether one had to become products and a softmax.
    bool fuses_masks = true;
    std::vector<key_mask> masks; ///< For the ports.

    [[nodiscard]] std::size_t size() const { return nodes_.size(); }
    /// A reference stays good when nodes are added.
    [[nodiscard]] const node& operator[](std::size_t id) const { return nodes_[id]; }
    [[nodiscard]] const node& input_of(std::size_t id, std::size_t which = 0) const {
        return nodes_[nodes_[id].inputs[which]];
    }

    /// As of the last `tidy`. An output counts as a reader.
    [[nodiscard]] bool has_one_reader(std::size_t id) const {
        return id >= readers_.size() || readers_[id] == 1;
    }

    /// A shape that is left out is that of the first input.
    std::size_t add(node made) {
        if (nodes_.size() >= max_nodes) fail("the network has more than ", max_layers, " layers");
        nodes_.push_back(completed(std::move(made)));
        return nodes_.size() - 1;
    }

    void replace(std::size_t id, node made) { nodes_[id] = completed(std::move(made)); }

    /// The readers of `id` will read `other`.
    void redirect(std::size_t id, std::size_t other) { replace(id, {"identity", {other}}); }

    [[nodiscard]] tensor flow(std::size_t id, const extents& shape, index_map map,
                              element_type type) const {
        size_of(extents{batch, nodes_[id].size()});
        return {shape, type, std::move(map), nullptr, id};
    }

    /// Lets a node skip the identities before it.
    void resolve_inputs(std::size_t id) {
        for (std::size_t& input : nodes_[id].inputs) input = resolved(input);
    }

    /// Drops identities and what no output needs, merges equal nodes without tensors, and puts each
    /// node after its inputs. The nodes get new numbers.
    void tidy() {
        std::deque<node> kept;
        std::multimap<node_list, std::size_t> by_inputs;
        node_list numbers(nodes_.size());
        for (const std::size_t id : needed()) {
            node& next = nodes_[id];
            for (std::size_t& input : next.inputs) input = numbers[input];
            const auto [first, end] = by_inputs.equal_range(next.inputs);
            const auto twin = std::find_if(
                first, end, [&](const auto& one) { return kept[one.second].is_like(next); });
            numbers[id] = twin == end ? kept.size() : twin->second;
            if (twin != end) continue;
            if (next.tensors.empty()) by_inputs.emplace(next.inputs, kept.size());
            kept.push_back(std::move(next));
        }
        nodes_ = std::move(kept);
        readers_.assign(nodes_.size(), 0);
        for (std::size_t& output : outputs) ++readers_[output = numbers[output]];
        for (const node& one : nodes_)
            for (const std::size_t input : one.inputs) ++readers_[input];
    }

private:
    [[nodiscard]] node completed(node made) const {
        if (made.shape.width == 0 && !made.inputs.empty())
            made.shape = nodes_[made.inputs[0]].shape;
        if (made.shape.width == 0) fail("a tensor has no elements");
        if (made.pixels() > max_pixels)
            fail("an image has more pixels than the limit of ", max_pixels);
        size_of(extents{made.pixels(), made.shape.width});
        if (made.origin.empty()) made.origin = origin;
        return made;
    }

    [[nodiscard]] std::size_t resolved(std::size_t id) const {
        while (nodes_[id].kind == "identity") id = nodes_[id].inputs[0];
        return id;
    }

    /// Depth first from the outputs, each after its inputs.
    node_list needed() {
        node_list order;
        std::vector<bool> seen(nodes_.size());
        std::vector<std::pair<std::size_t, std::size_t>> path;
        const auto enter = [&](std::size_t id) {
            if (seen[id]) return;
            seen[id] = true;
            resolve_inputs(id);
            path.emplace_back(id, 0);
        };
        for (std::size_t& output : outputs) {
            for (enter(output = resolved(output)); !path.empty();) {
                if (auto& [id, next] = path.back(); next < nodes_[id].inputs.size()) {
                    enter(nodes_[id].inputs[next++]);
                } else {
                    order.push_back(id);
                    path.pop_back();
                }
            }
        }
        return order;
    }

    std::deque<node> nodes_;
    node_list readers_;
};

} // namespace nnet::detail::importing
