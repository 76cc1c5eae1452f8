// Spells an activation's formula in ONNX operators, so that it needs no exporter of its own.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/type_name.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/expr/tree.hpp"
#include "nnet/io/onnx/site.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail::ir {

/// `name` is that of a type in `op`.
inline value operation(graph& g, std::string_view name, const values& arguments) {
    // clang-format off
    constexpr auto same = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"mark", "Identity"}, {"negate", "Neg"}, {"abs", "Abs"}, {"sqrt", "Sqrt"}, {"exp", "Exp"},
        {"log", "Log"}, {"tanh", "Tanh"}, {"sin", "Sin"}, {"cos", "Cos"}, {"add", "Add"},
        {"subtract", "Sub"}, {"multiply", "Mul"}, {"divide", "Div"}, {"max", "Max"}, {"min", "Min"},
        {"less", "Less"}, {"less_equal", "LessOrEqual"}, {"equal", "Equal"}, {"both", "And"},
        {"either", "Or"}, {"opposite", "Not"}, {"where", "Where"}, {"sigmoid", "Sigmoid"},
        {"softplus", "Softplus"},
    });
    // clang-format on
    for (const auto& [ours, theirs] : same)
        if (ours == name) return g(theirs, arguments);
    if (name == "erfc") return g("Sub", {g.real(1), g("Erf", arguments)});
    if (name == "log1p") return g("Log", {g("Add", {g.real(1), arguments[0]})});
    fail("its formula has ", name, ", which ONNX lacks");
}

struct formula_writer {
    const site* at;

    value operator()(const variable<0>& /*input*/) const { return at->x(); }

    value operator()(const constant& leaf) const {
        return at->g.real(static_cast<float>(leaf.value));
    }

    template <int Value>
    value operator()(const literal<Value>& /*leaf*/) const {
        return at->g.real(Value);
    }

    value operator()(const column_index& /*leaf*/) const {
        std::vector<float> columns(at->widths().input);
        std::iota(columns.begin(), columns.end(), 0.F);
        return at->g.reals(text("columns_", columns.size()), columns, {columns.size()});
    }

    template <class Op, class... Arguments>
    value operator()(const node<Op, Arguments...>& inner) const {
        return inner.parts.apply([this](const auto&... part) {
            return operation(at->g, type_name<Op>(), values{(*this)(part)...});
        });
    }

    template <class Other>
    value operator()(const Other& /*leaf*/) const {
        fail("its formula reads more than its input and numbers");
    }
};

template <elementwise_layer Layer>
exporter by_formula(const Layer& layer) {
    return [layer](const site& at) {
        const auto tree = formula_of<false>(layer, variable<0>{}, noise{});
        value result = formula_writer{&at}(tree);
        if constexpr ((decltype(tree)::features & feature::variable) != 0)
            return result;
        else
            return at.g("Expand", {result, at.g("Shape", {at.x()})});
    };
}

} // namespace nnet::detail::ir
