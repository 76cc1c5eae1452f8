// Imports reductions, softmax and the norms. Norms are taken apart here, so that one rule finds
// them however they were exported.
#pragma once

#include <cstddef>
#include <limits>
#include <string>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/ops/shapes.hpp"
#include "nnet/io/onnx/import/products.hpp"
#include "nnet/io/onnx/import/reduction.hpp"

namespace nnet::detail::importing {

inline tensor without_axes(const tensor& x, const extents& axes) {
    extents shape;
    for (std::size_t axis = 0; axis < x.rank(); ++axis)
        if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape[axis]);
    return reshaped(x, shape);
}

inline tensor product_over(const call& at, tensor x, const extents& axes) {
    for (const std::size_t axis : axes) {
        const extents shape = replaced(x.shape, axis, 1);
        tensor so_far = filled(shape, 1, x.type);
        for (std::size_t place = 0; place < x.shape[axis]; ++place) {
            work_limit::spend(1024);
            so_far = at.multiply(so_far, sliced(x, axis, place, 1));
        }
        x = so_far;
    }
    return x;
}

inline tensor log_sum_exp(const call& at, const tensor& x, const extents& axes) {
    if (x.size() == 0) return at.apply("math.log", reduced(at.g, reduction::sum, x, axes));
    const tensor most = reduced(at.g, reduction::max, x, axes);
    return at.add(most,
                  at.apply("math.log", reduced(at.g, reduction::sum,
                                               at.apply("math.exp", at.subtract(x, most)), axes)));
}

/// `how` is what follows "Reduce" in an operator's name.
inline tensor reduced_by(const call& at, const std::string& how, const tensor& x,
                         const extents& axes) {
    const auto sum = [&](const tensor& y) { return reduced(at.g, reduction::sum, y, axes); };
    if (how == "Sum") return sum(x);
    if (how == "Prod") return product_over(at, x, axes);
    if (how == "L1") return sum(at.apply("math.abs", x));
    if (how == "SumSquare") return sum(at.apply("math.square", x));
    if (!is_real(x.type) && (x.size() == 0 || (how != "Max" && how != "Min")))
        fail("expected real numbers");
    if (how == "Max") return reduced(at.g, reduction::max, x, axes);
    if (how == "Min") return at.times(reduced(at.g, reduction::max, at.times(x, -1), axes), -1);
    if (how == "Mean") return reduced(at.g, reduction::mean, x, axes);
    if (how == "L2") return at.apply("math.sqrt", sum(at.apply("math.square", x)));
    return how == "LogSum" ? at.apply("math.log", sum(x)) : log_sum_exp(at, x, axes);
}

inline results import_reduce(const call& at) {
    extents axes = axes_in(at.list("axes", 1), at.x().rank());
    if (axes.empty() && !at.flag("noop_with_empty_axes")) axes = all_axes(at.x().rank());
    const tensor kept =
        reduced_by(at, at.operation().substr(std::string_view{"Reduce"}.size()), at.x(), axes);
    return at.flag("keepdims", true) ? kept : without_axes(kept, axes);
}

inline results import_global_pool(const call& at) {
    return reduced_by(at, at.operation() == "GlobalMaxPool" ? "Max" : "Mean", at.x(),
                      all_axes(at.x().rank(), 2));
}

/// The place of the first largest element. The axis stays.
inline tensor first_largest(layer_graph& g, const tensor& x, std::size_t axis) {
    const std::size_t count = x.shape[axis];
    if (x.size() == 0) fail("its input is empty");
    if (!x.is_constant())
        return typed(
            along_axis(g, ungated(g, x), axis, {.kind = "argmax", .shape = {1}, .sizes = {count}}),
            element_type::int64);
    const tensor rows = axis_moved(x, axis, x.rank() - 1);
    work_limit::spend(x.size());
    return tabulated(replaced(x.shape, axis, 1), element_type::int64, [&](std::size_t row) {
        return *std::ranges::max_element(std::views::iota(std::size_t{0}, count), {},
                                         [&](std::size_t k) { return rows[row * count + k]; });
    });
}

inline results import_arg_extreme(const call& at) {
    const std::size_t axis = at.axis(0);
    const std::size_t count = at.x().shape[axis];
    const bool takes_last = at.flag("select_last_index");
    tensor x = at.operation() == "ArgMin" ? at.times(at.x(), -1) : at.x();
    if (takes_last)
        x = gathered(x, axis,
                     index_map::tabulated(count, [&](std::size_t i) { return count - 1 - i; }));
    x = first_largest(at.g, x, axis);
    if (takes_last) x = at.plus(at.times(x, -1), static_cast<double>(count - 1));
    return at.flag("keepdims", true) ? x : without_axes(x, {axis});
}

/// It takes the largest element out again and again, so the results are always sorted.
inline results import_top_k(const call& at) {
    constexpr std::size_t most = 1024;
    const std::size_t axis = at.axis(-1);
    const std::size_t last = at.x().rank() - 1;
    const tensor x = axis_moved(at.flow(), axis, last);
    const std::size_t count = checked_extent(whole(at.number(1)));
    if (count == 0 || count > std::min(x.shape[last], most))
        fail("expected 1 to ", std::min(x.shape[last], most), " elements, found ", count);
    // What is taken becomes minus infinity, below every key.
    tensor keys =
        at.apply("math.at_least",
                 at.times(typed(x, element_type::float32), at.flag("largest", true) ? 1 : -1),
                 value_setting(std::numeric_limits<float>::lowest()));
    tensors values;
    tensors places;
    while (places.size() < count) {
        places.push_back(first_largest(at.g, keys, last));
        const tensor hot = at.compare(
            "math.equal", places.back(),
            tabulated({x.shape[last]}, element_type::int64, [](std::size_t i) { return i; }));
        values.push_back(reduced(at.g, reduction::sum, at.where(hot, x, scalar(0)), {last}));
        keys = at.where(hot, filled({}, -infinite<double>()), keys);
    }
    return tensors{axis_moved(concatenated(at.g, values, last), last, axis),
                   axis_moved(concatenated(at.g, places, last), last, axis)};
}

inline tensor softmax_along(const call& at, const tensor& x, std::size_t axis,
                            bool as_logarithm = false) {
    if (!x.is_constant())
        return along_axis(at.g, ungated(at.g, x), axis, {as_logarithm ? "log_softmax" : "softmax"});
    const tensor centred = at.subtract(x, reduced(at.g, reduction::max, x, {axis}));
    const tensor logarithms = at.subtract(centred, log_sum_exp(at, centred, {axis}));
    return as_logarithm ? logarithms : at.apply("math.exp", logarithms);
}

inline results import_softmax(const call& at) {
    const bool as_logarithm = at.operation() == "LogSoftmax";
    if (at.opset >= 13) return softmax_along(at, at.x(), at.axis(-1), as_logarithm);
    return reshaped(softmax_along(at, as_matrix(at.x(), at.axis(1)), 1, as_logarithm),
                    at.x().shape);
}

inline results import_cumulative_sum(const call& at) {
    const std::size_t axis = place_in(whole(at.number(1)), at.x().rank());
    const std::size_t last = at.x().rank() - 1;
    const std::size_t count = at.x().shape[axis];
    const bool backwards = at.flag("reverse");
    const bool exclusive = at.flag("exclusive");
    const tensor terms = tabulated({count, count}, element_type::float32, [&](std::size_t i) {
        return i / count == i % count ? !exclusive : (i / count > i % count) == backwards;
    });
    return axis_moved(matrix_product(at.g, axis_moved(at.x(), axis, last), terms), last, axis);
}

/// 1 / sqrt(mean square + epsilon).
inline tensor inverse_size(const call& at, const tensor& x, const extents& axes) {
    const tensor mean_square = reduced(at.g, reduction::mean, at.apply("math.square", x), axes);
    return at.apply("math.reciprocal",
                    at.apply("math.sqrt", at.plus(mean_square, at.real("epsilon", 1e-5))));
}

/// The result, the mean and the inverse deviation.
inline tensors standardised(const call& at, const tensor& x, const extents& axes) {
    const tensor mean = reduced(at.g, reduction::mean, x, axes);
    const tensor centred = at.subtract(x, mean);
    const tensor factor = inverse_size(at, centred, axes);
    return {at.multiply(centred, factor), mean, factor};
}

inline results import_layer_norm(const call& at) {
    tensors all = standardised(at, at.x(), all_axes(at.x().rank(), at.axis(-1)));
    all[0] = at.multiply(all[0], at.x(1));
    if (at.has(2)) all[0] = at.add(all[0], at.x(2));
    return all;
}

inline results import_rms_norm(const call& at) {
    return at.multiply(
        at.multiply(at.x(), inverse_size(at, at.x(), all_axes(at.x().rank(), at.axis(-1)))),
        at.x(1));
}

/// A vector, shaped to broadcast along axis 1 of `x`.
inline tensor by_channel(const tensor& vector, const tensor& x) {
    if (x.rank() < 2) fail("expected an axis of channels");
    return reshaped(vector, extents{vector.size()} + extents(x.rank() - 2, 1));
}

inline results import_group_norm(const call& at) {
    const tensor& x = at.x();
    if (x.rank() < 2 || x.size() == 0) fail("expected an axis of channels");
    const std::size_t groups = at.count("num_groups", static_cast<double>(x.shape[1]));
    tensor y =
        standardised(at, reshaped(x, {x.shape[0], groups, x.size() / x.shape[0] / groups}), {2})[0];
    if (at.x(1).size() != groups) y = reshaped(y, x.shape); // opset 18 has a gain for each group
    return reshaped(at.add(at.multiply(y, by_channel(at.x(1), y)), by_channel(at.x(2), y)),
                    x.shape);
}

inline results import_batch_norm(const call& at) {
    const tensor x = at.flow();
    if (x.rank() < 2) fail("expected an axis of channels");
    if (at.flag("training_mode")) { // as networks that standardise their weights have it
        if (!x.is_constant()) fail("it is in training mode; export the model after eval()");
        const tensor y = standardised(at, x, without(all_axes(x.rank()), 1))[0];
        return at.add(at.multiply(y, by_channel(at.x(1), x)), by_channel(at.x(2), x));
    }
    const setting_values settings{{"epsilon", static_cast<float>(at.real("epsilon", 1e-5))},
                                  {"momentum", static_cast<float>(1 - at.real("momentum", 0.9))}};
    if (x.is_constant() || !(at.real("epsilon", 1e-5) > 0)) {
        const auto vector = [&](std::size_t input) { return by_channel(at.x(input), x); };
        const tensor deviation =
            at.apply("math.sqrt", at.plus(vector(4), at.real("epsilon", 1e-5)));
        return at.add(at.multiply(at.subtract(x, vector(3)), at.divide(vector(1), deviation)),
                      vector(2));
    }
    named_tensors all;
    for (const char* name : {"weight", "bias", "running_mean", "running_var"})
        all.emplace(name, at.constant(all.size() + 1, {x.shape[1]}));
    return along_axis(at.g, x, 1, {.kind = "batch_norm", .settings = settings, .tensors = all});
}

/// A vector of zeros stays one.
inline results import_lp_norm(const call& at) {
    const tensor length =
        reduced_by(at, at.integer("p", 2) == 1 ? "L1" : "L2", at.x(), {at.axis(-1)});
    return at.divide(at.x(), at.bounded("math.at_least", length, scalar(1e-30)));
}

} // namespace nnet::detail::importing
