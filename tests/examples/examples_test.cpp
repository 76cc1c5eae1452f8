// Tests what the examples claim, where running them would not show it.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <vector>

#include "../examples/audio/effect.hpp"
#include "../examples/image/encoding.hpp"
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

TEST_CASE("the image example's encoding has the true gradient") {
    using network = nnet::sequential<nnet::input<2>, nnet::affine<2>, image::frequency_encoding<2>>;
    const nnet::model<network, nnet::reference> model{nnet::seed{1}};
    const nnet::matrix<double> places{{0.3, 0.9}};
    const nnet::matrix<double> targets{{1, 0, -1, 2, 0, 1, 3, -2}};
    const auto check = nnet::check_gradient(model, nnet::squared_error{}, places, targets);
    CHECK_MESSAGE(static_cast<bool>(check), check);
}
