// Tests what the CPU promises of loss formulas and encodings, and formulas on every kind of source.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <tuple>
#include <vector>

#include "io/support.hpp"
#include "nnet/encodings.hpp"
#include "nnet/io/checkpoint.hpp"
#include "nnet/losses.hpp"
#include "nnet/natural_gradient.hpp"
#include "nnet/sequences.hpp"
#include "support/allocations.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::affine, nnet::input, nnet::sequential;

constexpr nnet::grid_options small_grid{.levels = 3, .entries = 32, .cells = 2, .growth = 2};
using field = sequential<input<2>, nnet::hash_grid<2, small_grid>, nnet::dropout<0.25>, affine<1>>;

const auto sloped = [](const auto& pass) {
    return std::tuple{
        term("fit", square(pass.output - pass.data("height") + 0.01 * pass.normal(1))),
        term("slope", partial(pass.output, pass.input.column(0)), 0.1)};
};

TEST_CASE("a formula's bits depend on neither threads nor a resume, and a step allocates nothing") {
    generator random{1};
    const nnet::matrix<float> x = random.floats(3000, 2);
    const nnet::matrix<float> heights = random.floats(3000, 1);
    const nnet::named_columns columns{{"height", heights}};
    const io_test::scratch_folder folder;
    const auto run = [&](std::size_t threads, std::size_t epochs, bool resumes) {
        nnet::model<field> model{nnet::seed{1}};
        nnet::trainer trainer{model, sloped, nnet::adam{}, {.batch = 3000, .threads = threads}};
        if (resumes) nnet::load(trainer, folder / "run");
        if (resumes) CHECK(trainer.statistics().term("slope").weight() == 3000);
        trainer.fit(nnet::dataset{x, columns}, {.epochs = epochs});
        nnet::save(trainer, folder / "run");
        auto result = model.parameters().flat();
        auto follower = model;
        CHECK(allocations_in([&] {
                  trainer.step(x, columns);
                  nnet::blend(follower, model, 0.5);
              }) == 0);
        return result;
    };
    const auto alone = run(1, 3, false);
    run(2, 2, false);
    CHECK(run(3, 3, true) == alone);
}

TEST_CASE("a stream gives named columns, and in evaluation a derivative has no dropout") {
    nnet::model<field> model{nnet::seed{1}};
    model.parameters().set_flat(generator{2}.floats(1, model.parameter_count()).flat());
    nnet::trainer trainer{model, sloped, nnet::adam{}};
    const std::array point{0.3F, 0.6F};
    const std::array height{1.F};
    std::vector examples(3, nnet::example{point, nnet::named_columns{{"height", height}}});
    nnet::workspace work{model, nnet::max_rows{2}};
    const auto ends = model.forward(nnet::matrix<float>{{0.26F, 0.6F}, {0.36F, 0.6F}}, work);
    const auto found = trainer.evaluate(nnet::stream{examples}).term("slope");
    CHECK(found.weight() == 3);
    CHECK(error(found.average_loss(), (ends(1, 0) - ends(0, 0)) / 0.1) <= 1e-4);
    CHECK_REFUSED("cannot precondition", nnet::trainer{model, sloped, nnet::natural_gradient{}});
    examples[2].target = {{"width", height}};
    CHECK_REFUSED("example 2: its targets or weights have other columns",
                  trainer.evaluate(nnet::stream{examples}));
}

TEST_CASE("a formula leaves out the padding of sequences, pooled or not") {
    const auto loss = [](const auto& pass) { return log(pass.target()) * pass.output; };
    const auto mean = [&]<class Network>(Network /*type*/, const auto& examples) {
        const nnet::model<Network> model{nnet::seed{1}};
        return nnet::compute_objective(model, loss, nnet::sequences{examples}).average_loss();
    };
    using values = std::vector<float>;
    constexpr float e = std::numbers::e_v<float>;
    const std::vector frames{nnet::example{values{1, 2, 3}, values{e, e, e}},
                             nnet::example{values{6}, values{e}}};
    CHECK(error(mean(sequential<input<1>, nnet::splice<0>>{}, frames), 3) <= 1e-6);
    const std::vector wholes{nnet::example{values{1, 2, 3}, e}, nnet::example{values{6}, e}};
    CHECK(error(mean(sequential<input<1>, nnet::mean_over_time>{}, wholes), 4) <= 1e-6);
}

TEST_CASE("a head that a formula does not read still decays, and an empty batch does nothing") {
    nnet::model<sequential<input<1>, nnet::split<nnet::linear<1>, nnet::linear<1>>>> model{
        nnet::seed{1}};
    model.parameters().set_flat(std::vector<float>{0, 8});
    const auto loss = [](const auto& pass) { return pass.output * pass.data("slope"); };
    nnet::trainer trainer{model, loss, nnet::sgd{.learn_rate = 0.5F, .l2 = 0.5F}};
    trainer.step(nnet::matrix<float>{{1}}, nnet::named_columns{{"slope", std::array{4.F}}});
    trainer.step(nnet::matrix<float>(0, 1), nnet::named_columns{{"slope", std::vector<float>{}}});
    CHECK(model.parameters().flat() == std::vector<float>{-2, 6});
}

TEST_CASE("a formula that does not fit its network is refused when it is first seen") {
    nnet::model<sequential<input<2>, affine<3>, nnet::softmax>> model{nnet::seed{1}};
    const auto refuses = [&](const char* words, const auto& loss) {
        CHECK_REFUSED(words, nnet::trainer{model, loss, nnet::sgd{}});
    };
    std::size_t head = 0;
    const auto joined = [&](const auto& pass) { return pass.head(head) - pass.input; };
    refuses("joins values of the widths 3 and 2", joined);
    head = 1;
    refuses("there is no head 1", joined);
    std::size_t count = 3;
    const auto sloping = [&](const auto& pass) {
        return gradient(pass.output.slice_columns(0, count), pass.input);
    };
    refuses("gradient is of one column, but is given 3", sloping);
    count = 1;
    refuses("layer 1 (softmax) has no second derivative", sloping);
    refuses("layer 1 (softmax) has no second derivative",
            [](const auto& pass) { return laplacian(pass.output, pass.input); });
    const nnet::model<field> noisy{nnet::seed{1}};
    refuses("layer 1 (dropout) of the fixed model is random",
            [&](const auto& pass) { return pass.through(noisy, pass.input); });
}

TEST_CASE("a hash grid interpolates its table, frozen too, and passes NaN on") {
    using network = sequential<input<1>, nnet::hash_grid<1, nnet::grid_options{2, 1, 4, 2, 2}>>;
    nnet::model<network> model{nnet::seed{1}};
    // Level 0 has its 3 corners, and the 5 of level 1 share 4 entries.
    model.parameters().set_flat(std::vector<float>{0, 10, 30, 1, 2, 4, 8});
    const nnet::matrix<float> x{{0}, {0.125F}, {0.875F}, {1}, {float_nan}};
    const table expected{{0, 1}, {2.5, 1.5}, {25, 4.5}, {30, 1}, {not_a_number, not_a_number}};
    nnet::workspace work{model, nnet::max_rows{5}};
    CHECK(error(exact(model.forward(x, work)), expected) == 0);
    const nnet::frozen_model frozen{model};
    nnet::workspace frozen_work{frozen, nnet::max_rows{1}};
    for (std::size_t row = 0; row < 3; ++row)
        CHECK(error(exact(frozen.forward(x.row(row), frozen_work)), exact(expected.row(row))) == 0);
}

TEST_CASE("a hash grid's options are checked") {
    const auto make = []<nnet::grid_options Options>() {
        return nnet::model<sequential<input<3>, nnet::hash_grid<3, Options>>>{nnet::seed{1}};
    };
    CHECK_REFUSED("a power of 2, found 1000",
                  make.operator()<nnet::grid_options{.entries = 1000}>());
    CHECK_REFUSED("at most 16777216 entries",
                  make.operator()<nnet::grid_options{.entries = std::size_t{1} << 22U}>());
}

TEST_CASE("the products around a sine start as SIREN's do") {
    const nnet::model<
        sequential<input<4>, affine<96>, nnet::sine<>, affine<96>, nnet::sine<>, affine<9>>>
        model{nnet::seed{1}};
    for (const auto& [layer, spread] : {std::pair{0U, 0.25}, {2U, 0.25 / 30}, {4U, 0.25 / 30}}) {
        const auto weights = model.parameters().get(layer, "weight");
        CHECK(std::ranges::max(weights.flat()) <= spread);
        CHECK(std::ranges::max(weights.flat()) > 0.95 * spread);
    }
}

} // namespace
} // namespace test
