// Converts a file's graph to layers, for one layout of its inputs and one batch and length.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/frames.hpp"
#include "nnet/io/onnx/import/layouts.hpp"
#include "nnet/io/onnx/import/lowering.hpp"
#include "nnet/io/onnx/import/rules/activations.hpp"
#include "nnet/io/onnx/import/rules/attention.hpp"
#include "nnet/io/onnx/import/rules/movement.hpp"
#include "nnet/io/onnx/import/rules/norms.hpp"
#include "nnet/io/onnx/import/rules/unrolled_cells.hpp"
#include "nnet/io/onnx/import/rules/weighted_layers.hpp"
#include "nnet/io/onnx/import/tracer.hpp"

namespace nnet::detail::importing {

inline void apply_rules(layer_graph& g) {
    const auto tidy_movement = [&] {
        rewrite(g, {merge_reshapes, merge_gathers, gather_from_branch, merge_concats,
                    rejoin_columns, rejoin_pixels, merge_pads});
    };
    tidy_movement();
    rewrite(g, {find_activation});
    rewrite(g, {simplify_power, merge_factors, find_mean});
    rewrite(g, {find_norm});
    rewrite(g, {weigh_norm, find_bias, pad_in_convolution, crop_in_convolution});
    while (roll_up_cells(g)) tidy_movement();
    rewrite(g, {fuse_attention});
    rewrite(g, {wrap_attention, find_positions, find_flatten});
}

class conversion {
public:
    layer_graph layers;
    onnx::ports ports; ///< The shapes of its outputs are numbers.
    importing::horizon horizon;
    std::vector<std::string> refusals; ///< Empty if it has worked.
    std::size_t missed = 0;            ///< As the tracer's.

    /// `values` has the inputs that are constants.
    conversion(const file_model& file, named_tensors values, const layout& plan, std::size_t batch,
               std::size_t length, bool fuses_masks)
        : ports{plan.ports} {
        layers.batch = batch;
        layers.over_time = ports.over_time;
        layers.fuses_masks = fuses_masks;
        tracer pass{layers, file.opset, length};
        try {
            for (std::size_t input = 0; input < ports.inputs.size(); ++input)
                values.emplace(ports.inputs[input].name, add_input(plan, input, length));
            const tensors outputs = pass.trace(file.graph, std::move(values));
            refusals = std::move(pass.refusals);
            missed = pass.missed;
            horizon = std::move(pass.horizon);
            if (missed > 0) return;
            if (layers.has_plain_attention && !plan.masks.empty())
                fail("a mask does more than hide keys");
            for (const tensor& output : outputs)
                add_output(file.graph.outputs[ports.outputs.size()], output);
            if (layers.outputs.empty()) layers.outputs.push_back(one_row());
            ports.masks = layers.masks;
            apply_rules(layers);
            if (ports.over_time) {
                find_states(layers, ports);
                run_over_time(layers, length);
            }
            rewrite(layers, {lower_constants});
            join_inputs(layers, ports);
            rewrite(layers, {merge_reshapes, lower_gather, lower_sum});
            check_layer_count(layers.size());
        } catch (const error& fault) {
            refusals = {fault.what()};
        }
    }

    /// The values that the network only moves.
    [[nodiscard]] std::size_t waste() const {
        std::size_t all = 0;
        for (std::size_t id = 0; id < layers.size(); ++id) {
            if (layers[id].is({"as_strided", "take", "unflatten"})) all += layers[id].size();
            if (layers[id].kind == "reshape") ++all;
        }
        return all;
    }

private:
    static extents inverse(const extents& order) {
        extents places(order.size());
        for (std::size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
        return places;
    }

    tensor add_input(const layout& plan, std::size_t number, std::size_t length) {
        const onnx::port& input = ports.inputs[number];
        extents shape;
        for (const std::size_t axis : input.order) {
            const onnx::dimension& extent = input.shape[axis];
            const std::size_t symbol = extent == ports.batch ? layers.batch : length;
            shape.push_back(is_symbolic(extent) ? symbol : extent.size);
        }
        tensor x = constant_of(extents(shape.size()), input.type, {});
        x.shape = shape;
        if (size_of(shape) > 0) {
            const auto [first, count] = plan.axes[number];
            const image_size image =
                count == 0 ? image_size{}
                           : image_size{count == 2 ? shape[first] : 1, shape[first + count - 1]};
            const bool is_binary =
                input.type == element_type::boolean || plan.masks.contains(input.name);
            layers.origin = text("input \"", printable(input.name), '"');
            const std::size_t id =
                layers.add({"input",
                            {},
                            {size_of(part_of(shape, first + count, shape.size())), image},
                            {number, 0, is_binary ? 1U : 0U}});
            x = layers.flow(id, shape, index_map::counting(size_of(shape)), input.type);
            if (is_binary) x = gate_on(x, input.type);
        }
        return transposed(x, inverse(input.order));
    }

    /// Any node that has one row for each example.
    std::size_t one_row() {
        if (layers.size() == 0 || layers[0].kind != "input")
            fail("input \"", printable(ports.inputs[0].name), "\": it has no elements");
        const std::size_t width = layers[0].shape.width;
        return layers[0].pixels() == 1 ? 0
                                       : layers.add({"crop", {0}, {width, {1, 1}}, {0, 0, 1, 1}});
    }

    /// A constant that has no axis of the batch is given whole for each example.
    std::size_t constant_head(const tensor& x) {
        const bool has_batch = x.rank() > 1 && x.shape[0] == layers.batch && has_equal_entries(x);
        const tensor own = has_batch ? picked(x, 0, 0) : x;
        return constant_layers(layers, one_row(), reshaped(own, {1, own.size()}));
    }

    /// The head has the output's axes in the order in which they lie already.
    void add_output(const std::string& name, const tensor& given) {
        layers.origin = text("output \"", printable(name), '"');
        onnx::port made{name, given.type, {}, all_axes(given.rank())};
        if (given.type == element_type::unknown)
            fail(layers.origin, ": nnet does not read its type");
        for (const std::size_t extent : given.shape) made.shape.push_back({extent});
        if (given.size() > 0) {
            made.head = layers.outputs.size();
            layers.outputs.push_back(blaming(layers.origin, [&] {
                const tensor x = ungated(layers, given);
                if (x.is_constant()) return constant_head(x);
                const loops axes = loops_of(x.shape);
                std::ranges::sort(made.order, std::greater{}, [&](std::size_t axis) {
                    const std::size_t next = x.map[axes[axis].extent > 1 ? axes[axis].stride : 0];
                    return std::pair{std::max(next, x.map[0]) - std::min(next, x.map[0]),
                                     x.rank() - axis};
                });
                return arranged(layers, transposed(x, made.order));
            }));
        }
        ports.outputs.push_back(made);
    }
};

} // namespace nnet::detail::importing
