// Takes a caller's batch through a model, and hands the results back. A workspace or a tape is one
// of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/ids.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/exec/executor.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/exec/streams.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

/// What a network may have, so that a program compiles no kernel for what its networks lack.
struct input_features {
    bool tokens = false;
    bool sequences = false;
};

template <class Backend>
class runner {
    using scalar = typename Backend::scalar;
    using view = matrix_view<const scalar>;
    using context = pass_context<Backend>;

public:
    mutable pass_memory<Backend> memory;

    runner(const tensor_storage<Backend>& model, const Backend& backend, schedule plan,
           std::size_t rows)
        : memory{model, backend, std::move(plan), rows}, outputs_(memory.graph->heads.size()) {}

    /// Gives an output for each head, where the input lay. With `noise`, it is a training pass.
    template <input_features Has>
    std::span<const view> forward(const model_view<Backend>& model, const inputs<scalar>& given,
                                  std::optional<std::size_t> only_head,
                                  std::optional<random_key> noise, const row_info<scalar>& info) {
        check_call(*model.parameters, given, only_head);
        if constexpr (Has.tokens)
            for_each_ids(*memory.graph, given,
                         [this](const auto& ids) { check_ids(memory.sites[0].kernels(), ids); });
        std::size_t streams = 1; // NOLINT(misc-const-correctness): for sequences
        if constexpr (Has.sequences)
            streams = check_streams(*model.parameters, given.rows(), info);
        else
            refuse_lengths(info);
        check_masks(given.rows(), streams);
        [[maybe_unused]] const auto call = memory.enter();
        if constexpr (Has.sequences) begin_streams(memory, streams, given.rows(), info);
        rows_ = given.rows();
        phases_run_ = 1;
        step_key_ = noise.value_or(random_key{});
        const context all{model.parameters,  model.layers, &memory, admit<Has.tokens>(given),
                          noise.has_value(), step_key_,    0,       nullptr,
                          model.set};
        run_forward(all, [&](std::size_t head) {
            const bool on = only_head ? head == *only_head : model.set->heads_on[head] != 0;
            return on ? head_use::output : head_use::off;
        });
        deliver(all, all.kernels().in_device_memory(
                         given.tokens.size() > 0 ? static_cast<const void*>(given.tokens.data())
                                                 : given.reals.data()));
        return outputs_;
    }

    /// After a tape's forward pass: notes the parameters that it saw.
    void note_parameters(const model_view<Backend>& model) {
        seen_ = model.parameters->fingerprint();
    }

    template <input_features Has>
    view backward(const model_view<Backend>& model, std::span<const view> gradients,
                  const gradient_consumer<Backend>& consumer) {
        const context all = resume(model, "backward");
        check_gradients(all, gradients);
        [[maybe_unused]] const auto call = memory.enter();
        const auto has_gradient = [&](std::size_t head) {
            return gradients[head].size() > 0 && model.set->heads_on[head] != 0 &&
                   memory.plan.use_of(head) != head_use::off;
        };
        bool on_device = false;
        for (std::size_t head = 0; head < gradients.size(); ++head) {
            if (!has_gradient(head)) continue;
            const context here = all.at_head(head);
            if constexpr (context::on_device) here.kernels().follow(all.kernels());
            here.kernels().upload(here.head_gradient(head), gradients[head]);
            if constexpr (Has.sequences)
                if (here.has_padding()) here.clear_padding(here.head_gradient(head));
            on_device = on_device || here.kernels().in_device_memory(gradients[head].data());
        }
        run_backward(all, consumer, has_gradient);
        return input_gradient(all, 1, on_device);
    }

    /// Differentiates the sum of `direction` times the last backward's input gradient.
    view double_backward(const model_view<Backend>& model, view direction,
                         const gradient_consumer<Backend>& consumer) {
        const context all = resume(model, "double_backward");
        if (phases_run_ < 2) fail("double_backward: the tape holds no backward pass");
        const auto seed = all.value(all.ops().gradient(all.ops().gradient(0), 2));
        if (direction.shape() != seed.shape() && direction.size() + seed.size() > 0)
            fail("double_backward: expected a gradient of ", seed.shape(),
                 ", as in the input, found ", direction.shape());
        [[maybe_unused]] const auto call = memory.enter();
        if (seed.size() > 0) all.kernels().upload(seed, direction);
        run_backward(all, consumer, every_head, 2);
        return input_gradient(all, 2, all.kernels().in_device_memory(direction.data()));
    }

    void set_mask(std::size_t layer, view mask) {
        memory.graph->check_index(layer);
        if (!memory.graph->wired[layer].traits.noisy)
            fail(memory.graph->title(layer), " is no dropout, so it takes no mask");
        const std::size_t columns =
            memory.graph->width(layer + 1) * memory.graph->image(layer + 1).pixels();
        if (mask.size() > 0 && mask.columns() != columns)
            fail(memory.graph->title(layer), ": expected a mask of ", columns, " columns, found ",
                 mask.columns());
        site_of(layer).set_mask(layer, mask);
        rows_.reset(); // backward would no longer see the mask that forward saw
    }

    [[nodiscard]] bool went_backward() const { return phases_run_ > 1; }

    [[nodiscard]] matrix<scalar> output(std::size_t layer) const {
        check_readable(layer);
        return to_host(layer, layer + 1);
    }

    [[nodiscard]] matrix<scalar> output_gradient(std::size_t layer) const {
        check_readable(layer);
        if (!went_backward()) fail("there is no gradient to read before backward has run");
        return to_host(layer, memory.plan.ops.gradient(layer + 1));
    }

private:
    [[nodiscard]] bool is_tape() const { return memory.plan.options.order > 0; }

    [[nodiscard]] site_memory<Backend>& site_of(std::size_t layer) const {
        return memory.sites[memory.graph->nodes[layer].site];
    }

    void check_call(const tensor_storage<Backend>& model, const inputs<scalar>& given,
                    std::optional<std::size_t> only_head) const {
        const std::string_view name = is_tape() ? "tape" : "workspace";
        memory.check_serves(model, name);
        const graph& wiring = *memory.graph;
        if (only_head) wiring.check_head(*only_head);
        check_input(wiring, given);
        if (given.rows() > memory.most_rows)
            fail("input: found ", given.rows(), " rows, but the ", name, " was made for at most ",
                 memory.most_rows);
    }

    void check_masks(std::size_t given, std::size_t streams) const {
        const graph& wiring = *memory.graph;
        for (std::size_t layer = 0; is_tape() && layer < wiring.layers.size(); ++layer) {
            const std::size_t rows =
                stream_setup{streams}.rows(given, wiring.is_pooled(layer + 1)) *
                wiring.rows(layer + 1) / wiring.image(layer + 1).pixels();
            if (const view mask = site_of(layer).mask(layer);
                mask.size() > 0 && mask.rows() != rows)
                fail(wiring.title(layer), ": its mask has ", mask.rows(),
                     " rows, but the input has ", rows);
        }
    }

    /// The input as value 0, where kernels can read it until the pass is over.
    template <bool Tokens>
    view admit(const inputs<scalar>& given) {
        site_memory<Backend>& home = memory.sites[0];
        const auto place = home.value(0, given.rows());
        if constexpr (Tokens) {
            if (memory.graph->token_count > 0) {
                gather_input<true>(
                    home.kernels(), *memory.graph,
                    with_arrays(given, [&](auto rows) { return home.kernels().receive(rows); }),
                    place);
                return place;
            }
        }
        if (!is_tape() && !memory.graph->gathers_input())
            if (const view rows = home.kernels().receive(given.reals);
                memory.graph->can_read_in_place(rows))
                return home.clear_of(rows);
        home.kernels().upload(place, given.reals);
        return place;
    }

    void deliver(const context& all, bool on_device) {
        for (std::size_t head = 0; head < outputs_.size(); ++head) {
            const context here = all.at_head(head);
            const view output =
                memory.plan.use_of(head) == head_use::off ? view{} : here.head_output(head);
            if constexpr (context::on_device) all.kernels().follow(here.kernels());
            outputs_[head] = on_device ? output : here.kernels().deliver(output, head + 1);
        }
    }

    /// The context of the tape's last forward pass.
    context resume(const model_view<Backend>& model, const char* caller) {
        memory.check_serves(*model.parameters, "tape");
        if (!rows_) fail(caller, ": the tape holds no forward pass");
        if (seen_ != model.parameters->fingerprint())
            fail(caller, ": the tape's forward pass saw other parameters or settings than this "
                         "model now has; run backward before an update, or forward again after it");
        return {model.parameters, model.layers, &memory, memory.value(0, *rows_), true, step_key_};
    }

    /// Ends a phase. Each has a box of its own, so that both gradients can be used together.
    view input_gradient(const context& all, std::size_t phase, bool on_device) {
        phases_run_ = phase + 1;
        const std::size_t value = all.ops().gradient(0, phase);
        const auto gradient = all.value(value);
        if (!memory.plan.has(value))
            all.kernels().map(gradient.shape(), assign(gradient, expr::zero));
        return on_device ? gradient
                         : all.kernels().deliver(gradient, phase == 1 ? 0 : outputs_.size() + 1);
    }

    void check_gradients(const context& all, std::span<const view> gradients) const {
        const auto& heads = memory.graph->heads;
        if (gradients.size() != heads.size())
            fail("backward: expected a gradient for each of the ", heads.size(), " heads, found ",
                 gradients.size());
        for (std::size_t head = 0; head < heads.size(); ++head) {
            const shape wanted{all.at_head(head).rows(), heads[head].width};
            const shape found = gradients[head].shape();
            if (found == wanted || found.size() + wanted.size() == 0 ||
                (heads.size() > 1 && found == shape{}))
                continue;
            fail("backward: expected a gradient of ", wanted, ", as in the output",
                 heads.size() > 1 ? text(" of head ", head) : "", ", found ", found);
        }
    }

    void check_readable(std::size_t layer) const {
        memory.graph->check_index(layer);
        if (!memory.plan.options.everything)
            fail("to read a layer, make the workspace or tape with nnet::keep::every_layer");
        if (!rows_) fail("there is nothing to read before forward has run");
    }

    [[nodiscard]] matrix<scalar> to_host(std::size_t layer, std::size_t value) const {
        if (rows_ == 0U) return matrix<scalar>(0, memory.graph->width(layer + 1));
        if (!memory.plan.has(value)) return {};
        const std::size_t rows =
            memory.streams.rows(rows_.value_or(0), memory.graph->is_pooled(layer + 1));
        return downloaded(site_of(layer).kernels(), memory.value(value, rows));
    }

    std::optional<std::size_t> rows_;
    std::size_t phases_run_ = 0;
    random_key step_key_;
    std::uint64_t seen_ = 0; ///< The fingerprint of the parameters in the last forward pass.
    lean_vector<view> outputs_;
};

} // namespace nnet::detail
