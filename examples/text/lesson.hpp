// Trains the small GPT on the bytes of a text, and prints what it writes.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "models.hpp"
#include "writing.hpp"

namespace transformers {

inline constexpr std::size_t context = 128;

using tokens = std::span<const std::int32_t>;

struct lesson {
    std::string training;
    std::string validation; ///< If empty, the last twentieth of the training text.
    std::size_t steps = 1500;
};

inline std::vector<std::int32_t> bytes_of(const std::string& path) {
    std::ifstream file{path, std::ios::binary};
    if (!file) throw std::system_error{errno, std::generic_category(), path};
    const std::vector<unsigned char> bytes(std::istreambuf_iterator<char>{file}, {});
    return {bytes.begin(), bytes.end()};
}

/// Each byte's target is the next one.
inline example<tokens, tokens> window_at(tokens text, std::size_t first) {
    const std::size_t count = std::min(context, text.size() - 1 - first);
    return {text.subspan(first, count), text.subspan(first + 1, count)};
}

inline void train_on_text(const lesson& plan, std::uint64_t origin, std::size_t threads) {
    const std::vector<std::int32_t> all = bytes_of(plan.training);
    const std::size_t held_out = plan.validation.empty() ? all.size() / 20 : 0;
    const tokens text = tokens{all}.first(all.size() - held_out);
    const std::vector<std::int32_t> unseen =
        plan.validation.empty() ? std::vector(all.begin() + std::ssize(text), all.end())
                                : bytes_of(plan.validation);
    if (text.size() <= context || unseen.size() < 2)
        throw std::invalid_argument{"expected more than 128 bytes to train on, and 2 to validate"};

    constexpr std::size_t batch = 12;
    std::mt19937_64 random{origin};
    std::vector<example<tokens, tokens>> training;
    std::vector<example<tokens, tokens>> validation;
    while (training.size() < plan.steps * batch)
        training.push_back(window_at(text, random() % (text.size() - context)));
    for (std::size_t first = 0; first + 1 < unseen.size(); first += context)
        validation.push_back(window_at(unseen, first));

    model<gpt<context>> network{seed{origin}};
    trainer teacher{
        network, cross_entropy{}, adamw{.learn_rate = 2e-3F}, {.batch = batch, .threads = threads}};
    teacher.set_schedule(
        cosine_decay{.length = plan.steps, .warm_up = std::min<std::size_t>(100, plan.steps - 1)});
    teacher.on_progress(progress_bar{});
    teacher.fit(sequences{training}, {.epochs = 1});
    std::cout << "\nvalidation loss " << std::fixed << std::setprecision(3)
              << teacher.evaluate(sequences{validation}).average_loss() << " nats a byte\n\n";

    const frozen_model writer{network};
    sampler choose{seed{origin}, {.temperature = 0.8, .top_p = 0.95}};
    const tokens prompt = text.first(24);
    for (int sample = 0; sample < 3; ++sample) {
        std::vector<std::int32_t> line =
            continuation(writer, prompt, context - prompt.size(), choose);
        line.insert(line.begin(), prompt.begin(), prompt.end());
        for (const std::int32_t byte : line) std::cout << static_cast<char>(std::max(byte, 32));
        std::cout << '\n';
    }
}

} // namespace transformers
