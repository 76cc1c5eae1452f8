// Tests losses that are written as formulas: their values, their gradients and their refusals.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "nnet/encodings.hpp"
#include "nnet/losses.hpp"
#include "support/backend.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::affine, nnet::input, nnet::sequential;

/// The loss's terms, and the gradient of their sum by the parameters.
struct scored {
    std::vector<double> terms;
    table gradient;
};

/// `arrays` are x and then the columns a and b.
template <class Model>
scored score(const Model& model, const auto& loss, const std::array<table, 3>& arrays,
             const std::vector<double>& weights) {
    using scalar = typename Model::scalar;
    const nnet::matrix<scalar> x{arrays[0].view()};
    const nnet::matrix<scalar> a{arrays[1].view()};
    const nnet::matrix<scalar> b{arrays[2].view()};
    const std::vector<scalar> factors = converted<scalar>(weights);
    const nnet::named_columns<scalar> columns{{"b", b}, {"a", a}};
    nnet::tensor_set gradient{model};
    scored result;
    for (const auto& term : nnet::compute_gradient(model, loss, nnet::dataset{x, columns, factors},
                                                   gradient, {.batch = 200}))
        result.terms.push_back(term.totals().loss);
    result.gradient = exact(gradient.flat());
    return result;
}

/// Compares the reference backend's gradient with finite differences, and the tested one with that.
/// Row 1 has no weight, and NaN for data. There are two tiles of rows.
template <class Network>
scored check_formula(nnet::model<Network, tested> model, const auto& loss_for, std::size_t width,
                     const std::vector<double>& factors) {
    generator random{4};
    model.parameters().set_flat(random.floats(1, model.parameter_count()).flat());
    nnet::model<Network, nnet::reference> oracle{model};
    const auto exact_loss = loss_for(nnet::reference{});
    std::array arrays{random.values(4, model.input_width(), 0, 1), random.values(4, width),
                      random.values(4, 1)};
    std::vector<double> weights{1, 0, 0.5, 2};
    arrays[1](1, 0) = arrays[2](1, 0) = not_a_number;
    const scored expected = score(oracle, exact_loss, arrays, weights);

    const std::vector<double> centre = oracle.parameters().flat();
    const auto total_at = [&](const table& direction, double step) {
        std::vector<double> moved = centre;
        for (std::size_t i = 0; i < moved.size(); ++i) moved[i] += step * direction(0, i);
        oracle.parameters().set_flat(moved);
        double total = 0;
        for (std::size_t i = 0;
             const double term : score(oracle, exact_loss, arrays, weights).terms)
            total += factors.at(i++) * term;
        return total;
    };
    for (int trial = 0; trial < 3; ++trial) {
        const table direction = random.values(1, centre.size());
        const double slope = (total_at(direction, 1e-6) - total_at(direction, -1e-6)) / 2e-6;
        CHECK(error(product(expected.gradient, transpose(direction))(0, 0), slope) <= 1e-6);
    }

    // Each row comes 40 times, with that much less weight.
    for (table& array : arrays)
        array = tabulate({160, array.columns()}, [&](auto r, auto c) { return array(r % 4, c); });
    for (double& weight : weights) weight /= 40;
    while (weights.size() < 160) weights.push_back(weights[weights.size() - 4]);
    const scored found = score(model, loss_for(tested{}), arrays, weights);
    double largest = 1;
    for (const double slope : expected.gradient.flat())
        largest = std::max(largest, std::abs(slope));
    const auto scaled = [largest](double slope) { return slope / largest; };
    CHECK(error(exact(found.terms), exact(expected.terms)) <= 2e-5);
    CHECK(error(mapped(found.gradient, scaled), mapped(expected.gradient, scaled)) <= 2e-5);
    return expected;
}

TEST_CASE("a formula joins heads, columns, reductions and a fixed model") {
    using network = sequential<input<2>, affine<3>, nnet::tanh,
                               nnet::split<affine<3>, nnet::free_parameter<3>, affine<1>>>;
    using critic = sequential<input<4>, affine<2>, nnet::tanh, nnet::split<affine<1>, affine<2>>>;
    const auto loss_for = []<class Backend>(const Backend& /*tag*/) {
        return [fixed = nnet::model<critic, Backend>{nnet::seed{2}}](const auto& pass) {
            const auto z = (pass.data("a", 3) - pass.output) * exp(-pass.head(1));
            const auto centred = pass.output - row_max(pass.output);
            return std::tuple{
                term("density", row_sum(z * z) * pass.data("b")),
                term("spread", centred * pass.head(2) + row_log_sum_exp(pass.output), 0.5),
                term("critic",
                     pass.through(fixed, nnet::head{1}, pass.input.column(1), pass.output), -2)};
        };
    };
    check_formula(nnet::model<network, tested>{nnet::seed{1}}, loss_for, 3, {1, 0.5, -2});
}

/// Forward and reverse mode share no rule, so each is the other's oracle.
struct derivative_terms {
    auto operator()(const auto& pass) const {
        const auto x = pass.input;
        const auto u = pass.output.column(0) * x.column(0);
        const auto slopes = gradient(u, x);
        const auto bends = laplacian(u, x);
        const auto first = partial(u, x.column(0));
        const auto moves = jvp(u, x, pass.data("a", 2));
        const auto twice =
            partial(first, x.column(0)) + partial(partial(u, x.column(1)), x.column(1));
        return std::tuple{term("agreement",
                               abs(first - slopes.column(0)) + abs(bends - twice) +
                                   abs(moves - row_sum(slopes * pass.data("a", 2))),
                               0),
                          term("laplacian", bends * pass.data("b")),
                          term("eikonal", square(row_norm(slopes) - 1) + moves)};
    }
};

TEST_CASE("derivatives by the input agree with each other, and have true gradients") {
    constexpr nnet::grid_options grid{
        .levels = 2, .features = 1, .entries = 8, .cells = 1, .growth = 3, .smooth = true};
    using network =
        sequential<input<2>, nnet::concat<nnet::hash_grid<2, grid>, nnet::frequency_encoding<1>>,
                   nnet::residual<affine<6>, nnet::tanh, nnet::sine<2>>, affine<2>>;
    const scored found =
        check_formula(nnet::model<network, tested>{nnet::seed{1}},
                      [](const auto& /*backend*/) { return derivative_terms{}; }, 2, {0, 1, 1});
    CHECK(found.terms[0] <= 1e-10);
    CHECK(std::abs(found.terms[1]) > 0.1);
}

using line = sequential<input<2>, affine<2>>;

nnet::model<line, tested> identity_line() {
    nnet::model<line, tested> model{nnet::seed{1}};
    model.parameters().set_flat(std::vector<float>{1, 0, 0, 1, 0, 0});
    return model;
}

TEST_CASE("a trainer takes a formula, whose numbers may change and whose terms have statistics") {
    auto model = identity_line();
    double pull = 1;
    const char* name = "choice";
    const auto loss = [&](const auto& pass) {
        const auto chosen = where(equal(nnet::expr::column, pass.data(name)), pass.output, 0);
        return std::tuple{
            term("chosen", pull * row_sum(chosen), pull), term("held", stop_gradient(pass.output)),
            term("noise", pass.normal(500), 0), term("power", square(pass.normal(500)), 0)};
    };
    nnet::trainer trainer{model, loss, nnet::sgd{.learn_rate = 1}};
    const nnet::matrix<float> x{{1, 2}, {3, 4}};
    const std::vector<std::int32_t> choices{1, 0};
    const nnet::named_columns columns{{"choice", choices}};
    pull = 2;
    trainer.step(x, columns);
    const auto first = trainer.statistics();
    CHECK(first.term("chosen").average_loss() == 5);
    CHECK(first.term("held").average_loss() == 2.5);
    CHECK(std::abs(first.term("noise").average_loss()) < 0.1);
    CHECK(std::abs(first.term("power").average_loss() - 1) < 0.15);
    CHECK(printed(first).starts_with("chosen: loss 5, weight 2\nheld: "));
    CHECK(model.parameters().flat() == std::vector<float>{-5, -8, -2, -3, -2, -2});

    const auto reports =
        trainer.fit(nnet::dataset{x, columns}, nnet::dataset{x, columns}, {.epochs = 1});
    CHECK(printed(reports.at(0)).find("validation loss chosen ") != std::string::npos);
    CHECK(reports[0].training[2].average_loss() != first[2].average_loss());

    const auto before = model.parameters().flat();
    CHECK_REFUSED("reads the column \"choice\", but the data has other",
                  trainer.step(x, nnet::named_columns{{"other", choices}}));
    CHECK_REFUSED("write pass.data(\"choice\", 2)",
                  trainer.step(x, nnet::named_columns{{"choice", x}}));
    CHECK_REFUSED("column \"choice\": expected 2 rows",
                  trainer.step(x, nnet::named_columns{{"choice", std::vector<float>(3)}}));
    CHECK_REFUSED("two are called \"x\"", nnet::named_columns{{"x", x}, {"x", x}});
    CHECK_REFUSED("no term \"other\"", first.term("other"));
    name = "other";
    CHECK_REFUSED("formula has changed", trainer.step(x, nnet::named_columns{{"choice", choices}}));
    CHECK(model.parameters().flat() == before);
}

TEST_CASE("blend moves one model towards another") {
    auto target = identity_line();
    auto source = target;
    source.parameters().set_flat(std::vector<float>{5, 4, 8, 1, -4, 1e-20F});
    nnet::blend(target, source, 0.25);
    CHECK(error(exact(target.parameters().flat()), table{{2, 1, 2, 1, -1, 0}}) <= 1e-7);
    nnet::blend(target, source, 1);
    CHECK(target.parameters().flat() == source.parameters().flat());
    CHECK_REFUSED("expected a rate from 0 to 1", nnet::blend(target, source, 1.5));
}

TEST_CASE("an updater shortens a long gradient, and leaves a short one") {
    auto model = identity_line();
    nnet::updater updater{model, nnet::sgd{.learn_rate = 1}, {.clip_norm = 2.5F}};
    nnet::tensor_set gradient{model};
    gradient.set_flat(std::vector<float>{0, 3, 0, 0, 4, 0});
    updater.apply(gradient);
    CHECK(updater.gradient_norm() == 5);
    CHECK(gradient.flat()[1] == 3);
    gradient.set_flat(std::vector<float>{2, 0, 0, 0, 0, 0});
    updater.apply(gradient);
    CHECK(model.parameters().flat() == std::vector<float>{-1, -1.5F, 0, 1, -2, 0});
    gradient.set_flat(std::vector<float>(6, float_infinity));
    CHECK_THROWS_AS(updater.apply(gradient), nnet::non_finite_error);
}

} // namespace
} // namespace test
