// Builds and trains a network of LAYERS layers, and fails unless its loss falls.
#include <cstddef>
#include <iostream>
#include <nnet/nnet.hpp>
#include <utility>
#include <vector>

namespace {

// Every product has a width, and so a type, of its own: the costly case for the compiler.
template <std::size_t... Index>
auto stack(std::index_sequence<Index...>)
    -> nnet::sequential<nnet::input<4>, nnet::sequential<nnet::affine<8 + Index>, nnet::relu>...,
                        nnet::affine<3>, nnet::softmax>;

using network = decltype(stack(std::make_index_sequence<LAYERS / 2 - 1>{}));
static_assert(nnet::model<network>::layer_count() == LAYERS);

} // namespace

int main() { // NOLINT(bugprone-exception-escape): one fails the test, as it should
    nnet::model<network> model{nnet::seed{1}};
    const nnet::matrix<float> inputs(16, 4, 0.5F);
    const std::vector<int> labels(16, 2);
    nnet::trainer trainer{model, nnet::cross_entropy{}, nnet::adam{.learn_rate = 1e-2F}};
    const double first = trainer.epoch(inputs, labels).average_loss();
    for (int epoch = 0; epoch < 20; ++epoch) trainer.epoch(inputs, labels);
    const double last = trainer.statistics().average_loss();

    nnet::workspace work{model, nnet::max_rows{1}};
    const float probability = model.forward(inputs.row(0), work)(0, 2);
    std::cout << "loss " << first << ", then " << last << "; probability " << probability << '\n';
    return last < first / 2 && probability > 0.5F ? 0 : 1;
}
