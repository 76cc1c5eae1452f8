// A short test of a platform: each family of kernels beside the reference, and a training run.
#include <doctest/doctest.h>

#include <cstddef>
#include <nnet/images.hpp>
#include <nnet/transformers.hpp>
#include <vector>

#include "support/values.hpp"

namespace {

using namespace nnet;

/// The model and its frozen copy must give what the reference gives.
template <class Network>
void check_forward(std::size_t rows) {
    const model<Network> fast{seed{1}};
    const model<Network, reference> exact{fast};
    const frozen_model frozen{fast};
    const matrix<float> inputs = test::generator{2}.floats(rows, fast.input_width());
    const auto outputs_of = [rows](const auto& network, const auto& values) {
        workspace work{network, max_rows{rows}};
        return test::exact(network.forward(values, work));
    };
    const test::table expected = outputs_of(exact, test::exact(inputs));
    CHECK(test::error(outputs_of(fast, inputs), expected) < test::float_tolerance);
    CHECK(test::error(outputs_of(frozen, inputs), expected) < test::float_tolerance);
}

} // namespace

TEST_CASE("the CPU backend has vectors") { CHECK(cpu::instruction_set() != "portable"); }

TEST_CASE("convolution, pooling and softmax match the reference") {
    check_forward<
        sequential<image<9, 9, 3>, conv2d<10, 3>, relu, max_pool<2>, flatten, affine<7>, softmax>>(
        5);
}

TEST_CASE("attention and norms match the reference") {
    check_forward<sequential<input<12>, residual<layer_norm, causal_attention<2>>, gelu>>(19);
}

TEST_CASE("an LSTM, which is inlined when frozen, matches the reference") {
    check_forward<sequential<input<3>, lstm<9>, affine<2>>>(21);
}

TEST_CASE("training learns, and gives the same bits on any number of threads") {
    test::generator random{3};
    const matrix<float> points = random.floats(512, 2);
    std::vector<int> quadrants(points.rows());
    for (std::size_t row = 0; row < points.rows(); ++row)
        quadrants[row] = points(row, 0) * points(row, 1) > 0 ? 1 : 0;
    const dataset data{points, quadrants};
    const auto trained_on = [&](std::size_t threads) {
        model<sequential<input<2>, affine<64>, nnet::tanh, affine<2>, softmax>> network{seed{1}};
        trainer training{network,
                         cross_entropy{},
                         adam{.learn_rate = 0.03F},
                         {.batch = 128, .threads = threads}};
        training.fit(data, {.epochs = 60});
        CHECK(training.evaluate(data).accuracy() > 0.9);
        return network.parameters().flat();
    };
    CHECK(trained_on(1) == trained_on(3));
}

TEST_CASE("a size that would wrap around is refused, with 32-bit addresses as with 64") {
    constexpr std::size_t root = std::size_t{1} << (4 * sizeof(std::size_t)); // its square is 0
    CHECK_THROWS_AS(matrix<float>(root, root), argument_error);
    const model<sequential<input<3>, lstm<9>, affine<2>>> network{seed{1}};
    CHECK_THROWS_AS(workspace(network, max_rows{root * (root / 16)}), argument_error);
    CHECK_THROWS_AS(detail::checked_sum(detail::max_block, 1), argument_error);
}
