// Writes a node's columns as weighted sums of earlier columns, through slices, joins and scales. So
// rules need not know whether projections were fused, split or scaled.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/rules/rewriting.hpp"

namespace nnet::detail::importing {

struct term {
    static constexpr std::size_t number = max_nodes; ///< In place of a node, for a constant term.

    std::size_t value = number;
    std::size_t column = 0;
    std::vector<float> factors = {1}; ///< One for all the pixels, or one for each.

    [[nodiscard]] float at(std::size_t pixel) const {
        return factors[factors.size() == 1 ? 0 : pixel];
    }
    [[nodiscard]] bool is_plain() const {
        return value != number && factors == std::vector<float>{1};
    }

    [[nodiscard]] term from(std::size_t source) const { return {source, column, factors}; }

    [[nodiscard]] term times(double factor) const {
        term scaled = *this;
        for (float& one : scaled.factors) one *= static_cast<float>(factor);
        return scaled;
    }

    /// By its column of a constant node.
    [[nodiscard]] term times(const node& constant) const {
        term scaled{value, column, values_of(picked(constant.tensors.at("value"), 1, column))};
        if (scaled.factors.size() == 1) return times(scaled.factors[0]);
        for (std::size_t pixel = 0; pixel < scaled.factors.size(); ++pixel)
            scaled.factors[pixel] *= at(pixel);
        return scaled;
    }
};

using terms = std::vector<term>;

/// The same, one node earlier. Nothing if that node is not so simple.
inline std::optional<terms> expanded(const layer_graph& g, term one) {
    if (one.value == term::number) return std::nullopt;
    const node& at = g[one.value];
    const auto own = [&] {
        return at.tensors.empty() ? at.setting() : at.tensors.begin()->second[one.column];
    };
    if (at.kind == "constant") return terms{one.times(at).from(term::number)};
    if (at.is({"math.times", "gain"})) return terms{one.times(own()).from(at.inputs[0])};
    if (at.is({"math.plus", "shift"}))
        return terms{one.from(at.inputs[0]), one.times(own()).from(term::number)};
    if (at.kind == "gather") return terms{{at.inputs[0], at.columns[one.column], one.factors}};
    if (at.kind == "concat") {
        for (const std::size_t part : at.inputs) {
            if (one.column < g[part].shape.width) return terms{one.from(part)};
            one.column -= g[part].shape.width;
        }
    }
    if (!std::ranges::all_of(at.inputs,
                             [&](std::size_t input) { return is_alike(g[input].shape, at.shape); }))
        return std::nullopt;
    if (at.kind == "sum") return terms{one.from(at.inputs[0]), one.from(at.inputs[1])};
    if (const auto sides = operands_of(g, one.value, "product", {"constant"}))
        return terms{one.times(g[sides->first]).from(sides->second)};
    return at.is({"identity", "reshape"}) ? std::optional{terms{one.from(at.inputs[0])}}
                                          : std::nullopt;
}

inline terms terms_of(const layer_graph& g, std::size_t value, std::size_t column) {
    constexpr std::size_t most_steps = 32;
    work_limit::spend(most_steps);
    terms done;
    terms open{{value, column}};
    for (std::size_t step = 0; !open.empty(); ++step) {
        const term next = std::move(open.back());
        open.pop_back();
        if (const auto parts = step < most_steps ? expanded(g, next) : std::nullopt)
            open.insert(open.end(), parts->begin(), parts->end());
        else
            done.push_back(next);
    }
    return done;
}

inline std::vector<terms> columns_of(const layer_graph& g, std::size_t value) {
    std::vector<terms> all;
    while (all.size() < g[value].shape.width) all.push_back(terms_of(g, value, all.size()));
    return all;
}

/// The sum of W x over some nodes x, plus a bias.
struct linear_form {
    std::map<std::size_t, std::vector<float>> weights; ///< With a row for each column.
    std::vector<float> bias;

    /// It also looks through one product, and a concat before that. Nothing if a factor depends on
    /// the pixel.
    static std::optional<linear_form> of(const layer_graph& g, const std::vector<terms>& columns) {
        linear_form made{{}, std::vector<float>(columns.size())};
        for (std::size_t row = 0; row < columns.size(); ++row)
            for (const term& one : columns[row])
                if (one.factors.size() > 1 || !made.add(g, row, one)) return std::nullopt;
        return made;
    }

private:
    float* row_for(const layer_graph& g, std::size_t source, std::size_t row) {
        std::vector<float>& all = weights[source];
        if (all.empty()) work_limit::spend(bias.size() * g[source].shape.width);
        all.resize(bias.size() * g[source].shape.width);
        return &all[row * g[source].shape.width];
    }

    bool add(const layer_graph& g, std::size_t row, const term& one) {
        const float factor = one.factors[0];
        if (one.value == term::number || !g[one.value].is({"affine", "linear"})) {
            (one.value == term::number ? bias[row] : row_for(g, one.value, row)[one.column]) +=
                factor;
            return true;
        }
        const node& product = g[one.value];
        if (product.kind == "affine")
            bias[row] += factor * static_cast<float>(product.tensors.at("bias")[one.column]);
        const std::vector<float> own =
            values_of(picked(product.tensors.at("weight"), 0, one.column));
        const node& input = g[product.inputs[0]];
        auto next = own.begin();
        for (const std::size_t part : input.kind == "concat" ? input.inputs : product.inputs) {
            const auto width = static_cast<std::ptrdiff_t>(g[part].shape.width);
            if (g[part].kind != "constant") {
                float* const sums = row_for(g, part, row);
                std::transform(next, next + width, sums, sums,
                               [factor](float weight, float sum) { return sum + factor * weight; });
            } else if (only_value(g[part].tensors.at("value")) != 0.0) {
                return false;
            }
            next += width;
        }
        return true;
    }
};

} // namespace nnet::detail::importing
