// Times a training step of `speech` as a typed network, and as one built from an nnet1 model.
#include <cstddef>
#include <exception>
#include <iomanip>
#include <iostream>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/nnet.hpp>

#include "turns.hpp"
#include "workloads.hpp"

int main() try {
    namespace nnet1 = nnet::kaldi::nnet1;
    constexpr std::size_t batch = 256;
    nnet::model<bench::speech<1024>> typed{nnet::seed{1}};
    nnet1::model<> loaded = nnet1::build(nnet1::describe(typed));
    const nnet::cross_entropy loss;
    nnet::trainer first{typed, loss, nnet::sgd{}, {.batch = batch}};
    nnet::trainer second{loaded, loss, nnet::sgd{}, {.batch = batch}};
    const auto input = bench::random_input(typed, batch);
    const auto labels = bench::random_targets(loss, batch, typed.output_width());

    std::cout << std::fixed << std::setprecision(2);
    bench::print_row("Median microseconds per step", "typed", "loaded", "ratio", "least", "most");
    bench::compare(
        "speech", [&] { first.step(input, labels); }, [&] { second.step(input, labels); }, 9);
} catch (const std::exception& failure) {
    std::cerr << "loaded: " << failure.what() << '\n';
    return 1;
}
