// The passes over a source that leave the model as it is: for the loss, and for the gradient.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nnet/core/lean_vector.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/data/source.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/target_range.hpp"
#include "nnet/model/update_guard.hpp"
#include "nnet/train/any_source.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/parallel/process_group.hpp"
#include "nnet/train/step/loss_accumulator.hpp"
#include "nnet/train/step/propagator.hpp"

namespace nnet::detail {

/// The model's backend, or one with a pool of its own if the options ask for threads.
template <class Backend>
struct owned_backend {
    std::unique_ptr<thread_pool> pool;
    Backend backend;

    owned_backend(const Backend& models, [[maybe_unused]] const trainer_options& options)
        : backend{models} {
        if constexpr (std::constructible_from<Backend, thread_pool&>) {
            if (options.threads == 1) return;
            pool = std::make_unique<thread_pool>(options.threads);
            kernels_of(backend).work_on(pool.get());
        }
    }
};

/// Of each head.
using statistics_list = std::vector<loss_statistics>;

/// A `class_softmax` does not find its best word, so it has no accuracy.
inline loss_statistics described(const graph& network, const any_loss& loss, std::size_t head,
                                 const loss_sums& sums) {
    return statistics_from(
        sums,
        loss.of(head).classifies &&
            !network.wired[network.heads[head].end_layer - 1].traits.scores_labels,
        loss.of(head).term);
}

/// What the user gets: `loss_statistics` for a single loss, and else those of each head.
template <class Loss>
auto reported(const statistics_list& each) {
    if constexpr (reported_losses<Loss>::several) {
        head_statistics<reported_losses<Loss>::count> all;
        std::ranges::copy(each, all.begin());
        return all;
    } else {
        return each[0];
    }
}

/// A pass in the source's own order. With a process group, it covers the sources of all the
/// processes.
template <class Backend>
struct evaluation_pass {
    model_view<Backend> model;
    const any_loss* loss;
    propagator<Backend>* runner;
    std::size_t step_rows;
    process_group<Backend>* others = nullptr;

    [[nodiscard]] statistics_list objective(any_source<Backend> source) const {
        return run(source, false,
                   [&](const any_batch<Backend>& rows, std::size_t /*first*/, totals sums) {
                       runner->score({model, loss, {}, rows.live}, rows, sums);
                   });
    }

    /// Adds the derivative of the summed loss, whatever the loss's reduction.
    statistics_list add_gradient(any_source<Backend> source,
                                 tensor_storage<Backend>& gradient) const {
        const auto check = [&] { model.parameters->check_part(gradient, "gradient"); };
        if (others == nullptr) check();
        const random_key noise = model.noise_key(model.set->draws.take(), 0);
        // A sum of its own leaves the caller's as it was if a batch fails.
        tensor_storage<Backend> sum = model.parameters->zeros();
        statistics_list result =
            run(source, true, [&](const any_batch<Backend>& rows, std::size_t first, totals sums) {
                loss->check_options();
                runner->add_gradient({model, loss, noise, {1, 1}, first}, rows, {&sum, model.set},
                                     sums);
            });
        if (others != nullptr) {
            others->begin_sum(sum, nullptr);
            others->finish_sum();
            check();
        }
        if (!is_finite(magnitude_of(sum, runner->memory.backend())))
            if (const std::string found = first_non_finite(sum); !found.empty())
                fail<non_finite_error>("the gradient is not finite, so it was not added; ", found);
        for (std::size_t site = 0; site < runner->graph().site_count(); ++site)
            add_whole(runner->kernels(site), gradient.whole(site), sum.whole(site));
        return result;
    }

private:
    using totals = typename propagator<Backend>::totals;
    using visitor = function_ref<void(const any_batch<Backend>&, std::size_t first_row, totals)>;

    [[nodiscard]] statistics_list run(any_source<Backend> source, bool trains,
                                      visitor visit) const {
        lean_vector<loss_sums> taken;
        together(others, [&] {
            runner->memory.check_serves(*model.parameters, "trainer");
            auto sums = loss_accumulator<Backend>::blank(runner->memory);
            source({.heads_on = model.set->heads_on, .batch = step_rows, .trains = trains}, *runner,
                   [&](any_pass<Backend>& pass) { visit_all(pass, sums, visit); });
            for (auto& head : sums) taken.push_back(kernels_type<Backend>::take(head));
            if (others == nullptr) return;
            others->call(collective::score, {});
            others->sum(taken);
        });
        check_domain(verdict_on(taken));
        statistics_list each(taken.size());
        for (std::size_t head = 0; head < taken.size(); ++head)
            each[head] = described(runner->graph(), *loss, head, taken[head]);
        return each;
    }

    void visit_all(any_pass<Backend>& pass, totals sums, visitor visit) const {
        for (std::size_t first = 0;;) {
            bool ended = false;
            pass.with_next(*runner, 0, [&](const any_batch<Backend>& rows) {
                ended = rows.rows() == 0;
                if (!ended) visit(rows, first, sums);
                rows.for_each_batch(
                    [&](const any_batch<Backend>& one, bool) { first += one.rows(); });
            });
            if (ended) return;
        }
    }
};

} // namespace nnet::detail
