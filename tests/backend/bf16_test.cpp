// Tests the CPU's bf16 products, with the processor's instructions or without.
#include <bit>
#include <cmath>
#include <cstdint>
#include <nnet/nnet.hpp>
#include <vector>

#include "support/resident.hpp"

namespace test {
namespace {

using nnet::precision;
using nnet::detail::product_size;

/// To 8 significant bits, ties to even.
double to_bf16(double value) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

TEST_CASE("a bf16 product is the fp32 product of its rounded sides") {
    using nnet::detail::block_depth, nnet::detail::lane_count, nnet::detail::panel_width;
    nnet::cpu backend{precision::bf16};
    std::vector<product_size> sizes{
        {5, 19, 2 * block_depth + 3}, {nnet::detail::block_rows + 1, 3, 9}, {30, 270, 300}};
    for (const std::size_t rows : {1U, 7U, 25U})
        for (const std::size_t columns : {std::size_t{1}, lane_count, panel_width + 1})
            for (const std::size_t depth : {std::size_t{0}, std::size_t{1}, lane_count + 1,
                                            2 * lane_count, 2 * lane_count + 1})
                sizes.push_back({rows, columns, depth});
    generator random{1};
    for (const product_size size : sizes) {
        const table a = random.values(size.rows, size.depth);
        const table b = random.values(size.depth, size.columns);
        const table expected = product(mapped(a, to_bf16), mapped(b, to_bf16));
        for (unsigned form = 0; form < 4; ++form) {
            INFO(a.shape(), " by ", b.shape(), " in form ", form);
            CHECK(error(multiplied(backend, {&a, form % 2 == 1}, {&b, form >= 2}), expected) <=
                  sum_tolerance(size.depth));
        }
    }
}

TEST_CASE("bf16 rounds ties to even, and keeps infinities and every NaN") {
    nnet::cpu backend{precision::bf16};
    const auto full_nan = std::bit_cast<float>(std::uint32_t{0x7FFFFFFF});
    const table a{{1 + 0x1p-8}, {1 + 0x3p-8}, {-1 - 0x1.01p-8}, {-infinity}, {full_nan}};
    const table one{{1}};
    const table expected{{1}, {1 + 0x1p-6}, {-1 - 0x1p-7}, {-infinity}, {not_a_number}};
    CHECK(error(multiplied(backend, {&a}, {&one}), expected) == 0);
    CHECK(error(multiplied(backend, {&a, true}, {&one}), expected) == 0);
}

TEST_CASE("the CPU says which precision it has, and refuses TF32") {
    CHECK(nnet::cpu{}.precision() == precision::fp32);
    CHECK(nnet::cpu{precision::bf16}.description().ends_with(", bf16, 1 thread)"));
    CHECK_REFUSED("fp32 or bf16", nnet::cpu{precision::tf32});
}

TEST_CASE("training keeps to bf16 in tiles, on threads and under Hogwild") {
    using network =
        nnet::sequential<nnet::input<9>, nnet::affine<nnet::dynamic>, nnet::tanh, nnet::affine<3>>;
    generator random{2};
    const auto x = random.floats(300, 9);
    const auto y = random.floats(300, 3);
    for (const std::size_t width : {20U, 700U}) {
        CAPTURE(width);
        const auto trained = [&](precision products, const nnet::trainer_options& options) {
            nnet::model<network> model{nnet::seed{1}, {width}, nnet::cpu{products}};
            nnet::trainer{model, nnet::squared_error{}, nnet::sgd{.learn_rate = 0.5F}, options}
                .epoch(x, y);
            return exact(model.parameters().flat());
        };
        const table rounded = trained(precision::bf16, {.batch = 300});
        const double gap = error(rounded, trained(precision::fp32, {.batch = 300}));
        CHECK(gap > 1e-5);
        CHECK(gap < 1e-2);
        CHECK(trained(precision::bf16, {.batch = 300, .threads = 3}) == rounded);
        CHECK(trained(precision::bf16, {.batch = 300, .threads = 2, .hogwild = true}) == rounded);
    }
}

} // namespace
} // namespace test
