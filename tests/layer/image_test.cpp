// Tests the image layers on each backend against the reference. interchange/images.py checks their
// formulas against PyTorch.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "support/backend.hpp"
#include "support/image_networks.hpp"
#include "support/passes.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using namespace pictures; // NOLINT(*-using-namespace)

/// The largest difference, over the largest expected value or 1.
double scaled_error(const table& found, const table& expected) {
    double scale = 1;
    for (const double value : expected.flat()) scale = std::max(scale, std::abs(value));
    const auto shrunk = [scale](const table& all) {
        return mapped(all, [scale](double value) { return value / scale; });
    };
    return error(shrunk(found), shrunk(expected));
}

void check_against_reference(const parts& all, std::size_t rows, generator& random) {
    const auto model = drawn<tested>(all);
    const table x = random.values(rows, model.input_width());
    const table dy = random.values(rows, model.output_width());
    using exact_model = nnet::model<image_network, nnet::reference>;
    const auto run = [&]<class Model>(const Model& subject) {
        using matrix = nnet::matrix<typename Model::scalar>;
        nnet::workspace work{subject, nnet::max_rows{rows + 1}};
        nnet::tape record{subject, nnet::max_rows{rows}};
        nnet::tensor_set gradient{subject};
        return std::vector{exact(subject.forward(matrix{x}, work)[0]),
                           exact(subject.forward(matrix{x}, record)[0]),
                           exact(subject.backward(matrix{dy}, record, gradient)),
                           exact(gradient.flat())};
    };
    const auto found = run(model);
    const auto expected = run(exact_model{model});
    for (std::size_t part = 0; part < found.size(); ++part) {
        CAPTURE(part);
        CHECK(scaled_error(found[part], expected[part]) <= float_tolerance);
    }
}

TEST_CASE("convolutions of any shape agree with the reference") {
    generator random{1};
    for (std::size_t round = 0; round < 24; ++round) {
        CAPTURE(round);
        const nnet::sides kernel{random.size(1, 3), random.size(1, 5)};
        const std::size_t groups = round % 3 == 0 ? 1 : random.size(2, 18);
        const std::size_t inputs = round % 3 == 1 ? 1 : random.size(1, 5);
        const std::size_t outputs = round % 3 == 1 ? 1 : random.size(1, 4);
        const nnet::widths sizes =
            nnet::conv2d_widths(groups * outputs, kernel,
                                {.stride = {random.size(1, 3), random.size(1, 2)},
                                 .padding = {{random.size(0, 2), 0}, nnet::same},
                                 .dilation = {1, random.size(1, 2)},
                                 .groups = groups});
        parts all{{random.size(3, 5), random.size(3, round % 3 == 0 ? 30 : 6)}, groups * inputs};
        check_against_reference(round % 2 == 0 ? all.add(conv, sizes) : all.add(transposed, sizes),
                                2, random);
    }
}

TEST_CASE("Winograd's shapes agree with the reference") {
    generator random{2};
    for (const nnet::image_size size : {nnet::image_size{4, 5}, nnet::image_size{7, 9}})
        check_against_reference(
            parts{size, 17}.add(conv, nnet::conv2d_widths(19, 3, {.padding = 1})), 2, random);
}

TEST_CASE("pooling, resizing, joins and norms agree with the reference") {
    generator random{3};
    check_against_reference(smooth({5, 6}), 2, random);
    check_against_reference(normed({9, 8}, 6), 3, random);
}

TEST_CASE("max pooling passes a NaN on, and gives the first of equal values the gradient") {
    const auto model =
        drawn<tested>(parts{{2, 2}, 1}.add(nnet::max_pool<dynamic>{}, nnet::pool_widths(2)));
    nnet::tape record{model, nnet::max_rows{3}};
    const nnet::matrix<float> x{
        {-3, -1, -1, -2},
        {1, float_nan, 2, 0},
        {-float_infinity, -float_infinity, -float_infinity, -float_infinity}};
    CHECK(error(exact(model.forward(x, record)[0]), table{{-1}, {not_a_number}, {-infinity}}) == 0);
    CHECK(error(exact(model.backward(nnet::matrix<float>{{5}, {6}, {7}}, record)),
                table{{0, 5, 0, 0}, {0, 6, 0, 0}, {7, 0, 0, 0}}) == 0);
}

using labelling =
    nnet::sequential<nnet::image<3, 4, 2>,
                     nnet::conv2d<5, 3, nnet::conv2d_options{.padding = 1, .bias = false}>,
                     nnet::batch_norm, nnet::sigmoid, nnet::conv2d<3, 1>, nnet::softmax>;

TEST_CASE("a trainer takes a label for each pixel, and moves the running statistics") {
    generator random{4};
    const nnet::matrix<float> wide = random.floats(4, 30);
    const auto x = wide.view().slice_columns(1, 24);
    std::vector<int> flat = random.labels(48, 3);
    flat[5] = nnet::no_label;
    const nnet::matrix_view<const int> labels{flat.data(), 4, 12};

    nnet::model<labelling, tested> model{nnet::seed{1}};
    nnet::model<labelling, nnet::reference> by_hand{model};
    nnet::trainer trainer{
        model, nnet::cross_entropy{}, nnet::sgd{.learn_rate = 0.5F}, {.batch = 4}};
    for (int step = 0; step < 3; ++step) {
        trainer.step(x, labels);

        nnet::tape record{by_hand, nnet::max_rows{4}};
        const table y{by_hand.forward(exact(x), record)};
        table dy(4, 36);
        for (std::size_t pixel = 0; pixel < flat.size(); ++pixel)
            if (const std::size_t chosen = 3 * pixel + static_cast<std::size_t>(flat[pixel]);
                flat[pixel] >= 0)
                dy.flat()[chosen] = -1 / y.flat()[chosen] / 48;
        nnet::tensor_set gradient{by_hand};
        by_hand.backward(dy, record, gradient);
        nnet::updater{by_hand, nnet::sgd{.learn_rate = 0.5F}}.apply(gradient);
    }
    CHECK(trainer.statistics().weight() == 3 * 47);
    CHECK(by_hand.parameters().get(1, "running_var")(0, 0) < 0.9);
    CHECK(error(exact(model.parameters().flat()), exact(by_hand.parameters().flat())) <=
          float_tolerance);
}

} // namespace
} // namespace test
