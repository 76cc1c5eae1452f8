// Shows how the time and the memory of training grow with the batch, the width and the depth.
//
// Each job runs in a process of its own, so that its peak of resident memory is its own.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iomanip>
#include <iostream>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "turns.hpp"
#include "workloads.hpp"

namespace {

using network = nnet::runtime<nnet::affine<nnet::dynamic>, nnet::relu, nnet::softmax>;

struct job {
    std::size_t batch = 256;
    std::size_t width = 400;
    std::size_t depth = 4;
};

double peak_megabytes() {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6; // NOLINT(*-union-access)
}

/// Trains square layers with Adam.
void measure(const std::string& title, job size) {
    const nnet::cross_entropy loss;
    const auto input = bench::random_rows(size.batch, size.width, 1);
    const auto labels = bench::random_targets(loss, size.batch, size.width);
    const double before = peak_megabytes();
    nnet::blueprint<network> parts{size.width};
    for (std::size_t layer = 0; layer < size.depth; ++layer) {
        if (layer > 0) parts.add(nnet::relu{});
        parts.add(nnet::affine<nnet::dynamic>{}, {size.width});
    }
    parts.add(nnet::softmax{});
    nnet::model<network> model{nnet::seed{1}, parts};
    nnet::trainer trainer{model, loss, nnet::adam{}, {.batch = size.batch}};
    std::vector<double> times(5);
    for (double& time : times) time = bench::take_turn([&] { trainer.step(input, labels); });

    // Parameters and two moments; each layer's output, and two gradients.
    const std::size_t values =
        3 * model.parameter_count() + (size.depth + 2) * size.batch * size.width;
    const double needed = static_cast<double>(values * sizeof(float)) / 1e6;
    const auto flops =
        static_cast<double>(2 * size.batch * size.width * size.width * (3 * size.depth - 1));
    const double used = peak_megabytes() - before;
    bench::print_row(title, flops / bench::median(times) / 1e3, needed, used, used / needed);
}

/// The `cnn` workload.
void measure_images(const std::string& title, job size) {
    const nnet::cross_entropy loss;
    const auto input = bench::random_rows(size.batch, std::size_t{28} * 28, 1);
    const auto labels = bench::random_targets(loss, size.batch, 10);
    const double before = peak_megabytes();
    nnet::model<bench::cnn<28, 32, 64>> model{nnet::seed{1}};
    nnet::trainer trainer{model, loss, nnet::adamw{}, {.batch = size.batch}};
    std::vector<double> times(5);
    for (double& time : times) time = bench::take_turn([&] { trainer.step(input, labels); });

    // Parameters and two moments; the outputs that backward reads, and two of the largest
    // gradients.
    std::size_t values = 3 * model.parameter_count();
    std::size_t largest = 0;
    std::size_t terms = 0;
    for (const nnet::layer_info& layer : model.layers()) {
        const std::size_t rows = size.batch * layer.output_image.pixels();
        if (layer.name != "batch_norm" && layer.name != "flatten")
            values += rows * layer.widths.output;
        largest = std::max(largest, rows * layer.widths.output);
        if (layer.name == "conv2d" || layer.name == "affine")
            terms += (terms == 0 ? 2 : 3) * rows * layer.parameters[0].shape.size();
    }
    const double needed = static_cast<double>((values + 2 * largest) * sizeof(float)) / 1e6;
    const double used = peak_megabytes() - before;
    bench::print_row(title, 2 * static_cast<double>(terms) / bench::median(times) / 1e3, needed,
                     used, used / needed);
}

/// The `gpt` workload on one sequence, of as many frames as the job's batch.
void measure_sequence(const std::string& title, job size) {
    const nnet::cross_entropy loss;
    const auto input = bench::random_ids({size.batch, 1}, 256, 1);
    const auto labels = bench::random_targets(loss, size.batch, 256);
    const double before = peak_megabytes();
    nnet::model<bench::gpt<nnet::dynamic>> model{nnet::seed{1}, {size.batch}};
    nnet::trainer trainer{model, loss, nnet::adamw{}, {.batch = size.batch}};
    std::vector<double> times(3);
    for (double& time : times) time = bench::take_turn([&] { trainer.step(input, labels); });

    // Parameters and two moments. Backward reads 16 rows of the width for each frame in a block,
    // and two after them; the logits and two of the largest gradients take another 10.
    const std::size_t values = 3 * model.parameter_count() + size.batch * 128 * (4 * 16 + 12);
    const double needed = static_cast<double>(values * sizeof(float)) / 1e6;
    const auto flops =
        static_cast<double>(6 * size.batch * 128 * (48 * 128 + 256 + 4 * size.batch));
    const double used = peak_megabytes() - before;
    bench::print_row(title, flops / bench::median(times) / 1e3, needed, used, used / needed);
}

void measure_apart(const std::string& title, job size, decltype(&measure) how = measure) {
    const pid_t child = ::fork();
    if (child == 0) {
        how(title, size);
        std::_Exit(0);
    }
    int status = 0;
    if (child < 0 || ::waitpid(child, &status, 0) < 0 || status != 0)
        throw std::runtime_error{title + " failed"};
}

} // namespace

int main() try {
    std::cout << std::fixed << std::setprecision(2);
    bench::print_row("Adam, 4 layers of 400, batch 256", "GFLOP/s", "MB needed", "MB used",
                     "ratio");
    measure_apart("as it is", {});
    measure_apart("10 x the batch", {.batch = 2560});
    measure_apart("10 x the width", {.width = 4000});
    measure_apart("10 x the depth", {.depth = 40});
    measure_apart("cnn, batch 64", {.batch = 64}, measure_images);
    measure_apart("cnn, batch 640", {.batch = 640}, measure_images);
    measure_apart("gpt, one sequence of 1,024", {.batch = 1024}, measure_sequence);
    measure_apart("gpt, one sequence of 10,240", {.batch = 10240}, measure_sequence);
} catch (const std::exception& failure) {
    std::cerr << "growth: " << failure.what() << '\n';
    return 1;
}
