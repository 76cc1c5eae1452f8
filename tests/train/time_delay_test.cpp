// Tests the layers that group columns, windows, and the preconditioned optimisers on any backend.
#include "train/time_delay.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "nnet/model/gradient_check.hpp"
#include "support/passes.hpp"
#include "support/resident.hpp"

namespace test {
namespace {

namespace task = delay_task;

static_assert(task::reach == nnet::context{5, 4});

/// `fold(members)` of each run of columns.
table by_groups(const table& x, const std::vector<std::size_t>& sizes, const auto& fold) {
    return tabulate({x.rows(), sizes.size()}, [&](std::size_t row, std::size_t group) {
        const std::size_t first = nnet::detail::sum_of(std::span{sizes}.first(group));
        return fold(x.row(row).subspan(first, sizes[group]));
    });
}

double p_norm(std::span<const double> values, double p) {
    double sum = 0;
    for (const double value : values) sum += std::pow(std::abs(value), p);
    return std::pow(sum, 1 / p);
}

TEST_CASE("grouping layers follow their formulas, on just the frames that the output needs") {
    const task::utterance data{7};
    task::on_examples<> model{nnet::seed{1}};
    CHECK(nnet::context_of(model) == task::reach);
    for (const float p : {2.0F, 1.0F, 3.5F, 200.0F}) {
        CAPTURE(p);
        model.set_layer<3>({p});
        nnet::workspace work{model, nnet::max_rows{7}, nnet::keep::every_layer};
        model.forward(data.windows, work);
        const auto after = [&](std::size_t layer) { return exact(work.output(layer)); };

        std::vector<std::size_t> frames(12);
        for (std::size_t layer = 0; layer < 12; ++layer) frames[layer] = after(layer).rows() / 7;
        CHECK(frames == std::vector<std::size_t>{10, 5, 5, 5, 5, 3, 3, 3, 1, 1, 1, 1});

        const table norms = by_groups(after(2), std::vector<std::size_t>(19, 3),
                                      [p](auto group) { return p_norm(group, p); });
        CHECK(error(after(3), norms) <= float_tolerance);
        CHECK(error(after(4), tabulate(norms.shape(), [&](auto row, auto column) {
                        return norms(row, column) * std::sqrt(19) / p_norm(norms.row(row), 2);
                    })) <= float_tolerance);
        const table weight = exact(model.parameters().get(6, "weight"));
        const table diagonal = tabulate({36, 38}, [&](auto row, auto column) {
            return row / 18 == column / 19 ? weight(row, column % 19) : 0;
        });
        CHECK(error(after(6),
                    affine_of(after(5), diagonal, exact(model.parameters().get(6, "bias")))) <=
              float_tolerance);
        CHECK(after(7) == by_groups(after(6), std::vector<std::size_t>(18, 2),
                                    [](auto group) { return std::ranges::max(group); }));
        CHECK(error(after(11), by_groups(after(10), {2, 1, 3}, [](auto group) {
                        return p_norm(group, 1);
                    })) <= float_tolerance);
    }
}

TEST_CASE("a windowed network has true gradients, and the backends agree") {
    task::on_examples<> model{nnet::seed{2}};
    const task::utterance data{3};
    const table x = generator{3}.values(3, 30);
    for (const float p : {2.0F, 1.5F}) {
        model.set_layer<3>({p});
        const auto differences =
            nnet::check_gradient(model, nnet::cross_entropy{}, nnet::matrix<float>{x}, data.labels);
        CHECK_MESSAGE(differences, printed(differences));
        for (const std::size_t rows : {0U, 1U, 5U}) {
            const table input = generator{4}.values(rows, 30);
            const table dy = generator{5}.values(rows, 3);
            check_agreement(run_passes(model, input, dy),
                            run_passes(task::on_examples<nnet::reference>{model}, input, dy));
        }
    }
}

TEST_CASE("rows of zeros stay zeros through pnorm and normalise, and pass no gradient") {
    task::on_examples<> model{nnet::seed{2}};
    model.parameters().set(2, "bias", nnet::matrix<float>(1, 57));
    for (const float p : {2.0F, 1.0F, 3.0F}) {
        model.set_layer<3>({p});
        const outcome found = run_passes(model, table(2, 30), generator{5}.values(2, 3));
        CHECK(found.input_gradient == table(2, 30));
        CHECK(is_finite(p_norm(found.parameter_gradient.flat(), 1)));
    }
    CHECK_REFUSED("layer 3 (pnorm): expected a finite p above 0", model.set_layer<3>({0}));
}

TEST_CASE("an utterance with its context gives the outputs of its windows") {
    const task::utterance data{9};
    const task::on_examples<> model{nnet::seed{1}};
    nnet::model<task::network, tested> whole{nnet::seed{2}};
    whole.parameters().set_flat(model.parameters().flat());
    nnet::workspace work{model, nnet::max_rows{9}};
    nnet::workspace whole_work{whole, nnet::max_rows{18}};
    const auto padded = nnet::with_context(data.frames, task::reach);
    CHECK(error(exact(whole.forward(padded, whole_work).slice_rows(task::reach.left, 9)),
                exact(model.forward(data.windows, work))) <= float_tolerance);

    const nnet::matrix<float> frames{{1}, {2}};
    const std::vector<float> speaker{7};
    CHECK(nnet::windows_of(frames, {1, 1}, speaker) ==
          nnet::matrix<float>{{1, 7, 1, 7, 2, 7}, {1, 7, 2, 7, 2, 7}});
    CHECK(nnet::with_context(frames, {2, 1}) == nnet::matrix<float>{{1}, {1}, {1}, {2}, {2}});
    CHECK(nnet::with_context({}, {2, 1}).rows() == 0);
}

/// It compiles no kernel.
template <class... Parts>
auto behind_window() {
    return nnet::detail::make_graph<nnet::sequential<nnet::input<6>, nnet::window<3, 2>, Parts...>>(
        {});
}

TEST_CASE("a window refuses what it cannot serve, and branches pick their frames") {
    using around = nnet::sequential<nnet::splice<-1, 1>, nnet::affine<2>>;
    CHECK_REFUSED("holds the frames from -1 to 1, but the network needs frame 2",
                  behind_window<nnet::splice<0, 2>>());
    CHECK_REFUSED("splice<0>", behind_window<nnet::residual<around>>());
    CHECK_REFUSED("ends a head", behind_window<nnet::split<around, nnet::affine<2>>>());
    CHECK_REFUSED("must be the network's first layer", behind_window<nnet::window<1, 1>>());
    const auto joined = behind_window<nnet::concat<around, nnet::splice<0>>>();
    CHECK(joined->rows(1) == 3);
    CHECK(joined->rows(5) == 1);
}

/// The preconditioned gradient [W b] of the first affine layer, after some steps on random rows.
template <class Backend>
table preconditioned(const nnet::detail::product_rule& rule, std::size_t steps, std::size_t rows) {
    const task::on_examples<Backend> model{nnet::seed{1}};
    const auto& tensors = nnet::detail::inside(model.parameters());
    nnet::detail::preconditioner<Backend> filter;
    filter.rules.assign(model.layers().size(), rule);
    nnet::detail::product_estimates<Backend> estimates{tensors, filter.rules};
    filter.network = tensors.graph.get();
    filter.estimates = &estimates;
    Backend backend;
    generator random{6};
    table gradient;
    for (std::size_t step = 0; step < steps; ++step) {
        resident dy{backend,
                    product(random.values(rows, 57), generator{7}.values(57, 57, 0, 0.25))};
        resident x{backend, random.values(rows, 9, 0, 1)};
        const auto terms = filter.terms(backend, 2, 0, dy.view(), x.view());
        const auto read = [&](auto view) { return nnet::detail::on_host(backend, view); };
        const table weight = product(transpose(read(terms.dy)), read(terms.x));
        const table bias = column_sums(read(terms.bias));
        gradient =
            tabulate({57, 10}, [&](auto r, auto c) { return c < 9 ? weight(r, c) : bias(0, r); });
    }
    return gradient;
}

TEST_CASE("both preconditioners give what they do in double precision") {
    const table plain = preconditioned<nnet::reference>({}, 13, 24);
    for (const auto& rule :
         {task::natural.rule(), nnet::preconditioned_sgd{.max_change = 0}.rule()}) {
        const table expected = preconditioned<nnet::reference>(rule, 13, 24);
        CHECK(error(plain, expected) > 0.1);
        CHECK(error(preconditioned<tested>(rule, 13, 24), expected) <= 1e-4);
    }
}

TEST_CASE("max-change limits a step, and is its very size for a single row") {
    nnet::natural_gradient online{.learn_rate = 100, .max_change_per_row = 0.01F};
    CHECK(task::last_change(online, 1) == doctest::Approx(0.01).epsilon(1e-5));
    CHECK(task::last_change(online, 8) <= 0.08);
    CHECK(task::last_change(online, 8) > 0.008);
    online.max_change_per_row = 0;
    CHECK(task::last_change(online, 8) > 1);
}

TEST_CASE("a step that is not finite spoils neither the model nor the estimates") {
    const task::utterance data{32};
    auto spoilt = data.windows;
    spoilt(3, 4) = static_cast<float>(not_a_number);
    for (const float clip_norm : {0.0F, 100.0F}) { // with one, backward comes before the verdict
        task::session clean{{.batch = 32, .clip_norm = clip_norm}};
        task::session hurt{{.batch = 32, .clip_norm = clip_norm}};
        clean.trainer.step(data.windows, data.labels);
        CHECK_THROWS_AS(hurt.trainer.step(spoilt, data.labels), nnet::non_finite_error);
        hurt.trainer.step(data.windows, data.labels);
        CHECK(hurt.parameters() == clean.parameters());
    }
}

TEST_CASE("an epoch forgets the streams of the step before it") {
    const task::utterance data{32};
    task::session plain;
    task::session streamed;
    plain.trainer.step(data.windows, data.labels);
    {
        nnet::stream_state state{streamed.model, {.streams = 4}};
        streamed.trainer.step(data.windows, data.labels, {.state = &state});
    }
    plain.trainer.epoch(data.windows, data.labels);
    streamed.trainer.epoch(data.windows, data.labels);
    CHECK(streamed.parameters() == plain.parameters());
}

TEST_CASE("the preconditioned optimisers check their options") {
    CHECK_REFUSED("ranks and a period", task::session{{}, nnet::natural_gradient{.rank_out = 0}});
    CHECK_REFUSED("history above 0", nnet::natural_gradient{.history = 0}.check());
    CHECK_REFUSED("alpha above 0", nnet::preconditioned_sgd{.alpha = 0}.check());
    CHECK_REFUSED("max_change", nnet::preconditioned_sgd{.max_change = -1}.check());
}

} // namespace
} // namespace test
