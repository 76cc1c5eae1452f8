// Runs an embedded model on a Cortex-M, one frame at a time. The frames come from the host's file
// input.f32, and the results go to output.f32. Both hold bare floats.
#include <array>
#include <cstddef>
#include <span>

#include "board.hpp"
#include "model.hpp"

namespace {

using model = embedded::example::model;

model::scratch scratch;
model::state state;
std::array<float, model::input_width> input;
std::array<float, model::output_width> output;

int complain(const char* words) {
    board::print(words);
    return 1;
}

} // namespace

int run_program() {
    const board::host_file frames{"input.f32", board::host_file::mode::read};
    if (!frames.is_open()) return complain("cannot open input.f32\n");
    const board::host_file results{"output.f32", board::host_file::mode::write};
    if (!results.is_open()) return complain("cannot open output.f32\n");

    std::size_t count = 0;
    while (const std::size_t bytes = frames.read(std::as_writable_bytes(std::span{input}))) {
        if (bytes != sizeof input) return complain("input.f32 ends within a frame\n");
        model::forward(input, output, scratch, state);
        if (!results.write(std::as_bytes(std::span{output})))
            return complain("cannot write output.f32\n");
        ++count;
    }
    board::print("frames", count);
    board::print("state", sizeof state);
    board::print("scratch", sizeof scratch);
    board::print("stack", board::stack_used());
    return 0;
}
