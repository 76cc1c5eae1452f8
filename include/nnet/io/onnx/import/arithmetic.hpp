// Element-wise operations on tensors. Each folds constants and gates, and adds layers for flows.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/function_ref.hpp"
#include "nnet/io/onnx/import/arrangement.hpp"
#include "nnet/io/onnx/import/pointwise.hpp"

namespace nnet::detail::importing {

using tensors = std::vector<tensor>;
/// Of up to three operands.
using element_formula = function_ref<double(double, double, double)>;

inline extents common_shape(const tensors& operands) {
    extents shape;
    for (const tensor& x : operands) shape = common_shape(shape, x.shape);
    return shape;
}

inline tensor evaluated(tensors constants, element_type type, element_formula formula) {
    const extents whole = common_shape(constants);
    for (tensor& x : constants) x = compact(x);
    const extents shape = common_shape(constants);
    constants.resize(3, scalar(0));
    for (tensor& x : constants) x = broadcast(x, shape);
    const auto element = [&](std::size_t i) {
        return formula(constants[0][i], constants[1][i], constants[2][i]);
    };
    return broadcast(tabulated(shape, type, element), whole);
}

inline tensor gate_on(tensor flow, const tensor& at_zero, const tensor& elsewhere) {
    flow.type = at_zero.type;
    flow.cases = std::make_shared<const std::array<tensor, 2>>(
        std::array{broadcast(at_zero, flow.shape), broadcast(elsewhere, flow.shape)});
    return flow;
}

/// Whether the elements of a flow are not 0.
inline tensor gate_on(const tensor& flow, element_type type = element_type::boolean) {
    return gate_on(flow, scalar(0, type), scalar(1, type));
}

/// The result, if the operands are constants, or gates on the same elements.
inline std::optional<tensor> folded(const tensors& operands, element_type type,
                                    element_formula formula) {
    const extents shape = common_shape(operands);
    if (size_of(shape) == 0) return constant_of(shape, type, {});
    std::optional<tensor> gate;
    for (const tensor& x : operands) {
        if (x.is_flow()) return std::nullopt;
        if (x.is_constant()) continue;
        const tensor next = broadcast(x, shape);
        if (gate && (gate->value != next.value || gate->map != next.map)) return std::nullopt;
        gate = next;
    }
    const auto in_case = [&](std::size_t which) {
        tensors constants;
        for (const tensor& x : operands) constants.push_back(x.is_gate() ? x.cases->at(which) : x);
        return evaluated(constants, type, formula);
    };
    return gate ? gate_on(*gate, in_case(0), in_case(1)) : in_case(0);
}

inline tensor pointwise_layer(layer_graph& g, const tensor& flow, const std::string& kind,
                              const setting_values& settings = {}) {
    tensor y = tightened(g, compact(flow));
    y.value = g.add({kind, {y.value}, {}, {}, settings});
    return broadcast(y, flow.shape);
}

/// Flows and constants, of which at least one is a flow, in the order of the largest flow.
class aligned {
public:
    aligned(layer_graph& g, tensors operands) : g_{&g}, whole_{common_shape(operands)} {
        for (tensor& x : operands) x = compact(x);
        shape_ = common_shape(operands);
        const auto weight = [&](const tensor& x) {
            return x.is_flow() ? std::pair{x.size(), g[x.value].pixels()}
                               : std::pair<std::size_t, std::size_t>{};
        };
        lead_ = static_cast<std::size_t>(std::ranges::max_element(operands, {}, weight) -
                                         operands.begin());
        // A constant may have the axes that all the flows repeat.
        order_ = broadcast(operands[lead_], shape_).map.order();
        for (const tensor& x : operands)
            operands_.push_back(in_order(broadcast(x, shape_), order_));
        first_ = arranged(g, operands_[lead_]);
    }

    [[nodiscard]] value_shape shape() const { return (*g_)[first_].shape; }
    [[nodiscard]] tensor rows(std::size_t constant) const {
        return rows_of_constant(*g_, operands_[constant], shape());
    }

    [[nodiscard]] std::size_t value(std::size_t which) const {
        return which == lead_ ? first_ : arranged(*g_, operands_[which], shape());
    }

    /// For a sum or a product, which repeats a row over the pixels itself.
    [[nodiscard]] std::size_t value_or_row(std::size_t which) const {
        const auto [width, image] = shape();
        const tensor all = reshaped(operands_[which], {g_->batch, image.pixels(), width});
        const tensor row = sliced(all, 1, 0, 1);
        const bool repeats =
            which != lead_ && all.is_flow() && broadcast(row, all.shape).map == all.map;
        return repeats ? arranged(*g_, row, {width}) : value(which);
    }

    [[nodiscard]] tensor result(std::size_t made, element_type type) const {
        return broadcast(g_->flow(made, shape_, order_.order(), type), whole_);
    }

private:
    layer_graph* g_;
    extents whole_;
    extents shape_;
    index_map order_;
    tensors operands_;
    std::size_t lead_ = 0;
    std::size_t first_ = 0;
};

inline tensor choose_layer(layer_graph& g, const tensors& condition_and_cases, element_type type) {
    const aligned all{g, condition_and_cases};
    const std::size_t sides = joined(g, "concat", {all.value(0), all.value(1), all.value(2)});
    return all.result(g.add({"choose", {sides}, {all.shape().width, g[sides].shape.image}}), type);
}

/// A flow in place of a gate. Other tensors stay.
inline tensor ungated(layer_graph& g, const tensor& x) {
    if (!x.is_gate()) return x;
    tensor bit = x;
    bit.cases = nullptr;
    std::optional<double> off = only_value((*x.cases)[0]);
    std::optional<double> on = only_value((*x.cases)[1]);
    if (!off || !on || !is_finite(*off) || !is_finite(*on) || (*off != 0 && *on != 0))
        return choose_layer(g, {bit, (*x.cases)[1], (*x.cases)[0]}, x.type);
    if (const node& source = g[x.value]; !source.is({"math.greater", "math.less", "math.equal"}) &&
                                         (source.kind != "input" || source.sizes[2] == 0)) {
        bit = pointwise_layer(g, bit, "math.equal", value_setting(0));
        off.swap(on);
    }
    if (*on - *off != 1) bit = pointwise_layer(g, bit, "math.times", value_setting(*on - *off));
    return *off == 0 ? bit : pointwise_layer(g, bit, "math.plus", value_setting(*off));
}

/// The number that may stand for a constant. A parameter whose elements happen to be equal, as a
/// new gain's are, has none, so that each can be trained.
inline std::optional<double> as_number(const tensor& x) {
    const std::optional<double> number = only_value(x);
    if (!number || !is_finite(static_cast<float>(*number))) return std::nullopt;
    const bool is_parameter =
        x.data->from_file && x.data->size() > 1 && (*number != 0 || x.rank() == 1);
    return is_parameter ? std::nullopt : number;
}

/// The operations, as members so that they need not each be given the graph.
class arithmetic {
public:
    explicit arithmetic(layer_graph& graph) : g{graph} {}

    layer_graph& g; // NOLINT(*-ref-data-members)

    /// One of the layers of `function_of`.
    [[nodiscard]] tensor apply(const std::string& kind, const tensor& x,
                               const setting_values& settings = {}) const {
        const scalar_function function = function_of(kind);
        const double setting = settings.empty() ? 0 : settings.begin()->second;
        if (auto made =
                folded({x}, x.type, [&](double a, double, double) { return function(a, setting); }))
            return *made;
        return pointwise_layer(g, x, kind, settings);
    }

    // clang-format off
    [[nodiscard]] tensor add(const tensor& a, const tensor& b) const      { return combine(true, a, b); }
    [[nodiscard]] tensor multiply(const tensor& a, const tensor& b) const { return combine(false, a, b); }
    [[nodiscard]] tensor plus(const tensor& x, double term) const    { return add(x, scalar(term)); }
    [[nodiscard]] tensor times(const tensor& x, double factor) const { return multiply(x, scalar(factor)); }
    [[nodiscard]] tensor subtract(const tensor& a, const tensor& b) const { return add(a, times(b, -1)); }
    [[nodiscard]] tensor negate(const tensor& truths) const { return plus(times(truths, -1), 1); }
    // clang-format on

    [[nodiscard]] tensor divide(const tensor& a, const tensor& b) const {
        const bool exact = is_real(a.type);
        if (auto made = folded({a, b}, a.type, [exact](double x, double y, double) {
                return exact ? x / y : std::trunc(x / y);
            }))
            return *made;
        if (exact) return multiply(a, apply("math.reciprocal", typed(b, element_type::float64)));
        // The product with a reciprocal may be one too small or too large.
        const tensor top = apply("math.abs", a);
        const tensor bottom = apply("math.abs", b);
        const tensor guess = apply(
            "math.floor",
            plus(multiply(top, apply("math.reciprocal", typed(bottom, element_type::float64))),
                 0.5));
        const tensor quotient =
            subtract(guess, typed(compare("math.greater", multiply(guess, bottom), top), a.type));
        return multiply(quotient, multiply(apply("math.sign", a), apply("math.sign", b)));
    }

    [[nodiscard]] tensor power(const tensor& a, const tensor& b) const {
        const bool exact = is_real(a.type);
        if (auto made = folded({a, b}, a.type, [exact](double x, double y, double) {
                return exact ? std::pow(x, y) : std::trunc(std::pow(x, y));
            }))
            return *made;
        if (!exact) fail("its base is a computed integer");
        if (b.is_constant()) return powers(ungated(g, a), b);
        if (!a.is_constant() || !all_of(a, [](double base) { return base > 0; }))
            fail("expected constant exponents, or constant bases above 0");
        return typed(
            apply("math.exp", multiply(b, apply("math.log", typed(a, element_type::float64)))),
            a.type);
    }

    /// By "math.greater", "math.less" or "math.equal".
    [[nodiscard]] tensor compare(const std::string& kind, const tensor& a, const tensor& b) const {
        const scalar_function test = function_of(kind);
        if (auto made = folded({a, b}, element_type::boolean,
                               [test](double x, double y, double) { return test(x, y); }))
            return *made;
        const std::optional<double> bound = only_value(b);
        const tensor left = bound ? ungated(g, a)
                                  : ungated(g, subtract(typed(a, element_type::float64),
                                                        typed(b, element_type::float64)));
        const double number = bound.value_or(0);
        const tensor tested = broadcast(left, common_shape({a, b}));
        if (!is_finite(static_cast<float>(number))) { // a setting is finite
            if (kind != "math.equal") fail("it orders by a bound that is not finite");
            const double largest = std::copysign(std::numeric_limits<float>::max(), number);
            return gate_on(pointwise_layer(g, tested, number > 0 ? "math.greater" : "math.less",
                                           value_setting(largest)));
        }
        if (kind == "math.equal" && number == 0) return negate(gate_on(tested));
        return gate_on(pointwise_layer(g, tested, kind, value_setting(number)));
    }

    [[nodiscard]] tensor where(const tensor& condition, const tensor& a, const tensor& b) const {
        const extents shape = common_shape({condition, a, b});
        if (const auto always = only_value(condition))
            return typed(broadcast(*always != 0 ? a : b, shape), a.type);
        if (auto made = folded({condition, a, b}, a.type,
                               [](double c, double x, double y) { return c != 0 ? x : y; }))
            return *made;
        return choose_layer(g, {ungated(g, condition), ungated(g, a), ungated(g, b)}, a.type);
    }

    /// By "math.at_least" or "math.at_most".
    [[nodiscard]] tensor bounded(const std::string& kind, const tensor& a, const tensor& b) const {
        const scalar_function bound = function_of(kind);
        if (auto made =
                folded({a, b}, a.type, [bound](double x, double y, double) { return bound(x, y); }))
            return *made;
        const bool raises = kind == "math.at_least";
        const tensor& x = a.is_constant() ? b : a;
        const std::optional<double> number = only_value(a.is_constant() ? a : b);
        if (number && (raises ? -*number : *number) >= std::numeric_limits<float>::max())
            return broadcast(x, common_shape({a, b}));
        if (number && is_finite(*number))
            return broadcast(apply(kind, x, value_setting(*number)), common_shape({a, b}));
        return where(compare(raises ? "math.less" : "math.greater", a, b), typed(b, a.type), a);
    }

    [[nodiscard]] tensor truncated(const tensor& x) const {
        return multiply(apply("math.sign", x), apply("math.floor", apply("math.abs", x)));
    }

private:
    /// With a layer for each of the distinct exponents.
    [[nodiscard]] tensor powers(const tensor& x, const tensor& exponents) const {
        if (!is_all_finite(exponents)) fail("an exponent is not finite");
        const std::vector<double> all = values_of<double>(compact(exponents));
        tensor so_far = x;
        for (const double exponent : std::set(all.begin(), all.end()))
            so_far = where(compare("math.equal", exponents, scalar(exponent)),
                           apply("math.power", x, value_setting(exponent)), so_far);
        return so_far;
    }

    [[nodiscard]] tensor combine(bool adds, const tensor& a, const tensor& b) const {
        if (auto made = folded({a, b}, a.type,
                               [adds](double x, double y, double) { return adds ? x + y : x * y; }))
            return *made;
        const tensor x = ungated(g, a.is_constant() ? b : a);
        const tensor y = ungated(g, a.is_constant() ? a : b);
        if (const auto number = as_number(y))
            return typed(broadcast(with_number(adds, x, *number), common_shape({a, b})), a.type);
        const aligned both{g, {x, y}};
        if (y.is_constant() && is_all_finite(y))
            if (const tensor rows = both.rows(1); rows.shape[0] == 1)
                return both.result(
                    g.add({.kind = adds ? "shift" : "gain",
                           .inputs = {both.value(0)},
                           .tensors = {{adds ? "shift" : "scale", picked(rows, 0, 0)}}}),
                    a.type);
        return both.result(
            joined(g, adds ? "sum" : "product", {both.value_or_row(0), both.value_or_row(1)}),
            a.type);
    }

    [[nodiscard]] tensor with_number(bool adds, const tensor& x, double number) const {
        if (number == (adds ? 0 : 1)) return x;
        if (number == 0) return filled(x.shape, 0);
        return pointwise_layer(g, x, adds ? "math.plus" : "math.times", value_setting(number));
    }
};

} // namespace nnet::detail::importing
