// The gradient of a narrow network, a tile of rows at a time: each tile stays in cache from the
// first layer to the loss and back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/network/flatten.hpp"
#include "nnet/train/step/objective.hpp"
#include "nnet/train/step/whole_tensors.hpp"

namespace nnet::detail {

inline constexpr std::size_t narrow_width = 128;

/// Tiles are dealt to shards by the size of the batch alone, and the shards are added in order, so
/// threads cannot change the result.
template <class Backend>
class host_tiles final : public row_tiles<Backend> {
    using totals = typename kernels_type<Backend>::totals;

    static constexpr std::size_t height = 128;

public:
    static std::unique_ptr<row_tiles<Backend>> make(const tensor_storage<Backend>& model,
                                                    const schedule& plan, const Backend& backend,
                                                    std::size_t max_rows) {
        const bool row_wise = std::ranges::all_of(
            model.graph->wired, [](const wired_layer& layer) { return layer.traits.row_wise; });
        if (!row_wise || model.graph->has_images || model.graph->widest() > narrow_width ||
            max_rows <= height)
            return nullptr;
        return std::unique_ptr<row_tiles<Backend>>{new host_tiles{model, plan, backend, max_rows}};
    }

    [[nodiscard]] std::size_t tile_rows() const override { return height; }

    /// A batch of one tile needs no summed gradient, so the optimiser can join its products.
    [[nodiscard]] bool takes(const any_batch<Backend>& rows) const override {
        return rows.rows() > height;
    }

    tensor_storage<Backend>& compute(const objective<Backend>& goal, const any_batch<Backend>& rows,
                                     Backend& backend, std::span<totals> sums) override {
        const std::size_t shards = shard_count(rows.rows());
        auto& kernels = kernels_of(backend);
        kernels.share(shards, [&](std::size_t shard, std::size_t worker) {
            add_up(goal, rows, workers_[worker], shard, shards);
        });
        const auto sum = gradients_[0].whole();
        for (std::size_t shard = 0; shard < shards; ++shard) {
            if (shard > 0) add_whole(kernels, sum, gradients_[shard].whole());
            for (std::size_t head = 0; head < sums.size(); ++head)
                kernels.add(sums[head], totals_of(shard)[head].data());
        }
        return gradients_[0];
    }

private:
    host_tiles(const tensor_storage<Backend>& model, const schedule& plan, const Backend& backend,
               std::size_t max_rows)
        : heads_{plan.ops.heads.size()}, totals_(shard_count(max_rows) * heads_) {
        for (std::size_t shard = 0; shard < shard_count(max_rows); ++shard)
            gradients_.push_back(model.zeros());
        for (std::size_t worker = 0; worker < kernels_of(backend).threads(); ++worker)
            workers_.emplace_back(model, single_threaded(model.backend), plan, height);
    }

    static std::size_t shard_count(std::size_t rows) {
        return std::min<std::size_t>(divide_up(rows, height), 16);
    }

    std::span<totals> totals_of(std::size_t shard) {
        return std::span{totals_}.subspan(shard * heads_, heads_);
    }

    void add_up(const objective<Backend>& goal, const any_batch<Backend>& rows,
                pass_memory<Backend>& memory, std::size_t shard, std::size_t shards) {
        const gradient_consumer<Backend> consumer{&gradients_[shard], goal.model.set};
        const auto all = gradients_[shard].whole();
        memory.sites[0].kernels().map(all.shape(), assign(all, expr::zero));
        std::ranges::fill(totals_of(shard), totals{});
        for (std::size_t first = shard * height; first < rows.rows(); first += shards * height)
            rows.with_part(memory, first, height, [&](const any_batch<Backend>& tile) {
                const auto here = goal.context_for(memory, tile.input.reals, true, first);
                goal.score(here, tile, totals_of(shard));
                run_backward(here, consumer, every_head);
            });
    }

    std::size_t heads_;
    lean_vector<totals> totals_;
    std::vector<tensor_storage<Backend>> gradients_;
    std::vector<pass_memory<Backend>> workers_;
};

/// How a network with its loss is taken in tiles, on backends of the host. A device has a
/// specialisation, whose `launcher` is that of its narrow kernel.
template <class Model, class Loss, class Backend = typename Model::backend_type>
struct tiles_for {
    static constexpr auto make() {
        using network = network_traits<typename Model::network_type>;
        if constexpr (Model::fusion_steps.row_tiles &&
                      !requires { requires network::inferred.widest_known > narrow_width; })
            return &host_tiles<Backend>::make;
        else
            return nullptr;
    }

    template <class Batch>
    static constexpr std::nullptr_t launcher() {
        return nullptr;
    }
};

} // namespace nnet::detail
