// Times a training step on the CPU. The last line printed is the median, in microseconds.
#include <chrono>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "workloads.hpp"

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() != 3) throw std::invalid_argument{"expected WORKLOAD THREADS fp32"};
    if (arguments[2] != "fp32")
        throw std::invalid_argument{"the CPU backend computes in fp32 only, not " + arguments[2]};
    nnet::thread_pool pool{bench::parse_count("THREADS", arguments[1])};
    const nnet::cpu backend{pool};

    const double microseconds =
        bench::with_workload(arguments[0], [&]<class Network>(auto loss, std::size_t batch) {
            nnet::model<Network> model{nnet::seed{1}, backend};
            nnet::trainer trainer{model, loss, nnet::sgd{.learn_rate = 0.01F}, {.batch = batch}};
            std::cout << arguments[0] << " on " << backend.description() << '\n';
            return bench::time_steps(trainer, bench::random_input(model, batch),
                                     bench::random_targets(loss, batch, model.output_width()), 1,
                                     std::chrono::seconds{1});
        });
    std::cout << microseconds << '\n';
} catch (const std::exception& failure) {
    std::cerr << "step: " << failure.what() << '\n';
    return 1;
}
