// Products of matrices, and lookups in tables.
#pragma once

#include <cstddef>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"
#include "nnet/io/onnx/import/reduction.hpp"

namespace nnet::detail::importing {

/// Groups x rows x depth, times groups x depth x columns.
inline tensor product_of_constants(const tensor& a, const tensor& b) {
    const std::size_t rows = a.shape[1];
    const std::size_t depth = a.shape[2];
    const std::size_t columns = b.shape[2];
    work_limit::spend(a.size() * columns / 16);
    const std::vector<double> left = values_of<double>(a);
    const std::vector<double> right = values_of<double>(last_axes_swapped(b));
    return tabulated({a.shape[0], rows, columns}, a.type, [&](std::size_t i) {
        const std::size_t row = i / columns * depth;
        const std::size_t column = (i / columns / rows * columns + i % columns) * depth;
        double sum = 0;
        for (std::size_t k = 0; k < depth; ++k) sum += left[row + k] * right[column + k];
        return sum;
    });
}

/// The same, with a flow among them. Each group becomes a pixel.
inline tensor product_by_groups(layer_graph& g, const tensor& a, const tensor& b) {
    const std::size_t groups = a.shape[0];
    if (groups % g.batch != 0) refuse_mixing();
    const index_map order = order_of_entries(a.is_flow() ? a : b, groups);
    const auto side = [&](const tensor& x) {
        const std::size_t each = x.size() / groups;
        return arranged(g, in_order(x, order.rows_of(each)), line_of(groups / g.batch, each));
    };
    const std::size_t both = joined(g, "concat", {side(a), side(b)});
    const std::size_t each = size_of(extents{a.shape[1], b.shape[2]});
    const std::size_t made = g.add({"batched_product",
                                    {both},
                                    {each, g[both].shape.image},
                                    {1, a.shape[1], a.shape[2], b.shape[2]}});
    return g.flow(made, {groups, a.shape[1], b.shape[2]}, order.order().rows_of(each), a.type);
}

/// x W', along the last axis of a flow.
inline tensor linear_layer(layer_graph& g, const tensor& x, const tensor& weight) {
    return along_rows(
        g, x, {.kind = "linear", .shape = {weight.shape[0]}, .tensors = {{"weight", weight}}});
}

/// As NumPy's `matmul`.
inline tensor matrix_product(layer_graph& g, const tensor& left, const tensor& right) {
    if (left.rank() == 0 || right.rank() == 0) fail("a factor is a scalar");
    tensor a = ungated(g, left.rank() == 1 ? reshaped(left, {1, left.size()}) : left);
    tensor b = ungated(g, right.rank() == 1 ? reshaped(right, {right.size(), 1}) : right);
    const extents first = part_of(a.shape, a.rank() - 2, a.rank());
    const extents second = part_of(b.shape, b.rank() - 2, b.rank());
    if (first[1] != second[0])
        fail("cannot multiply ", shape_text(left.shape), " by ", shape_text(right.shape));
    const extents lead =
        common_shape(part_of(a.shape, 0, a.rank() - 2), part_of(b.shape, 0, b.rank() - 2));
    extents shape = lead;
    if (left.rank() > 1) shape.push_back(first[0]);
    if (right.rank() > 1) shape.push_back(second[1]);
    if (a.size() == 0 || b.size() == 0) return filled(shape, 0, a.type);

    const std::size_t groups = size_of(lead);
    const auto in_groups = [&](const tensor& x, const extents& each) {
        return reshaped(broadcast(x, lead + each), extents{groups} + each);
    };
    a = in_groups(a, first);
    b = in_groups(b, second);
    if (a.is_constant() && b.is_constant()) return reshaped(product_of_constants(a, b), shape);
    if (b.is_constant() && has_equal_entries(b))
        return reshaped(linear_layer(g, a, last_axes_swapped(picked(b, 0, 0))), shape);
    if (a.is_constant() && has_equal_entries(a))
        return reshaped(last_axes_swapped(linear_layer(g, last_axes_swapped(b), picked(a, 0, 0))),
                        shape);
    return reshaped(product_by_groups(g, a, b), shape);
}

/// With a new last axis of `count` entries, of which the one at each place is true. A negative
/// place counts from the end.
inline tensor one_hot(layer_graph& g, const tensor& places, std::size_t count) {
    const arithmetic on{g};
    const tensor column = reshaped(places, places.shape + extents{1});
    const tensor wrapped = on.where(on.compare("math.less", column, scalar(0)),
                                    on.plus(column, static_cast<double>(count)), column);
    return on.compare("math.equal", wrapped,
                      tabulated({count}, element_type::int64, [](std::size_t i) { return i; }));
}

/// NaN where no entry of `hot` is true, so that an index out of range cannot pass for a row of
/// zeros.
inline tensor unless_out_of_range(layer_graph& g, const tensor& rows, const tensor& hot) {
    const arithmetic on{g};
    const tensor found =
        reduced(g, reduction::sum, typed(hot, element_type::float32), {hot.rank() - 1});
    return on.multiply(rows, on.apply("math.reciprocal", found));
}

/// Looks through Where(x < bound, an index beyond the table, x), with which a file makes a runtime
/// refuse negative indices.
inline std::size_t unguarded(const layer_graph& g, std::size_t value, std::size_t rows) {
    if (g[value].kind != "choose") return value;
    const node_list& parts = g.input_of(value).inputs;
    const node& test = g[parts[0]];
    const bool guards = test.kind == "math.less" && test.setting() <= 0 &&
                        test.inputs[0] == parts[2] && g[parts[1]].kind == "constant" &&
                        all_of(g[parts[1]].tensors.at("value"),
                               [rows](double x) { return x >= static_cast<double>(rows); });
    return guards ? parts[2] : value;
}

/// The rows of a table at the places that a flow gives. An embedding reads only the
/// network's input, so places that are computed go through a product with one-hot rows.
inline tensor looked_up(layer_graph& g, const tensor& table, tensor places) {
    const std::size_t rows = table.shape[0];
    const std::size_t width = table.shape[1];
    places = ungated(g, places);
    places.value = unguarded(g, places.value, rows);
    places = tightened(g, places);
    const node& tokens = g[places.value];
    if (node fed = tokens.kind == "gather" ? g.input_of(places.value) : tokens;
        table.is_constant() && fed.kind == "input" && (g.over_time || fed.pixels() == 1)) {
        if (tokens.kind == "gather") fed.columns = tokens.columns;
        fed.shape = tokens.shape;
        fed.sizes[1] = rows;
        const value_shape shape{size_of(extents{tokens.shape.width, width}), tokens.shape.image};
        const std::size_t made =
            g.add({"embedding", {g.add(fed)}, shape, {rows, width}, {}, {{"weight", table}}});
        return g.flow(made, places.shape + extents{width}, places.map.rows_of(width), table.type);
    }
    const tensor hot = one_hot(g, places, rows);
    return typed(unless_out_of_range(g, matrix_product(g, hot, table), hot), table.type);
}

} // namespace nnet::detail::importing
