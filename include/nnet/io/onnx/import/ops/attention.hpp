// Turns queries, keys, values and what lies between their products into an `attend` node.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "nnet/io/onnx/import/concatenation.hpp"
#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/ops/reductions.hpp"
#include "nnet/io/onnx/import/products.hpp"

namespace nnet::detail::importing {

/// With this added to its score, a key has no weight that a float could hold.
inline bool hides(double bias) { return bias <= -1e4; }

struct attention_band {
    bool causal = false;
    std::size_t window = 0;
};

/// If a bias of examples x heads x queries x keys only hides the keys outside a band.
inline std::optional<attention_band> band_in(const tensor& bias) {
    const std::size_t frames = bias.shape[3];
    const tensor distinct = compact(bias);
    const tensor all = broadcast(distinct, part_of(distinct.shape, 0, 2) + extents{frames, frames});
    std::size_t seen = 0;
    while (seen < frames && all[seen * frames] == 0) ++seen;
    const attention_band band{hides(all[1]), seen == frames ? 0 : seen};
    if (distinct.size() == 1) return distinct[0] == 0 ? std::optional{band} : std::nullopt;
    work_limit::spend(all.size() / 4);
    bool holds = seen > 0;
    std::size_t query = 0;
    std::size_t key = 0;
    all.map.for_each([&](std::size_t index) {
        const bool sees =
            (key <= query || !band.causal) && std::max(query, key) - std::min(query, key) < seen;
        holds = holds && (sees ? (*all.data)[index] == 0 : hides((*all.data)[index]));
        if (++key < frames) return;
        key = 0;
        query = (query + 1) % frames;
    });
    return holds ? std::optional{band} : std::nullopt;
}

/// If a node only compares the values of an input, so that a runner can tell which keys it hides.
inline std::optional<key_mask> mask_from(const layer_graph& g, std::size_t id,
                                         attention_band band) {
    key_mask made{.causal = band.causal, .window = band.window};
    for (; g[id].kind != "input"; id = g[id].inputs[0]) {
        if (g[id].kind == "reshape") continue;
        if (!g[id].is({"math.less", "math.equal", "math.greater"})) return std::nullopt;
        made.comparisons.insert(made.comparisons.begin(),
                                {g[id].kind == "math.less", g[id].kind == "math.greater",
                                 static_cast<float>(g[id].setting())});
    }
    made.input = g[id].sizes[0];
    return made;
}

/// The node that is 0 at the keys that a gate of examples x heads x queries x keys hides.
inline std::optional<std::size_t> mask_node(layer_graph& g, const tensor& biases,
                                            bool hides_at_zero, attention_band band,
                                            image_size frames) {
    tensor bits = biases;
    bits.cases = nullptr;
    tensor mask = sliced(sliced(bits, 1, 0, 1), 2, 0, 1);
    if (!g.fuses_masks || broadcast(mask, bits.shape).map != bits.map) return std::nullopt;
    if (!hides_at_zero) mask = pointwise_layer(g, mask, "math.equal", value_setting(0));
    const std::size_t id = arranged(g, mask, {1, frames});
    // Among scores of minus infinity no key has a weight, as in nnet's attention.
    if (all_of(biases.cases->at(hides_at_zero ? 0 : 1),
               [](double bias) { return !is_finite(bias); }))
        return id;
    const std::optional<key_mask> checked = mask_from(g, id, band);
    if (!checked) return std::nullopt;
    if (std::ranges::count(g.masks, *checked) == 0) g.masks.push_back(*checked);
    return id;
}

/// `q`, `k` and `v` have frames x width last. `bias` is added to the scaled scores, and is a
/// constant or a gate. Nothing unless nnet's attention computes that.
inline std::optional<tensor> attended(layer_graph& g, const tensor& q, const tensor& k,
                                      const tensor& v, double scale, const tensor& bias) {
    if (!q.is_flow() || !k.is_flow() || !v.is_flow() || bias.is_flow() ||
        std::min({q.rank(), k.rank(), v.rank()}) < 2)
        return std::nullopt;
    const extents each = part_of(q.shape, q.rank() - 2, q.rank());
    const std::size_t frames = each[0];
    const std::size_t count = q.size() / size_of(each);
    const auto suits = [&](const tensor& x) {
        return x.size() == q.size() && part_of(x.shape, x.rank() - 2, x.rank()) == each;
    };
    if (!suits(k) || !suits(v) || frames == 1 || count % g.batch != 0 ||
        bias.size() != count * frames * frames)
        return std::nullopt;
    const std::size_t heads = count / g.batch;
    const index_map order = order_of_entries(q, count);
    const auto by_head = [&](const tensor& x, std::size_t width) {
        return reshaped(gathered(reshaped(x, {count, frames, width}), 0, order),
                        {g.batch, heads, frames, width});
    };
    const tensor biases = by_head(bias, frames);
    const bool hides_at_zero = biases.is_gate() && all_of((*biases.cases)[0], hides);
    if (biases.is_gate() && !hides_at_zero && !all_of((*biases.cases)[1], hides))
        return std::nullopt;
    const auto band = band_in(biases.is_gate() ? biases.cases->at(hides_at_zero ? 1 : 0) : biases);
    // Windows of an image would pass for heads.
    const auto [first, last] = picked(picked(by_head(q, each[1]), 2, 0), 0, 0).map.bounds();
    if (const std::size_t width = g[q.value].shape.width;
        !band || (g[q.value].pixels() > 1 && first / width != last / width))
        return std::nullopt;

    const value_shape shape{heads * each[1], g[q.value].pixels() == frames ? g[q.value].shape.image
                                                                           : image_size{1, frames}};
    node made{"attend",
              {},
              shape,
              {heads, band->causal ? 1U : 0U, band->window},
              {{"scale", static_cast<float>(scale)}}};
    for (const tensor& x : {q, k, v})
        made.inputs.push_back(arranged(g, axis_moved(by_head(x, each[1]), 1, 2), shape));
    if (biases.is_gate()) {
        const auto mask = mask_node(g, biases, hides_at_zero, *band, shape.image);
        if (!mask) return std::nullopt;
        made.inputs.push_back(*mask);
    }
    const tensor mixed = g.flow(g.add(made), {g.batch, frames, heads, each[1]},
                                index_map::counting(q.size()), q.type);
    return reshaped(
        gathered(reshaped(axis_moved(mixed, 2, 1), extents{count} + each), 0, order.order()),
        q.shape);
}

/// Batch x heads x frames x width, with each head `copies` times.
inline tensor in_heads(const call& at, std::size_t input, const std::string& count,
                       std::size_t copies) {
    tensor x = at.flow(input);
    if (x.rank() == 3)
        x = axis_moved(
            reshaped(x, {x.shape[0], x.shape[1], at.count(count), x.shape[2] / at.count(count)}), 2,
            1);
    if (x.rank() != 4 || x.size() == 0) fail("expected 3 or 4 axes");
    return gathered(x, 1, index_map{{{x.shape[1], 1}, {copies, 0}}});
}

inline results import_attention(const call& at) {
    const tensor q = in_heads(at, 0, "q_num_heads", 1);
    const std::size_t copies = q.shape[1] / in_heads(at, 1, "kv_num_heads", 1).shape[1];
    const tensor k = in_heads(at, 1, "kv_num_heads", copies);
    const tensor v = in_heads(at, 2, "kv_num_heads", copies);
    const std::size_t keys = k.shape[2];
    const double scale = at.real("scale", 1 / std::sqrt(static_cast<double>(q.shape[3])));
    const tensor hidden = filled({}, -infinite<double>());
    tensor bias = filled({}, 0);
    if (at.has(3))
        bias = at.x(3).type == element_type::boolean ? at.where(at.x(3), bias, hidden) : at.x(3);
    if (at.flag("is_causal"))
        bias = at.where(tabulated({q.shape[2], keys}, element_type::boolean,
                                  [&](std::size_t i) { return i % keys <= i / keys; }),
                        bias, hidden);
    bias = broadcast(bias, replaced(q.shape, 3, keys));
    std::optional<tensor> mixed = attended(at.g, q, k, v, scale, bias);
    if (!mixed) {
        at.g.has_plain_attention = true;
        // A query that sees no key gives zeros.
        const tensor is_blind =
            at.compare("math.equal", reduced(at.g, reduction::max, bias, {3}), hidden);
        const tensor scores =
            at.add(at.times(matrix_product(at.g, q, last_axes_swapped(k)), scale), bias);
        mixed = at.where(is_blind, filled({}, 0, q.type),
                         matrix_product(at.g, softmax_along(at, scores, 3), v));
    }
    if (at.x().rank() == 4) return *mixed;
    return reshaped(axis_moved(*mixed, 1, 2), {q.shape[0], q.shape[2], q.shape[1] * v.shape[3]});
}

inline results import_rotary_embedding(const call& at) {
    const tensor x = in_heads(at, 0, "num_heads", 1);
    const std::size_t given = checked_extent(at.integer("rotary_embedding_dim", 0));
    const std::size_t half = (given == 0 ? x.shape[3] : given) / 2;
    const auto table = [&](std::size_t input) {
        tensor all = at.x(input);
        if (at.has(3)) {
            if (all.rank() != 2) fail("expected a table of positions");
            const tensor& places = at.constant(3);
            all = reshaped(gathered(all, 0,
                                    index_map::tabulated(places.size(),
                                                         [&](std::size_t i) {
                                                             return place_in(whole(places[i]),
                                                                             all.shape[0],
                                                                             "a position");
                                                         })),
                           places.shape + extents{all.shape[1]});
        }
        if (all.rank() != 3) fail("expected angles for each frame");
        return reshaped(all, with(all.shape, 1, 1));
    };
    const bool interleaved = at.flag("interleaved");
    const auto side = [&](std::size_t which) {
        return interleaved ? sliced(x, 3, which, half, 2) : sliced(x, 3, which * half, half);
    };
    const tensor first =
        at.subtract(at.multiply(side(0), table(1)), at.multiply(side(1), table(2)));
    const tensor second = at.add(at.multiply(side(1), table(1)), at.multiply(side(0), table(2)));
    const tensor turned = reshaped(stacked(at.g, {first, second}, interleaved ? 4 : 3),
                                   replaced(x.shape, 3, 2 * half));
    const tensor all =
        concatenated(at.g, {turned, sliced(x, 3, 2 * half, x.shape[3] - 2 * half)}, 3);
    return at.x().rank() == 4 ? all : reshaped(axis_moved(all, 1, 2), at.x().shape);
}

} // namespace nnet::detail::importing
