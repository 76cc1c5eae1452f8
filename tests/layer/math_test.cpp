// Tests the layers of math.hpp, and those that only reshape, crop, pad or add up, against their
// definitions. interchange/math_layers.py checks their ONNX forms.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <numbers>
#include <sstream>
#include <utility>
#include <vector>

#include "nnet/images.hpp"
#include "nnet/io/safetensors.hpp"
#include "nnet/math.hpp"
#include "nnet/sequences.hpp"
#include "support/backend.hpp"
#include "support/passes.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::dynamic;
namespace math = nnet::math;

constexpr nnet::argmax<dynamic> argmax;
constexpr nnet::as_strided<dynamic> as_strided;
constexpr nnet::take<dynamic> take;
constexpr nnet::batched_product<dynamic> batched_product;
constexpr nnet::reshape<dynamic> reshape;
constexpr nnet::crop<dynamic> crop;
constexpr nnet::pad<dynamic> pad;
constexpr nnet::affine<dynamic> affine;

using network = nnet::runtime<
    math::exp, math::log, math::sqrt, math::abs, math::square, math::reciprocal, math::sin,
    math::cos, math::erf, math::softplus, math::sign, math::floor, math::times<>, math::plus<>,
    math::power<>, math::at_least<>, math::at_most<>, math::greater<>, math::less<>, math::equal<>,
    nnet::gain, nnet::shift, nnet::choose, nnet::argmax<dynamic>, nnet::as_strided<dynamic>,
    nnet::take<dynamic>, nnet::batched_product<dynamic>, nnet::reshape<dynamic>,
    nnet::crop<dynamic>, nnet::pad<dynamic>, nnet::sum_over_time, nnet::affine<dynamic>>;
using parts = nnet::blueprint<network>;
using model = nnet::model<network, tested>;
using floats = nnet::matrix<float>;
using counts = std::vector<std::size_t>;

model built(const parts& all) { return model{nnet::seed{1}, all}; }

table output_of(const model& subject, const table& x) {
    nnet::workspace work{subject, nnet::max_rows{x.rows()}};
    return exact(subject.forward(floats{x}, work)[0]);
}

template <class Model>
outcome passes_of(const Model& subject, const table& x, const table& dy) {
    using matrix = nnet::matrix<typename Model::scalar>;
    const matrix input{x.view()};
    nnet::workspace work{subject, nnet::max_rows{x.rows()}};
    nnet::tape record{subject, nnet::max_rows{x.rows()}};
    nnet::tensor_set gradient{subject};
    return {exact(subject.forward(input, work)[0]), exact(subject.forward(input, record)[0]),
            exact(subject.backward(matrix{dy}, record, gradient)), exact(gradient.flat())};
}

/// Backward agrees with finite differences on the reference, and the tested backend with that.
void check_passes(const model& subject, const table& x) {
    const table dy = generator{7}.values(x.rows(), subject.output_width());
    const auto check = nnet::check_gradient(subject, nnet::squared_error{}, floats{x}, floats{dy});
    CHECK_MESSAGE(check, check);
    check_agreement(passes_of(subject, x, dy),
                    passes_of(nnet::model<network, nnet::reference>{subject}, x, dy));
}

struct function_case {
    parts layer;
    std::function<double(double)> formula;
};

std::vector<function_case> function_cases() {
    const auto of = [](const auto& layer) { return parts{}.add(layer); };
    std::vector<function_case> all{
        {of(math::exp{}), [](double x) { return std::exp(x); }},
        {of(math::log{}), [](double x) { return x < 0 ? not_a_number : std::log(x); }},
        {of(math::sqrt{}), [](double x) { return x < 0 ? not_a_number : std::sqrt(x); }},
        {of(math::abs{}), [](double x) { return std::abs(x); }},
        {of(math::square{}), [](double x) { return x * x; }},
        {of(math::reciprocal{}), [](double x) { return 1 / x; }},
        {of(math::sin{}), [](double x) { return std::sin(x); }},
        {of(math::cos{}), [](double x) { return std::cos(x); }},
        {of(math::erf{}), [](double x) { return std::erf(x); }},
        {of(math::softplus{}), [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }},
        {of(math::sign{}), [](double x) { return x < 0 ? -1 : 1; }},
        {of(math::floor{}), [](double x) { return std::floor(x); }},
        {of(math::times<>{{}, -3}), [](double x) { return -3 * x; }},
        {of(math::plus<>{{}, 2}), [](double x) { return x + 2; }},
        {of(math::at_least<>{{}, 0.75F}), [](double x) { return std::max(x, 0.75); }},
        {of(math::at_most<>{{}, 0.75F}), [](double x) { return std::min(x, 0.75); }},
        {of(math::greater<>{{}, 1}), [](double x) { return x > 1 ? 1 : 0; }},
        {of(math::less<>{{}, 1}), [](double x) { return x < 1 ? 1 : 0; }},
        {of(math::equal<>{{}, 1}), [](double x) { return x == 1 ? 1 : 0; }}};
    for (const float exponent : {0.F, 1.F, 2.F, 3.F, 4.F, -3.F, 0.5F, -1.25F})
        all.push_back({of(math::power<>{{}, exponent}), [exponent](double x) {
                           return x < 0 && exponent != std::floor(exponent)
                                      ? not_a_number
                                      : std::pow(x, static_cast<double>(exponent));
                       }});
    return all;
}

/// Relative. Results at the ends of the range of floats may be 0 or infinite.
double relative_error(double found, double expected) {
    if (is_nan(expected)) return error(found, expected);
    if (std::abs(expected) > 1e38) return found * expected > 1e75 ? 0 : infinity;
    if (!is_finite(found)) return infinity;
    if (std::abs(expected) < 1e-37) return std::abs(found) < 2e-37 ? 0 : infinity;
    return std::abs(found / expected - 1);
}

TEST_CASE("each function has six digits over the whole range of floats") {
    generator random{1};
    // The rows have numbers of all sizes, ordinary ones, powers of 2, and the zeros of sines.
    const table x = tabulate({4, 1001}, [&](std::size_t row, std::size_t column) {
        const double sign = column % 2 == 0 ? 1 : -1;
        const auto place = static_cast<double>(column);
        const std::array kinds{std::exp2(random.number(-124, 124)), std::exp2(random.number(-4, 7)),
                               std::exp2(std::floor(place / 20) - 20),
                               (place + 1) * std::numbers::pi / 2};
        return static_cast<float>(sign * kinds.at(row));
    });
    for (std::size_t index = 0; const auto& [layer, formula] : function_cases()) {
        const table y = output_of(built(parts{x.columns()}.add(layer)), x);
        double worst = 0;
        for (std::size_t i = 0; i < x.size(); ++i)
            worst = std::max(worst, relative_error(y.flat()[i], formula(x.flat()[i])));
        CAPTURE(index);
        CHECK(worst <= 1e-6);
        ++index;
    }
}

TEST_CASE("functions have their limits, and pass NaN on") {
    const table x{{-infinity, 0, infinity, not_a_number}};
    const auto check = [&x](const auto& layer, const table& expected) {
        CHECK(error(output_of(built(parts{4}.add(layer)), x), expected) == 0);
    };
    check(math::erf{}, {{-1, 0, 1, not_a_number}});
    check(math::sign{}, {{-1, 0, 1, not_a_number}});
    check(math::floor{}, x);
    check(math::at_least<>{{}, -float_infinity}, x);
    check(math::equal<>{{}, float_infinity}, {{0, 0, 1, 0}});
}

TEST_CASE("each function has its true slope, also on the pixels of a product") {
    const table x = generator{2}.values(2, 18, 0.6, 1.4);
    for (std::size_t index = 0; const function_case& each : function_cases()) {
        CAPTURE(index);
        model subject = built(parts{{2, 3}, 3}.add(affine, {3}).add(each.layer));
        subject.parameters().set(0, "weight", floats{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}});
        subject.parameters().set(0, "bias", floats(1, 3));
        check_passes(subject, x);
        ++index;
    }
    const auto slopes = [](float exponent) {
        const model subject = built(parts{2}.add(math::power<>{{}, exponent}));
        return passes_of(subject, {{-2, 0}}, {{1, 1}}).input_gradient;
    };
    CHECK(error(slopes(0), table{{0, 0}}) == 0);
    CHECK(error(slopes(1), table{{1, 1}}) == 0);
    CHECK(error(slopes(5), table{{80, 0}}) <= float_tolerance);
}

TEST_CASE("gain and shift start as the identity, and learn a number for each channel") {
    model subject = built(parts{{1, 2}, 2}.add(nnet::gain{}).add(nnet::shift{}));
    const table x{{1, 2, 3, 4}};
    CHECK(error(output_of(subject, x), x) == 0);
    subject.parameters().set(0, "scale", floats{{2, -1}});
    subject.parameters().set(1, "shift", floats{{1, 0.5F}});
    CHECK(error(output_of(subject, x), table{{3, -1.5, 7, -3.5}}) == 0);
    check_passes(subject, x);
}

TEST_CASE("choose ignores the side that it does not take") {
    const outcome found =
        passes_of(built(parts{9}.add(nnet::choose{})),
                  {{-2, 0, not_a_number, 1, infinity, 3, not_a_number, 5, 6}}, {{7, 8, 9}});
    CHECK(error(found.inferred, table{{1, 5, 3}}) == 0);
    CHECK(error(found.input_gradient, table{{0, 0, 0, 7, 0, 9, 0, 8, 0}}) == 0);
    check_passes(
        built(parts{{2, 1}, 57}
                  .add_concat({parts{}.add(math::greater<>{}), {}, parts{}.add(math::sin{})})
                  .add(nnet::choose{})),
        generator{3}.values(2, 114));
}

TEST_CASE("argmax finds the first largest of each group, and passes no gradient") {
    const outcome found =
        passes_of(built(parts{{2, 1}, 6}.add(argmax, {3})),
                  {{1, 5, 5, -infinity, -infinity, -infinity, 9, not_a_number, 10, -3, -2, -1}},
                  {{1, 1, 1, 1}});
    CHECK(error(found.inferred, table{{1, 0, 1, 2}}) == 0);
    CHECK(error(found.input_gradient, table(1, 12)) == 0);
}

/// The model's outputs are its inputs at these places, or zeros for `dynamic`.
void check_picks(const parts& all, const counts& places) {
    const model subject = built(all);
    const table x = generator{4}.values(3, subject.input_width());
    CHECK(error(output_of(subject, x), tabulate({3, places.size()}, [&](auto row, auto column) {
                    return places[column] == dynamic ? 0 : x(row, places[column]);
                })) == 0);
    check_passes(subject, x);
}

TEST_CASE("as_strided transposes, slices, repeats and overlaps") {
    check_picks(parts{6}.add(as_strided, {{0, 3, 1, 2, 3}}), {0, 3, 1, 4, 2, 5});
    check_picks(parts{{2, 1}, 3}.add(as_strided, {{1, 2, 1, 2, 0}}), {1, 1, 2, 2, 4, 4, 5, 5});
    check_picks(parts{3}.add(as_strided, {2}), {2});
    generator random{5};
    for (std::size_t round = 0; round < 24; ++round) {
        CAPTURE(round);
        // The last axis is a contiguous block, on both sides of a vector's width.
        const std::size_t block = counts{1, 2, 5, 16, 35, 1}[round % 6];
        counts sizes{block * random.size(0, 2) + round / 18};
        for (std::size_t axes = random.size(0, block > 2 ? 2 : 5); axes > 0; --axes)
            sizes.insert(sizes.end(), {random.size(1, 3), block * random.size(0, 4)});
        sizes.insert(sizes.end(), {block, 1});
        counts places{sizes[0]};
        for (std::size_t axis = 1; axis < sizes.size(); axis += 2)
            for (const std::size_t place : std::exchange(places, {}))
                for (std::size_t i = 0; i < sizes[axis]; ++i)
                    places.push_back(place + i * sizes[axis + 1]);
        check_picks(parts{places.back() + random.size(1, 3)}.add(as_strided, {sizes}), places);
    }
}

TEST_CASE("take joins runs of columns") {
    check_picks(parts{5}.add(take, {{2, 3, 0, 1, 3}}), {3, 4, 0, 1, 1, 2, 3, 4});
    check_picks(parts{{1, 2}, 5}.add(take, {{2, 2, 0}}), {2, 3, 0, 1, 7, 8, 5, 6});
    generator random{6};
    counts sizes(3001, 1);
    std::generate(sizes.begin() + 1, sizes.end(), [&] { return random.size(0, 1999); });
    check_picks(parts{2000}.add(take, {sizes}), {sizes.begin() + 1, sizes.end()});
}

TEST_CASE("crop and pad move an image's borders") {
    check_picks(parts{{3, 3}, 2}.add(crop, {{1, 0, 2, 1}}), {6, 7, 12, 13});
    constexpr std::size_t none = dynamic;
    const std::vector<counts> lines{{none, none, none, none, 0, 1, 2, none},
                                    {0, 1, 2, 1, 0, 1, 2, 1},
                                    {0, 0, 0, 0, 0, 1, 2, 2},
                                    {2, 0, 1, 2, 0, 1, 2, 0}};
    for (std::size_t mode = 0; mode < lines.size(); ++mode) {
        CAPTURE(mode);
        check_picks(parts{{1, 3}, 1}.add(pad, {{0, 0, 4, 1, mode}}), lines[mode]);
        check_picks(parts{{3, 1}, 1}.add(pad, {{4, 1, 0, 0, mode}}), lines[mode]);
    }
    check_picks(parts{{1, 2}, 1}.add(pad, {{1, 0, 1, 0, 1}}), {1, 0, 1, 1, 0, 1});
}

TEST_CASE("reshape keeps the order in memory, between products and in branches") {
    check_picks(parts{12}.add(reshape, {{2, 3, 2}}).add(crop, {{1, 1, 1, 2}}).add(reshape, {4}),
                {8, 9, 10, 11});
    check_picks(parts{{2, 2}, 3}.add(reshape, {{3, 2, 2}}).add(take, {{1, 1}}),
                {1, 3, 5, 7, 9, 11});
    const parts twisted = parts{}.add(reshape, {{2, 1, 6}}).add(affine, {6}).add(reshape, {12});
    const model subject =
        built(parts{5}
                  .add(affine, {12})
                  .add_sum({twisted, {}, twisted})
                  .add(reshape, {{3, 2, 2}})
                  .add(affine, {2})
                  .add(reshape, {{2, 3, 2}})
                  .add_product({{}, parts{}.add(reshape, {{1, 1, 12}}).add(affine, {2})})
                  .add(reshape, {12}));
    check_passes(subject, generator{8}.values(3, 5));
}

TEST_CASE("batched_product multiplies the matrices of each row") {
    generator random{9};
    for (const counts& sizes : {counts{2, 3, 4, 5}, counts{1, 2, 19, 1}, counts{3, 2, 1, 37}}) {
        const std::size_t count = sizes[0];
        const std::size_t m = sizes[1];
        const std::size_t k = sizes[2];
        const std::size_t n = sizes[3];
        const table x = random.values(2, count * k * (m + n));
        const model subject = built(parts{x.columns()}.add(batched_product, {sizes}));
        const table expected = tabulate({2, count * m * n}, [&](auto row, auto column) {
            double sum = 0;
            for (std::size_t i = 0; i < k; ++i)
                sum += x(row, column / n * k + i) *
                       x(row, count * m * k + (column / (m * n) * k + i) * n + column % n);
            return sum;
        });
        CHECK(error(output_of(subject, x), expected) <= float_tolerance);
        check_passes(subject, x);
    }
}

TEST_CASE("sum_over_time leaves the padding out") {
    const model subject = built(parts{1}.add(nnet::sum_over_time{}));
    const counts lengths{2, 0, 1};
    const floats x{{1}, {2}, {4}, {8}, {16}, {32}};
    nnet::tape record{subject, nnet::max_rows{6}};
    CHECK(error(exact(subject.forward(x, record, {.lengths = lengths})[0]), table{{9}, {0}, {4}}) ==
          0);
    CHECK(error(exact(subject.backward(floats{{3}, {5}, {7}}, record)),
                table{{3}, {0}, {7}, {3}, {0}, {0}}) == 0);
}

TEST_CASE("sizes that do not fit are refused when the model is built") {
    const auto row = [](const auto& layer, const counts& sizes) {
        return built(parts{6}.add(layer, {sizes}));
    };
    const auto image = [](const auto& layer, const counts& sizes) {
        return built(parts{{2, 3}, 1}.add(layer, {sizes}));
    };
    constexpr std::size_t huge = nnet::detail::max_width;
    CHECK_REFUSED("multiple of 3, found 4", built(parts{4}.add(nnet::choose{})));
    CHECK_REFUSED("multiple of 4, found 6", row(argmax, {4}));
    CHECK_REFUSED("argmax: expected groups of 1 to", row(argmax, {0}));
    CHECK_REFUSED("as_strided: expected columns below 6, found 6", row(as_strided, {2, 3, 2}));
    CHECK_REFUSED("found 2 sizes", row(as_strided, {0, 1}));
    CHECK_REFUSED("found 15 sizes", row(as_strided, counts(15, 1)));
    CHECK_REFUSED("outputs, found 0", row(as_strided, {0, 0, 1}));
    CHECK_REFUSED("outputs, found", row(as_strided, {0, huge, 0, huge, 0}));
    CHECK_REFUSED("blocks of columns", row(as_strided, {0, huge, 0}));
    CHECK_REFUSED("take: expected columns below 6, found 6", row(take, {2, 0, 5}));
    CHECK_REFUSED("at least one offset", row(take, {2}));
    CHECK_REFUSED("expects the width 8, but is given 6", row(batched_product, {1, 2, 2, 2}));
    CHECK_REFUSED("expected 4 sizes", row(batched_product, {1, 2, 2}));
    CHECK_REFUSED("expected at most", row(batched_product, {4, huge, huge, 1}));
    CHECK_REFUSED("a shape of 6 values, found 2 x 2 x 1", image(reshape, {2, 2, 1}));
    CHECK_REFUSED("expected 1 or 3 sizes", row(reshape, {2, 3}));
    CHECK_REFUSED("out of range", row(reshape, {0, 0, 6}));
    CHECK_REFUSED("at least 3 x 3, found 2 x 3", image(crop, {1, 0, 2, 3}));
    CHECK_REFUSED("needs an image", row(crop, {0, 0, 1, 1}));
    CHECK_REFUSED("a mode from 0 to 3", image(pad, {1, 1, 1, 1, 4}));
    CHECK_REFUSED("expected 5 sizes", image(pad, {1}));
}

TEST_CASE("a saved or frozen model gives the same outputs") {
    const parts rows = parts{4}
                           .add(affine, {24})
                           .add(nnet::gain{})
                           .add(nnet::shift{})
                           .add(math::power<>{{}, 3})
                           .add(as_strided, {{0, 4, 1, 6, 4}})
                           .add(batched_product, {{1, 3, 4, 3}})
                           .add(nnet::choose{})
                           .add(take, {{2, 0, 1, 0}});
    const parts images =
        parts{rows}.add(reshape, {{2, 3, 1}}).add(pad, {{0, 1, 1, 0, 1}}).add(crop, {{1, 0, 2, 3}});
    const table x = generator{10}.values(1, 4);
    for (const parts& all : {rows, images}) {
        model subject = built(all);
        subject.parameters().set(1, "scale", floats(1, 24, 2));
        const table expected = output_of(subject, x);
        std::stringstream file;
        nnet::save(subject, file);
        CHECK(error(output_of(nnet::load<model>(file), x), expected) == 0);
#ifndef NNET_TEST_CUDA
        const nnet::frozen_model frozen{subject};
        CHECK(frozen.is_folded(1));
        nnet::workspace work{frozen, nnet::max_rows{1}};
        const floats other{{1, 2, 3, 4}};
        for (const floats& input : {other, floats{x}}) // the second is a replay
            CHECK(error(exact(frozen.forward(input, work)[0]), output_of(subject, exact(input))) <=
                  float_tolerance);
#endif
    }
}

} // namespace
} // namespace test
