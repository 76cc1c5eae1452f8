// Tests what the examples claim, where running them would not show it.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <vector>

#include "../examples/audio/effect.hpp"
#include "io/support.hpp"
#include "support/allocations.hpp"

TEST_CASE("the audio callback never allocates, and its blocks make one signal") {
    const io_test::scratch_folder folder;
    nnet::pytorch::save(audio::pedal{nnet::seed{2}}, folder / "pedal", {{"gru", "mix"}});
    audio::effect in_blocks{folder / "pedal"};
    audio::effect at_once{folder / "pedal"};

    std::vector<float> sound(600 * audio::effect::channels);
    for (std::size_t i = 0; i < sound.size(); ++i) sound[i] = std::sin(static_cast<float>(i));
    std::vector<float> whole(sound.size());
    const auto play = [&] {
        at_once.process(sound.data(), whole.data(), 600);
        for (float* block = sound.data(); const std::size_t frames : {1U, 0U, 64U, 535U}) {
            in_blocks.process(block, block, frames);
            block += frames * audio::effect::channels;
        }
    };
    CHECK(test::allocations_in(play) == 0);
    CHECK(whole.front() != whole.back());
    for (std::size_t i = 0; i < sound.size(); ++i) REQUIRE(std::abs(sound[i] - whole[i]) < 1e-6F);
}
