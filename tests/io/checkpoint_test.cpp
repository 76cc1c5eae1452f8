// Tests checkpoints: resuming after a kill, a full disk, spoilt parameters and wrong files.
#include "nnet/io/checkpoint.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "io/support.hpp"
#include "support/children.hpp"
#include "support/values.hpp"
#include "train/session.hpp"

namespace test {
namespace {

using namespace quadrant_task; // NOLINT(*-using-namespace)
using io_test::check_mentions, io_test::complaint, io_test::contents, io_test::scratch_folder;
using path = std::filesystem::path;

/// A run with every kind of state: Adam, dropout, a schedule, newbob and a shuffle.
struct whole_run : session {
    quadrants data{90};
    quadrants validation{40, 2};

    whole_run() : session{{.batch = 8, .threads = 2, .stretch = 20}} {
        trainer.optimiser().learn_rate = 0.3F;
        trainer.set_schedule(nnet::cosine_decay{.length = 200, .warm_up = 5});
    }

    std::vector<nnet::epoch_report> finish(bool streamed) {
        const nnet::fit_options plan{.epochs = 6,
                                     .newbob = nnet::newbob{.end_halving = 0},
                                     .dropout = {0.25F, 0.5F, 0.125F}};
        return streamed ? trainer.fit(nnet::stream{data.one_by_one(), {.buffer = 30}},
                                      validation.all(), plan)
                        : trainer.fit(data.all(), validation.all(), plan);
    }
};

/// Windows removes the file of a lock whose process has died.
constexpr int dead_locks = io_test::is_posix ? 1 : 0;

#ifndef _WIN32
void limit_file_size(std::size_t bytes) {
    ::rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes == 0 ? limit.rlim_max : bytes;
    ::setrlimit(RLIMIT_FSIZE, &limit);
}
#endif

/// At this byte of the next checkpoint. Windows cannot limit a file's size, so there it is at this
/// byte of a save that starts now.
void die_while_saving([[maybe_unused]] const path& file, std::size_t byte) {
#ifdef _WIN32
    nnet::detail::write_atomically(file, [byte](std::ostream& out) {
        out << std::string(byte, 'x') << std::flush;
        children::die();
    });
#else
    static_cast<void>(std::signal(SIGXFSZ, children::die));
    limit_file_size(byte);
#endif
}

/// Trains, and comes to harm after a step.
void train_until_harmed(const children::arguments& given) {
    const path file = given.at(0);
    const std::string& harm = given.at(2);
    const std::size_t step = std::stoul(given.at(3));
    const std::size_t amount = std::stoul(given.at(4));
    whole_run run;
    nnet::keep_checkpoint(run.trainer, file, {.every = 5});
    run.trainer.on_step(1, [&](const nnet::progress& now) {
        if (now.steps != step) return;
        if (harm == "at once") children::die();
        if (harm == "while saving") return die_while_saving(file, amount);
        std::thread{[amount] {
            std::this_thread::sleep_for(std::chrono::microseconds{amount});
            children::die();
        }}.detach();
    });
    run.finish(given.at(1) == "streamed");
    std::this_thread::sleep_for(std::chrono::seconds{10});
}
const children::part doomed_run{"doomed-run", train_until_harmed};

TEST_CASE("training that is killed at any of 20 points resumes to the same bits") {
    constexpr std::array harms{"at once", "while saving", "later"};
    generator random{5};
    for (const bool streamed : {false, true}) {
        table parameters;
        std::string statistics;
        { // Its threads must have ended before a fork.
            whole_run unbroken;
            const auto history = unbroken.finish(streamed);
            REQUIRE(unbroken.trainer.steps() == 72);
            REQUIRE(std::ranges::count(history, false, &nnet::epoch_report::accepted) > 0);
            parameters = unbroken.parameters();
            statistics = printed(unbroken.trainer.statistics());
        }
        for (std::size_t point = 0; point < 10; ++point) {
            const scratch_folder folder;
            const std::size_t step = random.size(1, 66);
            const std::size_t amount = random.size(1, 2000);
            CAPTURE(point);
            const char* const harm = harms.at(point % 3);
            CHECK(doomed_run.run({(folder / "run").string(), streamed ? "streamed" : "whole", harm,
                                  std::to_string(step), std::to_string(amount)}) ==
                  children::killed_status);
            if (point % 3 == 1) CHECK(folder.entry_count() == 1 + dead_locks);
            whole_run resumed;
            CHECK(nnet::keep_checkpoint(resumed.trainer, folder / "run", {.every = 5}));
            CHECK(resumed.trainer.steps() + 5 >= step);
            resumed.finish(streamed);
            CHECK(resumed.parameters() == parameters);
            CHECK(printed(resumed.trainer.statistics()) == statistics);
            CHECK(folder.entry_count() == 2); // with the lock
        }
    }
}

TEST_CASE("neither a full disk nor spoilt parameters harm the last checkpoint") {
    const scratch_folder folder;
    const quadrants data{16};
    session run{{.batch = 4}};
    CHECK(!nnet::keep_checkpoint(run.trainer, folder / "run", {.every = 1}));
    run.trainer.epoch(data.all());
    const table good = run.parameters();
    const std::string bytes = contents(folder / "run");

#ifdef _WIN32 // which has no limit on a file's size, but replaces no file that is open
    {
        const std::ifstream reader{folder / "run"};
        check_mentions(complaint([&] { run.trainer.epoch(data.all()); }),
                       "run: cannot replace it: a program has it open");
    }
#else
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    limit_file_size(1000);
    const std::string message = complaint([&] { run.trainer.epoch(data.all()); });
    limit_file_size(0);
    static_cast<void>(std::signal(SIGXFSZ, handler));
    check_mentions(message, "run: cannot write it");
#endif

    run.model.parameters().view(0, "bias")(0, 0) = float_nan;
    CHECK_THROWS_WITH_AS(run.trainer.epoch(data.all()),
                         doctest::Contains("after step 5, layer 0 (affine)"),
                         nnet::non_finite_error);
    CHECK_THROWS_AS(nnet::save(run.trainer, folder / "run"), nnet::non_finite_error);
    CHECK(contents(folder / "run") == bytes);
    CHECK(folder.entry_count() == 2); // with the lock

    nnet::load(run.trainer, folder / "run");
    CHECK(run.parameters() == good);
    CHECK(run.trainer.steps() == 4);
    CHECK(run.trainer.epoch(data.all()).weight() == 15);
}

TEST_CASE("a checkpoint follows the callbacks and a stop, and opens as a model") {
    const scratch_folder folder;
    const quadrants data{16};
    session run{{.batch = 4}};
    nnet::keep_checkpoint(run.trainer, folder / "run", {.every = 0});
    run.trainer.on_epoch([&](const nnet::epoch_report& /*report*/) {
        run.trainer.optimiser().learn_rate /= 2;
        run.trainer.optimiser().beta1 = 0.5F;
    });
    run.trainer.on_step(7, [&](const nnet::progress& /*now*/) { run.trainer.stop(); });
    run.trainer.fit(data.all());
    CHECK(exact(nnet::load<classifier>(folder / "run").parameters().flat()) == run.parameters());

    session other{{.batch = 5}};
    nnet::load(other.trainer, folder / "run");
    CHECK(other.trainer.steps() == 7);
    CHECK(other.trainer.epochs() == 1);
    CHECK(other.trainer.optimiser().learn_rate == adam.learn_rate / 2);
    CHECK(other.trainer.optimiser().beta1 == 0.5F);
    CHECK_REFUSED("rows in each step: 4, but this call has 5", other.trainer.epoch(data.all()));
}

TEST_CASE("a program with two phases resumes in the second, and early stopping saves its best") {
    const scratch_folder folder;
    const quadrants data{32};
    quadrants contrary = data;
    for (int& label : contrary.labels) label = 3 - label;
    const auto program = [&](const char* name, std::size_t last_step) {
        session run{{.batch = 8}};
        const table untrained = run.parameters();
        run.trainer.on_step(last_step, [&](const nnet::progress& /*now*/) { run.trainer.stop(); });
        const bool resumed = nnet::keep_checkpoint(run.trainer, folder / name);
        CHECK(run.trainer.fit(data.all(), contrary.all(), {.patience = 2}).size() ==
              (resumed ? 0 : 2));
        if (!resumed)
            CHECK(exact(nnet::load<classifier>(folder / name).parameters().flat()) == untrained);
        run.trainer.fit(data.all(), data.all(), {.epochs = 6, .patience = 2});
        return run.parameters();
    };
    const table unbroken = program("whole", 1000);
    CHECK(program("broken", 14) != unbroken);
    CHECK(program("broken", 1000) == unbroken);
    CHECK(program("whole", 1000) == unbroken);
}

TEST_CASE("a wrong checkpoint is refused by name, and changes nothing") {
    const scratch_folder folder;
    session run{{.batch = 4}};
    run.trainer.epoch(quadrants{16}.all());
    nnet::save(run.trainer, folder / "good");
    nnet::save(run.model, folder / "model");
    const std::string bytes = contents(folder / "good");
    io_test::write_file(folder / "cut", bytes.substr(0, bytes.size() - 1));
    const auto edited = [&](const char* name, const auto& edit) {
        nnet::detail::tensor_file file = nnet::detail::read_tensor_file(folder / "good");
        edit(file);
        nnet::detail::seal(file);
        std::ofstream out{folder / name, std::ios::binary};
        write_tensor_file(file, out);
    };
    edited("short", [](auto& file) { file.tensors["training.state.1"] = file.tensors["0.bias"]; });
    edited("lacking", [](auto& file) { file.tensors.erase("training.state.1"); });
    edited("bare", [](auto& file) { file.metadata["nnet.training"] = "{}"; });
    edited("plain", [](auto& file) {
        std::string& fields = file.metadata["nnet.training"];
        fields.replace(fields.find("count\":2"), 8, "count\":0");
    });

    session fresh{{.batch = 4}};
    const table before = fresh.parameters();
    for (const auto& [name, words] :
         {std::pair{"model", "holds a model but no training state"},
          {"cut", "is cut short"},
          {"short", "training.state.1: expected 116 values, found 16"},
          {"lacking", "training.state.1: expected 116 values, found 0"},
          {"bare", "has no \"optimiser\""},
          {"plain", "kept 0 tensors of state, but the trainer's keeps 2"}}) {
        const path file = folder / name;
        check_mentions(complaint([&] { nnet::keep_checkpoint(fresh.trainer, file); }), words);
    }
    check_mentions(complaint([&] { nnet::load(fresh.trainer, folder / "none"); }),
                   "none: cannot open it");
    check_mentions(complaint([&] { nnet::keep_checkpoint(fresh.trainer, folder / "no/run"); }),
                   "cannot create a file");
    CHECK(fresh.parameters() == before);
    CHECK(fresh.trainer.steps() == 0);
}

} // namespace
} // namespace test
