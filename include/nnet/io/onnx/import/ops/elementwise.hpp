// Imports the operators that work element by element.
#pragma once

#include <cmath>
#include <cstddef>
#include <string>

#include "nnet/io/onnx/import/ops/call.hpp"

namespace nnet::detail::importing {

/// nnet computes in floats, which do not wrap around.
inline void refuse_wrapping(const call& at) {
    const element_facts facts = facts_of(at.x().type);
    if (!std::ranges::all_of(at.all_inputs(), &tensor::is_constant) &&
        (facts.kind == 'u' || (facts.kind == 'i' && facts.bytes < 4)))
        fail("arithmetic in ", facts.name, " may wrap around");
}

inline results import_arithmetic(const call& at) {
    refuse_wrapping(at);
    const std::string& name = at.operation();
    if (name == "Sub") return at.subtract(at.x(), at.x(1));
    if (name == "Div") return at.divide(at.x(), at.x(1));
    if (name == "Neg") return at.times(at.x(), -1);
    tensor so_far = at.x();
    for (std::size_t i = 1; i < at.inputs.size(); ++i)
        so_far = name == "Mul" ? at.multiply(so_far, at.x(i)) : at.add(so_far, at.x(i));
    return name == "Mean" ? at.times(so_far, 1 / static_cast<double>(at.inputs.size())) : so_far;
}

inline results import_extreme(const call& at) {
    tensor so_far = at.x();
    for (std::size_t i = 1; i < at.inputs.size(); ++i)
        so_far =
            at.bounded(at.operation() == "Max" ? "math.at_least" : "math.at_most", so_far, at.x(i));
    return so_far;
}

inline results import_clip(const call& at) {
    const tensor raised = at.has(1) ? at.bounded("math.at_least", at.x(), at.x(1)) : at.x();
    return at.has(2) ? at.bounded("math.at_most", raised, at.x(2)) : raised;
}

inline results import_mod(const call& at) {
    const bool as_in_c = at.flag("fmod");
    const tensor& a = at.x();
    const tensor& b = at.x(1);
    if (auto made = folded({a, b}, a.type, [as_in_c](double x, double y, double) {
            const double rest = std::fmod(x, y);
            return as_in_c || rest == 0 || (rest < 0) == (y < 0) ? rest : rest + y;
        }))
        return *made;
    // The quotient may be one off, which the two corrections mend.
    const tensor sign = at.apply("math.sign", as_in_c ? a : b);
    const tensor period = at.apply("math.abs", b);
    const tensor size = at.multiply(a, sign);
    tensor rest =
        at.subtract(size, at.multiply(at.apply("math.floor", at.divide(size, period)), period));
    rest = at.where(at.compare("math.less", rest, scalar(0)), at.add(rest, period), rest);
    return at.multiply(
        at.where(at.compare("math.less", rest, period), rest, at.subtract(rest, period)), sign);
}

inline results import_comparison(const call& at) {
    const std::string& name = at.operation();
    const auto test = [&](const char* kind) { return at.compare(kind, at.x(), at.x(1)); };
    if (name == "Equal") return test("math.equal");
    const bool rises = name.starts_with("Greater");
    if (!name.ends_with("OrEqual")) return test(rises ? "math.greater" : "math.less");
    if (!is_real(at.x().type)) return at.negate(test(rises ? "math.less" : "math.greater"));
    return at.add(test(rises ? "math.greater" : "math.less"), test("math.equal")); // NaN fails both
}

inline results import_logic(const call& at) {
    if (at.operation() == "Not") return at.negate(at.x());
    if (at.operation() == "And") return at.multiply(at.x(), at.x(1));
    if (at.operation() == "Xor") return at.negate(at.compare("math.equal", at.x(), at.x(1)));
    return at.negate(at.multiply(at.negate(at.x()), at.negate(at.x(1))));
}

inline results import_is_nan(const call& at) {
    const auto test = [&](const char* kind) { return at.compare(kind, at.x(), scalar(0)); };
    return at.negate(at.add(at.add(test("math.greater"), test("math.less")), test("math.equal")));
}

inline results import_is_inf(const call& at) {
    const auto test = [&](const char* wanted, double sign) {
        return at.flag(wanted, true)
                   ? at.compare("math.equal", at.x(), scalar(sign * infinite<double>()))
                   : filled(at.x().shape, 0, element_type::boolean);
    };
    return at.add(test("detect_positive", 1), test("detect_negative", -1));
}

/// Every real type is computed in float32.
inline results import_cast(const call& at) {
    const element_facts from = facts_of(at.x().type);
    const element_facts to =
        facts_of(at.has(1) ? static_cast<std::int64_t>(at.x(1).type) : at.integer("to"));
    if (to.bytes == 0) fail("nnet has no element type ", at.integer("to"));
    if (to.kind == 'b') return at.negate(at.compare("math.equal", at.x(), scalar(0)));
    if (to.kind == 'f' || from.kind == 'b') return typed(at.x(), to.type);
    if (from.kind == 'f') return at.truncated(typed(at.x(), to.type));
    const bool may_wrap = to.kind == from.kind
                              ? to.bytes < std::min<std::size_t>(from.bytes, 4)
                              : to.kind == 'u' || to.bytes <= std::min<std::size_t>(from.bytes, 2);
    if (may_wrap &&
        !(at.x().is_constant() && all_of(at.x(), [](double x) { return x >= 0 && x < 128; })))
        fail("a cast from ", from.name, " to ", to.name, " may wrap around");
    return typed(at.x(), to.type);
}

/// x above 0, and below it `alpha` times what the layer `kind` gives with a setting of 1.
inline tensor rectified(const call& at, const std::string& kind, const std::string& setting,
                        const tensor& x, double alpha) {
    if (alpha >= 0) return at.apply(kind, x, {{setting, static_cast<float>(alpha)}});
    const tensor below = at.apply(kind, at.bounded("math.at_most", x, scalar(0)), {{setting, 1}});
    return at.add(at.apply("relu", x), at.times(below, alpha));
}

inline results import_leaky_relu(const call& at) {
    return rectified(at, "leaky_relu", "negative_slope", at.x(), at.real("alpha", 0.01));
}

inline results import_elu(const call& at) {
    if (at.operation() == "Selu")
        return at.times(rectified(at, "elu", "alpha", at.x(), at.real("alpha", 1.6732632)),
                        at.real("gamma", 1.050701));
    const double alpha = at.real("alpha", 1);
    if (at.operation() == "Elu") return rectified(at, "elu", "alpha", at.x(), alpha);
    if (!(alpha > 0)) fail("expected an alpha above 0");
    return at.times(rectified(at, "elu", "alpha", at.times(at.x(), 1 / alpha), 1), alpha);
}

inline results import_hard_sigmoid(const call& at) {
    const tensor line = at.plus(at.times(at.x(), at.real("alpha", 0.2)), at.real("beta", 0.5));
    return at.bounded("math.at_most", at.bounded("math.at_least", line, scalar(0)), scalar(1));
}

inline results import_prelu(const call& at) {
    const tensor x = at.flow();
    if (const tensor& slopes = at.x(1); x.is_flow() && slopes.is_constant()) {
        const aligned both{at.g, {x, broadcast(slopes, x.shape)}};
        const bool is_one = compact(slopes).size() == 1;
        if (const tensor rows = both.rows(1); rows.shape[0] == 1)
            return both.result(
                at.g.add({.kind = is_one ? "scalar_prelu" : "prelu",
                          .inputs = {both.value(0)},
                          .tensors = {{"weight", sliced(picked(rows, 0, 0), 0, 0,
                                                        is_one ? 1 : rows.size())}}}),
                x.type);
    }
    return at.add(at.apply("relu", x),
                  at.multiply(at.bounded("math.at_most", x, scalar(0)), at.x(1)));
}

inline results import_softsign(const call& at) {
    return at.divide(at.x(), at.plus(at.apply("math.abs", at.x()), 1));
}

inline results import_thresholded_relu(const call& at) {
    return at.where(at.compare("math.greater", at.x(), scalar(at.real("alpha", 1))), at.x(),
                    scalar(0));
}

inline results import_dropout(const call& at) {
    if (at.has(2) && at.number(2) != 0 && (!at.has(1) || at.number(1) != 0))
        fail("it is in training mode; export the model after eval()");
    return tensors{at.x(), filled(at.x().shape, 1, element_type::boolean)};
}

/// PyTorch stores equal parameters once and names the others by Identity. They are not tied.
inline results import_identity(const call& at) {
    tensor x = at.x();
    if (x.is_constant() && x.data->from_file) {
        work_limit::spend(x.data->size());
        x.data = std::make_shared<const numbers>(*x.data);
    }
    return x;
}

} // namespace nnet::detail::importing
