// A model: a network type with its parameters, on a backend.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/initialise.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/passes.hpp"
#include "nnet/network/plan.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/tensor_set.hpp"
#include "nnet/network/workspace.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {

/// A value: a copy is independent of its original. Any number of threads may use a const model at
/// once, each with a workspace or a tape of its own.
template <class Network, backend Backend = cpu, fusion Fusion = fusion{}>
class model {
    using layer_types = typename detail::network_traits<Network>::layers;
    using layer_objects = typename layer_types::objects;
    using storage = detail::tensor_storage<Backend>;

public:
    using network_type = Network;
    using backend_type = Backend;
    using scalar = typename Backend::scalar;
    static constexpr fusion fusion_steps = Fusion;

    /// The same seed gives the same parameters on every backend.
    explicit model(nnet::seed origin, const Backend& backend = {})
        : model{origin, nnet::widths{}, backend} {
        static_assert(
            detail::network_traits<Network>::inferred.dynamic_count == 0,
            "nnet: this network has dynamic widths: pass nnet::widths{...} after the seed");
    }

    model(nnet::seed origin, const nnet::widths& dynamic_widths, const Backend& backend = {})
        : parameters_{storage{detail::make_layout<Network>(dynamic_widths), backend}},
          inside_{origin} {
        detail::for_each_index<layer_count()>([this](auto index) {
            detail::check_layer(*layout(), index, detail::at<index>(inside_.layers));
        });
        detail::initialise(detail::inside(parameters_), origin);
    }

    /// Copies a model to another backend, or to other fusion steps.
    template <class Other, fusion OtherFusion>
    explicit model(const model<Network, Other, OtherFusion>& other, const Backend& backend = {})
        : parameters_{storage{detail::inside(other.parameters()).layout, backend}},
          inside_{other.seed(), detail::inside(other).layers, detail::inside(other).options} {
        const auto values = other.parameters().flat();
        parameters_.set_flat(std::vector<scalar>(values.begin(), values.end()));
    }

    /// Inference. On the CPU it allocates nothing and, unless the backend has a pool, takes no lock
    /// and makes no system call. The result lies in the workspace until its next use.
    matrix_view<const scalar> forward(matrix_view<const scalar> input,
                                      workspace<model>& work) const {
        auto& state = detail::inside(work);
        state.begin(detail::inside(parameters_), input.shape(), "workspace");
        auto& kernels = detail::kernels_of(state.memory.backend);
        [[maybe_unused]] const auto call = kernels.enter();
        const auto rows = state.memory.clear_of(kernels.receive(input));
        return run<false>({&detail::inside(parameters_), &state.memory, rows}, input.data());
    }

    /// Training: with dropout, and keeping what `backward` needs, the input included.
    matrix_view<const scalar> forward(matrix_view<const scalar> input, tape<model>& record) const {
        auto& state = detail::inside(record);
        state.begin(detail::inside(parameters_), input.shape(), "tape");
        state.step_key = detail::key_for(seed(), detail::random_use::noise)[record.step()];
        record.set_step(record.step() + 1);
        const auto here = frame_on(state);
        [[maybe_unused]] const auto call = here.kernels().enter();
        here.kernels().upload(here.value(0), input);
        return run<true>(here, input.data());
    }

    /// From the derivative by the output of the tape's last forward call, gives the derivative by
    /// its input. The result lies in the tape until its next use.
    matrix_view<const scalar> backward(matrix_view<const scalar> output_gradient,
                                       tape<model>& record) const {
        return run_backward(output_gradient, detail::inside(record), detail::discard_sink{});
    }

    /// Also adds the derivatives by the parameters, of frozen layers too, to `gradient`.
    matrix_view<const scalar> backward(matrix_view<const scalar> output_gradient,
                                       tape<model>& record, tensor_set<Backend>& gradient) const {
        auto& sums = detail::inside(gradient);
        detail::inside(parameters_).check_part(sums.layout, sums.backend, "gradient");
        return run_backward(output_gradient, detail::inside(record),
                            detail::gradient_sink<Backend>{&sums});
    }

    [[nodiscard]] static constexpr std::size_t layer_count() { return layer_types::size; }
    [[nodiscard]] std::size_t input_width() const { return layout()->width(0); }
    [[nodiscard]] std::size_t output_width() const { return layout()->width(layer_count()); }
    [[nodiscard]] std::size_t parameter_count() const { return parameters_.size(); }
    [[nodiscard]] std::span<const layer_info> layers() const { return layout()->layers; }
    [[nodiscard]] nnet::seed seed() const { return inside_.origin; }
    [[nodiscard]] const Backend& backend() const { return detail::inside(parameters_).backend; }

    [[nodiscard]] tensor_set<Backend>& parameters() { return parameters_; }
    [[nodiscard]] const tensor_set<Backend>& parameters() const { return parameters_; }

    /// A layer's own object, with its settings: `model.layer<2>().rate`.
    template <std::size_t Index>
        requires(Index < layer_types::size)
    [[nodiscard]] const auto& layer() const {
        return detail::at<Index>(inside_.layers);
    }

    template <std::size_t Index>
        requires(Index < layer_types::size)
    void set_layer(const detail::type_at<Index, layer_objects>& changed) {
        detail::check_layer(*layout(), Index, changed);
        detail::at<Index>(inside_.layers) = changed;
    }

    /// Sets the rate of every dropout layer.
    void set_dropout_rate(float rate) {
        detail::for_each_index<layer_count()>([&](auto index) {
            if constexpr (detail::is_dropout<detail::type_at<index, layer_objects>>)
                this->template set_layer<index>({{}, rate});
        });
    }

    /// The rate of each dropout layer, in order.
    [[nodiscard]] std::vector<float> dropout_rates() const {
        std::vector<float> rates;
        detail::for_each_index<layer_count()>([&](auto index) {
            if constexpr (detail::is_dropout<detail::type_at<index, layer_objects>>)
                rates.push_back(detail::at<index>(inside_.layers).rate);
        });
        return rates;
    }

    [[nodiscard]] const training_options& training(std::size_t layer) const {
        layout()->check_index(layer);
        return inside_.options[layer];
    }

    void set_training(std::size_t layer, const training_options& options) {
        detail::check_options(layout()->title(layer), options);
        inside_.options[layer] = options;
    }

private:
    friend detail::access;

    struct configuration {
        nnet::seed origin;
        layer_objects layers{};
        std::vector<training_options> options = std::vector<training_options>(layer_types::size);
    };

    [[nodiscard]] const detail::shared_layout& layout() const {
        return detail::inside(parameters_).layout;
    }

    detail::frame<Backend> frame_on(detail::workspace_state<model>& state) const {
        return {&detail::inside(parameters_), &state.memory,
                state.memory.value(0, state.forward_rows.value_or(0)), state.step_key};
    }

    template <bool Training>
    matrix_view<const scalar> run(const detail::frame<Backend>& here,
                                  const scalar* callers_input) const {
        if (here.batch.rows() > 0)
            detail::run_forward<detail::plan_of<model>, Training>(inside_.layers, here);
        return here.kernels().deliver(here.value(layer_count()), callers_input, 0);
    }

    matrix_view<const scalar> run_backward(matrix_view<const scalar> output_gradient,
                                           detail::workspace_state<model>& state, auto sink) const {
        detail::inside(parameters_).check_part(state.memory.layout, state.memory.backend, "tape");
        if (!state.forward_rows) detail::fail("backward: the tape holds no forward pass");
        const auto here = frame_on(state);
        const auto start = here.gradient(layer_count());
        if (output_gradient.shape() != start.shape() && output_gradient.size() + start.size() > 0)
            detail::fail("backward: expected a gradient of ", start.shape(),
                         ", as in the output, found ", output_gradient.shape());
        [[maybe_unused]] const auto call = here.kernels().enter();
        here.kernels().upload(start, output_gradient);
        if (here.batch.rows() > 0)
            detail::run_backward<detail::plan_of<model>>(inside_.layers, here, 0, sink);
        state.went_backward = true;
        return here.kernels().deliver(here.gradient(0), output_gradient.data(), 1);
    }

    tensor_set<Backend> parameters_;
    configuration inside_;
};

} // namespace nnet
