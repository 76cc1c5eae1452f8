// Times single calls of two small networks, frozen and not, beside fixed-size Eigen versions.
//
// It prints a line for each: the workload, who ran it, and the median and 99.9th percentile in
// nanoseconds. The median is of bursts of calls, because a call is as short as reading the clock.
// The percentile is of single calls, less the clock's own median.
#include <Eigen/Core>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>
#include <iostream>
#include <memory>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "turns.hpp"
#include "workloads.hpp"

namespace {

using recurrent = nnet::sequential<nnet::input<1>, nnet::lstm<32>, nnet::affine<1>>;
using clock = std::chrono::steady_clock;

template <int Rows>
using column = Eigen::Matrix<float, Rows, 1>;

/// Column-major, which is Eigen's faster order here.
template <int Rows, int Columns = 1>
Eigen::Matrix<float, Rows, Columns> tensor_of(const auto& model, std::size_t layer,
                                              const char* name) {
    const float* const values = model.parameters().view(layer, name).data();
    return Eigen::Map<const Eigen::Matrix<float, Columns, Rows>>{values}.transpose();
}

template <int Inputs, int Outputs>
struct eigen_affine {
    Eigen::Matrix<float, Outputs, Inputs> weight;
    column<Outputs> bias;

    eigen_affine(const auto& model, std::size_t layer, const char* weights = "weight")
        : weight{tensor_of<Outputs, Inputs>(model, layer, weights)},
          bias{tensor_of<Outputs>(model, layer, "bias")} {}

    column<Outputs> operator()(const column<Inputs>& x) const {
        column<Outputs> y = bias;
        y.noalias() += weight * x;
        return y;
    }
};

struct eigen_perceptron {
    eigen_affine<32, 64> first;
    eigen_affine<64, 64> second, third;
    eigen_affine<64, 16> last;
    column<16> output = column<16>::Zero();

    explicit eigen_perceptron(const auto& model)
        : first{model, 0}, second{model, 2}, third{model, 4}, last{model, 6} {}

    float operator()(const float* x) {
        output = last(third(second(first(column<32>::Map(x)).cwiseMax(0)).cwiseMax(0)).cwiseMax(0));
        return output[0];
    }
};

struct eigen_lstm {
    eigen_affine<32, 128> by_past;
    column<128> by_input;
    eigen_affine<32, 1> last;
    column<32> h = column<32>::Zero();
    column<32> c = column<32>::Zero();

    explicit eigen_lstm(const auto& model)
        : by_past{model, 0, "weight_hh"}, by_input{tensor_of<128>(model, 0, "weight_ih")},
          last{model, 1} {}

    float operator()(const float* x) {
        const Eigen::Array<float, 128, 1> sums = by_past(h) + by_input * *x;
        c = sums.segment<32>(32).logistic() * c.array() +
            sums.segment<32>(0).logistic() * sums.segment<32>(64).tanh();
        h = sums.segment<32>(96).logistic() * c.array().tanh();
        return last(h)[0];
    }
};

double nanoseconds_since(clock::time_point start) {
    return std::chrono::duration<double, std::nano>{clock::now() - start}.count();
}

/// One way to run a network on a row, and its times so far.
struct contender {
    std::string name;
    std::function<float(const float*)> call;
    std::vector<double> bursts = {};
    std::vector<double> singles = {};

    void take_turn(const nnet::matrix<float>& rows) {
        for (int repeat = 0; repeat < 40; ++repeat) {
            const auto start = clock::now();
            for (std::size_t row = 0; row < rows.rows(); ++row) call(&rows(row, 0));
            bursts.push_back(nanoseconds_since(start) / static_cast<double>(rows.rows()));
        }
        for (std::size_t row = 0; row < 100 * rows.rows(); ++row) {
            const auto start = clock::now();
            call(&rows(row % rows.rows(), 0));
            singles.push_back(nanoseconds_since(start));
        }
    }
};

template <class Model>
contender running(const std::string& name, const Model& model) {
    return {name, [model, work = nnet::workspace{model, nnet::max_rows{1}},
                   state = nnet::stream_state{model},
                   width = model.input_width()](const float* x) mutable {
                return model.forward({x, 1, width}, work, {.state = &state})(0, 0);
            }};
}

template <class Network, class Peer>
void compare(const std::string& workload) {
    const nnet::model<Network> model{nnet::seed{1}};
    const auto peer = std::make_shared<Peer>(model);
    std::vector all{
        running("frozen", nnet::frozen_model{model}),
        running("frozen-bf16", nnet::frozen_model{model, nnet::cpu{nnet::precision::bf16}}),
        running("model", model),
        contender{"Eigen", [&use = *peer](const float* x) { return use(x); }},
        contender{"clock", [](const float* x) { return *x; }}};
    const auto rows = bench::random_rows(64, model.input_width(), 1);
    for (std::size_t row = 0; row < rows.rows(); ++row)
        if (std::abs(all[0].call(&rows(row, 0)) - all[3].call(&rows(row, 0))) > 1e-5F)
            throw std::runtime_error{workload + ": nnet and Eigen disagree"};
    for (int round = 0; round < 15; ++round)
        for (contender& each : all) each.take_turn(rows);
    const double overhead = bench::median(all.back().singles);
    all.pop_back();
    for (contender& each : all) {
        std::ranges::sort(each.singles);
        std::cout << workload << ' ' << each.name << ' ' << bench::median(each.bursts) << ' '
                  << each.singles[each.singles.size() * 999 / 1000] - overhead << '\n';
    }
}

} // namespace

int main() try {
    const nnet::detail::flush_denormals for_all; // as an audio thread does
    compare<bench::tiny<64>, eigen_perceptron>("latency-mlp");
    compare<recurrent, eigen_lstm>("latency-lstm");
} catch (const std::exception& failure) {
    std::cerr << "latency: " << failure.what() << '\n';
    return 1;
}
