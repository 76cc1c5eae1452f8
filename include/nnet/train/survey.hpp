// The passes over a source that leave the model as it is: for the loss, and for the gradient.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>

#include "nnet/core/thread_pool.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/train/ledger.hpp"
#include "nnet/train/options.hpp"
#include "nnet/train/propagator.hpp"
#include "nnet/train/source.hpp"
#include "nnet/train/team.hpp"

namespace nnet::detail {

/// The model's backend, or one with a pool of its own if the options ask for threads.
template <class Backend>
struct owned_backend {
    std::unique_ptr<thread_pool> pool;
    Backend backend;

    owned_backend(const auto& model, [[maybe_unused]] const trainer_options& options)
        : backend{model.backend()} {
        if constexpr (std::constructible_from<Backend, thread_pool&>) {
            if (options.threads == 1) return;
            pool = std::make_unique<thread_pool>(options.threads);
            kernels_of(backend).work_on(pool.get());
        }
    }
};

/// A `class_softmax` does not find its best word, so it has no accuracy.
template <class Loss>
loss_statistics described(const layout& network, std::size_t head, const tally_values& sums) {
    return statistics_from(
        sums, head_losses<Loss>::classifies[head] &&
                  !network.wired[network.heads[head].end_layer - 1].traits.scores_labels);
}

/// What the user gets: `loss_statistics` for a single loss, and else those of each head.
template <class Loss, std::size_t Heads>
const auto& reported(const head_statistics<Heads>& each) {
    if constexpr (head_losses<Loss>::several)
        return each; // NOLINT(bugprone-return-const-ref-from-parameter)
    else
        return each[0];
}

/// A pass in the source's own order. With a team, it covers the sources of all the processes.
template <class Model, class Loss>
struct survey {
    using backend_type = typename Model::backend_type;
    using statistics_list = head_statistics<head_losses<Loss>::count>;

    const Model* model;
    const Loss* loss;
    propagator<Model, Loss>* runner;
    std::size_t step_rows;
    team<backend_type>* others = nullptr;
    std::size_t step = 0;   ///< Whose dropout masks the gradient has.
    bool one_batch = false; ///< The source is one batch, whose streams the runner has begun.

    [[nodiscard]] statistics_list objective(const auto& source) const {
        return run(source, [&](const auto& rows, std::size_t /*first*/, auto sums) {
            runner->score({model, loss, {}, rows.rows()}, rows, sums);
        });
    }

    /// Adds the derivative of the summed loss, whatever the loss's reduction.
    statistics_list add_gradient(const auto& source, tensor_storage<backend_type>& gradient) const {
        const auto check = [&] { inside(model->parameters()).check_part(gradient, "gradient"); };
        if (others == nullptr) check();
        // A sum of its own leaves the caller's as it was if a batch fails.
        tensor_storage<backend_type> sum = inside(model->parameters()).zeros();
        const statistics_list result =
            run(source, [&](const auto& rows, std::size_t first, auto sums) {
                runner->add_gradient({model, loss, noise_key(*model, step), 1, first}, rows,
                                     {&sum, &inside(*model)}, sums);
            });
        if (others != nullptr) {
            others->begin_sum(sum, nullptr);
            others->finish_sum();
            check();
        }
        for (std::size_t site = 0; site < runner->layout().site_count(); ++site)
            runner->kernels(site).map(sum.whole(site).shape(),
                                      add_to(gradient.whole(site), sum.whole(site)));
        return result;
    }

private:
    statistics_list run(const auto& source, const auto& visit) const {
        std::array<tally_values, head_losses<Loss>::count> taken{};
        together(others, [&] {
            if (!one_batch) runner->begin_examples();
            runner->memory.check_serves(inside(model->parameters()), "trainer");
            auto sums = ledger<backend_type>::blank(runner->memory);
            auto pass = source.template open<Loss>({inside(*model).heads_on, step_rows}, *runner);
            for (std::size_t first = 0;; first += step_rows) {
                const auto rows = pass.next(*runner, 0);
                if (rows.rows() == 0) break;
                visit(rows, first, std::span{sums});
            }
            for (std::size_t head = 0; head < taken.size(); ++head)
                taken[head] = kernels_type<backend_type>::take(sums[head]);
            if (others == nullptr) return;
            others->call(occasion::score, {});
            others->sum(taken);
        });
        statistics_list each;
        for (std::size_t head = 0; head < taken.size(); ++head)
            each[head] = described<Loss>(runner->layout(), head, taken[head]);
        return each;
    }
};

} // namespace nnet::detail
