// Tests a backend's products and column sums against plain loops.
#include "nnet/backend/reference/reference.hpp"
#include "nnet/expr/groups.hpp"
#include "support/backend.hpp"
#include "support/resident.hpp"

namespace test {
namespace {

namespace expr = nnet::expr;

placement any_place(generator& random) { return {random.size(0, 15), random.size(0, 5)}; }

TEST_CASE_TEMPLATE("products of random shapes are right, with either side transposed", Backend,
                   tested, nnet::reference) {
    Backend backend;
    generator random{1};
    for (unsigned round = 0; round < 40; ++round) {
        const std::size_t most = round < 20 ? 4 : 70;
        const std::size_t rows = random.size(0, most);
        const std::size_t depth = random.size(0, most);
        const table a = random.values(rows, depth);
        const table b = random.values(depth, random.size(0, 70));
        INFO(a.shape(), " by ", b.shape(), " in round ", round);
        const side left{&a, round % 2 == 1, any_place(random)};
        const side right{&b, round % 4 >= 2, any_place(random)};
        CHECK(error(multiplied(backend, left, right, any_place(random)), product(a, b)) <=
              sum_tolerance(depth));
    }
}

TEST_CASE("a value is spread over its group, and a group is folded, whatever their sizes") {
    namespace detail = nnet::detail;
    tested backend;
    generator random{7};
    for (const std::size_t size : {1U, 2U, 3U, 5U, 7U, 15U, 16U, 17U, 41U}) {
        for (const std::size_t count : {1U, 6U, 37U}) {
            INFO(count, " groups of ", size);
            const table values = random.values(2, count);
            resident few{backend, values, any_place(random)};
            resident many{backend, table(2, count * size), any_place(random)};
            const detail::even_groups groups{count * size, count};
            nnet::evaluate(backend, many.view(), detail::spread(few.view(), groups));
            CHECK(many.read() == tabulate({2, count * size}, [&](auto row, auto column) {
                      return values(row, column / size);
                  }));
            nnet::evaluate(backend, few.view(),
                           -detail::folded<detail::fold::largest>(many.view(), groups));
            CHECK(few.read() == mapped(values, [](double value) { return -value; }));
        }
    }
}

TEST_CASE("an epilogue meets each element of a product once, at its own row and column") {
    tested backend;
    generator random{2};
    for (const std::size_t depth : {0U, 1U, 19U, 600U}) {
        CAPTURE(depth);
        const table a = random.values(27, depth);
        const table b = random.values(depth, 69);
        const table bias = random.values(1, 69);
        const table before = random.values(27, 69);
        resident left{backend, a};
        resident right{backend, b};
        resident row{backend, bias};
        resident total{backend, before, {.padding = 3}};
        resident squashed{backend, before};
        nnet::multiply(backend, left.view(), right.view(),
                       expr::program(add_to(expr::result, per_column(row.view())),
                                     add_to(total.view(), expr::result),
                                     assign(squashed.view(), tanh(expr::result))));
        const table sums = affine_of(a, transpose(b), bias);
        const auto added = [&](auto r, auto c) { return before(r, c) + sums(r, c); };
        CHECK(error(total.read(), tabulate(sums.shape(), added)) <= sum_tolerance(depth));
        CHECK(error(squashed.read(), mapped(sums, [](double v) { return std::tanh(v); })) <=
              sum_tolerance(depth));
    }
}

TEST_CASE_TEMPLATE("column sums of an expression are right, and 0 over no rows", Backend, tested,
                   nnet::reference) {
    Backend backend;
    generator random{3};
    for (const std::size_t rows : {0U, 1U, 2U, 3U, 4U, 5U, 31U, 300U}) {
        const table values = random.values(rows, random.size(1, 140));
        CAPTURE(values.shape());
        resident x{backend, values, any_place(random)};
        resident sums{backend, table(1, values.columns(), 7), any_place(random)};
        nnet::sum_columns(backend, values.shape(), x.view() + 1, assign(sums.view(), expr::result));
        CHECK(error(sums.read(), column_sums(mapped(values, [](double v) { return v + 1; }))) <=
              1e-6);
    }
}

TEST_CASE("sides or destinations that do not fit are refused") {
    tested backend;
    resident a{backend, table(2, 3)};
    resident out{backend, table(3, 3)};
    const auto store = assign(out.view(), expr::result);
    CHECK_REFUSED("cannot multiply 2 x 3 by 2 x 3",
                  nnet::multiply(backend, a.view(), a.view(), store));
    CHECK_REFUSED("over 2 x 2 elements holds a view of 3 x 3",
                  nnet::multiply(backend, a.view(), nnet::transposed(a.view()), store));
    CHECK_REFUSED("over 3 x 3 elements holds a view of 2 x 3",
                  nnet::sum_columns(backend, {3, 3}, a.view() + 1, store));
    CHECK_REFUSED("over 1 x 3 elements holds a view of 3 x 3",
                  nnet::sum_columns(backend, {2, 3}, a.view() + 1, store));
}

} // namespace
} // namespace test
