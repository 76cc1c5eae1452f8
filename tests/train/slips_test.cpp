// Tests the slips that only a host can make: temporaries, text files, Hogwild and fork.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <istream>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <vector>

#include "io/support.hpp"
#include "nnet/loss/squared_error.hpp"
#include "nnet/train/calls.hpp"
#include "nnet/train/snapshot.hpp"
#include "support/children.hpp"
#include "support/values.hpp"
#include "train/session.hpp"

namespace test {
namespace {

using namespace quadrant_task; // NOLINT(*-using-namespace)

TEST_CASE("a dataset keeps a part of a temporary matrix, and refuses a view of one") {
    const quadrants data{40};
    const auto made = [&] { return data.points; };
    const std::vector labels(data.labels.begin(), data.labels.begin() + 30);
    session run{{}};
    const double expected =
        run.trainer.evaluate(data.points.slice_rows(0, 30), labels).average_loss();
    const nnet::dataset sliced{made().slice_rows(0, 30), labels};
    const nnet::dataset twice{made().view().slice_columns(0, 2).slice_rows(0, 30), labels};
    const floats in_their_place(40, 2, 9);
    CHECK(run.trainer.evaluate(sliced).average_loss() == expected);
    CHECK(run.trainer.evaluate(twice).average_loss() == expected);
    static_assert(std::is_same_v<decltype(made().row(0)), std::vector<float>>);
    static_assert(std::is_same_v<decltype(made().flat()), std::vector<float>>);

    const std::vector<std::size_t> sizes{4};
    CHECK_REFUSED("temporary", nnet::dataset{nnet::inputs<float>{made()}, labels});
    CHECK_REFUSED(
        "temporary",
        nnet::dataset{data.points, nnet::with_weights{data.labels, std::vector<float>(40)}});
    CHECK_REFUSED(
        "temporary",
        nnet::dataset{data.points, std::tuple{nnet::in_blocks{nnet::matrix<int>(40, 1), sizes}}});
    CHECK_NOTHROW(nnet::dataset{nnet::inputs<float>{data.points.slice_rows(0, 40)},
                                nnet::with_weights{data.labels, data.weights}});
}

TEST_CASE("a vector of numbers is the targets of a network with one output") {
    const quadrants data{4};
    nnet::model<nnet::sequential<nnet::input<2>, nnet::affine<1>>> model{nnet::seed{1}};
    auto twin = model;
    nnet::train(model, nnet::squared_error{}, adam,
                nnet::dataset{data.points, std::vector{1.F, 2.F, 3.F, 4.F}});
    nnet::train(twin, nnet::squared_error{}, adam,
                nnet::dataset{data.points, floats{{1}, {2}, {3}, {4}}});
    CHECK(model.parameters().flat() == twin.parameters().flat());
}

namespace with_all_names {
using namespace nnet; // NOLINT(*-using-namespace): the layers tanh and sigmoid are now in sight
struct mish : activation<mish> {
    static constexpr auto formula(auto x) { return x * tanh(softplus(x)) + 0 * sigmoid(x); }
};
} // namespace with_all_names

TEST_CASE("a formula finds tanh and sigmoid under using namespace nnet") {
    nnet::cpu backend;
    floats x{{1}};
    nnet::evaluate(backend, x, with_all_names::mish::formula(x.view()));
    CHECK(x(0, 0) == doctest::Approx(0.865098));
}

TEST_CASE("a destination that overlaps what is read is refused, unless it is the very same view") {
    nnet::cpu backend;
    floats x{{1, 2}, {3, 4}};
    CHECK_REFUSED("copy them first",
                  nnet::evaluate(backend, x, x - nnet::expr::per_column(x.row(0))));
    CHECK_REFUSED("copy them first", nnet::evaluate(backend, nnet::matrix_view{x.flat().last(3)},
                                                    nnet::matrix_view{x.flat().first(3)}));
    CHECK_REFUSED("writes to a side", nnet::multiply(backend, x, x, assign(x, nnet::expr::result)));
    nnet::evaluate(backend, x.slice_columns(0, 1), x.slice_columns(0, 1) + x.slice_columns(1, 1));
    CHECK(x == floats{{3, 2}, {7, 4}});
}

struct line {
    std::array<float, 2> input{};
    int target = 0;
    float weight = 1;

    friend std::istream& operator>>(std::istream& in, line& row) {
        return in >> row.input[0] >> row.input[1] >> row.target;
    }
};

TEST_CASE("a line that a text stream cannot read is an error with its number, not the end") {
    const io_test::scratch_folder folder;
    std::ifstream file;
    const nnet::stream plain{[&] {
        file = std::ifstream{folder / "points"};
        return std::views::istream<line>(file) |
               std::views::transform([](const line& row) { return row; });
    }};
    session run{{}};
    const auto outcome = [&] { return io_test::complaint([&] { run.trainer.epoch(plain); }); };
    io_test::check_mentions(outcome(), "does the file exist?");
    const auto write = [&](std::size_t number, const std::string& odd, const std::string& end) {
        std::string text;
        for (std::size_t now = 1; now <= 600; ++now)
            text += (now == number ? odd : "0.5 -1 2") + end;
        io_test::write_file(folder / "points", text);
    };
    for (const std::string end : {"\n", "\r\n"}) {
        write(51, "0.5 nan 2", end);
        io_test::check_mentions(outcome(), "line 51 cannot be read as an example: \"0.5 nan 2\"");
        write(600, "0,5 1 2", end);
        io_test::check_mentions(outcome(), "line 600 ");
        write(1,
              "\xEF\xBB\xBF"
              "1 1 2",
              end);
        io_test::check_mentions(outcome(), "byte-order mark");
        write(600, "0.5 -1", end);
        io_test::check_mentions(outcome(), "line 600 cannot be read as an example: \"0.5 -1\"");
        io_test::write_file(folder / "points", "1 1 2" + end + "0.");
        io_test::check_mentions(outcome(), "line 2 ");
        io_test::write_file(folder / "points", "1 1 2" + end + "1 1 2");
        CHECK(run.trainer.epoch(plain).weight() == 2);
        write(600, "1 1 2" + end + "  ", end);
        CHECK(run.trainer.epoch(plain).weight() == 600);
    }
}

TEST_CASE("under Hogwild too, an update that would overflow is reported and leaves all finite") {
    quadrants data{64};
    session run{{.batch = 8, .threads = 2, .hogwild = true}};
    for (std::size_t row = 0; row < 64; ++row) data.points(row, 0) = 1e25F;
    CHECK_THROWS_WITH_AS(run.trainer.epoch(data.all()),
                         doctest::Contains("the update is not finite"), nnet::non_finite_error);
    CHECK_NOTHROW(nnet::snapshot{run.trainer});
    for (const auto& state : nnet::detail::inside(run.trainer).memory.state)
        CHECK(std::ranges::all_of(nnet::detail::flat_values(state), is_finite<float>));
}

TEST_CASE("a child of fork can train with a threaded trainer, and end it" *
          doctest::skip(!children::has_fork)) {
#ifndef _WIN32
    const quadrants data{600};
    std::optional<session> run{std::in_place, nnet::trainer_options{.batch = 300, .threads = 4}};
    session twin{{.batch = 300}};
    run->trainer.epoch(data.all());
    for (int epoch = 0; epoch < 2; ++epoch) twin.trainer.epoch(data.all());
    const ::pid_t child = ::fork();
    if (child == 0) {
        ::alarm(60);
        run->trainer.epoch(data.all());
        const bool same = run->parameters() == twin.parameters();
        run.reset();
        std::_Exit(same ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
#endif
}

} // namespace
} // namespace test
