// An audio effect that runs a GRU from PyTorch, in the shape that a plug-in or a sound card wants.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <nnet/io/pytorch.hpp>
#include <nnet/nnet.hpp>

namespace audio {

// The same layers as in train.py. A row is one sample.
using pedal = nnet::model<nnet::sequential<nnet::input<1>, nnet::gru<16>, nnet::affine<1>>>;

class effect {
public:
    static constexpr std::size_t channels = 2;

    // All that reads a file, allocates or can fail happens here, before the sound starts.
    explicit effect(const std::filesystem::path& state_dict) {
        nnet::pytorch::load(model_, state_dict, {.modules = {"gru", "mix"}});
    }

    // The callback. It allocates nothing, takes no lock and makes no system call. A frame has a
    // sample for each channel, and `in` may be `out`.
    void process(const float* in, float* out, std::size_t frames) {
        for (std::size_t left = frames * channels; left > 0;) {
            // Interleaved channels are just how nnet lays out streams, so it reads them in place.
            const std::size_t rows = std::min(left, most_rows);
            const auto wet =
                model_.forward(nnet::matrix_view{in, rows, 1}, work_, {.state = &memory_});
            for (std::size_t row = 0; row < rows; ++row) *out++ = wet(row, 0);
            in += rows;
            left -= rows;
        }
    }

private:
    static constexpr std::size_t most_rows = 256 * channels;

    pedal model_{nnet::seed{1}};
    nnet::workspace<pedal> work_{model_, nnet::max_rows{most_rows}};
    // What the GRU remembers of each channel. With it, the blocks may have any sizes.
    nnet::stream_state<nnet::cpu> memory_{model_, {.streams = channels}};
};

} // namespace audio
