// Tests matrices, views and sparse rows, and the statistics of their values.
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "nnet/core/matrix.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/core/value_statistics.hpp"
#include "support/values.hpp"

namespace test {
namespace {

TEST_CASE("a view shows the caller's memory, with its stride") {
    std::array<float, 8> memory{0, 1, 2, 3, 4, 5, 6, 7};
    const nnet::matrix_view<float> view{memory.data(), 2, 3, 4};
    CHECK(exact(view) == table{{0, 1, 2}, {4, 5, 6}});
    CHECK(exact(view.slice_columns(1, 2)) == table{{1, 2}, {5, 6}});
    CHECK(exact(view.slice_rows(1, 1)) == table{{4, 5, 6}});
    CHECK(view.slice_rows(2, 0).shape() == nnet::shape{0, 3});
    CHECK(nnet::matrix_view{memory}.shape() == nnet::shape{1, 8});
    view(1, 2) = 9;
    CHECK(memory[6] == 9);
}

TEST_CASE("a slice, a stride or a size that cannot be is refused") {
    const nnet::matrix<float> values(2, 3);
    CHECK_REFUSED("asked for 2 rows from 1 on, but it has 2", values.slice_rows(1, 2));
    CHECK_REFUSED("rows from 1 on", values.slice_rows(1, SIZE_MAX));
    CHECK_REFUSED("asked for 1 rows from 2 on", values.row(2));
    CHECK_REFUSED("columns from 4 on, but it has 3", values.view().slice_columns(4, 0));
    CHECK_REFUSED("a stride of 2 cannot hold 3 columns", nnet::matrix_view{values.data(), 2, 3, 2});
    CHECK_REFUSED("the first row has 2 values, another has 1", table{{1, 2}, {3}});
    constexpr std::size_t root = std::size_t{1} << (4 * sizeof(std::size_t)); // its square is 0
    CHECK_REFUSED("too large", table(root, root));
}

TEST_CASE("a matrix is a value, and starts on a cache line") {
    table first{{1, 2}, {3, 4}};
    table second = first;
    second(0, 0) = 5;
    CHECK(first == table{{1, 2}, {3, 4}});
    CHECK(table(1, 4) != table(4, 1));
    first = std::move(second);
    CHECK(first == table{{5, 2}, {3, 4}});
    CHECK(reinterpret_cast<std::uintptr_t>(first.data()) % 64 == 0);
}

TEST_CASE("sparse rows may be empty, and keep their entries when sliced") {
    nnet::sparse_matrix<float> rows{{{2, 0.5F}, {0, 0.25F}}, {}};
    rows.add_row({{7, 1}});
    REQUIRE(rows.rows() == 3);
    CHECK(rows.view().row(0).size() == 2);
    CHECK(rows.view().row(1).empty());
    CHECK(rows.view().slice_rows(1, 2).row(1)[0].id == 7);
    CHECK_REFUSED("asked for 2 rows from 2 on, but it has 3", rows.view().slice_rows(2, 2));
    rows.clear();
    CHECK(rows.rows() == 0);
}

TEST_CASE("sparse offsets that run backward or past the entries are refused") {
    const std::vector<std::size_t> offsets{1, 0, 3};
    const std::vector<nnet::sparse_entry<float>> entries(2);
    const nnet::sparse_view<float> rows{offsets, entries};
    CHECK_REFUSED("row 0 runs from entry 1 to 0", rows.row(0));
    CHECK_REFUSED("row 1 runs from entry 0 to 3 of 2", rows.row(1));
}

TEST_CASE("statistics describe the finite values and count the others") {
    // One in four is 4 and the rest are 0, which has known moments.
    const auto s = nnet::describe(table{{0, 4, infinity}, {0, not_a_number, 0}});
    CHECK(s.count == 6);
    CHECK(s.non_finite == 2);
    CHECK(error(table{{s.min, s.max, s.mean, s.deviation, s.skewness, s.kurtosis}},
                table{{0, 4, 1, std::sqrt(3.0), 2 / std::sqrt(3.0), -2.0 / 3}}) <= 1e-15);
    CHECK(printed(s) == "min 0, max 4, mean 1, deviation 1.73205, skewness 1.1547, kurtosis "
                        "-0.666667, 2 of 6 not finite");
}

TEST_CASE("statistics of nothing, or of equal values, hold no NaN") {
    CHECK(printed(nnet::describe(table{})) ==
          "min 0, max 0, mean 0, deviation 0, skewness 0, kurtosis 0");
    CHECK(printed(nnet::describe(table(3, 1, -0.1))) ==
          "min -0.1, max -0.1, mean -0.1, deviation 0, skewness 0, kurtosis 0");
}

} // namespace
} // namespace test
