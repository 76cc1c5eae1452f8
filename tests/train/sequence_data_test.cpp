// Sequences as data, and pooling over time.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <list>
#include <nnet/io/checkpoint.hpp>
#include <nnet/natural_gradient.hpp>
#include <nnet/norms.hpp>
#include <ranges>
#include <sstream>
#include <tuple>
#include <utility>
#include <vector>

#include "io/support.hpp"
#include "support/utterances.hpp"

namespace test {
namespace {

using namespace speech; // NOLINT(*-using-namespace)
using floats = nnet::matrix<float>;
using counts = std::vector<std::size_t>;

/// Each pooling, with its formula for the values that one stream has in one column.
void for_each_pooling(
    const std::function<void(const parts&, double (*)(const std::vector<double>&))>& check) {
    using column = const std::vector<double>&;
    check(parts{}.add(nnet::mean_over_time{}), [](column all) {
        double sum = 0;
        for (const double value : all) sum += value;
        return sum / static_cast<double>(all.size());
    });
    check(parts{}.add(nnet::max_over_time{}), [](column all) { return std::ranges::max(all); });
    check(parts{}.add(nnet::first_frame{}), [](column all) { return all.front(); });
    check(parts{}.add(nnet::last_frame{}), [](column all) { return all.back(); });
}

TEST_CASE("pooling over time gives a row for each stream, whatever is in the padding") {
    const counts lengths{4, 0, 1, 3};
    const floats x = generator{1}.floats(16, 19);
    for_each_pooling([&](const parts& pooling, auto formula) {
        const model net{nnet::seed{1}, parts{19}.add(pooling)};
        nnet::workspace work{net, nnet::max_rows{16}};
        const table expected = tabulate({4, 19}, [&](std::size_t stream, std::size_t column) {
            std::vector<double> values(lengths[stream]);
            for (std::size_t t = 0; t < values.size(); ++t) values[t] = x(4 * t + stream, column);
            return values.empty() ? 0 : formula(values);
        });
        CHECK(error(exact(net.forward(x, work, {.lengths = lengths})[0]), expected) <=
              float_tolerance);
        CHECK(net.forward(x, work)[0].shape() == nnet::shape{1, 19});
        CHECK(net.forward(x.slice_rows(0, 0), work)[0].rows() == 0);
    });
}

TEST_CASE("the gradient of a pooled head is the true one, beside a head of frames") {
    const counts lengths{4, 0, 1, 3};
    generator random{2};
    const floats x = random.floats(16, width);
    const std::vector<int> frames = random.labels(16, 3);
    const std::vector<int> topics = random.labels(4, 3);
    for_each_pooling([&](const parts& pooling, auto /*formula*/) {
        const model net{
            nnet::seed{1},
            trunk().add_split(
                {classes(), parts{}.add(pooling).add(nnet::dropout<0.25>{}).add(classes())})};
        const auto check =
            nnet::check_gradient(net, std::tuple{nnet::cross_entropy{}, nnet::cross_entropy{}}, x,
                                 std::tie(frames, topics), {.lengths = lengths});
        CHECK_MESSAGE(check, check);
    });
}

TEST_CASE(
    "backward shares a pooled gradient among the frames, and gives it to one of equal maxima") {
    const floats x{{1, 5}, {2, 0}, {1, 5}, {9, 9}};
    const floats slopes{{2, 4}, {1, 3}};
    const std::vector<floats> expected{{{1, 2}, {1, 3}, {1, 2}, {0, 0}},
                                       {{2, 4}, {1, 3}, {0, 0}, {0, 0}},
                                       {{2, 4}, {1, 3}, {0, 0}, {0, 0}},
                                       {{0, 0}, {1, 3}, {2, 4}, {0, 0}}};
    std::size_t index = 0;
    for_each_pooling([&](const parts& pooling, auto /*formula*/) {
        const model net{nnet::seed{1}, parts{2}.add(pooling)};
        nnet::tape record{net, nnet::max_rows{4}};
        nnet::tensor_set gradient{net};
        static_cast<void>(net.forward(x, record, {.lengths = counts{2, 1}}));
        CHECK(floats{net.backward(slopes, record, gradient)} == expected[index++]);
    });
}

TEST_CASE("what is pooled has no frames") {
    CHECK_REFUSED("layer 3 (gru) needs frames",
                  model{nnet::seed{1}, trunk().add(nnet::last_frame{}).add(cell{}, {2})});
    CHECK_REFUSED("joins frames with a branch that is pooled",
                  model{nnet::seed{1}, trunk().add_residual(parts{}.add(nnet::last_frame{}))});
}

/// After one step of plain descent on the mean loss, from each sequence's own tape.
table stepped_by_hand(const model& net, const utterances& data, bool pooled) {
    nnet::tensor_set gradient{net};
    tested backend;
    for (std::size_t index = 0; index < data.inputs.size(); ++index) {
        nnet::tape record{net, nnet::max_rows{data.inputs[index].rows()}};
        const floats output{net.forward(data.inputs[index], record)[0]};
        floats slopes(output.rows(), output.columns());
        nnet::compute_loss(backend, nnet::cross_entropy{.reduction = nnet::reduction::sum}, output,
                           pooled ? std::vector{data.topics[index]} : data.labels[index], slopes);
        static_cast<void>(net.backward(slopes, record, gradient));
    }
    const table start = parameters_of(net);
    const std::vector<float> sums = gradient.flat();
    const auto count = static_cast<double>(pooled ? data.inputs.size() : data.frames);
    return tabulate(start.shape(), [&](auto, auto i) { return start(0, i) - sums[i] / count; });
}

TEST_CASE(
    "a step on sequences follows the mean over frames or sequences, however it is accumulated") {
    const utterances data{7};
    for (const nnet::trainer_options& options :
         {nnet::trainer_options{.batch = 8}, {.batch = 3, .accumulate = 3}}) {
        model frames = tagger();
        CHECK(trainer{frames, {}, {.learn_rate = 1}, options}.epoch(data.by_frame()).weight() ==
              static_cast<double>(data.frames));
        CHECK(error(parameters_of(frames), stepped_by_hand(tagger(), data, false)) <=
              float_tolerance);
        model topics = classifier();
        CHECK(trainer{topics, {}, {.learn_rate = 1}, options}.epoch(data.whole()).weight() == 7);
        CHECK(error(parameters_of(topics), stepped_by_hand(classifier(), data, true)) <=
              float_tolerance);
    }
}

TEST_CASE("an epoch scores every frame once, as its whole sequence does, whatever the batching") {
    const utterances data{23};
    model net = tagger();
    double expected = 0;
    trainer alone{net, {}, {.learn_rate = 0}};
    for (std::size_t index = 0; index < 23; ++index)
        expected += alone.evaluate(data.inputs[index], data.labels[index]).totals().loss;
    generator random{3};
    for (int trial = 0; trial < 8; ++trial) {
        trainer still{net,
                      {},
                      {.learn_rate = 0},
                      {.batch = random.size(1, 30),
                       .shuffle = trial % 4 > 0,
                       .accumulate = random.size(1, 2)}};
        const auto source =
            data.by_frame({.chunk = random.size(0, 4), .buffer = random.size(1, 12)});
        for (const nnet::loss_statistics& found : {still.epoch(source), still.evaluate(source)}) {
            CHECK(found.weight() == static_cast<double>(data.frames));
            CHECK(error(found.totals().loss, expected) <= float_tolerance);
        }
        CHECK(still.evaluate(source.part(0, 2)).weight() +
                  still.evaluate(source.part(1, 2).part(0, 2)).weight() +
                  still.evaluate(source.part(1, 2).part(1, 2)).weight() ==
              static_cast<double>(data.frames));
    }
}

TEST_CASE("a run on sequences resumes from a checkpoint or a snapshot to the same bits") {
    const utterances data{14};
    const auto noisy = [] {
        return model{nnet::seed{1}, trunk().add(nnet::dropout<0.25>{}).add(classes())};
    };
    const nnet::trainer_options options{.batch = 2, .accumulate = 2};
    for (const std::size_t chunk : {0U, 2U}) {
        const auto source = data.by_frame({.chunk = chunk, .buffer = 8});
        const io_test::scratch_folder folder;
        model unbroken = noisy();
        trainer first{unbroken, {}, {.learn_rate = 0.5F}, options};
        std::vector<nnet::snapshot<trainer>> copies;
        first.on_step(1, [&](const nnet::progress& now) {
            if (now.steps == 3) nnet::save(first, folder / "run");
            if (now.steps == 2 && copies.empty()) copies.emplace_back(first);
        });
        first.fit(source, data.by_frame(), {.epochs = 2});
        const table expected = parameters_of(unbroken);

        model resumed = noisy();
        trainer second{resumed, {}, {.learn_rate = 0.5F}, options};
        nnet::load(second, folder / "run");
        CHECK_REFUSED("frames in each chunk",
                      second.epoch(data.by_frame({.chunk = 3, .buffer = 8})));
        second.fit(source, {.epochs = 2});
        CHECK(parameters_of(resumed) == expected);

        copies[0].restore(first);
        first.fit(source, {.epochs = 2});
        CHECK(parameters_of(unbroken) == expected);
    }
}

#ifndef NNET_TEST_CUDA

TEST_CASE("sequences are grouped by length, in other groups in each epoch") {
    const utterances data{400, 200};
    model net = tagger();
    trainer teacher{net, {}, {}, {.batch = 16}};
    const auto source = data.by_frame();
    auto& runner = nnet::detail::inside(teacher).main.runner;
    const auto longest_of_each = [&](std::size_t epoch) {
        auto pass = source.open<nnet::cross_entropy<>>({.heads_on = {1},
                                                        .batch = 16,
                                                        .shuffle = true,
                                                        .key = nnet::detail::random_key{}[epoch]},
                                                       runner);
        CHECK(pass.rows() == data.frames);
        counts all;
        while (const std::size_t rows = pass.next(runner, 0).rows()) all.push_back(rows);
        return all;
    };
    counts first = longest_of_each(0);
    counts second = longest_of_each(1);
    CHECK(nnet::detail::sum_of(first) < data.frames * 11 / 10); // at random, it is 1.9 times
    CHECK(!std::ranges::is_sorted(first));
    std::ranges::sort(first);
    std::ranges::sort(second);
    CHECK(first != second);
}

TEST_CASE("threads change no bit of an epoch on sequences, and Hogwild takes whole ones") {
    const utterances data{40, 30};
    const auto trained = [&](const nnet::trainer_options& options, std::size_t chunk) {
        model net = tagger();
        const nnet::loss_statistics sums =
            trainer{net, {}, {}, options}.epoch(data.by_frame({.chunk = chunk}));
        CHECK(sums.weight() == static_cast<double>(data.frames));
        return parameters_of(net);
    };
    CHECK(trained({.batch = 8}, 5) == trained({.batch = 8, .threads = 3}, 5));
    CHECK(trained({.batch = 8, .threads = 2, .hogwild = true}, 0) != parameters_of(tagger()));
    CHECK_REFUSED("Hogwild takes none", trained({.threads = 2, .hogwild = true}, 5));
}

TEST_CASE("fit learns a label for each frame and one for each sequence from a stream of tokens") {
    using namespace nnet; // NOLINT(*-using-namespace)
    using reader = sequential<input<1>, embedding<3, 8>, gru<16>,
                              split<sequential<affine<3>, softmax>,
                                    sequential<max_over_time, batch_norm, affine<3>, softmax>>>;
    // The labels are the token before, and the first token.
    const auto opener = [](std::uint32_t seed) {
        return [seed] {
            generator random{seed};
            std::list<example<std::vector<int>, std::tuple<std::vector<int>, int>>> all;
            while (all.size() < 96) {
                const std::vector<int> tokens = random.labels(random.size(1, 6), 3);
                std::vector<int> before{no_label};
                before.insert(before.end(), tokens.begin(), tokens.end() - 1);
                all.push_back({tokens, {before, tokens[0]}});
            }
            return all;
        };
    };
    nnet::model<reader> net{seed{1}};
    nnet::trainer teacher{net,
                          std::tuple{cross_entropy{}, cross_entropy{}},
                          adam{.learn_rate = 0.02F},
                          {.batch = 16}};
    const auto reports = teacher.fit(sequences{opener(1)}, sequences{opener(2)}, {.epochs = 25});
    CHECK(reports.back().validation[0].accuracy() > 0.95);
    CHECK(reports.back().validation[1].accuracy() > 0.9);
    CHECK(reports.back().validation[1].weight() == 96);

    const matrix<int> tokens{{2}, {0}, {1}};
    workspace work{net, max_rows{3}};
    const frozen_model frozen{net};
    workspace quick{frozen, max_rows{3}};
    for (const std::size_t rows : {3U, 1U, 1U})
        CHECK(error(exact(frozen.forward(tokens.slice_rows(0, rows), quick)[1]),
                    exact(net.forward(tokens.slice_rows(0, rows), work)[1])) <= float_tolerance);
}

TEST_CASE("padding changes no step of natural gradient") {
    const floats x = generator{1}.floats(24, width);
    const auto stepped = [](model net, const floats& input, const counts& lengths,
                            std::size_t targets) {
        nnet::trainer teacher{net, nnet::cross_entropy{}, nnet::natural_gradient{}};
        teacher.step(input, std::vector<int>(targets, 1), {.lengths = lengths});
        return parameters_of(net);
    };
    const floats live{
        tabulate({4, width}, [&](auto t, auto column) { return x(2 * t + 1, column); })};
    CHECK(error(stepped(tagger(), x, {0, 4}, 24), stepped(tagger(), live, {}, 4)) <=
          float_tolerance);
    CHECK(error(stepped(classifier(), x, {0, 4}, 2), stepped(classifier(), live, {}, 1)) <=
          float_tolerance);
}

TEST_CASE("batch norm keeps its running values through a chunk of one frame") {
    nnet::model<nnet::sequential<nnet::input<width>, nnet::batch_norm, nnet::gru<3>, nnet::softmax>>
        net{nnet::seed{1}};
    const std::vector frames(1, floats{{1, 1, 1}, {3, 3, 3}, {90, 90, 90}});
    nnet::trainer teacher{net, nnet::cross_entropy{}, nnet::sgd{}};
    CHECK(teacher.epoch(nnet::sequences{frames, std::vector(1, std::vector{0, 1, 2}), {.chunk = 2}})
              .weight() == 3);
    CHECK(error(net.parameters().get(0, "running_mean")(0, 0), 0.2) <= float_tolerance);
}

TEST_CASE("a pass computes each lazy target once, and its parts read a stream only once") {
    const utterances data{5};
    model net = classifier();
    trainer teacher{net, {}, {}};
    std::size_t calls = 0;
    teacher.epoch(nnet::sequences{data.inputs, data.topics | std::views::transform([&](int topic) {
                                                   return ++calls, topic;
                                               })});
    CHECK(calls == 5);

    std::istringstream text{"0 1 2"};
    const nnet::sequences once{
        std::views::istream<int>(text) |
        std::views::transform([&](int topic) { return nnet::example{data.inputs[0], topic}; })};
    CHECK(teacher.epoch(once.part(0, 2)).weight() == 2);
    CHECK_REFUSED("can be read only once", teacher.epoch(once.part(0, 2)));
}

TEST_CASE("an ensemble never cuts a sequence") {
    std::vector models{tagger(), tagger()};
    nnet::ensemble group{models, nnet::sgd{}, {.batch = 4}};
    CHECK_REFUSED("would cut the frames", group.epoch(floats(3, width), std::vector<int>(3)));
    CHECK_REFUSED("would cut the frames", group.forward(floats(5, width)));
    std::vector pooling{classifier(), classifier()};
    CHECK_REFUSED("pool over time", nnet::ensemble{pooling, nnet::sgd{}});
}

TEST_CASE("a weight scales a sequence or its frames") {
    const utterances data{2};
    model frames = tagger();
    model topics = classifier();
    const std::vector<float> each(data.inputs[0].rows(), 0.5F);
    const std::vector by_frame{nnet::example{data.inputs[0], data.labels[0], each}};
    const std::vector whole{nnet::example{data.inputs[0], 1, 0.5F},
                            nnet::example{data.inputs[1], 2, 3.0F}};
    CHECK(trainer{frames, {}, {}}.evaluate(nnet::sequences{by_frame}).weight() ==
          0.5 * static_cast<double>(each.size()));
    CHECK(trainer{topics, {}, {}}.evaluate(nnet::sequences{whole}).weight() == 3.5);
    CHECK_REFUSED("takes one number", trainer{topics, {}, {}}.evaluate(nnet::sequences{by_frame}));
}

TEST_CASE("bad sequences are refused by their number") {
    utterances data{6};
    model frames = tagger();
    model topics = classifier();
    trainer by_frame{frames, {}, {}, {.shuffle = false}};
    trainer by_topic{topics, {}, {}};
    CHECK_REFUSED("pool over time, as mean_over_time does", by_frame.epoch(data.whole()));
    CHECK_REFUSED("one for each sequence, as the head pools", by_topic.epoch(data.by_frame()));
    CHECK_REFUSED("needs whole sequences",
                  by_topic.epoch(nnet::sequences{data.inputs, data.topics, {.chunk = 2}}));
    data.inputs[4] = floats(0, width);
    CHECK_REFUSED("sequences: example 4: it has no frames to pool", by_topic.epoch(data.whole()));
    CHECK_REFUSED("sequences: example 4: targets: expected 0 rows",
                  by_frame.epoch(data.by_frame()));
    data.labels[4].clear();
    CHECK(by_frame.epoch(data.by_frame()).weight() > 0);
    data.labels[2][0] = 3;
    CHECK_REFUSED("sequences: example 2: ", by_frame.epoch(data.by_frame()));
    data.labels.pop_back();
    CHECK_REFUSED("found 6 inputs, but 5 targets", by_frame.epoch(data.by_frame()));
    const std::vector flat(1, std::vector<float>(7));
    CHECK_REFUSED("7 values are not a whole number of frames of 3",
                  by_topic.epoch(nnet::sequences{flat, std::vector{0}}));

    model plain{nnet::seed{1}, parts{width}.add(classes())};
    CHECK_REFUSED("has no sequence layer", trainer{plain, {}, {}}.epoch(data.whole()));
    model ahead{nnet::seed{1},
                parts{width}.add(taps{}, {nnet::frame_offsets({0, 1})}).add(classes())};
    const utterances more{3};
    CHECK_REFUSED("reads later frames", trainer{ahead, {}, {}}.epoch(more.by_frame({.chunk = 2})));
    CHECK(trainer{ahead, {}, {}}
              .epoch(more.by_frame({.chunk = 2, .look_ahead = nnet::look_ahead::within_chunk}))
              .weight() == static_cast<double>(more.frames));
}

#endif

} // namespace
} // namespace test
