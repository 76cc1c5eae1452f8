// Tests that models move between CUDA and the CPU, in memory and through files.
#include <nnet/io/safetensors.hpp>

#include <sstream>
#include <string>

#include "cuda/training.hpp"

namespace {

std::string saved(const auto& model) {
    std::ostringstream bytes;
    nnet::save(model, bytes);
    return bytes.str();
}

} // namespace

TEST_CASE("a model is the same file on CUDA and on the CPU") {
    test::wide_model on_gpu{nnet::seed{8}};
    on_gpu.set_dropout_rate(0.125F);
    on_gpu.set_training(0, {.frozen = true});
    const nnet::model<test::wide_network> on_cpu{on_gpu};
    CHECK(saved(on_cpu) == saved(on_gpu));
    CHECK(saved(test::wide_model{on_cpu}) == saved(on_gpu));

    std::istringstream file{saved(on_cpu)};
    CHECK(saved(nnet::load<test::wide_model>(file)) == saved(on_gpu));
}

TEST_CASE("a small model on CUDA freezes into the CPU's inlined form") {
    using network = nnet::sequential<nnet::input<3>, nnet::affine<2>>;
    const nnet::model<network, nnet::cuda> on_gpu{nnet::seed{8}};
    const nnet::frozen_model frozen{on_gpu};
    const nnet::matrix<float> row{{1, 2, 3}};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    const auto& parameters = on_gpu.parameters();
    const test::table expected =
        test::affine_of(test::exact(row), test::exact(parameters.get(0, "weight")),
                        test::exact(parameters.get(0, "bias")));
    CHECK(test::error(test::exact(frozen.forward(row, work)), expected) < test::float_tolerance);
}
