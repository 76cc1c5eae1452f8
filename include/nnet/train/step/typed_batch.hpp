// Joins a batch's targets, the losses and the network's last layers, the one place where a step
// needs all three types.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/data/batch.hpp"
#include "nnet/exec/loss_binding.hpp"
#include "nnet/exec/model_schedule.hpp"
#include "nnet/exec/streams.hpp"
#include "nnet/exec/typed_optimiser.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/scoring.hpp"
#include "nnet/train/step/class_scoring.hpp"
#include "nnet/train/step/objective.hpp"
#include "nnet/train/step/tiles.hpp"

namespace nnet::detail {

/// The functions that score one type of batch for one model.
template <class Backend, class Batch>
struct batch_scorer {
    using totals = typename kernels_type<Backend>::totals;

    const void* model;
    void (*score)(const void* model, const objective<Backend>&, const pass_context<Backend>&,
                  const Batch&, std::span<totals>);
    void (*launch_narrow_kernel)(const void* model, row_tiles<Backend>&, const objective<Backend>&,
                                 const Batch&, Backend&, totals&);
    void (*check_data)(const op_graph&, const controls&, const Batch&) = nullptr;
    void (*feed)(const pass_context<Backend>&, const Batch&) = nullptr;
};

template <class Rows>
inline constexpr bool labels_or_none = plain_labels<typename Rows::targets_type> ||
                                       std::same_as<typename Rows::targets_type, no_targets>;

template <class Backend, class Batch>
class typed_batch final : public any_batch<Backend> {
    using base = any_batch<Backend>;
    using typename base::totals;

public:
    typed_batch(const Batch& rows, const batch_scorer<Backend, Batch>& scorer)
        : rows_{rows}, scorer_{scorer} {
        this->input = rows.input;
        this->streams = rows.streams;
        for (const Batch* one = &rows; one != nullptr; one = one->more) {
            const live_counts own = count_live(one->rows(), one->streams);
            this->live = {this->live.rows + own.rows, this->live.streams + own.streams};
        }
    }

    void for_each_batch(function_ref<void(const base&, bool)> use) const override {
        for (const Batch* one = &rows_; one != nullptr; one = one->more)
            use(typed_batch{*one, scorer_}, one->more == nullptr);
    }

    /// Under a loss formula, all the heads have the same targets.
    [[nodiscard]] bool has_targets(std::size_t head) const override {
        return head >= rows_.on.size() || rows_.on[head];
    }

    [[nodiscard]] bool has_labels(std::size_t head) const override {
        return rows_.heads.apply([head]<class... Rows>(const Rows&... /*heads*/) {
            return std::array{labels_or_none<Rows>...}[head];
        });
    }

    void with_part(pass_memory<Backend>& memory, std::size_t first, std::size_t count,
                   function_ref<void(const base&)> use) const override {
        Batch part = rows_.slice(*memory.graph, first, count);
        if constexpr (kernels_type<Backend>::is_device)
            part = part.changed(*memory.graph, [&memory](auto array, std::size_t site) {
                return receive(memory.sites[site].kernels(), array);
            });
        use(typed_batch{part, scorer_});
    }

    void check_data(const op_graph& ops, const controls& set) const override {
        if (scorer_.check_data != nullptr) scorer_.check_data(ops, set, rows_);
    }

    void feed(const pass_context<Backend>& all) const override {
        if (scorer_.feed != nullptr) scorer_.feed(all, rows_);
    }

    void score(const objective<Backend>& goal, const pass_context<Backend>& all,
               std::span<totals> sums) const override {
        scorer_.score(scorer_.model, goal, all, rows_, sums);
    }

    void watch([[maybe_unused]] pass_memory<Backend>& memory,
               [[maybe_unused]] loss_accumulator<Backend>& sums) const override {
        if constexpr (kernels_type<Backend>::is_device) {
            auto& home = memory.sites[0].kernels();
            rows_.for_each_ids(*memory.graph, [&](const auto& ids, std::size_t /*site*/) {
                sums.watch(home, ids);
            });
            sums.watch(home, rows_.input.reals);
        }
    }

    [[nodiscard]] bool has_narrow_kernel() const override {
        return scorer_.launch_narrow_kernel != nullptr;
    }

    void launch_narrow_kernel(row_tiles<Backend>& tiles, const objective<Backend>& goal,
                              Backend& backend, totals& sums) const override {
        scorer_.launch_narrow_kernel(scorer_.model, tiles, goal, rows_, backend, sums);
    }

private:
    Batch rows_;
    batch_scorer<Backend, Batch> scorer_;
};

/// The part of a plan that depends on the network alone.
template <std::size_t Order, class Model, class Backend = typename Model::backend_type>
training_plan<Backend> plan_for(op_graph ops, bool updates_in_epilogue) {
    using network = typename model_traits<Model>::network;
    constexpr bool on_device = kernels_type<Backend>::is_device;
    training_plan<Backend> made{
        {std::move(ops),
         {.order = Order, .epilogues = Model::fusion_steps.epilogues, .copies_input = on_device}},
        updates_in_epilogue};
    if constexpr (on_device || network::has_tables)
        made.gather_input = &gather_input<network::has_tables>;
    if constexpr (network::has_sequences)
        made.begin_streams = &begin_streams<Backend, typename Backend::scalar>;
    return made;
}

/// train/formula/binding.hpp has the same for a loss formula.
template <class Model, class Loss>
class model_with_loss {
    using backend_type = typename Model::backend_type;
    using scalar = typename Model::scalar;
    using context = pass_context<backend_type>;
    using totals = typename kernels_type<backend_type>::totals;
    using binding = head_loss_binding<Model, Loss>;
    using network = typename binding::network;
    using losses = head_losses<Loss>;

    static constexpr bool on_device = kernels_type<backend_type>::is_device;

public:
    static constexpr update_kernels optimiser_joins{Model::fusion_steps.optimiser && !on_device,
                                                    network::has_tables, network::has_classes};

    /// Throws unless each loss suits its head. With an `Order` of 0, the plan only scores.
    template <std::size_t Order>
    static training_plan<backend_type> plan(const Model& model, const typed_loss<Loss>& loss) {
        check_loss_count<Loss>(model, "trainer");
        loss.check_options();
        op_graph ops = binding::template lower<target_of<Model, Order>>(model, loss.all);
        for_each_index<losses::count>([&](auto head) {
            if constexpr (may_score_classes<head>)
                add_class_scoring(ops, head, op_of<class_scores_op, target_of<Model, Order>>);
        });
        auto made = plan_for<Order, Model>(std::move(ops), optimiser_joins.products);
        if constexpr (Order > 0) made.make_tiles = tiles_for<Model, Loss>::make();
        return made;
    }

    template <class Batch>
    static batch_scorer<backend_type, Batch> scorer(const Model& model) {
        return {&model, &score<Batch>, tiles_for<Model, Loss>::template launcher<Batch>()};
    }

private:
    template <std::size_t Head>
    static constexpr bool may_score_classes =
        network::has_classes && std::same_as<head_loss<Loss, Head>, cross_entropy<>>;

    template <class Batch>
    static void score(const void* model, const objective<backend_type>& goal, const context& all,
                      const Batch& rows, std::span<totals> sums) {
        for_each_index<losses::count>([&](auto head) {
            if (all.plan().use_of(head) != head_use::off)
                score_head<head>(*static_cast<const Model*>(model), goal, all.at_head(head),
                                 at<head>(rows.heads), sums[head]);
        });
    }

    template <std::size_t Head, class Rows>
    static void score_head(const Model& model, const objective<backend_type>& goal,
                           const context& here, Rows rows, totals& sums) {
        // Beyond the end of each stream, the weight is 0.
        if constexpr (network::has_sequences)
            if (here.has_padding()) rows.weights[0] = here.live_weights(rows.weights[0]);
        const Loss& all = static_cast<const typed_loss<Loss>*>(goal.loss)->all;
        const auto& one = losses::template of<Head>(all);
        const gradient_scale scale{goal.batch_rows(Head), factor_of(one)};
        if constexpr (may_score_classes<Head> && labels_or_none<Rows>)
            if (here.plan().use_of(Head) == head_use::scored)
                return class_scoring<backend_type>{here,
                                                   here.node(here.ops().heads[Head].scoring_node)}
                    .forward(rows, unscaled(one).reduction, scale, sums);
        const output_form form = form_of_head(here.network(), Head, here.rows());
        const scored_output<scalar> output{here.head_output(Head),
                                           here.training ? here.head_gradient(Head)
                                                         : matrix_view<scalar>{},
                                           form.blocks, scale, form.pixels};
        binding::template with_final_loss<Head>(model, all, [&](const auto& final_loss) {
            reduce_loss(here.kernels(), final_loss, output, rows, sums);
        });
    }
};

} // namespace nnet::detail
