// Tests what a resumed run takes from its program, what from its checkpoint, and what it refuses.
#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/checkpoint.hpp"
#include "support/values.hpp"
#include "train/session.hpp"

namespace test {
namespace {

using namespace quadrant_task; // NOLINT(*-using-namespace)
using io_test::scratch_folder;

/// A stop at this plus n comes between epochs n and n + 1. Any other comes after that step.
constexpr std::size_t after_epoch = 100;

/// An epoch has four steps.
struct staged_run : session {
    quadrants data{32};

    explicit staged_run(std::size_t stop = 0) : session{{.batch = 8}} {
        trainer.on_step(1, [this, stop](const nnet::progress& now) {
            if (now.steps == stop) trainer.stop();
        });
        trainer.on_epoch([this, stop](const nnet::epoch_report& report) {
            if (after_epoch + report.epoch == stop) trainer.stop();
        });
    }

    float& rate() { return trainer.optimiser().learn_rate; }
    void fit(std::size_t epochs) { trainer.fit(data.all(), {.epochs = epochs}); }
    [[nodiscard]] bool goes_on(std::size_t epochs) const {
        return trainer.epochs() < epochs && !trainer.stopped();
    }
    void loop(std::size_t epochs) {
        while (goes_on(epochs)) trainer.epoch(data.all());
    }
    void decay_in_callback() {
        trainer.on_epoch([this](const nnet::epoch_report&) { rate() *= 0.9F; });
    }
};

using program = std::function<void(staged_run&)>;

/// A program that is stopped ends there, as a killed one does.
#define OR_END(call)                                                                               \
    call;                                                                                          \
    if (run.trainer.stopped()) return

table ended(const program& steps, const std::vector<std::size_t>& stops) {
    const scratch_folder folder;
    table result;
    for (const std::size_t stop : stops) {
        staged_run run{stop};
        nnet::keep_checkpoint(run.trainer, folder / "run");
        steps(run);
        result = run.parameters();
    }
    return result;
}

TEST_CASE("a program that changes settings between calls resumes anywhere to the same bits") {
    const std::vector<program> programs{
        [](staged_run& run) {
            OR_END(run.fit(2));
            run.rate() /= 10;
            run.fit(4);
        },
        [](staged_run& run) { // with changes before the first call, and within the calls
            run.decay_in_callback();
            run.rate() *= 0.5F;
            run.model.set_training(0, {.frozen = true});
            OR_END(run.fit(1));
            run.rate() /= 10;
            run.model.set_training(0, {});
            run.model.set_dropout_rate(run.model.dropout_rates()[0] * 2);
            OR_END(run.fit(3));
            run.rate() = 0.015F;
            run.trainer.loss().reduction = nnet::reduction::sum;
            run.fit(4);
        },
        [](staged_run& run) {
            for (std::size_t epoch = 1; epoch <= 4; ++epoch) {
                OR_END(run.fit(epoch));
                run.rate() *= 0.7F;
            }
        },
        [](staged_run& run) {
            run.decay_in_callback();
            OR_END(run.loop(2));
            run.rate() /= 10;
            run.loop(4);
        },
        [](staged_run& run) {
            OR_END(run.loop(2));
            run.rate() /= 10;
            run.fit(4);
        },
        [](staged_run& run) {
            OR_END(run.fit(2));
            run.rate() /= 10;
            run.decay_in_callback();
            run.loop(4);
        },
        [](staged_run& run) {
            while (run.goes_on(4)) {
                run.rate() = run.trainer.epochs() % 2 == 0 ? 0.03F : 0.001F;
                run.trainer.epoch(run.data.all());
            }
        }};
    for (std::size_t index = 0; index < programs.size(); ++index) {
        const table unbroken = ended(programs[index], {0});
        CAPTURE(index);
        for (std::size_t stop = 1; stop <= after_epoch + 4;
             stop = stop == 16 ? after_epoch + 1 : stop + 1) {
            CAPTURE(stop);
            CHECK(ended(programs[index], {stop, 0}) == unbroken);
            CHECK(ended(programs[index], {stop, stop + 1, stop + 3, 0, 0}) == unbroken);
        }
    }
}

TEST_CASE("a change before each epoch goes on, and one that may be a repetition is refused") {
    const program decaying = [](staged_run& run) {
        while (run.goes_on(4)) {
            run.rate() *= 0.7F;
            run.trainer.epoch(run.data.all());
        }
    };
    for (const std::size_t stop : {2U, 6U, 9U, 14U, 102U, 103U})
        CHECK(ended(decaying, {stop, 0}) == ended(decaying, {0}));

    // These two come to the same place in the same way, but one must divide again.
    const program once = [](staged_run& run) {
        OR_END(run.loop(1));
        run.rate() /= 10;
        run.loop(4);
    };
    CHECK_REFUSED(
        "the checkpoint has 0.003 for learn_rate, and the program has changed it to 0.0003",
        ended(once, {after_epoch + 2, 0}));
}

TEST_CASE(
    "a setting that the program now gives another value keeps it, and the others are restored") {
    for (const bool by_hand : {false, true}) {
        const scratch_folder folder;
        {
            staged_run run{6};
            nnet::keep_checkpoint(run.trainer, folder / "run");
            run.trainer.on_epoch(
                [&](const nnet::epoch_report&) { run.trainer.optimiser().beta1 = 0.5F; });
            run.fit(4);
        }
        for (const std::size_t stop : {9U, 0U}) {
            staged_run run{stop};
            run.rate() = 1e-5F;
            run.model.set_training(0, {.frozen = true});
            run.model.set_dropout_rate(0.25F);
            if (by_hand)
                nnet::load(run.trainer, folder / "run");
            else
                nnet::keep_checkpoint(run.trainer, folder / "run");
            const auto frozen = run.model.parameters().get(0, "weight");
            run.trainer.optimiser().epsilon = 0.5F;
            run.fit(4);
            CHECK(run.rate() == 1e-5F);
            CHECK(run.trainer.optimiser().epsilon == 0.5F);
            CHECK(run.trainer.optimiser().beta1 == 0.5F);
            CHECK(run.model.dropout_rates()[0] == 0.25F);
            CHECK(run.model.parameters().get(0, "weight") == frozen);
        }
    }
}

TEST_CASE("a change that the program makes no more, or makes otherwise, is not brought back") {
    for (const float divisor : {1.F, 100.F}) {
        const scratch_folder folder;
        for (const bool again : {false, true}) {
            staged_run run{again ? 0U : 10U};
            nnet::keep_checkpoint(run.trainer, folder / "run");
            if (!again) run.model.set_training(0, {.frozen = true});
            run.fit(2);
            run.rate() /= again ? divisor : 10;
            run.fit(4);
            if (!again) continue;
            CHECK(run.rate() == doctest::Approx(0.03 / divisor).scale(0));
            CHECK(!run.model.training(0).frozen);
        }
    }
}

TEST_CASE("an unfinished epoch refuses other data and another reduction, and stays unfinished") {
    for (const bool streamed : {false, true}) {
        const scratch_folder folder;
        const auto epoch = [&](staged_run& run, const quadrants& data) {
            if (streamed)
                run.trainer.epoch(nnet::stream{data.one_by_one(), {.buffer = 10}});
            else
                run.trainer.epoch(data.all());
        };
        staged_run unbroken;
        epoch(unbroken, unbroken.data);
        {
            staged_run run{2};
            nnet::keep_checkpoint(run.trainer, folder / "run");
            epoch(run, run.data);
            CHECK_REFUSED("other data", epoch(run, quadrants{32, 9}));
        }
        staged_run run;
        nnet::keep_checkpoint(run.trainer, folder / "run");
        CHECK_REFUSED("other data", epoch(run, quadrants{32, 9}));
        CHECK_REFUSED("unfinished epoch", epoch(run, quadrants{20}));
        quadrants relabelled{32};
        relabelled.labels[3] = 3 - relabelled.labels[3];
        CHECK_REFUSED("other data", epoch(run, relabelled));
        run.trainer.loss().reduction = nnet::reduction::sum;
        CHECK_REFUSED("reduction", epoch(run, run.data));
        run.trainer.loss().reduction = nnet::reduction::mean;
        epoch(run, run.data);
        CHECK(run.parameters() == unbroken.parameters());
    }
}

TEST_CASE("with other validation data, the best loss so far is measured again") {
    const scratch_folder folder;
    const quadrants clean{60, 2};
    quadrants noisy{60, 2};
    for (std::size_t row = 0; row < 10; ++row) noisy.labels[row] = (noisy.labels[row] + 1) % 4;
    const nnet::fit_options plan{.epochs = 6, .patience = 3};
    {
        staged_run run{9};
        nnet::keep_checkpoint(run.trainer, folder / "run");
        run.trainer.fit(run.data.all(), clean.all(), plan);
    }
    staged_run run{10};
    nnet::keep_checkpoint(run.trainer, folder / "run");
    const auto& state = nnet::detail::inside(run.trainer);
    const double on_clean = state.progress.review.best_loss;
    staged_run judge;
    judge.model.parameters().set_flat(state.best.parameters);
    run.trainer.fit(run.data.all(), noisy.all(), plan);
    CHECK(on_clean == judge.trainer.evaluate(clean.all()).average_loss());
    CHECK(state.progress.review.best_loss == judge.trainer.evaluate(noisy.all()).average_loss());
    CHECK(state.progress.review.best_loss > on_clean);
}

TEST_CASE("a fit with nothing to do is an error, unless it is made again on resuming") {
    const scratch_folder folder;
    for (int turn = 0; turn < 2; ++turn) {
        staged_run run;
        nnet::keep_checkpoint(run.trainer, folder / "run");
        run.fit(2);
        CHECK_REFUSED("pass {.epochs = trainer.epochs() + 2}", run.fit(2));
        CHECK(run.trainer.steps() == 8);
    }
    staged_run run{after_epoch + 2};
    run.fit(2);
    REQUIRE(run.trainer.stopped());
    run.fit(2); // it goes on from its very end
    CHECK_REFUSED("2 are done", run.fit(1));
}

TEST_CASE("fit refuses validation data with nothing to average") {
    quadrants weightless{5};
    weightless.weights.assign(5, 0);
    for (const quadrants& none : {quadrants{0}, weightless}) {
        staged_run run;
        CHECK_REFUSED("validation data has no rows",
                      run.trainer.fit(run.data.all(), none.all(), {.epochs = 1}));
    }
}

TEST_CASE("a second run with the same checkpoint is refused at its start, by any name") {
    const scratch_folder folder;
    staged_run second;
    {
        staged_run first;
        nnet::keep_checkpoint(first.trainer, folder / "run");
        nnet::keep_checkpoint(first.trainer, folder / "run", {.every = 1});
        if (io_test::is_posix) std::filesystem::create_symlink("run", folder / "link");
        for (const char* name : {"run", "./run", io_test::is_posix ? "link" : "RUN"})
            CHECK_THROWS_WITH_AS(nnet::keep_checkpoint(second.trainer, folder / name),
                                 doctest::Contains("another run keeps this checkpoint"),
                                 nnet::file_error);
        first.fit(1);
    }
    CHECK(folder.entry_count() == (io_test::is_posix ? 2 : 1));
    CHECK(nnet::keep_checkpoint(second.trainer, folder / "run"));
    CHECK(second.trainer.epochs() == 1);
}

TEST_CASE("a thread may go on with a second trainer, and its first then cannot save") {
    const scratch_folder folder;
    staged_run first;
    staged_run second;
    nnet::keep_checkpoint(first.trainer, folder / "run");
    first.fit(1);
    CHECK(nnet::keep_checkpoint(second.trainer, folder / "run"));
    second.fit(3);
    CHECK_THROWS_WITH_AS(first.fit(2), doctest::Contains("has taken this checkpoint over"),
                         nnet::file_error);
    CHECK(nnet::keep_checkpoint(first.trainer, folder / "run"));
    CHECK(first.trainer.epochs() == 3);
}

TEST_CASE("a checkpoint keeps the accuracy under negative weights") {
    const scratch_folder folder;
    staged_run run;
    run.data.weights[1] = -30;
    run.loop(1);
    nnet::save(run.trainer, folder / "run");
    staged_run loaded;
    nnet::load(loaded.trainer, folder / "run");
    CHECK(loaded.trainer.statistics().accuracy() == run.trainer.statistics().accuracy());
}

} // namespace
} // namespace test
