// The three things to do with a model, a loss and data, each as one call.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/data/source.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/train/evaluation_pass.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/trainer.hpp"

namespace nnet {
namespace detail {

/// `Order` is 1 for a pass that makes gradients.
template <std::size_t Order, class Model, class Loss>
auto with_evaluation_pass(const Model& model, const Loss& loss, const trainer_options& options,
                          const auto& use) {
    using backend_type = typename Model::backend_type;
    const owned_backend<backend_type> threads{model.backend(), checked(options)};
    typed_loss<Loss> losses{loss};
    propagator<backend_type> runner{
        inside(model.parameters()),
        model_with_loss<Model, Loss>::template plan<Order>(model, losses), threads.backend,
        options};
    return reported<Loss>(
        use(evaluation_pass<backend_type>{view_of(model), &losses, &runner, options.step_rows()}));
}

} // namespace detail

/// Returns the statistics of the last epoch.
template <class Model, class Loss, class Optimiser>
auto train(Model& model, Loss loss, Optimiser optimiser, const data_source auto& data,
           std::size_t epochs = 1, const trainer_options& options = {}) {
    trainer teacher{model, std::move(loss), std::move(optimiser), options};
    while (teacher.epochs() < epochs) teacher.epoch(data);
    return teacher.statistics();
}

/// Adds to `gradient` the derivative of the weighted sum of the losses, the `totals().loss` of the
/// result. Dropout acts as in training, and frozen layers are left out.
template <class Model, class Loss>
auto compute_gradient(const Model& model, const Loss& loss, const data_source auto& data,
                      tensor_set<typename Model::backend_type>& gradient,
                      const trainer_options& options = {}) {
    return detail::with_evaluation_pass<1>(model, loss, options, [&](const auto& pass) {
        return pass.add_gradient(detail::source_for<Loss>(model, data), detail::inside(gradient));
    });
}

/// Without dropout.
template <class Model, class Loss>
auto compute_objective(const Model& model, const Loss& loss, const data_source auto& data,
                       const trainer_options& options = {}) {
    return detail::with_evaluation_pass<0>(model, loss, options, [&](const auto& pass) {
        return pass.objective(detail::source_for<Loss>(model, data));
    });
}

} // namespace nnet
