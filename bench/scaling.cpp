// Times what must cost next to nothing: heads apart rather than joined, and a larger table.
//
// The two sides of each comparison take turns in one process, so that they meet the same noise.
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <nnet/nnet.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "turns.hpp"
#include "workloads.hpp"

namespace {

using bench::compare, bench::print_row, nnet::dynamic;

constexpr std::size_t batch = 128;
constexpr std::size_t head_count = 8;

template <class... Ending>
using trunk = nnet::sequential<nnet::input<dynamic>, nnet::affine<dynamic>, nnet::relu,
                               nnet::affine<dynamic>, nnet::relu, Ending...>;
using head = nnet::sequential<nnet::affine<dynamic>, nnet::softmax>;
using apart = trunk<nnet::split<head, head, head, head, head, head, head, head>>;
using joined = trunk<nnet::affine<dynamic>, nnet::block_softmax<dynamic>>;
using language_model = bench::lm<8192, 128, 256, dynamic>;

void compare_heads(const nnet::cpu& backend, std::size_t width, std::size_t classes,
                   std::size_t rounds) {
    const nnet::matrix<float> input = bench::random_rows(batch, width, 1);
    const nnet::matrix<std::int32_t> labels = bench::random_ids({batch, head_count}, classes, 2);
    std::array<std::vector<std::int32_t>, head_count> labels_by_head;
    for (std::size_t row = 0; row < batch; ++row)
        for (std::size_t i = 0; i < head_count; ++i) labels_by_head.at(i).push_back(labels(row, i));

    nnet::widths each{width, width, width};
    each.values.resize(each.values.size() + head_count, classes);
    nnet::model<apart> many{nnet::seed{1}, each, backend};
    nnet::model<joined> one{
        nnet::seed{1},
        {width, width, width, head_count * classes, std::vector(head_count, classes)},
        backend};
    nnet::trainer of_many{
        many, std::array<nnet::cross_entropy<>, head_count>{}, nnet::sgd{}, {.batch = batch}};
    nnet::trainer of_one{one, nnet::cross_entropy{}, nnet::sgd{}, {.batch = batch}};
    compare(
        "trunk of " + std::to_string(width) + ", heads of " + std::to_string(classes),
        [&] { of_one.step(input, labels); }, [&] { of_many.step(input, labels_by_head); }, rounds);
}

/// Each step looks up new tokens, so that a large table's rows do not stay in the cache.
template <class Optimiser>
class table_steps {
public:
    table_steps(const nnet::cpu& backend, std::size_t table_rows, Optimiser optimiser)
        : model_{nnet::seed{1}, {table_rows}, backend},
          trainer_{model_, {}, optimiser, {.batch = batch}},
          tokens_{bench::random_ids({batches * batch, model_.input_width()}, table_rows, 1)} {}

    void operator()() {
        trainer_.step(tokens_.slice_rows(trainer_.steps() % batches * batch, batch), labels_);
    }

private:
    static constexpr std::size_t batches = 1000;

    nnet::model<language_model> model_;
    nnet::trainer<nnet::model<language_model>, nnet::cross_entropy<>, Optimiser> trainer_;
    nnet::matrix<std::int32_t> tokens_;
    std::vector<std::size_t> labels_ =
        bench::random_targets(nnet::cross_entropy{}, batch, model_.output_width());
};

void compare_tables(const nnet::cpu& backend, const std::string& title, auto optimiser,
                    std::size_t rounds) {
    table_steps small{backend, 8192, optimiser};
    table_steps large{backend, 81920, optimiser};
    compare(title, std::ref(small), std::ref(large), rounds);
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() > 2) throw std::invalid_argument{"expected [THREADS [ROUNDS]]"};
    nnet::thread_pool pool{arguments.empty() ? 1 : bench::parse_count("THREADS", arguments[0])};
    const std::size_t rounds =
        arguments.size() < 2 ? 15 : bench::parse_count("ROUNDS", arguments[1]);
    if (rounds == 0) throw std::invalid_argument{"expected at least 1 round"};
    const nnet::cpu backend{pool};

    std::cout << backend.description() << "; batch " << batch << "; rounds: " << rounds
              << "\nTimes are median microseconds per step. Ratios are of one round's times.\n\n"
              << std::fixed << std::setprecision(2);
    print_row("8 softmax heads", "joined", "apart", "ratio", "least", "most");
    for (const auto [width, classes] : std::array<std::array<std::size_t, 2>, 7>{
             {{64, 4}, {256, 2}, {256, 10}, {250, 61}, {256, 256}, {1024, 10}, {1024, 1000}}})
        compare_heads(backend, width, classes, rounds);

    std::cout << '\n';
    print_row("lm, by the rows of its table", "8192", "81920", "ratio", "least", "most");
    compare_tables(backend, "SGD", nnet::sgd{}, rounds);
    compare_tables(backend, "momentum", nnet::sgd{.momentum = 0.9F}, rounds);
    compare_tables(backend, "Adam", nnet::adam{}, rounds);
} catch (const std::exception& failure) {
    std::cerr << "scaling: " << failure.what() << '\n';
    return 1;
}
