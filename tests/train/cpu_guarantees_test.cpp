// Tests what the CPU backend promises of whole models: the same bits on any number of threads,
// sharing between threads, and no allocation.
#include <array>
#include <filesystem>
#include <iterator>
#include <latch>
#include <thread>
#include <vector>

#include "nnet/layer/class_softmax.hpp"
#include "nnet/layer/embedding.hpp"
#include "nnet/loss/cross_entropy.hpp"
#include "nnet/model/model.hpp"
#include "nnet/model/updater.hpp"
#include "nnet/optim/adam.hpp"
#include "nnet/train/trainer.hpp"
#include "support/allocations.hpp"
#include "support/mixed_network.hpp"
#include "support/passes.hpp"

namespace test {
namespace {

using model_type = nnet::model<mixed_network>;
using floats = nnet::matrix<float>;

struct workload {
    const char* name;
    nnet::widths widths;
    std::size_t rows;
};

/// Every route of a step. The large ones have work enough for 7 threads.
std::vector<workload> workloads() {
    return {{"one row", {20, 30, 10, 5}, 1},
            {"wide, with sums deeper than a block", {20, 530, 24, 260}, 223},
            {"a few tiles of rows", {5, 17, 9, 4}, 300},
            {"more tiles of rows than shards", {5, 17, 9, 4}, 17 * 128 + 3}};
}

TEST_CASE("training gives the same bits on 1, 2 and 7 threads") {
    for (const workload& load : workloads()) {
        INFO(std::string{load.name});
        generator random{1};
        const examples data{random, 2 * load.rows, load.widths};
        const auto result_on = [&](std::size_t threads) {
            model_type model{nnet::seed{1}, load.widths};
            model.set_training(1, {.max_norm = 0.5});
            nnet::trainer trainer{model,
                                  nnet::cross_entropy{},
                                  nnet::adam{},
                                  {.batch = load.rows, .threads = threads}};
            const double loss = trainer.epoch(floats{data.inputs}, data.labels).average_loss();
            return std::pair{loss, model.parameters().flat()};
        };
        const auto alone = result_on(1);
        CHECK((result_on(2) == alone));
        CHECK((result_on(7) == alone));
    }
}

TEST_CASE("threads share a const model, with or without a pool, and get what one thread gets") {
    const nnet::widths widths{20, 530, 24, 10};
    generator random{2};
    const table x = random.values(60, 20);
    const table dy = random.values(60, 10);
    const outcome expected = run_passes(model_type{nnet::seed{1}, widths}, x, dy);
    nnet::thread_pool pool{3};
    for (const nnet::cpu& backend : {nnet::cpu{}, nnet::cpu{pool}}) {
        const model_type model{nnet::seed{1}, widths, backend};
        std::vector<outcome> results(4);
        std::vector<std::thread> threads;
        threads.reserve(results.size());
        for (outcome& result : results)
            threads.emplace_back([&, to = &result] { *to = run_passes(model, x, dy); });
        for (std::thread& thread : threads) thread.join();
        for (const outcome& result : results) {
            CHECK(result.inferred == expected.inferred);
            CHECK(result.input_gradient == expected.input_gradient);
            CHECK(result.parameter_gradient == expected.parameter_gradient);
        }
    }
}

#ifdef __linux__
std::ptrdiff_t thread_count() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

TEST_CASE("no thread is started unless the caller asks for one") {
    // A thread that was joined may be listed for a moment longer, so counts can only fall.
    const auto before = thread_count();
    model_type model{nnet::seed{1}, {20, 530, 24, 10}};
    nnet::trainer trainer{model, nnet::cross_entropy{}, nnet::adam{}};
    trainer.step(floats(128, 20), std::vector<int>(128));
    CHECK(thread_count() <= before);
}
#endif

TEST_CASE("the counter sees allocations") {
    CHECK(allocations_in([] { CHECK(exact(floats(100, 100)).size() == 10000); }) >= 2);
}

void check_no_allocation(const workload& load, const nnet::cpu& backend) {
    INFO(std::string{load.name}, " on ", backend.description());
    generator random{3};
    const examples data{random, load.rows, load.widths};
    const floats x{data.inputs};
    const floats weights{data.weights};
    model_type model{nnet::seed{1}, load.widths, backend};
    floats dy(load.rows, model.output_width());
    nnet::workspace work{model, nnet::max_rows{load.rows}};
    nnet::tape record{model, nnet::max_rows{load.rows}};
    nnet::tensor_set gradient{model};
    nnet::updater updater{model, nnet::adam{}};
    nnet::trainer trainer{model, nnet::cross_entropy{}, nnet::adam{}, {.batch = load.rows}};
    nnet::cpu for_loss = backend;

    CHECK(allocations_in([&] { model.forward(x, work); }) == 0);
    CHECK(allocations_in([&] { model.forward(x.row(0), work); }) == 0);
    CHECK(allocations_in([&] { trainer.step(x, data.labels, {weights.flat()}); }) == 0);
    CHECK(allocations_in([&] { trainer.step(x.row(0), std::span{data.labels}.first(1)); }) == 0);
    CHECK(allocations_in([&] {
              nnet::compute_loss(for_loss, nnet::cross_entropy{}, model.forward(x, record),
                                 data.labels, dy);
              gradient.clear();
              model.backward(dy, record, gradient);
              updater.apply(gradient);
          }) == 0);
}

TEST_CASE("forward, backward and a step allocate nothing, even the first time") {
    for (const workload& load : workloads()) check_no_allocation(load, nnet::cpu{});
}

TEST_CASE("forward, backward and a step allocate nothing on a pool either") {
    nnet::thread_pool pool{3};
    // A sanitizer allocates while a thread starts, so wait until all have.
    std::latch started{3};
    pool.run(3, [&](std::size_t /*index*/, std::size_t /*worker*/) { started.arrive_and_wait(); });
    for (const workload& load : workloads()) check_no_allocation(load, nnet::cpu{pool});
}

TEST_CASE("heads, tables and classes allocate nothing, and give the same bits on any threads") {
    using network =
        nnet::sequential<nnet::input<3>, nnet::embedding<500, 130>, nnet::affine<40>,
                         nnet::split<nnet::class_softmax<30, 70>, nnet::class_softmax<3, 4>>>;
    generator random{4};
    const std::vector<int> ids = random.labels(900, 500);
    const nnet::matrix_view tokens{ids.data(), 300, 3};
    const std::array labels{random.labels(300, 100), random.labels(300, 7)};
    const auto result_on = [&](std::size_t threads) {
        nnet::model<network> model{nnet::seed{1}};
        nnet::workspace work{model, nnet::max_rows{300}};
        nnet::trainer trainer{model,
                              std::array<nnet::cross_entropy<>, 2>{},
                              nnet::adam{},
                              {.batch = 300, .threads = threads}};
        const auto count = allocations_in([&] {
            trainer.step(tokens, labels);
            model.forward(tokens, work);
        });
        if (threads == 1) CHECK(count == 0);
        return model.parameters().flat();
    };
    CHECK((result_on(7) == result_on(1)));
}

TEST_CASE("a copy of a workspace allocates nothing in its first call") {
    const model_type model{nnet::seed{1}, {20, 30, 10, 5}};
    const floats x(8, 20);
    std::vector copies(2, nnet::workspace{model, nnet::max_rows{8}});
    CHECK(allocations_in([&] { model.forward(x, copies[1]); }) == 0);
}

} // namespace
} // namespace test
