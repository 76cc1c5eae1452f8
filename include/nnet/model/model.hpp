// A model: a network type with its parameters, on a backend.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/exec/fusion.hpp"
#include "nnet/exec/gradient_consumer.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/initialise.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/model/heads.hpp"
#include "nnet/model/workspace.hpp"
#include "nnet/network/blueprint.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/network/make_graph.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {

/// A value: a copy is independent of its original. Any number of threads may use a const model at
/// once, each with a workspace or a tape of its own.
template <class Network, backend Backend = cpu, fusion Fusion = fusion{}>
class model {
    using traits = detail::network_traits<Network>;
    using layer_list = typename traits::objects;
    using storage = detail::tensor_storage<Backend>;

    static constexpr detail::input_features features{traits::has_tables, traits::has_sequences};

public:
    using network_type = Network;
    using backend_type = Backend;
    using scalar = typename Backend::scalar;
    static constexpr fusion fusion_steps = Fusion;

    /// The same seed gives the same parameters on every backend.
    explicit model(nnet::seed origin, const Backend& backend = {})
        requires traits::typed
        : model{origin, nnet::widths{}, backend} {
        static_assert(
            detail::dynamic_count(traits::rules) == 0,
            "nnet: this network has dynamic widths: pass nnet::widths{...} after the seed");
    }

    model(nnet::seed origin, const nnet::widths& dynamic_widths, const Backend& backend = {})
        requires traits::typed
        : model{detail::make_graph<Network>(dynamic_widths), {}, origin, backend} {}

    model(nnet::seed origin, const blueprint<Network>& parts, const Backend& backend = {})
        requires(!traits::typed)
        : model{detail::inside(parts).make_graph(), detail::inside(parts).layers, origin, backend} {
    }

    /// Copies a model to another backend, or to other fusion steps. All its heads go there.
    template <class Other, fusion OtherFusion>
    explicit model(const model<Network, Other, OtherFusion>& other, const Backend& backend = {})
        : parameters_{storage{detail::on_one_site(detail::inside(other.parameters()).graph),
                              backend}},
          inside_{detail::inside(other), detail::inside(other).layers} {
        detail::inside(parameters_).version.watches_views = true;
        detail::copy_tensors(detail::inside(parameters_), detail::inside(other.parameters()));
    }

    /// Inference. On the CPU it allocates nothing and, unless the backend has a pool, takes no lock
    /// and makes no system call. The result lies in the workspace until its next use. It is a
    /// `matrix_view`; with a split, `head_outputs`; and for a `runtime` network, a span of views.
    /// `info` says how the rows form streams; its weights play no part.
    auto forward(const inputs<scalar>& input, workspace<model>& work,
                 const row_info<scalar>& info = {}) const {
        return outputs(detail::inside(work).template forward<features>(
            detail::view_of(*this), input, std::nullopt, std::nullopt, info));
    }

    /// Runs only what one head needs, even if it is switched off.
    matrix_view<const scalar> forward(const inputs<scalar>& input, workspace<model>& work,
                                      head alone, const row_info<scalar>& info = {}) const {
        return detail::inside(work).template forward<features>(
            detail::view_of(*this), input, alone.index, std::nullopt, info)[alone.index];
    }

    /// Training: with dropout, and keeping what `backward` needs, the input included.
    auto forward(const inputs<scalar>& input, tape<model>& record,
                 const row_info<scalar>& info = {}) const {
        const auto self = detail::view_of(*this);
        const auto all = detail::inside(record).template forward<features>(
            self, input, std::nullopt, self.noise_key(record.draw_, record.step_), info);
        detail::inside(record).note_parameters(self);
        ++record.step_;
        return outputs(all);
    }

    /// From the derivative by the output of the tape's last forward call, gives the derivative by
    /// its input, with zeros for tokens. The result lies in the tape until its next use. Several
    /// heads take a list, in which an empty view leaves a head out. It throws if the parameters
    /// have changed since that call.
    matrix_view<const scalar> backward(const detail::view_list<scalar>& output_gradient,
                                       tape<model>& record) const {
        return detail::inside(record).template backward<features>(detail::view_of(*this),
                                                                  output_gradient.get(), {});
    }

    /// Also adds the derivatives by the parameters, of frozen layers too, to `gradient`.
    matrix_view<const scalar> backward(const detail::view_list<scalar>& output_gradient,
                                       tape<model>& record, tensor_set<Backend>& gradient) const {
        return detail::inside(record).template backward<features>(
            detail::view_of(*this), output_gradient.get(), adding_to(gradient));
    }

    /// Backward through the tape's last `backward`. From a loss's derivative by the result of that
    /// call, it gives the loss's derivative by the input, as far as it runs through that result.
    matrix_view<const scalar> double_backward(matrix_view<const scalar> result_gradient,
                                              second_order_tape<model>& record) const {
        return detail::inside(record).double_backward(detail::view_of(*this), result_gradient, {});
    }

    /// Also adds the derivatives by the parameters to `gradient`.
    matrix_view<const scalar> double_backward(matrix_view<const scalar> result_gradient,
                                              second_order_tape<model>& record,
                                              tensor_set<Backend>& gradient) const {
        return detail::inside(record).double_backward(detail::view_of(*this), result_gradient,
                                                      adding_to(gradient));
    }

    /// Any model has `layers().size()` too.
    [[nodiscard]] static constexpr std::size_t layer_count()
        requires traits::typed
    {
        return traits::typed_layers;
    }

    /// Tokens and real numbers together. Of an image, all the values of its pixels.
    [[nodiscard]] std::size_t input_width() const { return graph().input_width; }
    [[nodiscard]] image_size input_image() const { return graph().input_image; }
    [[nodiscard]] std::size_t token_count() const { return graph().token_count; }

    [[nodiscard]] std::size_t output_width() const {
        static_assert(
            !traits::typed || !traits::splits,
            "nnet: the heads of a split have no joint buffer; ask model.heads() for their widths");
        if (heads().size() > 1)
            detail::fail("the ", heads().size(),
                         " heads have no joint buffer; ask heads() for their widths");
        return heads()[0].width;
    }

    [[nodiscard]] std::size_t parameter_count() const { return parameters_.size(); }
    [[nodiscard]] std::span<const layer_info> layers() const { return graph().layers; }
    [[nodiscard]] std::span<const head_info> heads() const { return graph().heads; }
    [[nodiscard]] nnet::seed seed() const { return inside_.origin; }
    [[nodiscard]] const Backend& backend() const { return detail::inside(parameters_).backend; }
    [[nodiscard]] tensor_set<Backend>& parameters() { return parameters_; }
    [[nodiscard]] const tensor_set<Backend>& parameters() const { return parameters_; }

    /// A layer's own object, with its settings: `model.layer<2>().rate`.
    template <std::size_t Index>
        requires(Index < traits::typed_layers)
    [[nodiscard]] const auto& layer() const {
        return detail::at<Index>(inside_.layers);
    }

    template <std::size_t Index>
        requires(Index < traits::typed_layers)
    void set_layer(const detail::type_at<Index, layer_list>& changed) {
        detail::check_layer(graph(), Index, changed);
        detail::at<Index>(inside_.layers) = changed;
        detail::inside(parameters_).version.renew();
    }

    /// Sets the rate of every dropout layer.
    void set_dropout_rate(float rate) {
        if (detail::set_dropout_rates(graph(), detail::layer_objects{inside_.layers}, rate))
            detail::inside(parameters_).version.renew();
    }

    /// The rate of each dropout layer, in order.
    [[nodiscard]] std::vector<float> dropout_rates() const {
        std::vector<float> rates;
        detail::for_each_layer(inside_.layers,
                               [&]<class Layer>(std::size_t /*index*/, const Layer& layer) {
                                   if constexpr (detail::is_dropout<Layer>)
                                       rates.push_back(layer.rate);
                               });
        return rates;
    }

    [[nodiscard]] const training_options& training(std::size_t layer) const {
        graph().check_index(layer);
        return inside_.options[layer];
    }

    /// It holds for every layer that shares this one's parameters.
    void set_training(std::size_t layer, const training_options& options) {
        inside_.set_options(graph(), layer, options);
    }

    /// Freezes the parameters that only this head uses. It still runs, and trains the trunk.
    void freeze(head which) { inside_.freeze_head(graph(), which.index, true); }
    void unfreeze(head which) { inside_.freeze_head(graph(), which.index, false); }

    /// A head that is off costs nothing: it has no output, no gradient and no update of any kind.
    void switch_off(head which) { inside_.switch_head(graph(), which.index, false); }
    void switch_on(head which) { inside_.switch_head(graph(), which.index, true); }

    [[nodiscard]] bool is_on(head which) const {
        graph().check_head(which.index);
        return inside_.heads_on[which.index] != 0;
    }

    /// Moves the layers that only this head uses to another device, or another stream. Workspaces,
    /// tapes, gradients and trainers must be made afterwards.
    void place(head which, const Backend& where)
        requires detail::kernels_type<Backend>::is_device
    {
        graph().check_head(which.index);
        tensor_set<Backend> moved{detail::inside(parameters_).with_head_on(which.index, where)};
        moved.set_flat(parameters_.flat());
        detail::inside(moved).version.watches_views = true;
        parameters_ = std::move(moved);
    }

    [[nodiscard]] const Backend& backend(head which) const {
        graph().check_head(which.index);
        return detail::inside(parameters_).backend_at(graph().site_of_head(which.index));
    }

private:
    friend detail::access;

    struct configuration : detail::controls {
        layer_list layers;
    };

    model(const detail::shared_graph& network, layer_list objects, nnet::seed origin,
          const Backend& backend)
        : parameters_{storage{network, backend}},
          inside_{detail::controls{*network, origin}, std::move(objects)} {
        for (std::size_t layer = 0; layer < network->nodes.size(); ++layer)
            if (const auto check = network->nodes[layer].check)
                check(*network, detail::layer_objects{inside_.layers}, layer);
        detail::inside(parameters_).version.watches_views = true;
        detail::initialise(detail::inside(parameters_), origin);
    }

    [[nodiscard]] const detail::graph& graph() const { return *detail::inside(parameters_).graph; }

    detail::gradient_consumer<Backend> adding_to(tensor_set<Backend>& gradient) const {
        detail::inside(parameters_).check_part(detail::inside(gradient), "gradient");
        return {&detail::inside(gradient)};
    }

    static auto outputs(std::span<const matrix_view<const scalar>> all) {
        if constexpr (!traits::typed) {
            return all;
        } else if constexpr (traits::splits) {
            head_outputs<scalar, traits::inferred.heads> each;
            std::ranges::copy(all, each.begin());
            return each;
        } else {
            return all[0];
        }
    }

    tensor_set<Backend> parameters_;
    configuration inside_;
};

} // namespace nnet
