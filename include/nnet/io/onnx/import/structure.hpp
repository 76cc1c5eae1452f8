// Puts a graph of layers in order as a network: in nested branches where they nest, and with
// `remember` and `recall` where they do not.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "nnet/graph/part_kind.hpp"
#include "nnet/io/onnx/import/layer_graph.hpp"

namespace nnet::detail::importing {

/// A part of the network. Its node is the layer, or the value that is remembered or recalled.
struct placed_part {
    part_kind kind;
    std::size_t id = 0;
    std::string layer = {}; ///< The layer's name, if it is not that of the node's kind.
};

class structure_finder {
public:
    /// The graph is tidy, and its node 0 is the only input.
    static std::vector<placed_part> parts_of(const layer_graph& g) {
        structure_finder all{g};
        for (std::size_t id = 1; id < g.size(); ++id) all.place_fork(id);
        std::vector<branch> heads;
        for (const std::size_t output : g.outputs) heads.push_back(all.claimed(output));
        for (std::size_t id = 1; id < g.size(); ++id) {
            if (all.is_claimed_[id]) continue;
            all.go_to(all.source_[id]);
            all.add_layer(id);
        }
        all.add_heads(heads);
        return all.parts_;
    }

private:
    /// Layers that nothing else reads, from a value that others may.
    struct branch {
        std::size_t root = 0;
        node_list layers = {};
    };

    static constexpr std::size_t deepest = 32;

    explicit structure_finder(const layer_graph& g)
        : g_{&g}, readers_(g.size()), source_(g.size()), depth_(g.size()), distance_(g.size()),
          is_claimed_(g.size()) {
        for (const std::size_t output : g.outputs) ++readers_[output];
        for (std::size_t id = 0; id < g.size(); ++id)
            for (const std::size_t input : g[id].inputs) ++readers_[input];
    }

    /// A slice of the input costs nothing, so each reader makes its own, and blocks stay alike.
    [[nodiscard]] bool is_free(std::size_t id) const {
        return (*g_)[id].kind == "slice_columns" && source_[id] == 0;
    }

    [[nodiscard]] branch branch_to(std::size_t id) const {
        branch found{id};
        for (; found.root != 0 && depth_[found.root] < deepest &&
               (readers_[found.root] == 1 || is_free(found.root));
             found.root = source_[found.root])
            found.layers.push_back(found.root);
        std::ranges::reverse(found.layers);
        return found;
    }

    branch claimed(std::size_t id) {
        const branch found = branch_to(id);
        for (const std::size_t layer : found.layers) is_claimed_[layer] = true;
        return found;
    }

    /// A join forks from the latest value that two of its branches start at, and then counts as one
    /// reader of that. If there is none, it goes on from the input with the most layers before it.
    void place_fork(std::size_t id) {
        const node_list& inputs = (*g_)[id].inputs;
        const std::size_t farthest =
            std::ranges::max(inputs, {}, [this](std::size_t input) { return distance_[input]; });
        distance_[id] = distance_[farthest] + 1;
        source_[id] = farthest;
        if (inputs.size() == 1) return;
        std::map<std::size_t, std::size_t> starts;
        for (const std::size_t input : inputs) ++starts[branch_to(input).root];
        std::erase_if(starts, [](const auto& one) { return one.second == 1; });
        source_[id] = starts.empty() ? farthest : starts.rbegin()->first;
        std::vector<branch>& own = branches_[id];
        for (const std::size_t input : inputs) {
            own.push_back(input == source_[id] ? branch{input} : claimed(input));
            for (const std::size_t layer : own.back().layers)
                depth_[id] = std::max(depth_[id], depth_[layer] + 1);
        }
        if (!starts.empty()) readers_[source_[id]] -= starts.rbegin()->second - 1;
    }

    void go_to(std::size_t value) {
        if (current_ == value) return;
        if (is_claimed_[value] && is_free(value)) {
            if (current_ != 0) parts_.push_back({part_kind::recall, 0});
            parts_.push_back({part_kind::layer, value});
        } else {
            parts_.push_back({part_kind::recall, value});
        }
        current_ = value;
    }

    // NOLINTBEGIN(misc-no-recursion): `deepest` at most

    void add_branch(const branch& one) {
        go_to(one.root);
        for (const std::size_t layer : one.layers) add_layer(layer);
    }

    void add_layer(std::size_t id) {
        std::string name;
        if (const auto found = branches_.find(id); found != branches_.end()) {
            std::vector<branch>& own = found->second;
            const auto is_empty = [&](const branch& one) {
                return one.root == source_[id] && one.layers.empty();
            };
            if ((*g_)[id].kind == "sum" && is_empty(own[1])) std::swap(own[0], own[1]);
            if ((*g_)[id].kind == "sum" && is_empty(own[0])) name = "residual";
            parts_.push_back({part_kind::fork});
            for (const branch& one : own) {
                add_branch(one);
                parts_.push_back({part_kind::branch_end});
                current_ = source_[id];
            }
        }
        parts_.push_back({part_kind::layer, current_ = id, name});
    }

    // NOLINTEND(misc-no-recursion)

    /// A head ends in a layer of its own.
    void add_heads(const std::vector<branch>& heads) {
        const std::size_t trunk = current_;
        if (heads.size() > 1) parts_.push_back({part_kind::split});
        for (const branch& head : heads) {
            add_branch(head);
            if (head.layers.empty()) parts_.push_back({part_kind::layer, head.root, "identity"});
            if (heads.size() > 1) parts_.push_back({part_kind::branch_end});
            current_ = trunk;
        }
        if (heads.size() > 1) parts_.push_back({part_kind::split_end});
    }

    const layer_graph* g_;
    node_list readers_;
    node_list source_;   ///< The value that a layer reads, or that a join forks from.
    node_list depth_;    ///< Of the branches within a join.
    node_list distance_; ///< The longest path from the input.
    std::vector<bool> is_claimed_;
    std::map<std::size_t, std::vector<branch>> branches_;
    std::vector<placed_part> parts_;
    std::size_t current_ = 0;
};

} // namespace nnet::detail::importing
