// Times epochs on several threads against one, and compares the accuracy of Hogwild and of bf16
// with the usual.
//
// The two sides of each comparison take turns in one process, so that they meet the same noise.
#include <cstddef>
#include <exception>
#include <iomanip>
#include <iostream>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "../examples/fashion_mnist/data.hpp"
#include "turns.hpp"
#include "workloads.hpp"

namespace {

using image = bench::image<256, 128>;

/// Shuffled epochs of so many steps.
template <class Network>
void compare_threads(const std::string& name, auto loss, std::size_t batch, std::size_t steps,
                     std::size_t threads, std::size_t rounds) {
    for (const bool hogwild : {false, true}) {
        nnet::model<Network> alone{nnet::seed{1}};
        nnet::model<Network> shared{nnet::seed{1}};
        const nnet::dataset data{bench::random_input(alone, batch * steps),
                                 bench::random_targets(loss, batch * steps, alone.output_width())};
        nnet::trainer one{alone, loss, nnet::sgd{}, {.batch = batch}};
        nnet::trainer many{
            shared, loss, nnet::sgd{}, {.batch = batch, .threads = threads, .hogwild = hogwild}};
        bench::compare(
            name + (hogwild ? ", Hogwild" : ", synchronous"), [&] { many.epoch(data); },
            [&] { one.epoch(data); }, rounds, steps);
    }
}

/// The recipe of the first example.
void compare_accuracy(std::size_t threads) {
    const fashion::data_set training = fashion::read_data(fashion::usual_folder, "train");
    const fashion::data_set test = fashion::read_data(fashion::usual_folder, "t10k");
    const auto accuracy = [&](nnet::seed seed, bool hogwild, nnet::precision products) {
        nnet::model<image> model{seed, nnet::cpu{products}};
        nnet::trainer trainer{
            model, nnet::cross_entropy{}, nnet::adam{}, {.threads = threads, .hogwild = hogwild}};
        trainer.set_schedule(
            [](nnet::moment now) { return now.epochs < 7 ? 1 : 1.0 / (1U << (now.epochs - 6)); });
        trainer.fit(nnet::dataset{training.images, training.labels}, {.epochs = 10});
        return 100 * trainer.evaluate(test.images, test.labels).accuracy();
    };
    bench::print_row("Fashion-MNIST, % of the test set", "in step", "Hogwild", "bf16");
    for (const unsigned seed : {1U, 2U, 3U})
        bench::print_row("seed " + std::to_string(seed),
                         accuracy({seed}, false, nnet::precision::fp32),
                         accuracy({seed}, true, nnet::precision::fp32),
                         accuracy({seed}, false, nnet::precision::bf16));
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() != 2 || (arguments[0] != "speed" && arguments[0] != "accuracy"))
        throw std::invalid_argument{"expected speed|accuracy THREADS"};
    const std::size_t threads = bench::parse_count("THREADS", arguments[1]);
    std::cout << nnet::cpu::instruction_set() << "; " << threads << " threads\n"
              << std::fixed << std::setprecision(2);
    if (arguments[0] == "accuracy") {
        compare_accuracy(threads);
        return 0;
    }
    constexpr std::size_t rounds = 7;
    bench::print_row("Median microseconds per step", "all", "one", "speed-up", "least", "most");
    compare_threads<bench::tiny<64>>("tiny", nnet::squared_error{}, 256, 200, threads, rounds);
    compare_threads<image>("image", nnet::cross_entropy{}, 128, 32, threads, rounds);
    compare_threads<bench::speech<1024>>("speech", nnet::cross_entropy{}, 256, threads, threads,
                                         rounds);
} catch (const std::exception& failure) {
    std::cerr << "threads: " << failure.what() << '\n';
    return 1;
}
