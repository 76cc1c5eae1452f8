// Tests how arrays of pixels become rows, and how a source flips, crops and normalises them.
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <set>
#include <vector>

#include "io/support.hpp"
#include "nnet/images.hpp"
#include "nnet/io/checkpoint.hpp"
#include "support/values.hpp"

namespace test {
namespace {

TEST_CASE("bytes and planes become rows with one call") {
    const std::vector<std::uint8_t> bytes{0, 51, 102, 153, 204, 255, 255, 0};
    CHECK(error(exact(nnet::image_rows(bytes, {1, 2, 2})),
                table{{0, 0.2, 0.4, 0.6}, {0.8, 1, 1, 0}}) <= float_tolerance);
    CHECK(nnet::image_rows(std::vector{'\xFF'}, {1, 1, 1})(0, 0) == 1);
    const std::vector<double> planes{1, 2, 3, 10, 20, 30};
    CHECK(error(exact(nnet::image_rows(planes,
                                       {3, 1, 2, nnet::channel_order::first, {{1, 10}, {2}}})),
                table{{0, 0, 0.5, 5, 1, 10}}) == 0);
    CHECK_REFUSED("6 values are no whole number of images of 2 x 2 x 1",
                  nnet::image_rows(planes, {2, 2, 1}));
    CHECK_REFUSED("a mean for each of the 3 channels, found 2",
                  nnet::image_rows(planes, {1, 2, 3, {}, {{1, 2}}}));
    CHECK_REFUSED("deviation above 0", nnet::image_rows(planes, {1, 2, 3, {}, {{}, {0}}}));
}

using network = nnet::sequential<nnet::image<3, 3, 1>, nnet::conv2d<1, 1>>;

/// Its target is each image itself.
struct copying {
    nnet::matrix<float> images{600, 9};
    nnet::model<network> model{nnet::seed{1}};
    nnet::trainer<nnet::model<network>, nnet::squared_error, nnet::sgd> trainer{
        model, {}, {.learn_rate = 1e-3F}, {.batch = 50}};

    copying() {
        for (std::size_t row = 0; row < images.rows(); ++row)
            std::iota(&images(row, 0), &images(row, 0) + 9, 1.0F);
    }

    [[nodiscard]] auto source(const nnet::augmentation& options) const {
        return nnet::augmented{nnet::dataset{images, images}, options};
    }

    /// The inputs of a pass, each followed by its target.
    std::vector<std::vector<float>> seen(const nnet::augmentation& options, auto& target) {
        std::vector<std::vector<float>> all;
        trainer.backprop(source(options), target,
                         [&](const auto& input, const auto& targets, const auto& /*outputs*/) {
                             for (std::size_t row = 0; row < input.rows(); ++row) {
                                 all.emplace_back(input.reals.row(row).begin(),
                                                  input.reals.row(row).end());
                                 all.back().insert(all.back().end(), targets.row(row).begin(),
                                                   targets.row(row).end());
                             }
                         });
        return all;
    }
};

TEST_CASE("training sees every flip and crop, and targets that are images move alike") {
    copying run;
    const nnet::augmentation options{.flip = true, .crop_padding = 1, .normalise = {{1}, {0.5F}}};
    const auto first = run.seen(options, run.model);
    const std::set kinds(first.begin(), first.end());
    CHECK(kinds.size() == 2 * 3 * 3);
    CHECK(kinds.contains({-2, -2, -2, -2, 4, 2, -2, 10, 8, 0, 0, 0, 0, 3, 2, 0, 6, 5}));
    for (const std::vector<float>& one : kinds)
        for (std::size_t pixel = 0; pixel < 9; ++pixel)
            CHECK(one[pixel] == 2 * (one[9 + pixel] - 1));
    CHECK(run.seen(options, run.model) != first);

    const auto scored = run.seen(options, nnet::nothing);
    CHECK(std::set(scored.begin(), scored.end()) ==
          std::set<std::vector<float>>{{0, 2, 4, 6, 8, 10, 12, 14, 16, 1, 2, 3, 4, 5, 6, 7, 8, 9}});
}

TEST_CASE("a run that resumes within an epoch of augmented images has the same bits") {
    const nnet::augmentation options{.flip = true, .crop_padding = 2};
    copying whole;
    whole.trainer.fit(whole.source(options), {.epochs = 2});

    const io_test::scratch_folder folder;
    for (const bool stops : {true, false}) {
        copying part;
        nnet::keep_checkpoint(part.trainer, folder / "run.safetensors");
        part.trainer.on_step(17, [&](const nnet::progress& /*now*/) {
            if (stops) part.trainer.stop();
        });
        part.trainer.fit(part.source(options), {.epochs = 2});
        CHECK((part.model.parameters().flat() == whole.model.parameters().flat()) == !stops);
    }
}

TEST_CASE("targets of another size than the input are not flipped, but refused") {
    nnet::model<nnet::sequential<nnet::image<3, 3, 1>, nnet::conv2d<1, 2>>> model{nnet::seed{1}};
    nnet::trainer trainer{model, nnet::squared_error{}, nnet::sgd{}};
    const nnet::dataset data{nnet::matrix<float>(2, 9), nnet::matrix<float>(2, 4)};
    CHECK_REFUSED("are images of 2 x 2, which cannot be flipped",
                  trainer.epoch(nnet::augmented{data, {.flip = true}}));
}

} // namespace
} // namespace test
