// Runs an embedded model on the desktop, frame by frame and in blocks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace test {

inline std::vector<float> floats_in(const std::string& path) {
    std::ifstream in{path, std::ios::binary};
    std::vector<float> all;
    for (float value = 0; in.read(reinterpret_cast<char*>(&value), sizeof value);)
        all.push_back(value);
    return all;
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
    return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

/// Writes FOLDER/output.f32, and gives the number of promises that the model broke.
template <class Model>
int run_embedded(const std::string& folder) {
    static_assert(std::is_trivially_copyable_v<typename Model::state>);
    constexpr std::size_t inputs = Model::input_width;
    constexpr std::size_t outputs = Model::output_width;
    const std::vector<float> given = floats_in(folder + "/input.f32");
    const std::span<const float> input{given};
    const std::size_t frames = input.size() / inputs;
    int faults = 0;
    const auto expect = [&](bool holds, const char* claim) {
        if (!holds)
            faults += std::puts((folder + ": it is not so that " + claim).c_str()) >= 0 ? 1 : 2;
    };

    const auto work = std::make_unique<typename Model::scratch>();
    typename Model::state stream;
    std::vector<float> singly(frames * outputs);
    for (std::size_t frame = 0; frame < frames; ++frame) {
        // All ones are NaN, which must reach no output from the padding or from an earlier call.
        std::ranges::fill(std::as_writable_bytes(std::span{work.get(), 1}), std::byte{0xFF});
        Model::forward(input.subspan(frame * inputs).template first<inputs>(),
                       std::span{singly}.subspan(frame * outputs).template first<outputs>(), *work,
                       stream);
    }
    std::ofstream{folder + "/output.f32", std::ios::binary}.write(
        reinterpret_cast<const char*>(singly.data()),
        static_cast<std::streamsize>(singly.size() * sizeof(float)));

    std::vector<float> together(singly.size());
    const std::span<float> output{together};
    stream.reset();
    expect(Model::forward_block(input.first(inputs), output.first(outputs), *work, stream) &&
               Model::forward_block({}, {}, *work, stream),
           "blocks of one frame and of none are taken");
    expect(!Model::forward_block(input, output.first(output.size() - 1), *work, stream) &&
               !Model::forward_block({}, output.first(outputs), *work, stream) &&
               (inputs == 1 || !Model::forward_block(input.first(inputs + 1), output.first(outputs),
                                                     *work, stream)),
           "sizes that do not fit are refused");
    auto copy = stream;
    expect(Model::forward_block(input.subspan(inputs), output.subspan(outputs), *work, stream) &&
               same_bits(together, singly),
           "blocks after a reset give the same bits as single frames");
    expect(Model::forward_block(input.subspan(inputs), output.first(outputs), *work, copy) &&
               same_bits(output.first(outputs), output.last(outputs)),
           "a copied state goes on alike, and a short output gets the last frame's results");
    if constexpr (!Model::has_state)
        expect(Model::forward_block(input, output, *work) && same_bits(together, singly),
               "no state is needed");
    return faults;
}

} // namespace test
