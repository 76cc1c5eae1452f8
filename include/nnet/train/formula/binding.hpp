// Joins a loss formula to a model. Its nodes follow the network's in one graph, so backward, fusion
// and tiles treat them alike, and each of its terms takes the place of a head.
#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/scoring.hpp"
#include "nnet/train/formula/feeding.hpp"
#include "nnet/train/formula/pass.hpp"
#include "nnet/train/step/any_loss.hpp"
#include "nnet/train/step/typed_batch.hpp"

namespace nnet::detail {

template <class Loss>
concept formula_loss = requires(const Loss loss, loss_pass<no_target> pass) { loss(pass); };

/// What a formula returns, as a tuple of terms.
template <class Result>
auto as_terms(const Result& result) {
    if constexpr (requires { typename std::tuple_size<Result>::type; }) {
        return std::apply([](const auto&... each) { return std::tuple_cat(as_terms(each)...); },
                          result);
    } else if constexpr (requires { result.formula; }) {
        return std::tuple{result};
    } else {
        static_assert(loss_tree<Result>, "nnet: a loss formula returns an expression of its pass, "
                                         "or a std::tuple of term(name, expression)");
        return std::tuple{loss_term<Result>{{}, result}};
    }
}

template <class Terms>
inline constexpr lineage lineage_of_terms = {};
template <class... Trees>
inline constexpr lineage lineage_of_terms<std::tuple<loss_term<Trees>...>> =
    (lineage_of<Trees> | ...);

template <class Loss>
using terms_of =
    decltype(as_terms(std::declval<const Loss&>()(std::declval<loss_pass<no_target>&>())));

template <formula_loss Loss>
struct reported_losses<Loss> {
    static constexpr std::size_t count = std::tuple_size_v<terms_of<Loss>>;
    static constexpr bool several = count > 1;
};

template <formula_loss Loss>
class typed_loss<Loss> final : public any_loss {
public:
    Loss all;
    loss_trace trace;

    explicit typed_loss(Loss given) : all{std::move(given)} {}

    [[nodiscard]] head_facts of(std::size_t term) const override {
        const std::string_view name = trace.terms[term].name;
        return {name.empty() ? "the formula" : name, true, false, name};
    }

    [[nodiscard]] double factor(std::size_t term) const override {
        const auto found = trace.pick<double>(trace.terms[term].call, nullptr);
        if (!is_finite(found)) refuse_option("loss", "a finite ", "factor", "", found);
        return found;
    }

    void check_options() const override {
        trace.check_form();
        for (std::size_t term = 0; term < trace.terms.size(); ++term)
            static_cast<void>(factor(term));
        check_settings(all);
    }

    void visit_settings(setting_visitor visit) override { visit_declared(visit, "loss", 0, all); }
};

/// The element-wise loss that a term's own value is.
struct mean_of_term {
    constexpr auto operator()(const auto& y, const auto& /*t*/) const { return y; }
};

/// Ends a term. It gets a value of its own, whose gradient is where backward starts.
template <class Tree>
void add_term(loss_interpreter& interpreter, const loss_term<Tree>& term) {
    const operand value = computed<later::backward, void>(term.formula).where.part;
    interpreter.offer(nullptr, term.factor);
    interpreter.call([&](const loss_recording& first) {
        for (const loss_trace::term& known : first.trace->terms)
            if (known.name == term.name && !known.name.empty())
                fail("loss: two terms are called \"", known.name, '"');
        first.trace->terms.push_back({term.name, interpreter.next_call()});
        first.ops->heads.push_back({value.value, 0, first.ops->network->heads[0].per_sequence});
        return loss_operand{value};
    });
}

template <class Target, class Loss>
void run_formula(const void* loss, loss_interpreter& interpreter) {
    loss_pass<Target> pass{interpreter}; // NOLINT(misc-const-correctness): as the user takes it
    std::apply([&](const auto&... term) { (add_term(interpreter, term), ...); },
               as_terms((*static_cast<const Loss*>(loss))(pass)));
}

/// Adds the formula's nodes to the network's.
inline void record_formula(op_graph& ops, loss_trace& trace) {
    if (ops.network->site_count() > 1) fail("loss: a formula needs all the heads on one device");
    ops.heads.clear();
    ops.loss = &trace;
    loss_recording first{&ops, &trace};
    trace.weights = first.add_given(1);
    loss_interpreter interpreter{first};
    trace.run(trace.formula, interpreter);
    trace.form = interpreter.form();
}

/// A tensor that backward does not reach has no kernel for its update to join, but still decays.
inline bool reaches_every_tensor(const op_graph& ops) {
    for (std::size_t value = 0; value < ops.gradients[0].size(); ++value)
        if (ops.values[value].lies_in == storage::parameter && ops.gradient(value) == no_index)
            return false;
    return true;
}

template <class Backend, class Batch>
void score_terms(const void* /*model*/, const objective<Backend>& goal,
                 const pass_context<Backend>& all, const Batch& /*rows*/,
                 std::span<typename objective<Backend>::totals> sums) {
    using scalar = typename Backend::scalar;
    const pass_context<Backend> here = all.at_head(0);
    const matrix_view<const scalar> weights = here.value(trace_of(all.ops()).weights.value);
    for (std::size_t term = 0; term < sums.size(); ++term) {
        const scored_output<scalar> output{here.head_output(term),
                                           here.training ? here.head_gradient(term)
                                                         : matrix_view<scalar>{},
                                           {},
                                           {goal.batch_rows(), goal.loss->factor(term)}};
        reduce_rows_of(here.kernels(), mean_of_term{}, output, expr::zero, column_of(weights, 0),
                       sums[term]);
    }
}

template <class Model, formula_loss Loss>
class model_with_loss<Model, Loss> {
    using backend_type = typename Model::backend_type;
    using network = typename model_traits<Model>::network;

    static constexpr bool on_device = kernels_type<backend_type>::is_device;
    static constexpr lineage needs = lineage_of_terms<terms_of<Loss>>;

    using target = op_target<pass_context<backend_type>, needs.reverse ? 2 : 1, needs.tangents>;

public:
    /// Under a derivative, a weight's gradient has several terms, so it is summed before its
    /// update.
    static constexpr update_kernels optimiser_joins{Model::fusion_steps.optimiser && !on_device &&
                                                        !target::has_second_derivatives,
                                                    network::has_tables, network::has_classes};

    template <std::size_t Order>
    static training_plan<backend_type> plan(const Model& model, typed_loss<Loss>& loss) {
        op_graph ops = lower_model<target>(model);
        loss.trace.formula = &loss.all;
        loss.trace.run = &run_formula<target, Loss>;
        record_formula(ops, loss.trace);
        loss.check_options();
        auto made = plan_for<Order, Model>(std::move(ops), optimiser_joins.products);
        if constexpr (Order > 0)
            made.updates_in_epilogue =
                made.updates_in_epilogue && reaches_every_tensor(made.kernels.ops);
        if constexpr (Order > 0 && !on_device) made.make_tiles = tiles_for<Model, Loss>::make();
        return made;
    }

    template <class Batch>
    static batch_scorer<backend_type, Batch> scorer(const Model& model) {
        return {&model, &score_terms<backend_type, Batch>, nullptr,
                &check_formula_data<typename Model::scalar, Batch>,
                &feed_formula<network::has_sequences, backend_type, Batch>};
    }
};

} // namespace nnet::detail
