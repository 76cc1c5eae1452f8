// Uses the build of the model that suits the processor. This file is compiled with no -march.
#include <exception>
#include <iostream>

#include "learner.hpp"

int main() try {
    const auto model = make_learner();
    for (int round = 0; round < 100; ++round)
        for (const float x : {-1.F, 0.F, 1.F}) model->learn(x, 2 * x + 1);
    std::cout << model->instruction_set() << ": f(3) = " << model->predict(3) << '\n';
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
