// Forward, loss and backward over one batch, whole or tile by tile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/passes.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/tensor_set.hpp"
#include "nnet/network/workspace.hpp"
#include "nnet/train/batch.hpp"

namespace nnet::detail {

/// A network with its loss, after the loss has taken in the last layer if it can.
template <class Model, class Loss>
struct objective {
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

/// A narrow network's tile of rows stays in cache from its first layer to its last and back.
inline constexpr std::size_t narrow_width = 128;
inline constexpr std::size_t tile_rows = 128;

template <class Model>
bool is_narrow(const Model& model) {
    return Model::fusion_steps.row_tiles &&
           inside(model.parameters()).layout->widest() <= narrow_width &&
           std::ranges::all_of(layers_of<Model>::traits, &layer_traits::row_wise);
}

/// Sums the gradient of a narrow network tile by tile. Tiles are dealt to shards by the size of the
/// batch alone, and the shards are added in order, so the threads cannot change the result.
template <class Backend>
class tiled_gradient {
    using totals = typename kernels_type<Backend>::totals;

public:
    tiled_gradient(const shared_layout& layout, const Backend& backend, plan_view plan,
                   std::size_t max_rows) {
        const std::size_t shards = shard_count(max_rows);
        for (std::size_t shard = 0; shard < shards; ++shard)
            gradients_.emplace_back(layout, Backend{});
        totals_.resize(shards);
        for (std::size_t worker = 0; worker < kernels_of(backend).threads(); ++worker)
            workers_.emplace_back(layout, Backend{}, plan, activation_needs{tile_rows, true});
    }

    template <class Objective, class Batch>
    const tensor_storage<Backend>& compute(const Objective& goal, const Batch& rows,
                                           Backend& backend, totals& sums) {
        const std::size_t shards = shard_count(rows.rows());
        auto& kernels = kernels_of(backend);
        kernels.share(shards, [&](std::size_t shard, std::size_t worker) {
            activations<Backend>& memory = workers_[worker];
            gradient_sink<Backend> sink{&gradients_[shard], inside(*goal.model).options};
            evaluate(memory.backend, sink.gradient->whole(), expr::zero);
            totals_[shard] = {};
            for (std::size_t first = shard * tile_rows; first < rows.rows();
                 first += shards * tile_rows) {
                const Batch tile = rows.slice(first, tile_rows);
                const auto here = goal.frame_for(memory, tile.input, first);
                goal.template score<true>(here, tile, totals_[shard]);
                goal.backward(here, sink);
            }
        });
        const auto sum = gradients_[0].whole();
        for (std::size_t shard = 0; shard < shards; ++shard) {
            if (shard > 0) kernels.map(sum.shape(), add_to(sum, gradients_[shard].whole()));
            kernels.add(sums, totals_[shard].data());
        }
        return gradients_[0];
    }

private:
    static std::size_t shard_count(std::size_t rows) {
        return std::min<std::size_t>(divide_up(rows, tile_rows), 16);
    }

    std::vector<tensor_storage<Backend>> gradients_;
    std::vector<totals> totals_;
    std::vector<activations<Backend>> workers_;
};

} // namespace nnet::detail
