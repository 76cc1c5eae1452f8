// Imports the functions that no layer computes, as formulas of those that one does.
#pragma once

#include <numbers>

#include "nnet/io/onnx/import/ops/call.hpp"

namespace nnet::detail::importing {

/// The sine is tanh(x) cosh(x), which does not cancel near 0.
inline results import_hyperbolic(const call& at) {
    const tensor rising = at.apply("math.exp", at.x());
    const tensor cosine = at.times(at.add(rising, at.apply("math.reciprocal", rising)), 0.5);
    return at.operation() == "Cosh" ? cosine : at.multiply(cosine, at.apply("tanh", at.x()));
}

/// The inverses of the hyperbolic functions.
inline results import_area(const call& at) {
    const tensor& x = at.x();
    if (at.operation() == "Atanh")
        return at.times(at.apply("math.log", at.divide(at.plus(x, 1), at.negate(x))), 0.5);
    const bool is_odd = at.operation() == "Asinh";
    const tensor root = at.apply("math.sqrt", at.plus(at.apply("math.square", x), is_odd ? 1 : -1));
    const tensor area = at.apply("math.log", at.add(is_odd ? at.apply("math.abs", x) : x, root));
    return is_odd ? at.multiply(area, at.apply("math.sign", x)) : area;
}

inline results import_ceil(const call& at) {
    return at.times(at.apply("math.floor", at.times(at.x(), -1)), -1);
}

/// A tie goes to the even number.
inline results import_round(const call& at) {
    const tensor below = at.apply("math.floor", at.x());
    const tensor is_odd =
        at.subtract(below, at.times(at.apply("math.floor", at.times(below, 0.5)), 2));
    const tensor rest = at.subtract(at.x(), below);
    const auto test = [&](const char* kind) {
        return typed(at.compare(kind, rest, scalar(0.5)), below.type);
    };
    return at.add(below, at.add(test("math.greater"), at.multiply(test("math.equal"), is_odd)));
}

/// Half the angle has a tangent of at most 0.42, where the series is good to a float's last digit.
inline tensor arc_tangent(const call& at, const tensor& x) {
    const tensor size = at.apply("math.abs", x);
    const tensor is_steep = at.compare("math.greater", size, scalar(1));
    const tensor slope = at.where(is_steep, at.apply("math.reciprocal", size), size);
    const tensor half = at.divide(
        slope, at.plus(at.apply("math.sqrt", at.plus(at.apply("math.square", slope), 1)), 1));
    const tensor square = at.times(at.apply("math.square", half), -1);
    tensor series = filled({}, 2.0 / 15, x.type);
    for (int power = 13; power > 0; power -= 2)
        series = at.plus(at.multiply(series, square), 2.0 / power);
    const tensor angle = at.multiply(half, series);
    return at.multiply(
        at.where(is_steep, at.plus(at.times(angle, -1), std::numbers::pi / 2), angle),
        at.apply("math.sign", x));
}

/// The inverses of the circular functions.
inline results import_arc(const call& at) {
    const tensor& x = at.x();
    if (at.operation() == "Atan") return arc_tangent(at, x);
    const tensor cosine = at.apply("math.sqrt", at.multiply(at.plus(x, 1), at.negate(x)));
    const tensor angle = at.times(arc_tangent(at, at.divide(x, at.plus(cosine, 1))), 2);
    return at.operation() == "Asin" ? angle : at.plus(at.times(angle, -1), std::numbers::pi / 2);
}

} // namespace nnet::detail::importing
