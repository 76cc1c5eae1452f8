// Times SmolLM2-135M on a prompt of 128 tokens, and on the 32 tokens that it then writes one by
// one. The last line printed is those two rates, in tokens a second.
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>

#include "pretrained.hpp"

namespace {

constexpr std::size_t prompt_size = 128;
constexpr std::size_t written = 32;

void time_tokens(const auto& model) {
    const auto prompt = bench::random_ids({prompt_size, 1}, model.output_width(), 1);
    nnet::workspace work{model, nnet::max_rows{prompt_size}};
    // Only the last frame of a call gets logits, as in llama.cpp.
    nnet::stream_state state{
        model, {.look_ahead = nnet::look_ahead::within_chunk, .frames = prompt_size + written}};
    nnet::sampler choose{nnet::seed{1}, nnet::greedy};
    nnet::matrix<std::int32_t> next(1, 1);
    const auto feed = [&](const nnet::matrix<std::int32_t>& tokens) {
        next(0, 0) = choose.from_logits(model.forward(tokens, work, {.state = &state}).row(0));
    };
    const auto read_prompt = [&] {
        state.reset();
        feed(prompt);
    };
    const double reading = bench::median_microseconds(read_prompt, 3);
    const nnet::stream_state after_prompt = state;
    const auto write = [&] {
        state = after_prompt;
        for (std::size_t token = 0; token < written; ++token) feed(next);
    };
    const double writing = bench::median_microseconds(write, 3);
    std::cout << 1e6 * prompt_size / reading << ' ' << 1e6 * written / writing << '\n';
}

} // namespace

int main(int argc, char** argv) try {
    bench::with_frozen<transformers::smollm2<nnet::last_frame>>(
        {argv + 1, argv + argc}, transformers::llama_names(30),
        [](const auto& model) { time_tokens(model); });
} catch (const std::exception& failure) {
    std::cerr << "decode: " << failure.what() << '\n';
    return 1;
}
