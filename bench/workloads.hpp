// The benchmark's networks, and the loop that times one on any backend.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <nnet/images.hpp>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "../examples/text/models.hpp"

namespace bench {

template <std::size_t Hidden>
using tiny = nnet::sequential<nnet::input<32>, nnet::repeat<3, nnet::affine<Hidden>, nnet::relu>,
                              nnet::affine<16>>;

template <std::size_t First, std::size_t Second>
using image = nnet::sequential<nnet::input<784>, nnet::affine<First>, nnet::relu,
                               nnet::affine<Second>, nnet::relu, nnet::affine<10>, nnet::softmax>;

template <std::size_t Hidden>
using speech =
    nnet::sequential<nnet::input<440>, nnet::repeat<4, nnet::affine<Hidden>, nnet::sigmoid>,
                     nnet::affine<2000>, nnet::softmax>;

template <std::size_t Words, std::size_t Width, std::size_t Hidden, std::size_t Tokens = Words>
using lm = nnet::sequential<nnet::input<3>, nnet::embedding<Tokens, Width>, nnet::affine<Hidden>,
                            nnet::tanh, nnet::affine<Words>, nnet::softmax>;

template <std::size_t Cells, std::size_t Projection>
using lstm = nnet::sequential<nnet::input<40>, nnet::repeat<2, nnet::lstm<Cells, Projection>>,
                              nnet::affine<2000>, nnet::softmax>;

template <std::size_t Channels>
using unit =
    nnet::sequential<nnet::conv2d<Channels, 3, nnet::conv2d_options{.padding = 1, .bias = false}>,
                     nnet::batch_norm, nnet::relu>;

template <std::size_t Side, std::size_t First, std::size_t Second>
using cnn =
    nnet::sequential<nnet::image<Side, Side, 1>, nnet::repeat<2, unit<First>>, nnet::max_pool<2>,
                     nnet::repeat<2, unit<Second>>, nnet::max_pool<2>, nnet::flatten,
                     nnet::affine<128>, nnet::relu, nnet::affine<10>, nnet::softmax>;

using transformers::gpt;

/// The frames of each stream in a batch. A network without sequence layers has one.
template <class Network>
inline constexpr std::size_t frames_of = 1;
template <std::size_t Cells, std::size_t Projection>
inline constexpr std::size_t frames_of<lstm<Cells, Projection>> = 20;
template <std::size_t Context, std::size_t Width, std::size_t Heads>
inline constexpr std::size_t frames_of<gpt<Context, Width, Heads>> = Context;

template <class Network>
inline constexpr std::size_t tokens_of = 0;
template <std::size_t Words, std::size_t Width, std::size_t Hidden, std::size_t Tokens>
inline constexpr std::size_t tokens_of<lm<Words, Width, Hidden, Tokens>> = Tokens;
template <std::size_t Context, std::size_t Width, std::size_t Heads>
inline constexpr std::size_t tokens_of<gpt<Context, Width, Heads>> = 256;

/// Real inputs go from this up to 1.
template <class Network>
inline constexpr float least_input = -1;

/// Calls `visit.template operator()<Network>(loss, batch)` for the workload of that name.
auto with_workload(std::string_view name, const auto& visit) {
    const nnet::squared_error squares;
    const nnet::cross_entropy classes;
    if (name == "tiny") return visit.template operator()<tiny<64>>(squares, 256);
    if (name == "image") return visit.template operator()<image<256, 128>>(classes, 128);
    if (name == "speech") return visit.template operator()<speech<1024>>(classes, 256);
    if (name == "lm") return visit.template operator()<lm<8192, 128, 256>>(classes, 128);
    if (name == "lstm") return visit.template operator()<lstm<512, 256>>(classes, 320);
    if (name == "cnn") return visit.template operator()<cnn<28, 32, 64>>(classes, 64);
    if (name == "gpt") return visit.template operator()<gpt<>>(classes, 1536);
    if (name == "tiny-awkward") return visit.template operator()<tiny<61>>(squares, 100);
    if (name == "image-awkward") return visit.template operator()<image<250, 61>>(classes, 100);
    if (name == "speech-awkward") return visit.template operator()<speech<1000>>(classes, 100);
    if (name == "lm-awkward") return visit.template operator()<lm<8001, 61, 250>>(classes, 100);
    if (name == "lstm-awkward") return visit.template operator()<lstm<500, 250>>(classes, 100);
    if (name == "cnn-awkward") return visit.template operator()<cnn<30, 25, 61>>(classes, 50);
    if (name == "gpt-awkward") return visit.template operator()<gpt<100, 125, 5>>(classes, 700);
    throw std::invalid_argument{"there is no workload \"" + std::string{name} +
                                "\": expected tiny, image, speech, lm, lstm, cnn, gpt, field or "
                                "poisson, with or without -awkward"};
}

inline nnet::matrix<float> random_rows(std::size_t rows, std::size_t columns, unsigned seed,
                                       float least = -1) {
    nnet::matrix<float> values(rows, columns);
    std::mt19937 generator{seed};
    std::ranges::generate(values.flat(),
                          [&] { return std::uniform_real_distribution{least, 1.F}(generator); });
    return values;
}

inline nnet::matrix<std::int32_t> random_ids(nnet::shape size, std::size_t limit, unsigned seed) {
    nnet::matrix<std::int32_t> ids(size.rows, size.columns);
    std::mt19937 generator{seed};
    std::ranges::generate(ids.flat(),
                          [&] { return static_cast<std::int32_t>(generator() % limit); });
    return ids;
}

/// Tokens or real numbers, whichever the model reads.
template <class Model>
auto random_input(const Model& model, std::size_t rows) {
    if constexpr (constexpr std::size_t tokens = tokens_of<typename Model::network_type>;
                  tokens > 0)
        return random_ids({rows, model.input_width()}, tokens, 1);
    else
        return random_rows(rows, model.input_width(), 1, least_input<typename Model::network_type>);
}

inline auto random_targets(nnet::squared_error /*loss*/, std::size_t rows, std::size_t width) {
    return random_rows(rows, width, 2);
}

inline auto random_targets(nnet::cross_entropy<> /*loss*/, std::size_t rows, std::size_t width) {
    std::vector<std::size_t> labels(rows);
    std::mt19937 generator{2};
    std::ranges::generate(labels, [&] { return generator() % width; });
    return labels;
}

/// The median microseconds of a step, over about `duration`. Each timing spans `burst` steps and
/// the reading of their statistics, which waits for a backend that works ahead. Throws unless the
/// loss falls.
template <class Model, class... Rest>
double time_steps(nnet::trainer<Model, Rest...>& trainer, const auto& input, const auto& targets,
                  int burst, std::chrono::milliseconds duration) {
    using clock = std::chrono::steady_clock;
    constexpr std::size_t frames = frames_of<typename Model::network_type>;
    if (input.rows() % frames != 0)
        throw std::invalid_argument{"expected a batch that is a multiple of " +
                                    std::to_string(frames) + " frames"};
    const nnet::row_info<> info{.streams = input.rows() / frames};
    const auto run = [&] {
        trainer.reset_statistics();
        for (int step = 0; step < burst; ++step) trainer.step(input, targets, info);
        return trainer.statistics().average_loss();
    };
    const double first_loss = run();
    double last_loss = first_loss;
    std::vector<double> times;
    for (const auto end = clock::now() + duration; times.size() < 9 || clock::now() < end;) {
        const auto start = clock::now();
        last_loss = run();
        times.push_back(std::chrono::duration<double, std::micro>{clock::now() - start}.count());
    }
    std::cout << "loss " << first_loss << " -> " << last_loss << " in " << trainer.steps()
              << " steps\n";
    if (!(last_loss < first_loss)) throw std::runtime_error{"the loss did not fall"};
    std::ranges::sort(times);
    return times[times.size() / 2] / burst;
}

inline std::size_t parse_count(const std::string& name, const std::string& digits) {
    if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos)
        throw std::invalid_argument{"expected a number for " + name + ", found \"" + digits + '"'};
    return std::stoul(digits);
}

} // namespace bench
