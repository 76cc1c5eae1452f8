// Whole networks with sequence layers over pixels: in training, in a loss, and on frames of video.
#include <doctest/doctest.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "nnet/images.hpp"
#include "nnet/losses.hpp"
#include "nnet/transformers.hpp"
#include "support/passes.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::affine, nnet::sequential;
using floats = nnet::matrix<float>;

using vision = sequential<
    nnet::image<4, 4, 1>, nnet::conv2d<16, 2, nnet::conv2d_options{.stride = 2}>,
    nnet::learnt_positions<4>,
    nnet::residual<nnet::layer_norm, nnet::attention<2, nnet::attention_options{.dropout = 0.125}>>,
    nnet::global_average_pool, affine<2>>;

TEST_CASE("a vision transformer trains on a dataset, alike on any threads and in any parts") {
    generator random{1};
    floats images(64, 16);
    const std::vector<int> halves = random.labels(64, 2); // only positions tell them apart
    for (std::size_t row = 0; row < images.rows(); ++row)
        images(row, 8 * static_cast<std::size_t>(halves[row]) + random.size(0, 7)) = 1;
    const nnet::dataset data{images, halves};
    const auto trained = [&](const nnet::trainer_options& options, std::size_t epochs) {
        nnet::model<vision> learner{nnet::seed{1}};
        nnet::trainer teacher{learner, nnet::cross_entropy<nnet::scores::logits>{},
                              nnet::sgd{.learn_rate = 0.05F, .momentum = 0.9F}, options};
        teacher.fit(data, {.epochs = epochs});
        return std::pair{exact(learner.parameters().flat()), teacher.evaluate(data).accuracy()};
    };
    CHECK(trained({.batch = 16}, 60).second > 0.95);
    const table alone = trained({.batch = 64}, 1).first;
    CHECK(error(trained({.batch = 64, .threads = 3}, 1).first, alone) == 0);
    CHECK(error(trained({.batch = 16, .accumulate = 4}, 1).first, alone) <= float_tolerance);
}

TEST_CASE("a loss goes through a fixed model with attention over pixels, but no recurrent one") {
    nnet::model<sequential<nnet::input<1>, affine<16>>> painter{nnet::seed{1}};
    const floats x = generator{2}.floats(3, 1);
    const auto trainer_through = [&](const auto& judge) {
        const auto loss = [&judge](const auto& pass) {
            return row_sum(pass.through(judge, pass.output));
        };
        return nnet::trainer{painter, loss, nnet::sgd{.learn_rate = 1}};
    };
    nnet::model<vision> judge{nnet::seed{2}};
    auto attending = judge.layer<3>();
    attending.dropout = 0; // a tape would apply it
    judge.set_layer<3>(attending);
    const table pictures = run_passes(painter, exact(x), table(3, 16)).inferred;
    const table slopes = run_passes(judge, pictures, table(3, 2, 1.0 / 3)).input_gradient;
    const table gradient = run_passes(painter, exact(x), slopes).parameter_gradient;
    const table before = exact(painter.parameters().flat());
    trainer_through(judge).step(x, nnet::no_targets{});
    const table stepped =
        tabulate(before.shape(), [&](auto r, auto c) { return before(r, c) - gradient(r, c); });
    CHECK(error(exact(painter.parameters().flat()), stepped) <= float_tolerance);

    const nnet::model<sequential<nnet::image<4, 4, 1>, nnet::gru<2>, nnet::flatten>> recurrent{
        nnet::seed{2}};
    CHECK_REFUSED("layer 0 (gru) of the fixed model is recurrent", trainer_through(recurrent));
}

TEST_CASE("the frames of a video go through attention one by one, and then through time") {
    using later = nnet::gru<2>;
    nnet::model<vision> each{nnet::seed{1}};
    nnet::model<sequential<nnet::input<2>, later>> rest{nnet::seed{2}};
    nnet::model<sequential<vision, later>> whole{nnet::seed{3}};
    std::vector<float> both = each.parameters().flat();
    for (const float weight : rest.parameters().flat()) both.push_back(weight);
    whole.parameters().set_flat(both);

    const floats video = generator{3}.floats(6, 16);
    const std::vector<std::size_t> lengths{3, 1};
    nnet::workspace first{each, nnet::max_rows{6}};
    nnet::workspace second{rest, nnet::max_rows{6}};
    nnet::workspace work{whole, nnet::max_rows{6}};
    CHECK(error(exact(whole.forward(video, work, {.lengths = lengths})),
                exact(rest.forward(each.forward(video, first), second, {.lengths = lengths}))) <=
          float_tolerance);
    CHECK_REFUSED("lengths", each.forward(video, first, {.lengths = lengths}));
}

TEST_CASE("a user's sequence layer takes no image, even if it derives from one that does") {
    struct derived : nnet::gru<2> {};
    using own = sequential<nnet::image<nnet::dynamic, nnet::dynamic, 3>, derived>;
    CHECK_REFUSED("layer 0 takes no image", nnet::detail::make_graph<own>({2, 3}));
}

} // namespace
} // namespace test
