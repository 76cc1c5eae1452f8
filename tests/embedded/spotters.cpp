// Writes the two cases whose flash and RAM the manual gives: `spotters FOLDER`.
#include <exception>
#include <iostream>

#include "cases.hpp"

int main(int argc, char** argv) try {
    using namespace nnet;
    if (argc != 2) return 2;
    test::case_writer cases{argv[1]};

    cases.write<sequential<input<13>, lstm<32>, affine<12>, softmax>>("lstm");

    constexpr conv2d_options halving{.stride = 2, .padding = same, .bias = false};
    constexpr conv2d_options by_channel{.padding = 1, .groups = depthwise, .bias = false};
    cases.write<sequential<
        image<49, 10, 1>, conv2d<16, sides{10, 4}, halving>, batch_norm, relu,
        residual<conv2d<16, 3, by_channel>, batch_norm, relu, conv2d<16, 1>, batch_norm>, relu,
        max_pool<2>, conv2d<32, 3, halving>, batch_norm, relu, flatten, affine<12>, softmax>>(
        "cnn");
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
