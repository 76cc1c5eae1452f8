// Tests natural gradient over whole runs on the CPU: threads, Hogwild, checkpoints and ensembles.
#include <array>
#include <cstddef>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/checkpoint.hpp"
#include "nnet/train/ensemble.hpp"
#include "train/time_delay.hpp"

namespace test {
namespace {

namespace task = delay_task;

double loss_after(const nnet::trainer_options& options, const nnet::natural_gradient& optimiser) {
    const task::utterance data{3000};
    const task::utterance unseen{300, 2};
    task::session run{options, optimiser};
    run.trainer.epoch(data.windows, data.labels);
    return run.trainer.evaluate(unseen.windows, unseen.labels).average_loss();
}

TEST_CASE("natural gradient learns in an epoch what SGD does not, also under Hogwild") {
    // So large an alpha leaves the gradient as it is.
    nnet::natural_gradient plain = task::natural;
    plain.alpha = 1e12F;
    nnet::natural_gradient sharp = task::natural;
    sharp.alpha = 0.1F;
    const double slow = loss_after({.batch = 32}, plain);
    CHECK(loss_after({.batch = 32}, sharp) < 0.7 * slow);
    CHECK(loss_after({.batch = 32, .threads = 3, .hogwild = true}, sharp) < 0.7 * slow);
    CHECK(loss_after({.batch = 16, .accumulate = 2, .clip_norm = 50}, sharp) < 0.7 * slow);
}

TEST_CASE("preconditioned_sgd limits the change of a whole step") {
    const nnet::preconditioned_sgd by_batch{.learn_rate = 100, .max_change = 0.08F};
    CHECK(task::last_change(by_batch, 1) == doctest::Approx(0.08).epsilon(1e-5));
    CHECK(task::last_change(by_batch, 8) <= 0.08);
    CHECK(task::last_change(by_batch, 8) > 0.008);
}

TEST_CASE("natural gradient's steps depend neither on the threads nor on the loss's reduction") {
    const task::utterance data{512};
    task::session one{{.batch = 256}};
    task::session three{{.batch = 256, .threads = 3}};
    task::session summing{{.batch = 256}};
    summing.trainer.loss().reduction = nnet::reduction::sum;
    summing.trainer.optimiser().learn_rate /= 256;
    for (auto* run : {&one, &three, &summing}) run->trainer.epoch(data.windows, data.labels);
    CHECK(three.parameters() == one.parameters());
    CHECK(error(summing.parameters(), one.parameters()) <= float_tolerance);
}

TEST_CASE("checkpoints and snapshots keep natural gradient's estimates") {
    const io_test::scratch_folder folder;
    const task::utterance data{104}; // 13 steps, so that the estimates have begun to skip
    task::session first{{.batch = 8}};
    first.trainer.epoch(data.windows, data.labels);
    nnet::save(first.trainer, folder / "run");
    const nnet::snapshot middle{first.trainer};
    first.trainer.epoch(data.windows, data.labels);
    const table end = first.parameters();

    task::session second{{.batch = 8}};
    nnet::load(second.trainer, folder / "run");
    middle.restore(first.trainer);
    for (auto* run : {&first, &second}) {
        run->trainer.epoch(data.windows, data.labels);
        CHECK(run->parameters() == end);
    }

    task::session other{{.batch = 8}, nnet::natural_gradient{}};
    CHECK_THROWS_WITH_AS(nnet::load(other.trainer, folder / "run"),
                         doctest::Contains("are the optimiser and its ranks the same?"),
                         nnet::file_error);
}

using members = std::vector<task::on_examples<>>;

members two_models() {
    return {task::on_examples<>{nnet::seed{1}}, task::on_examples<>{nnet::seed{2}}};
}

TEST_CASE("an ensemble adds beta times its mean output to each model's targets") {
    const task::utterance data{20};
    members models = two_models();
    nnet::ensemble group{models, task::natural, {.batch = 32, .shuffle = false}};
    group.beta = 0.75F;

    nnet::matrix<float> targets(20, 3);
    for (const auto& model : models) {
        nnet::workspace work{model, nnet::max_rows{20}};
        const nnet::matrix<float> y{model.forward(data.windows, work)};
        for (std::size_t i = 0; i < y.size(); ++i) targets.flat()[i] += 0.75F * y.flat()[i] / 2;
    }
    double loss = 0;
    for (std::size_t row = 0; const int label : data.labels) {
        float& target = targets(row++, static_cast<std::size_t>(label));
        loss -= std::log(target / 0.75) / 20;
        target += 1;
    }
    task::session alone;
    alone.trainer.step(data.windows, targets);

    CHECK(group.epoch(data.windows, data.labels).average_loss() == doctest::Approx(loss));
    CHECK(error(exact(models[0].parameters().flat()), alone.parameters()) <= 1e-4);
    group.step(data.windows, data.labels);
    CHECK(group.member(1).steps() == 2);
    CHECK_REFUSED("label", group.step(data.windows, std::vector<int>(20, 3)));
    CHECK_REFUSED("at least 2 models", nnet::ensemble<task::on_examples<>, nnet::natural_gradient>{
                                           std::span{models}.first(1), task::natural});
}

TEST_CASE("a weighted average scales its weights to sum to 1") {
    const members models = two_models();
    const table a = exact(models[0].parameters().flat());
    const table b = exact(models[1].parameters().flat());
    const auto blend = [&](double share) {
        return tabulate(a.shape(),
                        [&](auto r, auto c) { return a(r, c) + share * (b(r, c) - a(r, c)); });
    };
    CHECK(error(exact(nnet::weighted_average(models).parameters().flat()), blend(0.5)) <= 1e-7);
    CHECK(error(exact(nnet::weighted_average(models, std::array{1.0, 3.0}).parameters().flat()),
                blend(0.75)) <= 1e-7);
    CHECK_REFUSED("for each of the 2 models", nnet::weighted_average(models, std::array{1.0}));
    CHECK_REFUSED("sum is above 0", nnet::weighted_average(models, std::array{1.0, -1.0}));
    CHECK_REFUSED("found none", nnet::weighted_average(members{}));
}

} // namespace
} // namespace test
