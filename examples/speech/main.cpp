// Trains one network to tell both the spoken digit and the speaker, from Kaldi archives.
//
// The folder holds {train,valid,test}.{feats.ark,digit.txt,speaker.txt}, with 40 features and two
// labels for each frame, and an nnet1 `feature_transform` that splices and normalises the frames.
// With --time-delay it trains a p-norm time-delay network with natural gradient instead, and
// with --lstm a recurrent one, on whole utterances.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <memory>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/kaldi/tables.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/natural_gradient.hpp>
#include <nnet/sequences.hpp>
#include <ranges>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace {

namespace kaldi = nnet::kaldi;

constexpr std::size_t digits = 10;
constexpr std::size_t longest_utterance = 6000;

// clang-format off
// `nnet codegen feature_transform` prints such a type for any model file.
using front_end = nnet::sequential<
    nnet::input<40>, nnet::splice_range<-5, 5>, kaldi::nnet1::add_shift, kaldi::nnet1::rescale>;

using heads = nnet::split<nnet::sequential<nnet::affine<digits>, nnet::softmax>,
                          nnet::sequential<nnet::affine<6>, nnet::softmax>>;

using feed_forward = nnet::sequential<
    nnet::input<440>,
    nnet::repeat<3, nnet::affine<512>, nnet::relu, nnet::dropout<0.1>>,
    heads>;

using recurrent = nnet::sequential<nnet::input<440>, nnet::lstm<256, 128>, nnet::dropout<0.1>, heads>;

using hidden = nnet::sequential<nnet::affine<512>, nnet::pnorm<128>, nnet::normalise>;

// Its splices reach 5 frames each way, so it takes the same rows of 11 frames.
using time_delay = nnet::windowed<nnet::sequential<
    nnet::input<40>,
    nnet::splice_range<-2, 2>, hidden,
    nnet::splice<-1, 1>, hidden,
    nnet::splice<-2, 2>, hidden,
    heads>>;
// clang-format on

/// Joins an utterance's features to its labels, which it looks up by key.
class utterance_maker {
public:
    utterance_maker(const nnet::model<front_end>& transform, const std::string& stem)
        : transform_{&transform}, work_{transform, nnet::max_rows{longest_utterance}},
          digits_{"ark:" + stem + ".digit.txt"}, speakers_{"ark:" + stem + ".speaker.txt"} {}

    auto operator()(const std::string& key, const nnet::matrix<float>& features) {
        const kaldi::labels* digit = digits_.find(key);
        const kaldi::labels* speaker = speakers_.find(key);
        if (digit == nullptr || speaker == nullptr)
            throw std::runtime_error{key + " has no labels"};
        return nnet::example{transform_->forward(features, work_), std::tuple{*digit, *speaker}};
    }

private:
    const nnet::model<front_end>* transform_;
    nnet::workspace<nnet::model<front_end>> work_;
    kaldi::keyed_reader<kaldi::labels> digits_;
    kaldi::keyed_reader<kaldi::labels> speakers_;
};

/// A range that holds one utterance at a time.
auto utterances(const nnet::model<front_end>& transform, const std::string& stem) {
    return kaldi::table_reader{"ark:" + stem + ".feats.ark"} |
           std::views::transform(
               [make = std::make_shared<utterance_maker>(transform, stem)](const auto& entry) {
                   const auto& [key, features] = entry;
                   return (*make)(key, features);
               });
}

/// An utterance's digit is the one with the largest sum of log posteriors over its frames.
void recognise(const auto& model, auto&& test) {
    nnet::workspace work{model, nnet::max_rows{longest_utterance}};
    std::size_t right = 0;
    std::size_t count = 0;
    for (const auto& utterance : test) {
        if (utterance.input.rows() == 0) continue;
        const auto posteriors = model.forward(utterance.input, work, nnet::head{0});
        std::array<double, digits> sums{};
        for (std::size_t frame = 0; frame < posteriors.rows(); ++frame)
            for (std::size_t digit = 0; digit < digits; ++digit)
                sums.at(digit) += std::log(posteriors(frame, digit) + 1e-20);
        if (std::ranges::max_element(sums) - sums.begin() == std::get<0>(utterance.target)[0])
            ++right;
        ++count;
    }
    std::cout << "utterances: " << right << " of " << count << " digits right\n";
}

// The utterances are sorted, so each buffer must span them.
constexpr auto shuffled_frames = [](auto open) {
    return nnet::stream{std::move(open), {.buffer = 131'072}};
};
constexpr auto chunks_of_utterances = [](auto open) {
    return nnet::sequences{std::move(open), {.chunk = 20, .buffer = 4096}};
};

template <class Network, class Optimiser>
void train(const std::string& folder, const std::string& output, const Optimiser& optimiser,
           const auto& source, std::size_t batch) {
    const auto transform = kaldi::nnet1::load<nnet::model<front_end>>(folder + "feature_transform");

    // Each pass opens the archive again.
    const auto frames = [&](const std::string& part) {
        return source([&, part] { return utterances(transform, folder + part); });
    };

    nnet::model<Network> model{nnet::seed{1}};
    const std::array losses{nnet::cross_entropy{}, nnet::cross_entropy{}};
    nnet::trainer trainer{model, losses, optimiser, {.batch = batch, .threads = 2}};
    trainer.on_epoch([](const nnet::epoch_report& report) {
        std::cout << report << '\n' << std::flush;
    });
    trainer.fit(frames("train"), frames("valid"), {.epochs = 10, .newbob = nnet::newbob{}});
    nnet::save(model, output);

    const auto [digit, speaker] = trainer.evaluate(frames("test"));
    std::cout << "digits: " << digit << "\nspeakers: " << speaker << '\n';
    recognise(model, utterances(transform, folder + "test"));
}

} // namespace

int main(int argc, char** argv) try {
    std::vector<std::string> arguments(argv + 1, argv + argc);
    const bool delays = std::erase(arguments, "--time-delay") > 0;
    const bool recurs = std::erase(arguments, "--lstm") > 0;
    if ((delays && recurs) || arguments.size() != 2 || arguments[0].starts_with('-')) {
        std::cerr << "Usage: speech [--time-delay | --lstm] DATA_FOLDER MODEL_TO_WRITE\n";
        return 2;
    }
    const std::string folder = arguments[0] + '/';
    if (delays)
        train<time_delay>(folder, arguments[1], nnet::natural_gradient{.update_period = 4},
                          shuffled_frames, 256);
    else if (recurs)
        train<recurrent>(folder, arguments[1], nnet::adam{.learn_rate = 0.003F},
                         chunks_of_utterances, 16);
    else
        train<feed_forward>(folder, arguments[1], nnet::adam{}, shuffled_frames, 256);
} catch (const std::exception& error) {
    std::cerr << "speech: " << error.what() << '\n';
    return 1;
}
