// The gradient of a narrow network, a tile of rows at a time: each tile stays in cache from the
// first layer to the loss and back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/sinks.hpp"
#include "nnet/network/tensor_set.hpp"
#include "nnet/network/workspace.hpp"

namespace nnet::detail {

inline constexpr std::size_t narrow_width = 128;

template <class Model>
bool is_narrow(const Model& model) {
    return Model::fusion_steps.row_tiles &&
           inside(model.parameters()).layout->widest() <= narrow_width &&
           std::ranges::all_of(layers_of<Model>::traits, &layer_traits::row_wise);
}

/// For backends on the host; a device has a specialisation. Tiles are dealt to shards by the size
/// of the batch alone, and the shards are added in order, so threads cannot change the result.
template <class Objective, class Backend = typename Objective::backend_type>
class tiled_gradient {
    using totals = typename kernels_type<Backend>::totals;

public:
    static constexpr std::size_t tile_rows() { return 128; }

    /// A batch of one tile needs no summed gradient, so the optimiser can join its products.
    static bool takes(std::size_t rows) { return rows > tile_rows(); }

    static bool suits(const typename Objective::model_type& model, const Backend& /*backend*/,
                      std::size_t max_rows) {
        return is_narrow(model) && takes(max_rows);
    }

    tiled_gradient(const shared_layout& layout, const Backend& backend, std::size_t max_rows)
        : totals_(shard_count(max_rows)) {
        for (std::size_t shard = 0; shard < totals_.size(); ++shard)
            gradients_.emplace_back(layout, Backend{});
        for (std::size_t worker = 0; worker < kernels_of(backend).threads(); ++worker)
            workers_.emplace_back(layout, Backend{}, Objective::plan::view(),
                                  activation_needs{.rows = tile_rows(), .backward = true});
    }

    /// Also adds the sums of the loss to `sums`.
    template <class Batch>
    const tensor_storage<Backend>& compute(const Objective& goal, const Batch& rows,
                                           Backend& backend, totals& sums) {
        const std::size_t shards = shard_count(rows.rows());
        auto& kernels = kernels_of(backend);
        kernels.share(shards, [&](std::size_t shard, std::size_t worker) {
            activations<Backend>& memory = workers_[worker];
            gradient_sink<Backend> sink{&gradients_[shard], inside(*goal.model).options};
            evaluate(memory.backend, sink.gradient->whole(), expr::zero);
            totals_[shard] = {};
            for (std::size_t first = shard * tile_rows(); first < rows.rows();
                 first += shards * tile_rows()) {
                const Batch tile = rows.slice(first, tile_rows());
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
        return std::min<std::size_t>(divide_up(rows, tile_rows()), 16);
    }

    std::vector<totals> totals_;
    std::vector<tensor_storage<Backend>> gradients_;
    std::vector<activations<Backend>> workers_;
};

} // namespace nnet::detail
