// Orders a graph's nodes into steps. The nodes of an attention are one step, since its scores are
// no value that a network could hold.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/io/onnx/import/reader.hpp"

namespace nnet::detail::importing {

/// One node, or those from the product of queries and keys to the product with the values.
using step = std::vector<const file_node*>;

inline bool is_any(const file_node& one, std::initializer_list<std::string_view> operations) {
    return std::ranges::count(operations, one.operation) > 0;
}

class step_finder {
public:
    static std::vector<step> steps_of(const file_graph& all) {
        const step_finder finder{all};
        std::map<const file_node*, step> by_last;
        std::set<const file_node*> grouped;
        for (const file_node& one : all.nodes) {
            if (one.operation != "Softmax" || one.inputs.size() != 1) continue;
            step found = finder.scores_before(one);
            if (found.empty() || !finder.add_weights_after(found) ||
                std::ranges::any_of(found,
                                    [&](const file_node* next) { return grouped.contains(next); }))
                continue;
            grouped.insert(found.begin(), found.end());
            by_last.emplace(found.back(), found);
        }
        std::vector<step> steps;
        for (const file_node& one : all.nodes)
            if (by_last.contains(&one) || !grouped.contains(&one))
                steps.push_back(grouped.contains(&one) ? by_last.at(&one) : step{&one});
        return steps;
    }

private:
    static constexpr std::size_t longest = 12;

    explicit step_finder(const file_graph& all) {
        for (const file_node& one : all.nodes) {
            if (one.outputs.size() == 1 ||
                (one.operation == "Dropout" && one.outputs.back().empty()))
                makers_[one.outputs[0]] = &one;
            for (const std::string& name : one.reads) readers_[name].push_back(&one);
        }
        for (const std::string& name : all.outputs) readers_[name].push_back(nullptr);
    }

    /// The inputs of which a node's output is an affine function, element by element.
    static extents passing_inputs(const file_node& one) {
        if (is_any(one, {"Add", "Mul"})) return {0, 1};
        if (is_any(one, {"Div", "Sub", "Cast", "Identity", "Reshape"})) return {0};
        return one.operation == "Where" ? extents{1, 2} : extents{};
    }

    /// The nodes from a MatMul to the softmax, or none.
    [[nodiscard]] step scores_before(const file_node& softmax) const {
        for (std::vector<step> paths{{&softmax}}; !paths.empty();) {
            const step path = paths.back();
            paths.pop_back();
            const file_node& first = *path.front();
            if (first.operation == "MatMul") return path;
            for (const std::size_t input :
                 &first == &softmax ? extents{0} : passing_inputs(first)) {
                const auto maker =
                    input < first.inputs.size() ? makers_.find(first.inputs[input]) : makers_.end();
                if (maker == makers_.end() || readers_.at(maker->first).size() > 1 ||
                    path.size() == longest)
                    continue;
                paths.push_back({maker->second});
                paths.back().insert(paths.back().end(), path.begin(), path.end());
            }
        }
        return {};
    }

    /// PyTorch replaces the NaN of a query that sees no key by 0.
    static bool replaces_nan(const step& readers, const std::string& weights) {
        return readers.size() == 2 && readers[0]->operation == "IsNaN" &&
               readers[1]->operation == "Where" && readers[1]->inputs.size() == 3 &&
               readers[1]->inputs[0] == readers[0]->outputs[0] && readers[1]->inputs[2] == weights;
    }

    bool add_weights_after(step& found) const {
        while (found.size() < 2 * longest) {
            const std::string& weights = found.back()->outputs[0];
            if (!makers_.contains(weights) || !readers_.contains(weights)) return false;
            const step& readers = readers_.at(weights);
            if (std::ranges::count(readers, nullptr) > 0) return false;
            const bool passes =
                readers.size() == 1 && !readers[0]->inputs.empty() &&
                readers[0]->inputs[0] == weights &&
                is_any(*readers[0], {"MatMul", "Cast", "Identity", "Dropout", "Reshape"});
            const bool guards =
                replaces_nan(readers, weights) && readers_.at(readers[0]->outputs[0]).size() == 1;
            if (!passes && !guards) return false;
            found.insert(found.end(), readers.begin(), readers.end());
            if (found.back()->operation == "MatMul") return true;
        }
        return false;
    }

    std::map<std::string, const file_node*> makers_;
    std::map<std::string, step> readers_;
};

} // namespace nnet::detail::importing
