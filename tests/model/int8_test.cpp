// Frozen models in int8: exact where the numbers fit a byte, and close elsewhere.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "layer/pixels_as_frames.hpp"
#include "nnet/images.hpp"
#include "nnet/int8.hpp"
#include "nnet/transformers.hpp"
#include "support/allocations.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::dynamic;
using one_product = nnet::model<nnet::sequential<nnet::input<dynamic>, nnet::linear<dynamic>>>;

table in_int8(const table& input, const table& weights, const nnet::cpu& backend = {}) {
    one_product model{nnet::seed{1}, {weights.columns(), weights.rows()}};
    model.parameters().set(0, "weight", nnet::matrix<float>{weights});
    const nnet::frozen_model frozen{model, nnet::int8, backend};
    nnet::workspace work{frozen, nnet::max_rows{input.rows()}};
    return exact(frozen.forward(nnet::matrix<float>{input}, work));
}

/// The largest difference, over the largest value.
double distance(const table& found, const table& expected) {
    double most = 0;
    for (const double value : expected.flat()) most = std::max(most, std::abs(value));
    const auto scaled = [most](double value) { return value / most; };
    return error(mapped(found, scaled), mapped(expected, scaled));
}

TEST_CASE("a product in int8 is exact for whole numbers, of any shape and on any threads") {
    generator random{1};
    // Each block of 32 has the largest byte, so that every step is 1.
    const auto bytes = [&random](nnet::shape size) {
        return tabulate(size, [&](std::size_t /*row*/, std::size_t column) {
            return column % 32 == 0 ? 127 : std::round(random.number(-127, 127));
        });
    };
    nnet::thread_pool pool{3};
    for (int round = 0; round < 20; ++round) {
        const std::size_t depth = random.size(1, round % 4 == 0 ? 5 : 200);
        const table input = bytes({random.size(1, round % 3 == 0 ? 3 : 60), depth});
        const table weights = bytes({random.size(1, 140), depth});
        const table found = in_int8(input, weights);
        CHECK(distance(found, product(input, transpose(weights))) <= 1e-6);
        CHECK(error(in_int8(input, weights, nnet::cpu{pool}), found) == 0);
    }
}

TEST_CASE("frozen sequence layers give on images what they give on streams, in each precision") {
    using namespace nnet;
    using cell = lstm<dynamic>;
    using layers = runtime<attention<dynamic>, cell, reversed<cell>>;
    const auto made = [](blueprint<layers> parts) {
        parts.add(attention<dynamic>{}, attention_widths(2)).add_bidirectional(cell{}, {20});
        return model<layers>{seed{1}, parts};
    };
    const model on_images = made(blueprint<layers>{{2, 3}, 24});
    const model on_streams = made(blueprint<layers>{24});
    const table input = generator{5}.values(5, on_images.input_width());
    const auto check = [&](const auto&... how) {
        const auto infer = [&](const model<layers>& trained, const table& x, std::size_t streams) {
            const frozen_model frozen{trained, how...};
            workspace work{frozen, max_rows{x.rows()}};
            return exact(frozen.forward(matrix<float>{x}, work, {.streams = streams})[0]);
        };
        CHECK(error(as_frames(infer(on_images, input, 1), 6),
                    infer(on_streams, as_frames(input, 6), 5)) <= float_tolerance);
    };
    check(cpu{});
    check(cpu{precision::bf16});
    check(int8);
}

TEST_CASE("no sum in int8 saturates, however long") {
    constexpr std::size_t depth = 140000; // so many products of 127 x 127 overflow 32 bits
    const table signs = tabulate({2, depth}, [](auto row, auto) { return row == 0 ? 1.0 : -1.0; });
    CHECK(distance(in_int8(signs, signs), table{{140000, -140000}, {-140000, 140000}}) < 1e-4);
}

TEST_CASE("in int8, zeros stay zeros, and a value that is not finite spoils just its row") {
    table input(4, 70);
    input(1, 69) = not_a_number;
    input(2, 3) = infinity;
    input(3, 5) = 1e30;
    const table found = in_int8(input, table(5, 70, 1));
    CHECK(found(0, 4) == 0);
    CHECK(!is_finite(found(1, 4)));
    CHECK(!is_finite(found(2, 4)));
    CHECK(error(found(3, 4), 1e30) < 1e-6);
    CHECK_REFUSED("both int8 and bf16", in_int8(input, input, nnet::cpu{nnet::precision::bf16}));
}

template <class Network>
void check_close(const auto& input, const nnet::row_info<>& info = {}) {
    const nnet::model<Network> model{nnet::seed{1}};
    nnet::workspace plain{model, nnet::max_rows{input.rows()}};
    const table expected = exact(model.forward(input, plain, info));
    const nnet::frozen_model frozen{model, nnet::int8};
    nnet::workspace work{frozen, nnet::max_rows{input.rows()}};
    CHECK(allocations_in([&] { frozen.forward(input, work, info); }) == 0);
    const double apart = distance(exact(frozen.forward(input, work, info)), expected);
    CHECK(apart < 0.02);
    CHECK(apart > 1e-4);
}

TEST_CASE("int8 serves tables, attention, recurrent layers and convolutions") {
    using namespace nnet;
    check_close<sequential<input<1>, shared<0, embedding<70, 18>>, learnt_positions<4>,
                           residual<causal_attention<2>>, gru<18>, shared<0, linear<70>>>>(
        matrix<std::int32_t>{{69}, {0}, {null_token}, {17}, {64}, {3}}, {.streams = 2});

    constexpr conv2d_options grouped{.stride = 2, .padding = 1, .groups = 2};
    constexpr conv2d_options sparse{.stride = 3}; // some of its pixels have no tap
    generator random{2};
    check_close<sequential<nnet::image<9, 8, 3>, conv2d<16, 3>, batch_norm, relu,
                           conv2d<18, 3, conv2d_options{.padding = 1}>, conv2d<6, 3, grouped>,
                           transposed_conv2d<4, 3, grouped>,
                           conv2d<4, 3, conv2d_options{.groups = depthwise}>, conv2d<5, 1>,
                           transposed_conv2d<2, 2, sparse>>>(random.floats(2, 216));
}

} // namespace
} // namespace test
