// The memory that one thread needs to run a model: a workspace for inference, a tape for training.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/plan.hpp"
#include "nnet/network/tensor_set.hpp"

namespace nnet {

/// The most rows that one call may bring.
struct max_rows {
    std::size_t value = 1;
};

enum class keep : std::uint8_t {
    what_is_needed,
    /// Every layer's output, and on a tape its gradient, can be read. The kernels stay fused,
    /// and on the CPU give the same bits.
    every_layer,
};

namespace detail {

/// Takes a model's type apart without its members, because nvcc can use the aliases below while
/// the class is still incomplete.
template <class Model>
struct model_traits;

template <template <class, class, fusion> class Model, class Network, class Backend, fusion Steps>
struct model_traits<Model<Network, Backend, Steps>> {
    using layers = typename network_traits<Network>::layers;
    static constexpr fusion steps = Steps;
};

template <class Model>
using layers_of = typename model_traits<Model>::layers;

template <class Model, std::size_t Count = layers_of<Model>::size>
using plan_of = static_plan<layers_of<Model>, Count, model_traits<Model>::steps>;

template <class Model>
struct workspace_state {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;

    mutable activations<backend_type> memory;
    std::optional<std::size_t> forward_rows = std::nullopt;
    bool went_backward = false;
    random_key step_key = {};

    workspace_state(const Model& model, const backend_type& backend, activation_needs needs)
        : memory{inside(model.parameters()).layout, backend, plan_of<Model>::view(), needs} {}

    void begin(const tensor_storage<backend_type>& model, shape input, std::string_view name) {
        if (memory.wanted.backward)
            model.check_part(memory.layout, memory.backend, name);
        else
            model.check_reader(memory.layout, memory.backend, name);
        check_input(*model.layout, input);
        if (input.rows > memory.wanted.rows)
            fail("input: found ", input.rows, " rows, but the ", name, " was made for at most ",
                 memory.wanted.rows);
        forward_rows = input.rows;
        went_backward = false;
    }

    [[nodiscard]] matrix<scalar> output(std::size_t layer) const {
        check_readable(layer);
        return to_host(memory.value(layer + 1, forward_rows.value_or(0)));
    }

    [[nodiscard]] matrix<scalar> output_gradient(std::size_t layer) const {
        check_readable(layer);
        if (!went_backward) fail("there is no gradient to read before backward has run");
        return to_host(memory.gradient(layer + 1, forward_rows.value_or(0)));
    }

private:
    void check_readable(std::size_t layer) const {
        memory.layout->check_index(layer);
        if (!memory.wanted.everything)
            fail("to read a layer, make the workspace or tape with nnet::keep::every_layer");
        if (!forward_rows) fail("there is nothing to read before forward has run");
    }

    [[nodiscard]] matrix<scalar> to_host(matrix_view<const scalar> source) const {
        matrix<scalar> copy(source.rows(), source.columns());
        kernels_of(memory.backend).download(copy, source);
        return copy;
    }
};

} // namespace detail

/// For inference: two buffers that the layers use in turn. It serves the model that it was made
/// for, and any copy of it.
template <class Model>
class workspace {
public:
    workspace(const Model& model, max_rows rows, keep kept = keep::what_is_needed)
        : workspace{model, rows, model.backend(), kept} {}

    /// Runs on another backend object than the model's: another pool, say, or another stream of
    /// its device. On another stream, it is for the caller to wait for changes to the model.
    workspace(const Model& model, max_rows rows, const typename Model::backend_type& backend,
              keep kept = keep::what_is_needed)
        : inside_{model, backend, {.rows = rows.value, .everything = kept == keep::every_layer}} {}

    /// A copy of a layer's latest output.
    [[nodiscard]] auto output(std::size_t layer) const { return inside_.output(layer); }

private:
    friend detail::access;
    detail::workspace_state<Model> inside_;
};

/// For training by hand: forward runs with dropout, and leaves here all that backward needs.
template <class Model>
class tape {
public:
    tape(const Model& model, max_rows rows, keep kept = keep::what_is_needed)
        : inside_{model, model.backend(), {rows.value, true, true, kept == keep::every_layer}} {}

    /// With the model's seed, the step fixes the dropout masks. Each forward call adds 1 to it.
    [[nodiscard]] std::size_t step() const { return step_; }
    void set_step(std::size_t step) { step_ = step; }

    /// A copy of a layer's latest output.
    [[nodiscard]] auto output(std::size_t layer) const { return inside_.output(layer); }

    /// A copy of the derivative that backward brought to a layer's output.
    [[nodiscard]] auto output_gradient(std::size_t layer) const {
        return inside_.output_gradient(layer);
    }

private:
    friend detail::access;
    detail::workspace_state<Model> inside_;
    std::size_t step_ = 0;
};

} // namespace nnet
