// The smallest training program: it fits a line to three points.
#include <exception>
#include <iostream>
#include <nnet/nnet.hpp>

int main() try {
    const nnet::matrix<float> x{{-1}, {0}, {1}};
    const nnet::matrix<float> y{{-1}, {1}, {3}};
    nnet::model<nnet::sequential<nnet::input<1>, nnet::affine<1>>> model{nnet::seed{1}};
    nnet::trainer trainer{model, nnet::squared_error{}, nnet::sgd{.learn_rate = 0.3F}};
    for (int step = 0; step < 100; ++step) trainer.step(x, y);
    const auto line = model.parameters().flat();
    std::cout << "y = " << line[0] << " x + " << line[1] << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
