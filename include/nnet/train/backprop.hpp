// Forward, loss and backward over some rows of a batch.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/passes.hpp"

#include "nnet/network/tensor_set.hpp"
#include "nnet/network/workspace.hpp"
#include "nnet/train/batch.hpp"

namespace nnet::detail {

/// A network with its loss, after the loss has taken in the last layer if it can.
template <class Model, class Loss>
struct objective {
    using model_type = Model;
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;

    static constexpr std::size_t last = Model::layer_count() - 1;
    static constexpr bool absorbs_last =
        Model::fusion_steps.loss && last > 0 && requires(const Loss loss, const Model model) {
            loss.absorbing(model.template layer<last>());
        };
    using plan = plan_of<Model, absorbs_last ? last : last + 1>;

    const Model* model;
    const Loss* loss;
    random_key step_key;
    std::size_t batch_rows;

    [[nodiscard]] auto final_loss() const {
        if constexpr (absorbs_last)
            return loss->absorbing(model->template layer<last>());
        else
            return loss_following(*loss, model->template layer<last>());
    }

    /// The value below which backward has no parameter to train.
    [[nodiscard]] std::size_t lowest_value() const {
        std::size_t layer = 0;
        while (layer <= last &&
               (model->layers()[layer].parameters.empty() || inside(*model).options[layer].frozen))
            ++layer;
        return layer + 1;
    }

    [[nodiscard]] frame<backend_type> frame_for(activations<backend_type>& memory,
                                                matrix_view<const scalar> input,
                                                std::size_t first_row = 0) const {
        return {&inside(model->parameters()), &memory, input, step_key, first_row};
    }

    /// The loss's program for these rows, whose output is `y`.
    template <class Targets>
    [[nodiscard]] auto program(const batch<scalar, Targets>& rows, const auto& y,
                               const auto& gradient) const {
        return loss_program(final_loss(), y, target_tree(rows.targets), weight_tree(rows.info),
                            gradient, {batch_rows, model->output_width()});
    }

    /// Forward and loss. In training, the gradient is left where backward starts.
    template <bool Training, class Targets>
    void score(const frame<backend_type>& here, const batch<scalar, Targets>& rows,
               auto& totals) const {
        run_forward<plan, Training>(inside(*model).layers, here);
        const auto y = here.input(plan::layer_count);
        const auto gradient = Training ? here.gradient(plan::layer_count) : matrix_view<scalar>{};
        here.kernels().tally(y.shape(), program(rows, as_tree(y), gradient), totals);
    }

    void backward(const frame<backend_type>& here, auto& sink) const {
        run_backward<plan>(inside(*model).layers, here, lowest_value(), sink);
    }
};

} // namespace nnet::detail
