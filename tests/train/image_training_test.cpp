// Tests what networks over images promise on the CPU: gradients, threads, statistics and errors.
#include <array>
#include <cmath>
#include <cstddef>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/cslm.hpp"
#include "nnet/io/kaldi/networks.hpp"
#include "nnet/io/safetensors.hpp"
#include "support/allocations.hpp"
#include "support/image_networks.hpp"
#include "support/races.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using namespace pictures; // NOLINT(*-using-namespace)

TEST_CASE("the gradients of image layers match finite differences") {
    generator random{1};
    for (const parts& all : {smooth({5, 6}), normed({5, 4}, 4)}) {
        const auto model = drawn<nnet::cpu>(all);
        const auto check = nnet::check_gradient(
            model, nnet::squared_error{}, random.floats(2, model.input_width()),
            random.floats(2, model.output_width()), {}, {.samples = 12});
        CHECK_MESSAGE(check, check);
    }
}

TEST_CASE("linear image layers have second derivatives, and the others are refused by name") {
    generator random{2};
    const auto model = drawn<nnet::cpu>(smooth({4, 5}));
    const auto check = nnet::check_second_derivatives(model, random.floats(2, model.input_width()),
                                                      {.samples = 8});
    CHECK_MESSAGE(check, check);
    const auto other = drawn<nnet::cpu>(parts{{2, 2}, 1}.add(nnet::batch_norm{}));
    CHECK_REFUSED("layer 0 (batch_norm) has no second derivative",
                  nnet::check_second_derivatives(other, random.floats(2, 4)));
}

/// It reaches each of the CPU's methods, with enough rows for several tasks.
parts every_method() {
    return parts{{14, 14}, 3}
        .add(conv, nnet::conv2d_widths(17, 3, {.padding = 1}))
        .add(nnet::batch_norm{})
        .add(conv, nnet::conv2d_widths(16, 3, {.padding = 1, .bias = false}))
        .add(conv, nnet::conv2d_widths(16, 5, {.padding = 2, .groups = nnet::depthwise}))
        .add(excited(16))
        .add(conv, nnet::conv2d_widths(70, 2, {.stride = 2}))
        .add(nnet::max_pool<dynamic>{}, nnet::pool_widths(2, {.stride = 1}))
        .add(conv, nnet::conv2d_widths(16, 3))
        .add(nnet::group_norm<dynamic>{}, {4});
}

TEST_CASE("threads change no bit of a step on images, and no step allocates") {
    generator random{3};
    const auto x = random.floats(9, std::size_t{14} * 14 * 3);
    const auto y = random.floats(9, std::size_t{4} * 4 * 16);
    const auto trained = [&](std::size_t threads) {
        auto model = drawn<nnet::cpu>(every_method());
        nnet::trainer trainer{
            model, nnet::squared_error{}, nnet::sgd{}, {.batch = 9, .threads = threads}};
        CHECK(allocations_in([&] { trainer.step(x, y); }) == 0);
        return model.parameters().flat();
    };
    const std::vector<float> alone = trained(1);
    CHECK(trained(2) == alone);
    CHECK(trained(5) == alone);
}

TEST_CASE("a frozen model folds batch norm away, allocates nothing, and takes rows with gaps") {
    generator random{4};
    const auto model = drawn<nnet::cpu>(every_method());
    const auto wide = random.floats(2, model.input_width() + 3);
    const auto x = wide.view().slice_columns(2, model.input_width());
    nnet::workspace plain{model, nnet::max_rows{2}};
    const table expected = exact(model.forward(nnet::matrix<float>{x}, plain)[0]);
    const nnet::frozen_model frozen{model};
    CHECK(frozen.is_folded(1));
    nnet::workspace work{frozen, nnet::max_rows{2}};
    CHECK(allocations_in([&] { frozen.forward(x, work); }) == 0);
    const table both = exact(frozen.forward(x, work)[0]);
    CHECK(error(both, expected) <= 10 * float_tolerance); // the last norm enlarges errors
    for (std::size_t row = 0; row < 2; ++row)
        CHECK(error(exact(frozen.forward(x.row(row), work)[0]), exact(both.row(row))) == 0);
}

TEST_CASE("batch norm of rows serves single rows of a frozen model, folded or not") {
    using network = nnet::sequential<nnet::input<3>, nnet::linear<5>, nnet::batch_norm,
                                     nnet::sigmoid, nnet::batch_norm>;
    generator random{5};
    nnet::model<network> model{nnet::seed{1}};
    model.parameters().set_flat(
        nnet::matrix<float>{random.values(1, model.parameter_count(), 0.2, 1)}.flat());
    const nnet::frozen_model frozen{model};
    CHECK(frozen.is_folded(1));
    CHECK_FALSE(frozen.is_folded(3));
    nnet::workspace plain{model, nnet::max_rows{1}};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    for (int call = 0; call < 3; ++call) {
        const auto x = random.floats(1, 3);
        CHECK(error(exact(frozen.forward(x, work)), exact(model.forward(x, plain))) <=
              float_tolerance);
    }
}

struct lone_norm {
    nnet::model<image_network> model;

    explicit lone_norm(float momentum)
        : model{nnet::seed{1}, parts{1}.add(nnet::batch_norm{.momentum = momentum})} {}

    [[nodiscard]] double value(const char* name) const {
        return model.parameters().get(0, name)(0, 0);
    }
};

TEST_CASE("running statistics weigh accumulated batches by their rows, whatever the clipping") {
    // The batches have the means 3 and 20, and the unbiased variances 20 / 3 and 8.
    const nnet::matrix<float> x{{0}, {2}, {4}, {6}, {18}, {22}};
    lone_norm norm{0.25F};
    nnet::trainer trainer{norm.model,
                          nnet::squared_error{},
                          nnet::sgd{},
                          {.batch = 4, .accumulate = 2, .clip_norm = 1e-3F}};
    trainer.step(x, x);
    CHECK(error(norm.value("running_mean"), 0.25 * (4 * 3 + 2 * 20) / 6) <= float_tolerance);
    CHECK(error(norm.value("running_var"), 0.75 + 0.25 * (4 * 20.0 / 3 + 2 * 8) / 6) <=
          float_tolerance);
}

TEST_CASE("under Hogwild, running statistics stay among those of the batches") {
    nnet::matrix<float> x(4000, 1);
    for (std::size_t row = 0; row < x.rows(); ++row) x(row, 0) = row % 2 == 0 ? 99.875F : 100.125F;
    lone_norm norm{1};
    nnet::trainer trainer{norm.model,
                          nnet::squared_error{},
                          nnet::sgd{},
                          {.batch = 2, .threads = 4, .hogwild = true, .shuffle = false}};
    allow_hogwild_race(trainer);
    trainer.epoch(x, x);
    CHECK(norm.value("running_mean") == 100);
    CHECK(norm.value("running_var") == 0.03125);
}

TEST_CASE("batch norm is exact far from 0") {
    nnet::matrix<float> x(1000, 1);
    for (std::size_t row = 0; row < x.rows(); ++row) x(row, 0) = row < 500 ? 10000 : 10002;
    const lone_norm norm{0.1F};
    nnet::tape record{norm.model, nnet::max_rows{1000}};
    CHECK(error(norm.model.forward(x, record)[0](0, 0), -1 / std::sqrt(1 + 1e-5)) <=
          float_tolerance);
}

TEST_CASE("batch norm refuses to train on one value, unless it is frozen") {
    lone_norm norm{0.1F};
    const std::vector<float> before = norm.model.parameters().flat();
    const nnet::matrix<float> x{{3}};
    nnet::trainer trainer{norm.model, nnet::squared_error{}, nnet::sgd{}};
    CHECK_REFUSED("layer 0 (batch_norm): training needs more than 1 value of each channel, found a "
                  "batch of 1 x 1",
                  trainer.step(x, x));
    norm.model.set_training(0, {.frozen = true});
    trainer.step(x, x);
    CHECK(norm.model.parameters().flat() == before);

    nnet::tape record{norm.model, nnet::max_rows{1}};
    CHECK(error(norm.model.forward(x, record)[0](0, 0), 3 / std::sqrt(1 + 1e-5)) <=
          float_tolerance);
    CHECK(error(norm.model.backward(x, record)(0, 0), 3 / std::sqrt(1 + 1e-5)) <= float_tolerance);
}

TEST_CASE("the padding of sequences of images is no part of a batch norm") {
    using network =
        nnet::sequential<nnet::image<1, 2, 1>, nnet::batch_norm, nnet::flatten, nnet::splice<0>>;
    const nnet::model<network> model{nnet::seed{1}};
    nnet::tape record{model, nnet::max_rows{4}};
    const std::vector<std::size_t> lengths{2, 1};
    const auto y = model.forward(nnet::matrix<float>{{1, 3}, {3, 1}, {1, 3}, {50, 70}}, record,
                                 {.lengths = lengths});
    const double one = 1 / std::sqrt(1 + 1e-5);
    CHECK(error(exact(y), table{{-one, one}, {one, -one}, {-one, one}, {0, 0}}) <= float_tolerance);
    const auto dx = model.backward(nnet::matrix<float>{{1, 2}, {3, 4}, {5, 7}, {9, 9}}, record);
    CHECK(error(exact(dx.row(3)), table(1, 2)) == 0);
}

TEST_CASE("wrong shapes are refused with the layer and the shapes") {
    const auto built = [](const parts& all) {
        return nnet::model<image_network>{nnet::seed{1}, all};
    };
    const auto image = [] { return parts{{5, 4}, 6}; };
    CHECK_REFUSED("layer 0 has a kernel that spans 5 x 5, but its image is 5 x 4",
                  built(image().add(conv, nnet::conv2d_widths(2, 3, {.dilation = 2}))));
    CHECK_REFUSED("layer 0 has a kernel that spans 6 x 6",
                  built(image().add(nnet::max_pool<dynamic>{}, nnet::pool_widths(6))));
    CHECK_REFUSED("layer 0 has 6 channels, which do not divide into 4 groups",
                  built(image().add(conv, nnet::conv2d_widths(8, 1, {.groups = 4}))));
    CHECK_REFUSED("layer 0 has 8 channels, which do not divide into 3 groups",
                  built(image().add(conv, nnet::conv2d_widths(8, 1, {.groups = 3}))));
    CHECK_REFUSED("layer 0 has 6 channels, which do not divide into 5 groups",
                  built(image().add(nnet::group_norm<dynamic>{}, {5})));
    CHECK_REFUSED("layer 0 needs an image, but is given rows of 6",
                  built(parts{6}.add(conv, nnet::conv2d_widths(8, 1))));
    CHECK_REFUSED("out of range",
                  built(image().add(conv, nnet::conv2d_widths(8, 1, {.stride = 0}))));
    CHECK_REFUSED("out of range", built(image().add(conv, {{1, 2}, 8})));
    CHECK_REFUSED("out of range", built(image().add(nnet::max_pool<dynamic>{},
                                                    nnet::pool_widths(2, {.padding = 2}))));
    CHECK_REFUSED("layer 1 expects an image of 5 x 4, but is given 3 x 2",
                  built(image().add_concat({{}, parts{}.add(conv, nnet::conv2d_widths(6, 3))})));
    CHECK_REFUSED("expected an image of 1 to 16777216 pixels, found 5000 x 5000",
                  built(parts{{5000, 5000}, 1}.add(nnet::sigmoid{})));
}

using flexible =
    nnet::sequential<nnet::image<dynamic, dynamic, 2>, nnet::conv2d<3, 2>, nnet::batch_norm,
                     nnet::global_max_pool, nnet::flatten, nnet::affine<4>>;

TEST_CASE("an image's size may be dynamic, and comes back from a file") {
    const nnet::model<flexible> model{nnet::seed{1}, {4, 6}};
    CHECK(nnet::summary(model).find("4 x 6 x 2         3 x 5 x 3") != std::string::npos);
    std::stringstream file;
    nnet::save(model, file);
    const auto copy = nnet::load<nnet::model<flexible>>(file);
    CHECK(copy.input_image() == nnet::image_size{4, 6});
    CHECK(copy.parameters().flat() == model.parameters().flat());
    nnet::model<flexible> turned{nnet::seed{1}, {6, 4}};
    CHECK_THROWS_WITH_AS(nnet::load(turned, file.seekg(0)), doctest::Contains("image 4 x 6 x 2"),
                         nnet::file_error);
}

TEST_CASE("edits cut and join models between images") {
    const nnet::model<flexible> model{nnet::seed{1}, {4, 6}};
    const auto back = nnet::remove_layers<0, 2>(model);
    CHECK(back.input_image() == nnet::image_size{3, 5});
    const auto joined = nnet::concatenate(nnet::take_layers<0, 2>(model), back);
    CHECK(joined.parameters().flat() == model.parameters().flat());
    CHECK_REFUSED("expect 3 x 5 x 3 inputs, but the edit gives them 1 x 1 x 3",
                  nnet::concatenate(nnet::take_layers<0, 3>(model), back));
}

struct cube {
    static auto parameters(nnet::layer_widths widths) {
        return std::array{nnet::parameter{.name = "kernel",
                                          .initial = {.spread = 1},
                                          .dimensions = {{widths.input, 2, 3}}},
                          nnet::parameter{.name = "scale", .dimensions = nnet::dimensions{}}};
    }

    static void forward(const auto& pass) { nnet::evaluate(pass.backend, pass.output, pass.input); }
};

TEST_CASE("a layer's tensors may have any rank") {
    using model_type = nnet::model<nnet::sequential<nnet::input<4>, cube>>;
    const model_type model{nnet::seed{1}};
    CHECK(model.parameters().get(0, "kernel").shape() == nnet::shape{4, 6});
    std::stringstream file;
    nnet::save(model, file);
    CHECK(file.str().find(R"("shape":[4,2,3])") != std::string::npos);
    CHECK(file.str().find(R"("shape":[])") != std::string::npos);
    CHECK(nnet::load<model_type>(file).parameters().flat() == model.parameters().flat());
}

TEST_CASE("a dropout mask has the shape of the images that it drops from") {
    const nnet::model<nnet::sequential<nnet::image<1, 2, 2>, nnet::dropout<0.5>>> model{
        nnet::seed{1}};
    nnet::tape record{model, nnet::max_rows{2}};
    const nnet::matrix<float> mask{{1, 0, 0, 1}, {0, 1, 1, 1}};
    record.set_mask(0, mask);
    const nnet::matrix<float> x{{1, 2, 3, 4}, {5, 6, 7, 8}};
    CHECK(nnet::matrix<float>{model.forward(x, record)} ==
          nnet::matrix<float>{{2, 0, 0, 8}, {0, 12, 14, 16}});
    CHECK_REFUSED("its mask has 2 rows, but the input has 1",
                  model.forward(x.slice_rows(0, 1), record));
}

TEST_CASE("an ensemble scores and trains each pixel as a row") {
    const auto x = generator{3}.floats(2, 8);
    const nnet::matrix<int> labels{{0, 2}, {nnet::no_label, 1}};
    const auto stepped = []<class Input>(Input, const auto& input, const auto& targets) {
        std::vector<nnet::model<nnet::sequential<Input, nnet::affine<3>, nnet::softmax>>> models;
        for (const unsigned k : {1U, 2U}) models.emplace_back(nnet::seed{k});
        nnet::ensemble group{models, nnet::sgd{.learn_rate = 1}, {.batch = 4}};
        const nnet::loss_statistics sums = group.epoch(input, targets);
        std::vector<float> all = models[1].parameters().flat();
        all.push_back(static_cast<float>(sums.average_loss()));
        all.push_back(static_cast<float>(sums.accuracy()));
        return exact(all);
    };
    CHECK(error(stepped(nnet::image<1, 2, 4>{}, x, labels),
                stepped(nnet::input<4>{}, nnet::matrix_view{x.data(), 4, 4}, labels.flat())) <=
          float_tolerance);
    CHECK_REFUSED("a label for each of its 2 pixels",
                  stepped(nnet::image<1, 2, 4>{}, x, std::vector{0, 1}));
}

TEST_CASE("labels of pixels need several channels") {
    nnet::model<nnet::sequential<nnet::image<1, 2, 1>, nnet::affine<1>, nnet::sigmoid>> model{
        nnet::seed{1}};
    nnet::trainer trainer{model, nnet::cross_entropy{}, nnet::sgd{}};
    CHECK_REFUSED("the output has only one",
                  trainer.step(nnet::matrix<float>(3, 2), nnet::matrix<int>(3, 2)));
}

TEST_CASE("the formats that have no images refuse them, even in layers that they have") {
    const nnet::model<nnet::sequential<nnet::image<2, 2, 2>, nnet::affine<3>>> model{nnet::seed{1}};
    std::stringstream file;
    CHECK_REFUSED("CSLM's networks have no images", nnet::cslm::save(model, file));
    CHECK_REFUSED("Kaldi's networks have no images", nnet::kaldi::nnet1::describe(model));
}

TEST_CASE("smoothed cross-entropy is cross-entropy against smoothed targets") {
    using network = nnet::sequential<nnet::image<1, 2, 4>, nnet::affine<4>, nnet::softmax>;
    generator random{7};
    const auto x = random.floats(2, 8);
    const nnet::matrix<int> labels{{0, 3}, {2, 2}};
    const nnet::matrix<float> spread{tabulate({2, 8}, [&](std::size_t row, std::size_t column) {
        return std::cmp_equal(labels(row, column / 4), column % 4) ? 0.85 : 0.05;
    })};
    const std::vector weights{0.5F, 2.0F};
    const auto stepped = [&](const auto& loss, const auto& targets) {
        nnet::model<network> model{nnet::seed{1}};
        nnet::trainer trainer{model, loss, nnet::sgd{.learn_rate = 1}};
        trainer.step(x, targets, {weights});
        std::vector<float> all = model.parameters().flat();
        all.push_back(static_cast<float>(trainer.statistics().average_loss()));
        all.push_back(static_cast<float>(trainer.statistics().accuracy()));
        return exact(all);
    };
    CHECK(error(stepped(nnet::smoothed_cross_entropy{.smoothing = 0.2F}, labels),
                stepped(nnet::cross_entropy{}, spread)) <= float_tolerance);
    const auto check = nnet::check_gradient(nnet::model<network>{nnet::seed{1}},
                                            nnet::smoothed_cross_entropy{}, x, labels, {weights});
    CHECK_MESSAGE(check, check);
    CHECK_REFUSED("a label for each of its 2 pixels",
                  stepped(nnet::smoothed_cross_entropy{}, nnet::matrix<int>(2, 1)));
    CHECK_REFUSED("smoothing", stepped(nnet::smoothed_cross_entropy{.smoothing = 1}, labels));
}

} // namespace
} // namespace test
