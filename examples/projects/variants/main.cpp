// Learns y = x² with the variant of the network that meson.build has chosen.
#include <exception>
#include <iostream>
#include <nnet/nnet.hpp>

// Each program has the kernels of its own variant alone, fused as if it had been written out.
using hidden = nnet::repeat<VARIANT_DEPTH, nnet::affine<VARIANT_WIDTH>, nnet::VARIANT_ACTIVATION>;
using network = nnet::sequential<nnet::input<1>, hidden, nnet::affine<1>>;

int main() try {
    const nnet::matrix<float> x{{-1}, {-0.5F}, {0}, {0.5F}, {1}};
    const nnet::matrix<float> y{{1}, {0.25F}, {0}, {0.25F}, {1}};
    nnet::model<network> model{nnet::seed{1}};
    nnet::trainer trainer{model, nnet::squared_error{}, nnet::adam{.learn_rate = 0.02F}};
    for (int step = 0; step < 500; ++step) {
        trainer.reset_statistics();
        trainer.step(x, y);
    }
    std::cout << nnet::summary(model) << trainer.statistics() << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
