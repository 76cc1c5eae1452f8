// Times a frozen model on one picture. It prints the logits of a fixed input, and then the median
// microseconds of a call.
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/io/pytorch.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "../examples/vision/networks.hpp"
#include "calls.hpp"

namespace {

template <class Network>
void time_calls(const std::string& weights) {
    nnet::model<Network> model{nnet::seed{1}, {1000}};
    nnet::pytorch::load(model, weights, vision::timm_names(Network{}));
    const nnet::frozen_model frozen{model};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    nnet::matrix<float> picture(1, model.input_width());
    for (std::size_t i = 0; i < picture.size(); ++i)
        picture(0, i) = static_cast<float>(std::sin(static_cast<double>(i) / 100));
    std::cout.precision(9);
    for (const float logit : frozen.forward(picture, work).row(0)) std::cout << logit << ' ';

    std::cout << '\n' << bench::median_microseconds([&] { frozen.forward(picture, work); }) << '\n';
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() != 2 || (arguments[0] != "resnet18" && arguments[0] != "mobilenetv3"))
        throw std::invalid_argument{"expected resnet18|mobilenetv3 WEIGHTS"};
    if (arguments[0] == "resnet18")
        time_calls<vision::resnet18>(arguments[1]);
    else
        time_calls<vision::mobilenetv3>(arguments[1]);
} catch (const std::exception& failure) {
    std::cerr << "classify: " << failure.what() << '\n';
    return 1;
}
