// Plays sound through a GRU that was trained in PyTorch. It stands in for a sound card, and hands
// the effect blocks of whatever size comes: see effect.hpp.
//
//   python train.py pedal.safetensors
//   sox dry.wav -t f32 -c 2 -r 44100 - | audio pedal.safetensors | play -t f32 -c 2 -r 44100 -
#include <array>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <iostream>
#include <stdexcept>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "effect.hpp"

int main(int argc, char** argv) try {
    if (argc != 2 || argv[1][0] == '-') {
        std::cerr << "Usage: audio STATE_DICT <DRY >WET    (raw stereo 32-bit floats)\n";
        return 2;
    }
    audio::effect pedal{argv[1]};
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif

    constexpr std::size_t frame_bytes = audio::effect::channels * sizeof(float);
    constexpr std::array<std::size_t, 4> block_sizes{64, 1, 441, 1024};
    std::array<float, 1024 * audio::effect::channels> block{};
    for (std::size_t call = 0; std::feof(stdin) == 0; ++call) {
        const std::size_t wanted = block_sizes.at(call % block_sizes.size());
        const std::size_t bytes = std::fread(block.data(), 1, wanted * frame_bytes, stdin);
        if (std::ferror(stdin) != 0 || bytes % frame_bytes != 0)
            throw std::runtime_error{"cannot read a whole frame of two floats"};

        pedal.process(block.data(), block.data(), bytes / frame_bytes);

        if (std::fwrite(block.data(), 1, bytes, stdout) != bytes || std::fflush(stdout) != 0)
            throw std::runtime_error{"cannot write the sound"};
    }
} catch (const std::exception& error) {
    std::cerr << "audio: " << error.what() << '\n';
    return 1;
}
