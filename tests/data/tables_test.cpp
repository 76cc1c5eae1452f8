// Tests the standardising layers, the shuffled split and the measures of predictions.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/safetensors.hpp"
#include "nnet/tables.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using floats = nnet::matrix<float>;
using regression =
    nnet::model<nnet::sequential<nnet::input<3>, nnet::standardise, nnet::affine<2>,
                                 nnet::standardise, nnet::affine<1>, nnet::unstandardise>>;

/// More rows than one chunk. A column far from 0, a tiny one and a constant one.
struct measurements {
    floats inputs{600, 3};
    floats targets{600, 1};
    regression model{nnet::seed{1}};

    measurements() {
        for (std::size_t row = 0; row < inputs.rows(); ++row) {
            const float large = row < 300 ? -2 : 2;
            const float tiny = row % 2 == 0 ? -1 : 1;
            inputs(row, 0) = 1e6F + large;
            inputs(row, 1) = tiny / 1024;
            inputs(row, 2) = 0.1F;
            targets(row, 0) = 5000 + 150 * large + 400 * tiny;
        }
    }

    [[nodiscard]] std::vector<float> moments(std::size_t layer) const {
        std::vector<float> both = model.parameters().get(layer, "mean").flat();
        for (const float value : model.parameters().get(layer, "deviation").flat())
            both.push_back(value);
        return both;
    }

    [[nodiscard]] floats outputs_of(const auto& any) const {
        nnet::workspace work{any, nnet::max_rows{inputs.rows()}};
        return floats{any.forward(inputs, work)};
    }
};

TEST_CASE_FIXTURE(measurements, "each standardising layer is fitted to what reaches it") {
    model.parameters().set(1, "weight", floats{{3, 4, 9}, {0, 2, 9}});
    model.parameters().set(1, "bias", floats{{7, -1}});
    for (int time = 0; time < 2; ++time) {
        nnet::fit_standardise(model, inputs, targets);
        CHECK(error(exact(moments(0)), table{{1e6, 0, 0.1, 2, 1.0 / 1024, 1}}) <= 1e-7);
        CHECK(error(exact(moments(2)), table{{7, -1, 5, 2}}) <= float_tolerance);
        CHECK(error(exact(moments(4)), table{{5000, 500}}) <= 1e-7);
    }
    model.parameters().set(3, "weight", floats{{1, 0}});
    model.parameters().set(3, "bias", floats(1, 1));
    CHECK(error(exact(outputs_of(model)), exact(targets)) <= float_tolerance);
}

TEST_CASE_FIXTURE(measurements, "a fit that is refused leaves the model as it was") {
    model.parameters().set(1, "weight", floats(2, 3, 3e38F));
    const std::vector<float> before = model.parameters().flat();
    const auto non_finite = [&] {
        return io_test::complaint<nnet::non_finite_error>(
            [&] { nnet::fit_standardise(model, inputs, targets); });
    };
    CHECK_REFUSED("layer 4 (unstandardise) needs the targets",
                  nnet::fit_standardise(model, inputs));
    CHECK_REFUSED("expected 600 x 1 targets, found 600 x 3",
                  nnet::fit_standardise(model, inputs, inputs));
    CHECK_REFUSED("expects 3 columns, found 1", nnet::fit_standardise(model, targets, targets));
    CHECK_REFUSED("no rows", nnet::fit_standardise(model, floats(0, 3), floats(0, 1)));
    io_test::check_mentions(non_finite(), "layer 2 (standardise): row 0 has");
    targets(7, 0) = float_infinity;
    io_test::check_mentions(non_finite(), "targets: row 7 has infinity in column 0");
    inputs(500, 1) = float_nan;
    io_test::check_mentions(non_finite(), "input: row 500 has NaN in column 1");
    CHECK(model.parameters().flat() == before);
}

TEST_CASE_FIXTURE(measurements, "fitted statistics outlast training, saving and freezing") {
    const auto [training, validation] = nnet::shuffled_split(inputs, targets);
    nnet::fit_standardise(model, training);
    const std::vector fitted{moments(0), moments(2), moments(4)};
    nnet::trainer trainer{model,
                          nnet::squared_error{},
                          nnet::sgd{.learn_rate = 2e-7F, .momentum = 0.5F, .l2 = 0.1F},
                          {.batch = 32}};
    trainer.fit(training, validation, {.epochs = 10});
    CHECK(std::vector{moments(0), moments(2), moments(4)} == fitted);
    const floats outputs = outputs_of(model);
    CHECK(nnet::mean_absolute_error(outputs, targets) < 0.5);

    std::stringstream file;
    nnet::save(model, file);
    CHECK(outputs_of(nnet::load<regression>(file)) == outputs);
    CHECK(error(exact(outputs_of(nnet::frozen_model{model})), exact(outputs)) <= float_tolerance);
}

TEST_CASE("a shuffled split deals each row once, with its target, in the seed's order") {
    std::vector<int> labels(10);
    std::iota(labels.begin(), labels.end(), 0);
    const table inputs = tabulate(
        {10, 2}, [](auto row, auto column) { return static_cast<double>(row * 10 + column); });
    const auto parts =
        nnet::shuffled_split(inputs.slice_columns(1, 1), labels, {.validation = 0.27, .seed = 3});
    CHECK(parts.validation.rows.size() == 3);
    std::vector<int> dealt;
    for (const auto& part : {parts.validation, parts.training})
        for (std::size_t i = 0; i < part.rows.size(); ++i) {
            CHECK(part.inputs(i, 0) == 10 * part.targets[i] + 1);
            CHECK(part.targets[i] == labels[part.rows[i]]);
            dealt.push_back(part.targets[i]);
        }
    CHECK(std::ranges::is_permutation(dealt, labels));
    CHECK(dealt != labels);
    const auto held_out = [&](std::uint64_t seed) {
        return nnet::shuffled_split(inputs, std::vector<float>(10), {0.3, seed}).validation.rows;
    };
    CHECK(held_out(3) == parts.validation.rows);
    CHECK(held_out(4) != parts.validation.rows);
    CHECK_REFUSED("10 rows of inputs, but 9", nnet::shuffled_split(inputs, std::vector<int>(9)));
    CHECK_REFUSED("between 0 and 1, found 20", nnet::shuffled_split(inputs, labels, {20}));
    CHECK_REFUSED("none for validation", nnet::shuffled_split(inputs, labels, {0.01}));
}

TEST_CASE("mean absolute error and R squared follow their definitions") {
    const floats targets{{1, 10}, {2, 20}, {3, 60}};
    const floats outputs{{2, 10}, {2, 30}, {3, 40}};
    CHECK(error(nnet::mean_absolute_error(outputs, targets), 31.0 / 6) <= 1e-12);
    CHECK(error(nnet::r_squared(outputs.view(), targets), (0.5 + 9.0 / 14) / 2) <= 1e-12);
    CHECK(error(nnet::r_squared(std::vector{3.0, 1.0}, std::vector{1.0F, 3.0F}), -3) <= 1e-12);
    CHECK(nnet::r_squared(floats{{4, 4}, {4, 5}}, floats(2, 2, 4)) == 0.5);
    CHECK_REFUSED("3 x 2 outputs, but 3 x 1 targets", nnet::r_squared(outputs, floats(3, 1)));
    CHECK_REFUSED("no values", nnet::mean_absolute_error(floats{}, floats{}));
    CHECK_THROWS_AS(static_cast<void>(nnet::r_squared(floats(3, 2, float_nan), targets)),
                    nnet::non_finite_error);
}

TEST_CASE("a confusion matrix counts each true class by its predictions") {
    const floats outputs{{9, 1}, {2, 8}, {5, 5}, {1, 2}, {3, 0}};
    const std::vector labels{0, 0, 0, 1, nnet::no_label};
    const nnet::confusion_matrix counts{outputs, labels, {"ash", "érable"}};
    CHECK(counts(0, 1) == 1);
    CHECK(counts.accuracy() == 0.75);
    CHECK(printed(counts) == "actual \\ predicted  ash  érable\n"
                             "ash                   2       1\n"
                             "érable                0       1\n");
    CHECK(nnet::confusion_matrix{floats{{0.9F}, {0.2F}}, std::vector{1, 0}}.accuracy() == 1);
    CHECK_REFUSED("row 0: expected a label below 2, found 2",
                  nnet::confusion_matrix(outputs, std::vector(5, 2)));
    CHECK_REFUSED("one label for each row", nnet::confusion_matrix(outputs, std::vector{0}));
    CHECK_REFUSED("2 classes, found 1 names", nnet::confusion_matrix(outputs, labels, {"ash"}));
}

} // namespace
} // namespace test
