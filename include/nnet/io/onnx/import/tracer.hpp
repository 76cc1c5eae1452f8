// Goes through a file's graph once, at fixed sizes. Constants and shape arithmetic are computed on
// the way, and what depends on the inputs becomes layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/horizon.hpp"
#include "nnet/io/onnx/import/operators.hpp"
#include "nnet/io/onnx/import/steps.hpp"

namespace nnet::detail::importing {

class tracer {
public:
    /// A line for each node that is refused.
    std::vector<std::string> refusals;
    /// The nodes that were refused, or not reached for that reason.
    std::size_t missed = 0;
    importing::horizon horizon;

    tracer(layer_graph& g, std::int64_t opset, std::size_t length)
        : g_{&g}, opset_{opset}, length_{length} {}

    /// The graph's outputs, or none if any node is refused. An input may be left out, as one that
    /// is itself refused.
    tensors trace(const file_graph& all, named_tensors inputs) {
        scopes_.push_back({&all, std::move(inputs)});
        const std::vector<step> steps = step_finder::steps_of(all);
        std::map<std::string, const step*> last_readers;
        for (const step& next : steps)
            for (const file_node* one : next)
                for (const std::string& name : one->reads) last_readers[name] = &next;
        for (const std::string& name : all.outputs) last_readers[name] = nullptr;
        for (const step& next : steps) {
            if (next.size() == 1 || !import_attention_step(next))
                for (const file_node* one : next) import_or_refuse(*one);
            for (const file_node* one : next)
                for (const std::string& name : one->reads)
                    if (last_readers[name] == &next) scopes_.back().values.erase(name);
        }
        tensors outputs;
        for (const std::string& name : all.outputs)
            if (const tensor* found = find(name); found != nullptr && missed == 0)
                outputs.push_back(*found);
        scopes_.pop_back();
        return outputs;
    }

private:
    struct scope {
        const file_graph* graph;
        named_tensors values;
    };

    [[nodiscard]] const tensor* find(const std::string& name) const {
        for (const scope& one : scopes_ | std::views::reverse)
            for (const named_tensors* all : {&one.values, &one.graph->initializers})
                if (const auto found = all->find(name); found != all->end()) return &found->second;
        return nullptr;
    }

    [[nodiscard]] bool can_reach(const file_node& source) const {
        return std::ranges::all_of(
            source.reads, [this](const std::string& name) { return find(name) != nullptr; });
    }

    call call_of(const file_node& source) {
        const auto in_line = [this](const file_graph& body, const tensors& given) {
            if (given.size() != body.inputs.size())
                fail("its subgraph takes ", body.inputs.size(), " inputs");
            named_tensors inputs;
            for (std::size_t i = 0; i < given.size(); ++i)
                inputs.emplace(body.inputs[i].name, given[i]);
            const std::size_t earlier = std::exchange(missed, 0);
            tensors outputs = trace(body, std::move(inputs));
            missed += earlier;
            if (outputs.size() != body.outputs.size()) fail("a node of its subgraph is refused");
            return outputs;
        };
        call at{arithmetic{*g_}, &source, opset_, {}, in_line};
        for (const std::string& name : source.inputs) {
            const tensor* const given = name.empty() ? nullptr : find(name);
            if (given != nullptr && given->type == element_type::unknown)
                fail("nnet does not read the type of \"", printable(name), '"');
            at.inputs.push_back(given == nullptr ? std::nullopt : std::optional{*given});
        }
        return at;
    }

    void import_node(const file_node& source) {
        constexpr std::size_t cost = 2048; // it bounds the steps of scans within scans
        work_limit::spend(cost);
        const call at = call_of(source);
        g_->origin = source.title();
        const results made = operator_for(source).import(at);
        horizon.note(at, length_);
        for (std::size_t output = 0; output < source.outputs.size(); ++output) {
            if (!at.wants(output)) continue;
            if (output >= made.size()) fail("it has too many outputs");
            scopes_.back().values.insert_or_assign(source.outputs[output], made[output]);
        }
    }

    void import_or_refuse(const file_node& source) {
        try {
            operator_for(source);
            if (can_reach(source)) return import_node(source);
        } catch (const error& fault) {
            refusals.push_back(text(source.title(), ": ", fault.what()));
        }
        for (const std::string& name : source.outputs) scopes_.back().values.erase(name);
        ++missed;
    }

    /// What the nodes of an attention hand to the softmax, if all the scores are `score`.
    std::optional<tensor> before_softmax(const step& nodes, const extents& shape, double score) {
        scopes_.back().values.insert_or_assign(nodes[0]->outputs[0], filled(shape, score));
        const auto softmax = std::ranges::find(nodes, "Softmax", &file_node::operation);
        for (auto next = nodes.begin() + 1; next != softmax; ++next) {
            if (!can_reach(**next)) return std::nullopt;
            import_node(**next);
        }
        operator_for(**softmax);
        const call at = call_of(**softmax);
        const tensor& x = at.x();
        const bool keeps_rows =
            x.size() == size_of(shape) && x.rank() > 0 && x.shape.back() == shape.back();
        if (!keeps_rows || !is_real(x.type) || at.axis(opset_ < 13 ? 1 : -1) + 1 != x.rank())
            return std::nullopt;
        return x;
    }

    /// The one factor of all the scores that are not hidden.
    static std::optional<double> scale_in(const tensor& at_zero, const tensor& at_one) {
        std::optional<double> scale;
        bool is_one = true;
        const auto compare = [&](double bias, double moved, double /*none*/) {
            if (!hides(bias)) is_one = is_one && moved == scale.value_or(moved);
            if (!hides(bias)) scale = moved;
            return 0.0;
        };
        return folded({at_zero, at_one}, element_type::boolean, compare) && is_one ? scale
                                                                                   : std::nullopt;
    }

    std::optional<tensor> attention_of(const step& nodes) {
        const file_node& last = *nodes.back();
        if (!can_reach(*nodes[0])) return std::nullopt;
        const call first = call_of(*nodes[0]);
        const tensor& q = first.x();
        const tensor k = last_axes_swapped(first.x(1));
        if (q.rank() < 2) return std::nullopt;
        const extents lead =
            common_shape(part_of(q.shape, 0, q.rank() - 2), part_of(k.shape, 0, k.rank() - 2));
        const auto with_lead = [](const tensor& x, const extents& all) {
            return broadcast(x, all + part_of(x.shape, x.rank() - 2, x.rank()));
        };
        const extents scores = lead + extents{q.shape[q.rank() - 2], k.shape[k.rank() - 2]};
        const std::optional<tensor> at_one = before_softmax(nodes, scores, 1);
        const std::optional<tensor> bias = before_softmax(nodes, scores, 0);
        const std::optional<double> scale =
            bias && at_one ? scale_in(*bias, *at_one) : std::nullopt;
        if (!scale || !bias) return std::nullopt;

        // The nodes after the softmax only give the weights their shape.
        auto next = std::ranges::find(nodes, "Softmax", &file_node::operation);
        scopes_.back().values.insert_or_assign((*next)->outputs[0], filled(bias->shape, 0));
        for (++next; *next != &last && can_reach(**next); ++next) import_node(**next);
        if (*next != &last || !can_reach(last)) return std::nullopt;
        for (const file_node* product : {nodes[0], &last}) operator_for(*product);
        const call second = call_of(last);
        const tensor& weights = second.x();
        if (weights.rank() < 2 || second.x(1).rank() < 2 || weights.size() != bias->size() ||
            !is_real(weights.type) ||
            part_of(weights.shape, weights.rank() - 2, weights.rank()) !=
                part_of(scores, lead.size(), scores.size()))
            return std::nullopt;
        const tensor v = with_lead(second.x(1), part_of(weights.shape, 0, weights.rank() - 2));
        g_->origin = last.title();
        const std::optional<tensor> mixed =
            attended(*g_, with_lead(q, lead), with_lead(k, lead), v, *scale, *bias);
        return mixed ? std::optional{reshaped(*mixed, v.shape)} : std::nullopt;
    }

    bool import_attention_step(const step& nodes) {
        std::optional<tensor> mixed;
        try {
            mixed = attention_of(nodes);
        } catch (const error&) { // NOLINT(bugprone-empty-catch): the nodes report it one by one
        }
        for (const file_node* one : nodes) scopes_.back().values.erase(one->outputs[0]);
        if (mixed) scopes_.back().values.emplace(nodes.back()->outputs[0], *mixed);
        if (!mixed) g_->has_plain_attention = true;
        return mixed.has_value();
    }

    layer_graph* g_;
    std::int64_t opset_;
    std::size_t length_;
    std::deque<scope> scopes_;
};

} // namespace nnet::detail::importing
