// Tests datasets and streams: what they hand to a trainer, in how much memory, and when they fail.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <istream>
#include <numeric>
#include <ranges>
#include <span>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "nnet/data/dataset.hpp"
#include "nnet/data/stream.hpp"
#include "support/allocations.hpp"
#include "support/values.hpp"
#include "train/session.hpp"

namespace test {
namespace {

using namespace quadrant_task; // NOLINT(*-using-namespace)

using owned_example = nnet::example<std::vector<float>, int>;

/// One type of range serves many tests.
auto made_by(std::size_t count, std::function<owned_example(std::size_t)> make) {
    return std::views::iota(std::size_t{0}, count) | std::views::transform(std::move(make));
}

owned_example numbered(std::size_t row) { return {{static_cast<float>(row), 0}, 1}; }

/// The first column of the rows of an epoch, in their order.
std::vector<float> order_of(session& run, const auto& source) {
    std::vector<float> seen;
    run.trainer.backprop(source, run.model,
                         [&](const nnet::inputs<float>& input, auto /*labels*/, auto /*outputs*/) {
                             for (std::size_t row = 0; row < input.rows(); ++row)
                                 seen.push_back(input.reals(row, 0));
                         });
    return seen;
}

TEST_CASE("a shuffled order is that of the rows' keys") {
    for (const std::size_t count : std::vector<std::size_t>{0, 1, 2, 3, 4, 5, 63, 1000}) {
        const nnet::detail::random_key key{count};
        std::vector<std::size_t> expected(count);
        std::iota(expected.begin(), expected.end(), std::size_t{0});
        std::ranges::sort(expected, {}, [&](std::size_t row) { return key[row].bits; });
        CHECK(nnet::detail::random_order(count, key) == expected);
    }
}

TEST_CASE("a dataset refers to named arrays, keeps temporary ones, and splits into parts") {
    quadrants data{10};
    session run{{.batch = 4}};
    const auto named = data.all();
    const nnet::dataset kept{floats{data.points}, std::vector{data.labels},
                             std::vector{data.weights}};
    data.weights[0] = 100;
    CHECK(run.trainer.evaluate(named).weight() == 109);
    CHECK(run.trainer.evaluate(kept).weight() == 9);
    CHECK(run.trainer.evaluate(named.part(0, 3)).weight() == 103);
    CHECK(run.trainer.evaluate(named.part(1, 3)).weight() == 3);
    CHECK(run.trainer.evaluate(data.unweighted().part(2, 3)).weight() == 4);
    CHECK_REFUSED("part 3 of 3", named.part(3, 3));
}

TEST_CASE("a stream in order trains as arrays do, whatever the form of its elements") {
    const quadrants data{23};
    const nnet::trainer_options in_order{.batch = 5, .shuffle = false};
    session arrays{in_order};
    arrays.trainer.epoch(data.all());
    const auto check_alike = [&](std::size_t count, const auto& make, double tolerance) {
        session run{in_order};
        const nnet::stream source{std::views::iota(std::size_t{0}, count) |
                                  std::views::transform(make)};
        CHECK(run.trainer.epoch(source).weight() == 22);
        CHECK(run.trainer.steps() == 5);
        CHECK(error(run.parameters(), arrays.parameters()) <= tolerance);
    };
    check_alike(
        23,
        [&](std::size_t row) {
            return std::tuple{data.points.row(row), data.labels[row], data.weights[row]};
        },
        0);
    check_alike(
        23,
        [&](std::size_t row) {
            return nnet::example{data.points.row(row), data.sparse.view().row(row),
                                 data.weights[row]};
        },
        float_tolerance);
    // Runs of 7, 7, 7, 2 and 0 rows.
    check_alike(
        5,
        [&](std::size_t run) {
            const std::size_t first = std::min<std::size_t>(7 * run, 23);
            const std::size_t rows = std::min<std::size_t>(7, 23 - first);
            return nnet::example{data.points.slice_rows(first, rows),
                                 std::span{data.labels}.subspan(first, rows),
                                 std::span{data.weights}.subspan(first, rows)};
        },
        0);
}

TEST_CASE("a shuffled stream takes each row once, never earlier than its buffer allows") {
    for (const std::size_t buffer : std::vector<std::size_t>{1, 7, 500}) {
        const nnet::stream source{made_by(103, numbered),
                                  {.buffer = buffer, .read_ahead = buffer % 7}};
        session run{{.batch = 10}};
        session again{{.batch = 10}};
        std::vector<float> first = order_of(run, source);
        CHECK(order_of(again, source) == first);
        CHECK((order_of(run, source) == first) == (buffer == 1));
        for (std::size_t place = 0; place < first.size(); ++place)
            CHECK(first[place] < static_cast<float>(place + buffer));
        std::ranges::sort(first);
        std::vector<float> all(103);
        std::iota(all.begin(), all.end(), 0.0F);
        CHECK(first == all);
    }
}

TEST_CASE("shuffling keeps each row with its own target and weight") {
    const quadrants data{50};
    session run{{.batch = 8}};
    run.model.set_dropout_rate(0);
    run.trainer.optimiser().learn_rate = 0;
    const double expected = run.trainer.evaluate(data.all()).totals().loss;
    const auto sparse = std::views::iota(std::size_t{0}, std::size_t{50}) |
                        std::views::transform([&](std::size_t row) {
                            return nnet::example{data.points.row(row), data.sparse.view().row(row),
                                                 data.weights[row]};
                        });
    CHECK(error(run.trainer.epoch(nnet::stream{data.one_by_one(), {.buffer = 9}}).totals().loss,
                expected) < float_tolerance);
    CHECK(error(run.trainer.epoch(nnet::stream{sparse, {.buffer = 9}}).totals().loss, expected) <
          float_tolerance);
}

TEST_CASE("a stream reads ahead on a thread of its own, so far and no further") {
    std::atomic<std::size_t> read = 0;
    std::atomic<bool> on_caller = false;
    const auto counted = [&, caller = std::this_thread::get_id()](std::size_t row) {
        on_caller = on_caller || std::this_thread::get_id() == caller;
        read = row + 1;
        return numbered(0);
    };
    session run{{.batch = 10}};
    run.trainer.on_step(1, [&](const nnet::progress& now) {
        const std::size_t ahead = std::min<std::size_t>(now.rows_done + 20 + 30, 200); // 3 batches
        while (read < ahead) std::this_thread::yield();
        CHECK(read == ahead);
    });
    run.trainer.epoch(nnet::stream{made_by(200, counted), {.buffer = 20, .read_ahead = 3}});
    CHECK(!on_caller);
}

TEST_CASE("a stream ten times as long makes no more allocations") {
    const std::vector<float> point{1, 2};
    const auto allocations = [&](int count) {
        session run{{.batch = 10}};
        const nnet::stream source{std::views::iota(0, count) | std::views::transform([&](int row) {
                                      return std::pair{std::span{point}, row % 4};
                                  }),
                                  {.buffer = 50}};
        return allocations_in([&] { run.trainer.epoch(source); });
    };
    CHECK(allocations(10'000) == allocations(1'000));
}

struct text_row {
    std::array<float, 2> input{};
    int target = 0;
    float weight = 1;

    friend std::istream& operator>>(std::istream& in, text_row& row) {
        return in >> row.input[0] >> row.input[1] >> row.target;
    }
};

TEST_CASE("a range that can be read once serves one pass, and a function serves many") {
    session run{{.batch = 2}};
    std::istringstream text{"1 1 3\n-1 1 2\n1 -1 1\n"};
    const nnet::stream once{std::views::istream<text_row>(text)};
    CHECK(run.trainer.epoch(once).weight() == 3);
    CHECK_REFUSED("can be read only once", run.trainer.epoch(once));

    const nnet::stream often{[&] {
        text = std::istringstream{text.str()};
        return std::views::istream<text_row>(text);
    }};
    run.trainer.fit(often, {.epochs = 3});
    CHECK(run.trainer.steps() == 6);
}

TEST_CASE("a reader's exception reaches the caller, and the caller's ends the reader") {
    const auto failing = [](std::size_t row) {
        if (row == 35) throw std::runtime_error{"the disk is gone"};
        return numbered(0);
    };
    for (const bool hogwild : {false, true}) {
        session run{{.batch = 10, .threads = 3, .hogwild = hogwild, .shuffle = false}};
        CHECK_THROWS_WITH(run.trainer.epoch(nnet::stream{made_by(100, failing)}),
                          "the disk is gone");
        CHECK(run.trainer.steps() == 3);
        CHECK(run.trainer.epoch(nnet::stream{made_by(35, failing)}).weight() == 35);

        run.trainer.on_step(
            2, [](const nnet::progress& /*now*/) { throw std::runtime_error{"enough"}; });
        const auto endless =
            made_by(std::size_t{1} << 30U, [](std::size_t /*row*/) { return numbered(0); });
        CHECK_THROWS_WITH(run.trainer.epoch(nnet::stream{endless}), "enough");
    }
}

TEST_CASE("a stream that is in use, or has grown shorter than the place in it, is refused") {
    session run{{.batch = 4}};
    const nnet::stream source{made_by(40, numbered)};
    run.trainer.on_step(5, [&](const nnet::progress& /*now*/) {
        CHECK_REFUSED("a pass over it is under way", run.trainer.evaluate(source));
        run.trainer.stop();
    });
    CHECK(order_of(run, source).size() == 20);
    CHECK_REFUSED("shuffle buffer: 16384, but this call has 9",
                  run.trainer.epoch(nnet::stream{made_by(40, numbered), {.buffer = 9}}));
    CHECK_REFUSED("has taken 5 batches, but the stream now has only 3",
                  run.trainer.epoch(nnet::stream{made_by(12, numbered), {.rows = 12}}));
    run.trainer.abandon_epoch();
    CHECK_REFUSED("has no rows", run.trainer.fit(nnet::stream{made_by(0, numbered)}));
}

TEST_CASE("a bad example is refused by its number") {
    session run{{.batch = 4}};
    const auto with_fifth = [](const owned_example& bad) {
        return nnet::stream{
            made_by(9, [bad](std::size_t row) { return row == 5 ? bad : numbered(row); })};
    };
    CHECK_REFUSED("stream: example 5: input: the network expects 2 columns, found 3",
                  run.trainer.epoch(with_fifth({{1, 2, 3}, 0})));
    CHECK_REFUSED("stream: example 5: targets: row 0 has the label 4",
                  run.trainer.evaluate(with_fifth({{1, 2}, 4})));
    CHECK_REFUSED("a buffer of at least 1 row", nnet::stream{made_by(1, numbered), {.buffer = 0}});
    CHECK(run.trainer.epoch(nnet::stream{made_by(0, numbered)}).weight() == 0);
}

} // namespace
} // namespace test
