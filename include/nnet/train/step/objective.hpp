// What one step computes: a model with its losses, on a batch whose targets' types are hidden.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/core/random.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/train/step/any_loss.hpp"
#include "nnet/train/step/loss_accumulator.hpp"

namespace nnet::detail {

template <class Backend>
struct objective;

template <class Backend>
class row_tiles;

/// `typed_batch` has the arrays. This class itself is a batch of no rows.
template <class Backend>
class any_batch {
public:
    using totals = typename kernels_type<Backend>::totals;

    inputs<typename Backend::scalar> input;
    row_info<typename Backend::scalar> streams;
    live_counts live; ///< With the batches of sequences that follow it in its step.

    any_batch() = default;
    any_batch(const any_batch&) = delete;
    any_batch& operator=(const any_batch&) = delete;
    virtual ~any_batch() = default;

    [[nodiscard]] std::size_t rows() const { return input.rows(); }
    [[nodiscard]] virtual bool has_targets(std::size_t /*head*/) const { return true; }
    /// Whether the head's targets let a layer that `scores_labels` take its shorter way.
    [[nodiscard]] virtual bool has_labels(std::size_t /*head*/) const { return false; }

    /// Hands `use` at most `count` rows from `first` on, where `memory`'s kernels can read them.
    virtual void with_part(pass_memory<Backend>& /*memory*/, std::size_t /*first*/,
                           std::size_t /*count*/,
                           function_ref<void(const any_batch&)> /*use*/) const {}

    /// Hands `use` this batch and those that follow it in its step, and tells it of the last.
    virtual void for_each_batch(function_ref<void(const any_batch&, bool)> /*use*/) const {}

    // For a loss formula, which reads its data within forward.
    virtual void check_data(const op_graph& /*ops*/, const controls& /*set*/) const {}
    virtual void feed(const pass_context<Backend>& /*all*/) const {}

    /// Follows forward. In training, it leaves the losses' gradients where backward starts.
    virtual void score(const objective<Backend>& /*goal*/, const pass_context<Backend>& /*all*/,
                       std::span<totals> /*sums*/) const {}

    // For a device.

    /// Has the step check the ids and the inputs that lie there.
    virtual void watch(pass_memory<Backend>& /*memory*/,
                       loss_accumulator<Backend>& /*sums*/) const {}
    [[nodiscard]] virtual bool has_narrow_kernel() const { return false; }
    virtual void launch_narrow_kernel(row_tiles<Backend>& /*tiles*/,
                                      const objective<Backend>& /*goal*/, Backend& /*backend*/,
                                      totals& /*sums*/) const {}
};

template <class Backend>
struct objective {
    using scalar = typename Backend::scalar;
    using totals = typename kernels_type<Backend>::totals;

    model_view<Backend> model;
    const any_loss* loss = nullptr;
    random_key step_key = {};
    live_counts counts = {1, 1}; ///< Of all the processes. A mean is taken over these.
    std::size_t first_row = 0;   ///< Where these rows start among them, for dropout.
    product_filter<Backend>* filter = nullptr;

    [[nodiscard]] std::size_t batch_rows(std::size_t head = 0) const {
        return model.parameters->graph->heads[head].per_sequence ? counts.streams : counts.rows;
    }

    /// The penalties follow the first head's reduction.
    [[nodiscard]] double summed_rows() const {
        return loss->of(0).averages ? 1 : static_cast<double>(batch_rows());
    }

    /// `offset` places the rows of `input` in the batch.
    [[nodiscard]] pass_context<Backend> context_for(pass_memory<Backend>& memory,
                                                    matrix_view<const scalar> input, bool training,
                                                    std::size_t offset = 0) const {
        return {model.parameters, model.layers,       &memory, input,    training,
                step_key,         first_row + offset, filter,  model.set};
    }

    /// Forward and the losses.
    [[NNET_NOINLINE]] void score(const pass_context<Backend>& all, const any_batch<Backend>& rows,
                                 std::span<totals> sums) const {
        if (filter != nullptr) {
            filter->lengths = rows.streams.lengths;
            filter->frames = rows.rows() / all.all->streams.count;
        }
        rows.feed(all);
        run_forward<true>(all, [&](std::size_t head) {
            if (all.ops().loss != nullptr) return head_use::output;
            if (model.set->heads_on[head] == 0) return head_use::off;
            const bool scored =
                all.ops().heads[head].scoring_node != no_index && rows.has_labels(head);
            return scored ? head_use::scored : head_use::output;
        });
        rows.score(*this, all, sums);
    }
};

/// Makes the gradient of a narrow network a tile of rows at a time.
template <class Backend>
class row_tiles {
public:
    row_tiles() = default;
    row_tiles(const row_tiles&) = delete;
    row_tiles& operator=(const row_tiles&) = delete;
    virtual ~row_tiles() = default;

    /// For the largest batch.
    [[nodiscard]] virtual std::size_t tile_rows() const = 0;
    [[nodiscard]] virtual bool takes(const any_batch<Backend>& rows) const = 0;
    /// Also adds the sums of the losses to `sums`.
    virtual tensor_storage<Backend>&
    compute(const objective<Backend>& goal, const any_batch<Backend>& rows, Backend& backend,
            std::span<typename objective<Backend>::totals> sums) = 0;
};

/// All that a step needs of a network's type.
template <class Backend>
struct training_plan {
    using scalar = typename Backend::scalar;

    schedule kernels;
    /// A device's products are a library's, so it updates all the tensors in one kernel instead.
    bool updates_in_epilogue = false;
    /// Null where a plain copy serves.
    void (*gather_input)(kernels_type<Backend>&, const graph&, const inputs<scalar>&,
                         matrix_view<scalar>) = nullptr;
    /// Null for a network without sequence layers.
    void (*begin_streams)(pass_memory<Backend>&, std::size_t streams, std::size_t rows,
                          const row_info<scalar>&) = nullptr;
    /// The pointer, or its result, is null for a network that is not narrow.
    std::unique_ptr<row_tiles<Backend>> (*make_tiles)(const tensor_storage<Backend>&,
                                                      const schedule&, const Backend&,
                                                      std::size_t max_rows) = nullptr;
};

} // namespace nnet::detail
