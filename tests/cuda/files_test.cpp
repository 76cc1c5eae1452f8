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
