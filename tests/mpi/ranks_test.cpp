// Tests training in several processes. It runs under mpirun, and each rank checks for itself.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/checkpoint.hpp"
#include "nnet/norms.hpp"
#include "nnet/train/mpi.hpp"
#include "support/utterances.hpp"
#include "support/values.hpp"
#include "train/session.hpp"
#ifdef NNET_TEST_CUDA
#include "nnet/train/parallel/nccl_sums.hpp"
#endif

namespace {

std::function<void(const float*)>& on_all_reduce() {
    static std::function<void(const float*)> watcher;
    return watcher;
}

} // namespace

// MPI's profiling interface lets a program stand in for any call.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op operation,
                   MPI_Comm group, MPI_Request* request) {
    if (on_all_reduce()) on_all_reduce()(static_cast<const float*>(to));
    return PMPI_Iallreduce(from, to, count, type, operation, group, request);
}

namespace test {
namespace {

using namespace quadrant_task; // NOLINT(*-using-namespace)

const nnet::mpi::session& world() {
    static const nnet::mpi::session only;
    return only;
}

std::size_t rank() { return world().rank(); }
bool is_last() { return rank() + 1 == world().size(); }

struct member : session {
    explicit member(const nnet::trainer_options& options, const nnet::mpi::options& how = {})
        : session{options} {
        if (rank() > 0) model.parameters().clear(); // it is to get those of rank 0
        nnet::mpi::distribute(trainer, how);
    }
};

/// Rank r has 40 - 13 r rows, so with four the last has a single one.
struct shares {
    std::vector<quadrants> of_rank;

    shares() {
        for (std::size_t each = 0; each < world().size(); ++each)
            of_rank.emplace_back(40 - 13 * each, static_cast<std::uint32_t>(each + 1));
    }

    [[nodiscard]] const quadrants& own() const { return of_rank[rank()]; }

    /// The rows of the ranks' batches of one step, one after another.
    [[nodiscard]] quadrants joined(std::size_t step, std::size_t batch) const {
        quadrants all{0};
        std::vector<float> points;
        for (const quadrants& data : of_rank) {
            for (std::size_t row = step * batch;
                 row < std::min((step + 1) * batch, data.labels.size()); ++row) {
                points.insert(points.end(), {data.points(row, 0), data.points(row, 1)});
                all.labels.push_back(data.labels[row]);
                all.weights.push_back(data.weights[row]);
            }
        }
        all.points = floats{nnet::matrix_view{points.data(), all.labels.size(), 2}};
        return all;
    }
};

void check_same_on_all_ranks(const session& run) {
    std::vector<float> first = run.model.parameters().flat();
    MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
    CHECK(first == run.model.parameters().flat());
}

TEST_CASE("ranks with unequal data match one process with the same global batch") {
    const shares data;
    for (const auto& [options, bucket_bytes] :
         {std::pair<nnet::trainer_options, std::size_t>{{.batch = 8, .shuffle = false}, 1 << 20},
          {{.batch = 4, .shuffle = false, .accumulate = 2, .clip_norm = 0.3F}, 100}}) {
        member run{options, {.bucket_bytes = bucket_bytes}};
        session alone{{.batch = 8 * world().size(), .clip_norm = options.clip_norm}};
        for (int epoch = 0; epoch < 3; ++epoch) {
            if (epoch == 2)
                for (classifier* model : {&run.model, &alone.model})
                    model->set_training(0, {.frozen = true});
            alone.trainer.reset_statistics();
            for (std::size_t step = 0; step < 5; ++step) {
                const quadrants rows = data.joined(step, 8);
                alone.trainer.step(rows.points, rows.labels, {.weights = rows.weights});
            }
            const auto found = epoch == 1 ? run.trainer.epoch(nnet::stream{data.own().one_by_one()})
                                          : run.trainer.epoch(data.own().all());
            CHECK(found.weight() == alone.trainer.statistics().weight());
            CHECK(error(found.average_loss(), alone.trainer.statistics().average_loss()) < 1e-5);
        }
        CHECK(run.trainer.steps() == 15);
        CHECK(error(run.parameters(), alone.parameters()) < 1e-5);
        check_same_on_all_ranks(run);
    }
}

TEST_CASE("the objective and the gradient cover the data of all ranks") {
    const shares data;
    const quadrants all = data.joined(0, 40);
    member run{{.batch = 8}};
    session alone{{.batch = 8}};
    run.model.set_dropout_rate(0);
    alone.model.set_dropout_rate(0);
    nnet::tensor_set found{run.model};
    nnet::tensor_set expected{run.model};
    run.trainer.backprop(data.own().all(), found);
    const double loss = alone.trainer.backprop(all.all(), expected).totals().loss;
    CHECK(error(exact(found.flat()), exact(expected.flat())) < 1e-5);
    CHECK(error(run.trainer.evaluate(data.own().all()).totals().loss, loss) < 1e-5);
}

TEST_CASE("averaging gives the mean of the ranks' own models, weighted by their rows") {
    const shares data;
    member run{{.batch = 8, .shuffle = false}, {.average_every = 5}};
    table expected(1, run.model.parameter_count());
    const auto total = static_cast<double>(data.joined(0, 40).labels.size());
    for (const quadrants& own : data.of_rank) {
        session alone{{.batch = 8, .shuffle = false}};
        alone.trainer.epoch(own.unweighted());
        const table values = alone.parameters();
        for (std::size_t i = 0; i < values.size(); ++i)
            expected(0, i) += values(0, i) * static_cast<double>(own.labels.size()) / total;
    }
    CHECK(run.trainer.epoch(data.own().unweighted()).weight() == total);
    CHECK(run.trainer.steps() == 5);
    CHECK(error(run.parameters(), expected) < 1e-5);
    check_same_on_all_ranks(run);
}

TEST_CASE("a job that one rank stops resumes from rank 0's checkpoint to the same bits") {
    const shares data;
    for (const std::size_t average_every : {std::size_t{0}, std::size_t{2}}) {
        const io_test::scratch_folder folder; // each rank's own, as on machines that share no disk
        const auto run_to_end = [&](member& run) {
            run.trainer.fit(data.own().all(), {.epochs = 3});
        };
        member unbroken{{.batch = 8}, {.average_every = average_every}};
        run_to_end(unbroken);

        member stopped{{.batch = 8}, {.average_every = average_every}};
        CHECK(!nnet::keep_checkpoint(stopped.trainer, folder / "run"));
        if (is_last())
            stopped.trainer.on_step(7,
                                    [&](const nnet::progress& /*now*/) { stopped.trainer.stop(); });
        run_to_end(stopped);
        CHECK(folder.entry_count() == (rank() == 0 ? 2 : 0)); // the checkpoint and its lock

        member resumed{{.batch = 8}, {.average_every = average_every}};
        CHECK(nnet::keep_checkpoint(resumed.trainer, folder / "run"));
        CHECK(resumed.trainer.steps() == 7);
        run_to_end(resumed);
        CHECK(resumed.parameters() == unbroken.parameters());
    }
}

TEST_CASE("ranks share the mean over sequences, and resume within their chunks to the same bits") {
    const speech::utterances data{11};
    const auto own = [](auto all) { return std::move(all).part(rank(), world().size()); };
    speech::model alone = speech::classifier();
    speech::trainer{alone, {}, {.learn_rate = 1}}.epoch(data.whole());
    speech::model shared = speech::classifier();
    speech::trainer together{shared, {}, {.learn_rate = 1}};
    nnet::mpi::distribute(together);
    together.epoch(own(data.whole()));
    CHECK(error(speech::parameters_of(shared), speech::parameters_of(alone)) <= float_tolerance);

    for (const std::size_t average_every : {0U, 2U}) {
        const io_test::scratch_folder folder;
        const auto trained = [&](bool resumes) {
            speech::model net = speech::tagger();
            speech::trainer teacher{net, {}, {.learn_rate = 0.5F}, {.batch = 2}};
            nnet::mpi::distribute(teacher, {.average_every = average_every});
            if (resumes) nnet::load(teacher, folder / "run");
            if (!resumes && rank() == 0)
                teacher.on_step(2, [&](const nnet::progress& now) {
                    if (now.steps == 2) nnet::save(teacher, folder / "run");
                });
            teacher.fit(own(data.by_frame({.chunk = 2})), {.epochs = 2});
            return speech::parameters_of(net);
        };
        const table unbroken = trained(false);
        CHECK(trained(true) == unbroken);
    }
}

TEST_CASE("an exception on one rank reaches all, and none is left waiting") {
    const quadrants good{24};
    const std::string culprit = "rank " + std::to_string(world().size() - 1) + ": ";
    for (const std::size_t average_every : {std::size_t{0}, std::size_t{2}}) {
        member run{{.batch = 4}, {.average_every = average_every}};
        const auto check_reaches_all = [&](const std::string& words, const auto& action) {
            const std::string expected = is_last() ? words : culprit + words;
            CHECK_THROWS_WITH(action(), doctest::Contains(expected.c_str()));
        };
        quadrants bad = good;
        if (is_last()) bad.labels[17] = 9;
        check_reaches_all("targets: row 17", [&] { run.trainer.epoch(bad.all()); });
        check_reaches_all("targets: row 17", [&] { run.trainer.evaluate(bad.all()); });
        check_reaches_all("stream: example 17", [&] {
            run.trainer.epoch(nnet::stream{bad.one_by_one(), {.buffer = 2}});
        });

        bad = good;
        if (is_last()) bad.weights[5] = float_infinity;
        CHECK_THROWS_AS(run.trainer.epoch(bad.all()), nnet::non_finite_error);
        if (is_last())
            run.trainer.set_schedule([](nnet::moment now) { return now.steps == 0 ? 1.0 : -1.0; });
        check_reaches_all("schedule", [&] { run.trainer.epoch(good.all()); });
        run.trainer.set_schedule({});
        if (is_last()) run.trainer.optimiser().learn_rate = 1;
        CHECK_REFUSED("the ranks differ in the learning rate", run.trainer.epoch(good.all()));
        run.trainer.optimiser() = adam;
        CHECK_THROWS_WITH(nnet::save(run.trainer, "/no/such/folder/run"),
                          doctest::Contains("cannot create"));
        CHECK(run.trainer.epoch(good.unweighted()).weight() ==
              static_cast<double>(24 * world().size()));
        check_same_on_all_ranks(run);

        if (is_last())
            run.trainer.on_epoch(
                [](const auto& /*report*/) { throw std::runtime_error{"enough"}; });
        check_reaches_all("enough", [&] { run.trainer.epoch(good.all()); });
        CHECK_REFUSED("different calls",
                      is_last() ? run.trainer.evaluate(good.all()) : run.trainer.epoch(good.all()));
    }
    CHECK_THROWS_WITH(member({}, {.average_every = rank()}), doctest::Contains("but rank"));
}

TEST_CASE("a callback on rank 0 alone may save, and is refused an evaluation") {
    const io_test::scratch_folder folder;
    const quadrants data{8};
    member run{{.batch = 4}};
    if (rank() == 0)
        run.trainer.on_epoch([&](const nnet::epoch_report& report) {
            nnet::save(run.trainer, folder / "run");
            if (report.epoch == 2) run.trainer.evaluate(data.all());
        });
    run.trainer.epoch(data.all());
    CHECK(folder.entry_count() == (rank() == 0 ? 1 : 0));
    CHECK_REFUSED("different calls", run.trainer.epoch(data.all()));
}

TEST_CASE("batch norm's running statistics weigh each rank's batch by its rows") {
    using network = nnet::sequential<nnet::input<1>, nnet::batch_norm>;
    nnet::model<network, tested> model{nnet::seed{1}};
    nnet::trainer trainer{model, nnet::squared_error{}, nnet::sgd{}};
    nnet::mpi::distribute(trainer);
    // Rank r has 2 (r + 1) rows, of 10 r +- 1.
    nnet::matrix<float> x(2 * (rank() + 1), 1);
    for (std::size_t row = 0; row < x.rows(); ++row)
        x(row, 0) = static_cast<float>(10 * rank() + row % 2 * 2) - 1;
    trainer.step(x, x);
    const bool two = world().size() == 2;
    const double mean = two ? 40.0 / 6 : 400.0 / 20;
    const double variance = two ? (4 + 16.0 / 3) / 6 : (4 + 16.0 / 3 + 36.0 / 5 + 64.0 / 7) / 20;
    CHECK(error(model.parameters().get(0, "running_mean")(0, 0), 0.1 * mean) <= float_tolerance);
    CHECK(error(model.parameters().get(0, "running_var")(0, 0), 0.9 + 0.1 * variance) <=
          float_tolerance);
}

#ifndef NNET_TEST_CUDA
TEST_CASE("the last layer's sum starts before backward has reached the first") {
    const quadrants data{8};
    member run{{.batch = 8}, {.bucket_bytes = 320}};
    const auto& slots = nnet::detail::inside(run.model.parameters()).graph->slots;
    std::vector<bool> first_layer_done;
    const float* gradient = nullptr;
    on_all_reduce() = [&](const float* piece) {
        if (gradient == nullptr) gradient = piece - slots[2].offset;
        first_layer_done.push_back(
            std::any_of(gradient, gradient + 32, [](float x) { return x != 0; }));
    };
    run.trainer.epoch(data.all());
    on_all_reduce() = {};
    CHECK(first_layer_done == std::vector{false, true});
}
#endif

} // namespace
} // namespace test
