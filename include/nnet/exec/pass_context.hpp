// One batch, or one tile of it, on its way through a schedule: all that the kernel of an op sees.
#pragma once

#include <cstddef>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/exec/gradient_consumer.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/exec/streams.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/layer_objects.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/timeline.hpp"

namespace nnet::detail {

/// A model without its network's type.
template <class Backend>
struct model_view {
    const tensor_storage<Backend>* parameters;
    const controls* set;
    layer_objects layers;

    /// Fixes the dropout masks of a step, on a tape and in a trainer alike.
    [[nodiscard]] random_key noise_key(std::size_t draw, std::size_t step) const {
        return key_for(set->origin, random_use::noise, draw)[step];
    }
};

template <class Model>
model_view<typename Model::backend_type> view_of(const Model& model) {
    return {&inside(model.parameters()), &inside(model), layer_objects{inside(model).layers}};
}

template <class Backend>
struct pass_context {
    using scalar = typename Backend::scalar;
    using backend_type = Backend;
    using view = matrix_view<scalar>;
    using const_view = matrix_view<const scalar>;

    static constexpr bool on_device = kernels_type<Backend>::is_device;
    static constexpr bool erases_epilogues =
        requires { typename kernels_type<Backend>::any_epilogue; };

    const tensor_storage<Backend>* parameters;
    layer_objects layers;
    pass_memory<Backend>* all;
    const_view batch;
    bool training = false;
    random_key step_key = {};
    std::size_t first_row = 0;
    product_filter<Backend>* filter = nullptr;
    const controls* set = nullptr;
    const gradient_consumer<Backend>* consumer = nullptr;
    std::size_t site = 0;
    bool pooled = false;     ///< After pooling over time, where each stream has one frame.
    Backend* host = nullptr; ///< For a model within another's pass, whose kernels it joins.

    // clang-format off
    [[nodiscard]] const graph& network() const                 { return *all->graph; }
    [[nodiscard]] schedule& plan() const                       { return all->plan; }
    [[nodiscard]] const op_graph& ops() const                  { return all->plan.ops; }
    [[nodiscard]] const op_node& node(std::size_t index) const { return ops().nodes[index]; }
    [[nodiscard]] site_memory<Backend>& memory() const         { return all->sites[site]; }
    [[nodiscard]] Backend& backend() const                     { return host != nullptr ? *host : memory().backend; }
    [[nodiscard]] auto& kernels() const                        { return kernels_of(backend()); }
    [[nodiscard]] std::size_t rows() const                     { return all->streams.rows(batch.rows(), pooled); }
    // clang-format on

    [[nodiscard]] pass_context on_site(std::size_t other) const {
        pass_context there = *this;
        there.site = other;
        return there;
    }

    [[nodiscard]] pass_context at_head(std::size_t head) const {
        pass_context there = on_site(ops().heads[head].site);
        there.pooled = ops().heads[head].per_sequence;
        return there;
    }

    [[nodiscard]] bool is_frozen(std::size_t layer) const {
        return set != nullptr && set->options[layer].frozen;
    }

    /// One of a layer's `settings`, for a kernel that does not know the layer's type.
    [[nodiscard]] double setting(std::size_t layer, std::string_view name) const {
        double found = 0;
        network().nodes[layer].visit_settings(layers, layer,
                                              [&](const setting_name& each, double& value) {
                                                  if (each.name == name) found = value;
                                                  return false;
                                              });
        return found;
    }

    // Values. Each is empty if the schedule does not store it, and has a row for each image.

    [[NNET_NOINLINE, nodiscard]] view value(std::size_t index) const {
        return index == no_index ? view{} : all->value(index, rows());
    }

    [[nodiscard]] view head_output(std::size_t head) const {
        return value(ops().heads[head].output);
    }

    [[nodiscard]] view head_gradient(std::size_t head) const {
        return value(ops().gradient(ops().heads[head].output));
    }

    [[nodiscard]] bool has(operand part) const { return plan().has(part.value); }

    /// The part of a value that an operand names, with a row for each pixel.
    template <class T>
    [[nodiscard]] matrix_view<T> columns_of(matrix_view<T> whole, operand part) const {
        if (whole.columns() == part.count || whole.columns() == 0) return whole;
        if (const value_type& type = ops().values[part.value].type; type.row == row_kind::pixel)
            whole = {whole.data(), whole.rows() * type.rows, type.width};
        return whole.slice_columns(part.first, part.count);
    }

    // The inputs and outputs of a node.

    [[NNET_NOINLINE, nodiscard]] const_view input(const op_node& of, std::size_t index) const {
        const operand part = of.inputs[index];
        if (!part) return {};
        if (!ops().in_workspace(part)) return parameters->view(ops().slot_of(part));
        return columns_of(part.value == 0 ? batch : const_view{all->value(part.value, rows())},
                          part);
    }

    [[nodiscard]] bool wants(const op_node& of, std::size_t output) const {
        return plan().mode(of, output) != write_mode::skip;
    }

    [[nodiscard]] bool adds(const op_node& of, std::size_t output) const {
        return plan().mode(of, output) == write_mode::add;
    }

    /// It is empty if the pass has no use for it.
    [[NNET_NOINLINE, nodiscard]] view output(const op_node& of, std::size_t index) const {
        if (!wants(of, index)) return {};
        return columns_of(all->value(of.outputs[index].value, rows()), of.outputs[index]);
    }

    /// For an output that is a parameter's gradient.
    [[nodiscard]] gradient_term term(const op_node& of, std::size_t output) const {
        const std::size_t slot = ops().values[of.outputs[output].value].slot;
        return {&network().slots[slot], slot, adds(of, output), plan().is_last_term(of, output)};
    }

    /// Of an element-wise node.
    [[nodiscard]] shape output_shape(const op_node& of) const {
        for (const operand part : of.outputs)
            if (part) return {rows() * ops().values[part.value].type.rows, part.count};
        return {};
    }

    /// Some matrix of that shape, for a kernel that loads one and has no use for it.
    [[NNET_NOINLINE, nodiscard]] const_view any_matrix(const op_node& of) const {
        for (std::size_t index = 0; index < of.inputs.size(); ++index)
            if (ops().in_workspace(of.inputs[index]) &&
                of.inputs[index].count == output_shape(of).columns)
                if (const const_view found = input(of, index); found.size() > 0) return found;
        return output(of, 0);
    }

    // What layers are handed.

    [[NNET_NOINLINE, nodiscard]] detail::noise noise(std::size_t layer) const {
        return {{},
                step_key[layer],
                first_row * network().rows(layer + 1),
                memory().mask(layer).data(),
                network().width(layer + 1)};
    }

    [[nodiscard]] forward_pass<Backend> forward_pass_of(const op_node& of) const {
        return pass_with(of.layer, input(of, 0), output(of, 0));
    }

    /// The node's inputs are the gradient of the layer's output, its input and its output.
    [[NNET_NOINLINE, nodiscard]] backward_pass<Backend>
    backward_pass_of(const op_node& of, view input_gradient) const {
        const forward_pass<Backend> before = pass_with(of.layer, input(of, 1), {});
        return {before.backend,   before.input, input(of, 2),   before.saved, before.parameters,
                before.noise,     input(of, 0), input_gradient, {},           before.sizes,
                before.constants, before.times, filter,         of.layer};
    }

    [[NNET_NOINLINE, nodiscard]] forward_pass<Backend> pass_with(std::size_t layer, const_view in,
                                                                 view out) const {
        return {backend(),
                in,
                out,
                memory().saved(layer, rows()),
                parameters->of_layer(layer),
                noise(layer),
                training,
                network().layers[layer].sizes,
                memory().constants(layer),
                {network().times(network().wired[layer].source), network().times(layer + 1)}};
    }

    // Streams.

    [[nodiscard]] bool has_padding() const { return all->streams.padded; }

    /// The rows that are no padding.
    [[nodiscard]] std::size_t live_count() const {
        if (!has_padding()) return rows();
        return pooled ? all->streams.live.streams : all->streams.live.rows;
    }

    /// Without the state.
    [[nodiscard]] nnet::timeline<scalar> timeline() const {
        const std::size_t streams = all->streams.count;
        return {.streams = streams,
                .frames = rows() / streams,
                .lengths = has_padding() ? memory().lengths(streams).data() : nullptr,
                .spare = memory().spare()};
    }

    [[nodiscard]] nnet::timeline<scalar> forward_timeline(std::size_t layer) const {
        if (network().wired[layer].over_pixels) return pixel_timeline(layer);
        auto time = timeline();
        if (any_stream_state* const state = all->streams.state)
            time.state = state_behind<Backend>(state).view(layer);
        return time;
    }

    [[nodiscard]] nnet::timeline<scalar> backward_timeline(std::size_t layer) const {
        if (network().wired[layer].over_pixels) return pixel_timeline(layer);
        auto time = timeline();
        if (all->streams.state != nullptr && network().nodes[layer].time.recalls_state)
            time.state = memory().kept_state(layer);
        return time;
    }

    /// 1 in the rows of a value that are no padding, and 0 in the others.
    [[nodiscard]] live_rows<scalar> live_rows_of(operand part) const {
        return {{}, timeline().grid(), divisor{ops().values[part.value].type.rows}};
    }

    /// A column of the weights, or of ones if there are none, with zeros in the padding.
    [[nodiscard]] const_view live_weights(const_view given) const {
        const auto weights = memory().live_weights(rows());
        kernels().map(weights.shape(),
                      assign(weights, where(timeline().live(),
                                            row_weights<scalar>{{}, given.data()}, expr::zero)));
        return weights;
    }

    void clear_padding(view values) const {
        kernels().map(values.shape(), assign(values, where(timeline().live(), values, expr::zero)));
    }

private:
    /// Each image is one whole stream.
    [[nodiscard]] nnet::timeline<scalar> pixel_timeline(std::size_t layer) const {
        return {.streams = rows(),
                .frames = network().rows(layer + 1),
                .spare = memory().spare(),
                .stream_major = true};
    }
};

} // namespace nnet::detail
