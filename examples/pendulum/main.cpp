// Proximal policy optimisation (Schulman and others, 2017) learns to swing a pendulum up. Its loss
// is written as the paper has it, and nnet derives the gradient.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/losses.hpp>
#include <random>
#include <tuple>
#include <vector>

#include "../image/picture.hpp"
#include "simulator.hpp"

namespace {

using control::pendulum;

// The heads are the torque's mean, the logarithm of its deviation, and the value of the state.
using perceptron = nnet::sequential<nnet::repeat<2, nnet::affine<64>, nnet::tanh>, nnet::affine<1>>;
using agent = nnet::model<
    nnet::sequential<nnet::input<3>, nnet::split<perceptron, nnet::free_parameter<1>, perceptron>>>;

// But for a constant. It takes numbers and expressions alike.
auto log_density(auto action, auto mean, auto log_deviation) {
    using std::exp;
    const auto z = (action - mean) * exp(-log_deviation);
    return -0.5F * z * z - log_deviation;
}

const auto ppo = [](auto& pass) {
    const auto now = row_sum(log_density(pass.data("action"), pass.head(0), pass.head(1)));
    const auto ratio = exp(now - pass.data("log_density"));
    const auto advantage = pass.data("advantage");
    return std::tuple{term("policy", -min(ratio * advantage, clamp(ratio, 0.8, 1.2) * advantage)),
                      term("value", square(pass.head(2) - pass.data("return")), 0.5)};
};

struct experience {
    nnet::matrix<float> states;
    std::vector<float> actions = std::vector<float>(states.rows());
    std::vector<float> log_densities = actions;
    std::vector<float> advantages = actions;
    std::vector<float> returns = actions;
};

// Plays with random actions, and finds their advantages by generalised advantage estimation.
experience explore(const agent& model, std::size_t episodes, std::mt19937& random) {
    constexpr float discount = 0.95F;
    constexpr float trace = 0.9F;
    experience seen{nnet::matrix<float>(episodes * pendulum::episode, 3)};
    std::vector<float> values = seen.actions;
    std::vector<float> rewards = seen.actions;
    nnet::workspace work{model, nnet::max_rows{1}};
    for (std::size_t first = 0; first < values.size(); first += pendulum::episode) {
        pendulum world = pendulum::anywhere(random);
        for (std::size_t t = first; t < first + pendulum::episode; ++t) {
            std::ranges::copy(world.observed(), seen.states.row(t).begin());
            const auto [mean, log_deviation, value] = model.forward(seen.states.row(t), work);
            seen.actions[t] =
                std::normal_distribution{mean(0, 0), std::exp(log_deviation(0, 0))}(random);
            seen.log_densities[t] = log_density(seen.actions[t], mean(0, 0), log_deviation(0, 0));
            values[t] = value(0, 0);
            rewards[t] = world.step(seen.actions[t]) / 8;
        }
        float next = model.forward(world.observed(), work, nnet::head{2})(0, 0);
        float advantage = 0;
        for (std::size_t t = first + pendulum::episode; t-- > first; next = values[t]) {
            advantage = rewards[t] + discount * next - values[t] + discount * trace * advantage;
            seen.advantages[t] = advantage;
            seen.returns[t] = advantage + values[t];
        }
    }
    return seen;
}

void learn(agent& model, std::mt19937& random) {
    constexpr std::size_t rounds = 80;
    constexpr std::size_t epochs = 8;
    nnet::trainer trainer{model, ppo, nnet::adam{}, {.clip_norm = 0.5F}};
    for (std::size_t round = 0; round < rounds; ++round) {
        const experience seen = explore(model, 16, random);
        const nnet::named_columns columns{{"action", seen.actions},
                                          {"log_density", seen.log_densities},
                                          {"advantage", seen.advantages},
                                          {"return", seen.returns}};
        trainer.optimiser().learn_rate = 2e-3F * static_cast<float>(rounds - round) / rounds;
        const auto reports =
            trainer.fit(nnet::dataset{seen.states, columns}, {.epochs = trainer.epochs() + epochs});
        if (round % 10 == 9) std::cout << reports.back() << '\n';
    }
}

// Plays with the mean action. The picture shows each episode's angle over time: upright is halfway
// up.
image::picture show(const agent& model, std::size_t episodes, std::mt19937& random) {
    image::picture canvas{2 * pendulum::episode, 241};
    canvas.colours.assign(3 * canvas.pixels(), 1);
    nnet::workspace work{model, nnet::max_rows{1}};
    float total = 0;
    for (std::size_t episode = 0; episode < episodes; ++episode) {
        pendulum world = pendulum::anywhere(random);
        for (std::size_t t = 0; t < pendulum::episode; ++t) {
            const auto line = static_cast<std::size_t>(120.5F - 120 * world.angle / control::pi);
            for (std::size_t value = 0; value < 6; ++value) // two pixels, which turn blue
                canvas.colours[3 * (line * canvas.width + 2 * t) + value] *=
                    value % 3 == 2 ? 0.95F : 0.7F;
            total += world.step(model.forward(world.observed(), work, nnet::head{0})(0, 0));
        }
    }
    std::cout << "mean return: " << total / static_cast<float>(episodes) << '\n';
    return canvas;
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2 || argv[1][0] == '-') {
        std::cerr << "Usage: pendulum PPM_TO_WRITE\n";
        return 2;
    }
    agent model{nnet::seed{1}};
    std::mt19937 random{1};
    learn(model, random);
    image::write_ppm(show(model, 500, random), argv[1]);
} catch (const std::exception& error) {
    std::cerr << "pendulum: " << error.what() << '\n';
    return 1;
}
