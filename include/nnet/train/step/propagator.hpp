// Takes batches through a network, for their loss or their gradient. It only reads the model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/data/batch_gatherer.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/step/objective.hpp"
#include "nnet/train/step/whole_tensors.hpp"

namespace nnet::detail {

/// It serves one thread at a time, whose backend may have a pool.
template <class Backend>
class propagator {
public:
    using backend_type = Backend;
    using scalar = typename Backend::scalar;
    using totals = std::span<typename objective<Backend>::totals>;

    std::unique_ptr<row_tiles<Backend>> tiles;
    pass_memory<Backend> memory;
    batch_gatherer<Backend> gatherer;

    /// With `whole_batches` it makes no tiles.
    propagator(const tensor_storage<Backend>& model, const training_plan<Backend>& plan,
               const Backend& backend, const trainer_options& options, bool whole_batches = false)
        : tiles{whole_batches || plan.make_tiles == nullptr
                    ? nullptr
                    : plan.make_tiles(model, plan.kernels, backend, options.step_rows())},
          memory{model, backend, plan.kernels, whole_rows(options.batch)},
          gather_input_{plan.gather_input}, begin_streams_{plan.begin_streams},
          batch_{options.batch} {}

    [[nodiscard]] std::size_t batch() const { return batch_; }
    [[nodiscard]] const detail::graph& graph() const { return *memory.graph; }
    [[nodiscard]] auto& kernels(std::size_t site = 0) { return memory.sites[site].kernels(); }

    /// Throws if a token or a label is out of range.
    void check_ids(const auto& rows) {
        rows.for_each_ids(graph(), [this](const auto& ids, std::size_t site) {
            detail::check_ids(kernels(site), ids);
        });
    }

    /// Whether the rows of a batch are frames, which must stay together and in order.
    [[nodiscard]] bool over_time() const { return graph().over_time; }

    void check_rows_are_examples() const {
        if (over_time())
            fail("trainer: a pass over rows would cut and shuffle the frames of this network's "
                 "sequences; give it nnet::sequences, or give each batch of streams to step");
    }

    /// Readies the memory and the streams for a batch of any size.
    void begin_batch(const tensor_storage<Backend>& model, const any_batch<Backend>& rows) {
        make_room(model, rows.rows());
        if (!over_time()) return;
        [[maybe_unused]] const auto call = memory.enter();
        begin_streams_(memory, rows.streams.streams, rows.rows(), rows.streams);
    }

    /// Adds the losses of any number of rows to `sums`, without dropout.
    void score(const objective<Backend>& goal, const any_batch<Backend>& all, totals sums) {
        for_each_part(
            goal, all, memory.most_rows, [&](const any_batch<Backend>& part, std::size_t, bool) {
                goal.score(goal.context_for(memory, settled(part.input, false), false), part, sums);
            });
    }

    /// Adds the gradient of a step's rows to the consumer's, and their losses to `sums`. The
    /// consumer's listener hears only of the last terms.
    void add_gradient(const objective<Backend>& goal, const any_batch<Backend>& all,
                      gradient_consumer<Backend> consumer, totals sums) {
        if (all.rows() > 0 && takes_tiles(all))
            return add_in_tiles(goal, all, *consumer.sums, sums);
        gradient_listener* const listener = consumer.listener;
        for_each_part(goal, all, batch_,
                      [&](const any_batch<Backend>& part, std::size_t first, bool is_last) {
                          consumer.listener = is_last ? listener : nullptr;
                          const auto here =
                              goal.context_for(memory, settled(part.input, false), true, first);
                          goal.score(here, part, sums);
                          run_backward(here, consumer, every_head);
                      });
    }

    [[nodiscard]] bool takes_tiles(const any_batch<Backend>& rows) const {
        return tiles && tiles->takes(rows);
    }

    void make_room(const tensor_storage<Backend>& model, std::size_t rows) {
        if (rows > memory.most_rows) memory.resize(model, rows);
    }

    /// The input as value 0. A device replays its products as they were recorded, so there it must
    /// always be in one place.
    matrix_view<const scalar> settled(const inputs<scalar>& input, bool in_one_place) {
        if (!in_one_place && graph().can_read_in_place(input.reals)) return input.reals;
        const auto place = memory.value(0, input.rows());
        if (gather_input_ != nullptr)
            gather_input_(kernels(), graph(), input, place);
        else
            kernels().upload(place, input.reals);
        return place;
    }

private:
    /// Calls `use(part, first_row, is_last)` for each run of at most so many rows. A batch of
    /// sequences is never cut.
    void for_each_part(const objective<Backend>& goal, const any_batch<Backend>& all,
                       std::size_t most,
                       function_ref<void(const any_batch<Backend>&, std::size_t, bool)> use) {
        std::size_t done = 0;
        all.for_each_batch([&](const any_batch<Backend>& one, bool is_last) {
            const std::size_t count = over_time() ? one.rows() : std::min(most, one.rows());
            if (over_time())
                begin_batch(*goal.model.parameters, one);
            else
                make_room(*goal.model.parameters, count);
            for (std::size_t first = 0; first < one.rows(); first += count) {
                [[maybe_unused]] const auto call = memory.enter();
                one.with_part(memory, first, count, [&](const any_batch<Backend>& part) {
                    use(part, done + first, is_last && first + count >= one.rows());
                });
            }
            done += one.rows();
        });
    }

    /// Beside tiles, `memory` serves only scoring and the batches that they do not take.
    [[nodiscard]] std::size_t whole_rows(std::size_t max_rows) const {
        if (!tiles) return max_rows;
        return std::min(max_rows, kernels_type<Backend>::is_device ? std::size_t{1} << 14U
                                                                   : tiles->tile_rows());
    }

    void add_in_tiles(const objective<Backend>& goal, const any_batch<Backend>& all,
                      tensor_storage<Backend>& gradient, totals sums) {
        [[maybe_unused]] const auto call = memory.enter();
        all.with_part(memory, 0, all.rows(), [&](const any_batch<Backend>& rows) {
            add_whole(kernels(), gradient.whole(),
                      tiles->compute(goal, rows, memory.backend(), sums).whole());
        });
    }

    decltype(training_plan<Backend>::gather_input) gather_input_;
    decltype(training_plan<Backend>::begin_streams) begin_streams_;
    std::size_t batch_;
};

} // namespace nnet::detail
