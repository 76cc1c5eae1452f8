// One object of a program with mixed flags: PART() trains a model and prints where, and how well.
#include <ios>
#include <iostream>
#include <nnet/nnet.hpp>
#include <vector>

// The same type in every object, so that their symbols meet in the linker.
using network =
    nnet::sequential<nnet::input<2>, nnet::affine<37>, nnet::tanh, nnet::affine<2>, nnet::softmax>;

void PART() { // NOLINT(misc-use-internal-linkage): a generated main calls it
    nnet::model<network> model{nnet::seed{1}};
    const nnet::matrix<float> inputs{{0, 0}, {0, 1}, {1, 0}, {1, 1}};
    const std::vector<int> labels{0, 1, 1, 0};
    nnet::trainer trainer{model, nnet::cross_entropy{}, nnet::sgd{.learn_rate = 0.5F}};
    for (int epoch = 0; epoch < 300; ++epoch) trainer.epoch(inputs, labels);
    const nnet::loss_statistics last = trainer.statistics();
    double squares = 0;
    for (const double value : model.parameters().flat()) squares += value * value;
    std::cout << (last.accuracy() == 1 ? "learnt" : "failed") << " on "
              << model.backend().description() << ", parameters " << std::hexfloat << squares
              << '\n';
}
