// Picks a build of the model at start-up. This file is compiled with no -march.
#include <iostream>
#include <memory>

#include "learner.hpp"

namespace {

learner* make_learner() {
    if (__builtin_cpu_supports("x86-64-v4")) return make_avx512_learner();
    if (__builtin_cpu_supports("x86-64-v3")) return make_avx2_learner();
    return make_baseline_learner();
}

} // namespace

int main() {
    const std::unique_ptr<learner> model{make_learner()};
    for (int round = 0; round < 100; ++round)
        for (const float x : {-1.F, 0.F, 1.F}) model->learn(x, 2 * x + 1);
    std::cout << model->instruction_set() << ": f(3) = " << model->predict(3) << '\n';
}
