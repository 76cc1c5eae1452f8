// Times a training step on the CPU. The last line printed is the median, in microseconds.
#include <chrono>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "fields.hpp"
#include "workloads.hpp"

int main(int argc, char** argv) try {
    std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() == 3) {
        arguments.emplace_back("sgd");
        for (const char* const name : {"cnn", "gpt", "field", "poisson"})
            if (arguments[0].starts_with(name)) arguments.back() = "adamw";
    }
    if (arguments.size() != 4 || (arguments[2] != "fp32" && arguments[2] != "bf16") ||
        (arguments[3] != "sgd" && arguments[3] != "adam" && arguments[3] != "adamw"))
        throw std::invalid_argument{"expected WORKLOAD THREADS fp32|bf16 [sgd|adam|adamw]"};
    nnet::thread_pool pool{bench::parse_count("THREADS", arguments[1])};
    const nnet::cpu backend{pool,
                            arguments[2] == "bf16" ? nnet::precision::bf16 : nnet::precision::fp32};

    const double microseconds = bench::with_field_or_workload(
        arguments[0], [&]<class Network>(auto loss, std::size_t batch) {
            nnet::model<Network> model{nnet::seed{1}, backend};
            std::cout << arguments[0] << " on " << backend.description() << '\n';
            const auto time_with = [&](auto optimiser) {
                nnet::trainer trainer{model, loss, optimiser, {.batch = batch}};
                return bench::time_steps(trainer, bench::random_input(model, batch),
                                         bench::random_targets(loss, batch, model.output_width()),
                                         1, std::chrono::milliseconds{500});
            };
            if (arguments[3] == "adamw") return time_with(nnet::adamw{.learn_rate = 1e-5F});
            return arguments[3] == "adam" ? time_with(nnet::adam{.learn_rate = 1e-5F})
                                          : time_with(nnet::sgd{.learn_rate = 0.01F});
        });
    std::cout << microseconds << '\n';
} catch (const std::exception& failure) {
    std::cerr << "step: " << failure.what() << '\n';
    return 1;
}
