// Tests the CUDA kernels at the sizes where they change their ways. The harness also runs this file
// against headers with planted faults.
#include <nnet/backend/cuda/cuda.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>

#include "support/resident.hpp"
#include "support/values.hpp"

using namespace nnet::expr;

TEST_CASE("rows are reduced by teams of every size") {
    nnet::cuda gpu;
    test::generator random{1};
    for (const std::size_t columns : {1U, 2U, 3U, 7U, 15U, 31U, 65U, 512U, 513U, 1500U}) {
        const test::table values = random.values(11, columns);
        test::resident x{gpu, values};
        nnet::evaluate(gpu, x.view(), (x.view() - row_max(x.view())) / row_sum(abs(x.view())));
        const auto expected = test::tabulate(values.shape(), [&](std::size_t r, std::size_t c) {
            double top = -1;
            double sum = 0;
            for (const double value : values.row(r)) {
                top = std::max(top, value);
                sum += std::abs(value);
            }
            return (values(r, c) - top) / sum;
        });
        CHECK(test::error(x.read(), expected) <= test::float_tolerance);
    }
}

TEST_CASE("a product follows the strides of its views") {
    nnet::cuda gpu;
    test::generator random{2};
    const test::table a = random.values(6, 5);
    const test::table b = random.values(5, 7);
    const test::table expected = test::product(a, b);
    for (const bool left : {false, true}) {
        for (const bool right : {false, true}) {
            const auto found =
                test::multiplied(gpu, {&a, left, {1, 2}}, {&b, right, {0, 3}}, {2, 1});
            CHECK(test::error(found, expected) <= test::float_tolerance);
        }
    }
}

TEST_CASE("a tall matrix is summed in bands") {
    nnet::cuda gpu;
    for (const std::size_t rows : {511U, 512U, 1031U}) {
        const auto values = test::tabulate({rows, 35}, [](std::size_t r, std::size_t c) {
            return static_cast<double>(r % 7 + c);
        });
        test::resident x{gpu, values};
        test::resident sums{gpu, test::table(1, 35)};
        nnet::sum_columns(gpu, values.shape(), x.view(), assign(sums.view(), result));
        CHECK(sums.read() == test::column_sums(values));
    }
}

TEST_CASE("expressions take device matrices, and refuse host memory") {
    nnet::cuda gpu;
    const nnet::matrix<float> host{{1, 2}, {3, 4}};
    nnet::device_matrix values{gpu, host};
    nnet::evaluate(gpu, values, 2 * values + column);
    CHECK(nnet::to_host(gpu, values) == nnet::matrix<float>{{2, 5}, {6, 9}});
    CHECK_REFUSED("in host memory", nnet::evaluate(gpu, values, host + 1));
}
