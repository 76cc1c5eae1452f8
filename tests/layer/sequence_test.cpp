// Sequence layers and streams. Nearly all cases share one run-time network type, which keeps this
// file cheap to compile.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <nnet/nnet.hpp>
#include <vector>

#include "io/saving.hpp"
#include "layer/pixels_as_frames.hpp"
#include "layer/sequence_oracle.hpp"
#include "support/allocations.hpp"
#include "support/backend.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::dynamic;
using floats = nnet::matrix<float>;
using counts = std::vector<std::size_t>;
using switches = std::vector<std::uint8_t>;

using plain = nnet::lstm<dynamic>;
using full = nnet::lstm<dynamic, dynamic, nnet::peepholes::yes>;
using gated = nnet::gru<dynamic>;
using simple = nnet::rnn<dynamic>;
using dense = nnet::affine<dynamic>;
using network = nnet::runtime<plain, full, nnet::reversed<full>, gated, nnet::reversed<gated>,
                              simple, nnet::splice<dynamic>, nnet::padded_splice<dynamic>, dense>;
using model = nnet::model<network, tested>;
using parts = nnet::blueprint<network>;

constexpr std::size_t input_width = 3;

parts start() { return parts{input_width}; }
model build(const parts& plan) { return model{nnet::seed{1}, plan}; }

/// Every layer that carries state.
parts causal() {
    return start()
        .add(nnet::splice<dynamic>{}, {nnet::frame_offsets({-3, 0, -1})})
        .add(plain{}, {5})
        .add_residual(parts{}.add(gated{}, {5}))
        .add(nnet::padded_splice<dynamic>{}, {nnet::frame_offsets({-4, -2, 0})})
        .add(full{}, {6, 4})
        .add(simple{}, {2});
}

/// Every layer that looks ahead.
parts two_way() {
    return start()
        .add(nnet::splice<dynamic>{}, {nnet::frame_offsets({-2, 1, 3})})
        .add_bidirectional(full{}, {4, 3})
        .add(nnet::padded_splice<dynamic>{}, {nnet::frame_offsets({-1, 2})})
        .add_bidirectional(gated{}, {3})
        .add(dense{}, {2});
}

/// Every layer that takes images.
parts recurrent(parts all) {
    return all.add(plain{}, {5})
        .add_bidirectional(full{}, {4, 3})
        .add_bidirectional(gated{}, {3})
        .add(simple{}, {2});
}

parts pictures() { return parts{{2, 3}, input_width}; }

oracle::tensors tensors_of(const model& net, std::size_t layer) {
    oracle::tensors all;
    for (const nnet::parameter& tensor : net.layers()[layer].parameters)
        all[tensor.name] = exact(net.parameters().get(layer, tensor.name));
    return all;
}

table stream_of(const table& all, const counts& lengths, std::size_t stream) {
    return tabulate({lengths[stream], all.columns()},
                    [&](auto t, auto c) { return all(t * lengths.size() + stream, c); });
}

/// The batch of `each(stream)`, padded with zeros.
table interleaved(nnet::shape size, std::size_t streams,
                  const std::function<table(std::size_t)>& each) {
    table all(size.rows, size.columns);
    for (std::size_t stream = 0; stream < streams; ++stream) {
        const table frames = each(stream);
        for (std::size_t t = 0; t < frames.rows(); ++t)
            oracle::put(all, t * streams + stream, oracle::frame(frames, t));
    }
    return all;
}

table infer(const model& net, const table& x, const nnet::row_info<>& info = {}) {
    nnet::workspace work{net, nnet::max_rows{x.rows()}};
    return exact(net.forward(floats{x}, work, info)[0]);
}

struct slopes {
    table output, input, parameters;
};

slopes differentiate(const model& net, const table& x, const table& dy,
                     const nnet::row_info<>& info = {}) {
    nnet::tape record{net, nnet::max_rows{x.rows()}};
    nnet::tensor_set gradient{net};
    const table output = exact(net.forward(floats{x}, record, info)[0]);
    const table input = exact(net.backward(floats{dy}, record, gradient));
    return {output, input, exact(gradient.flat())};
}

void check_forward(const model& net, const std::function<table(const table&)>& formula) {
    for (const counts& lengths : {counts{1}, counts{2}, counts{6}, counts{5, 0, 2, 1, 5}}) {
        const table x = generator{1}.values(lengths[0] * lengths.size(), input_width);
        const table found = infer(net, x, {.lengths = lengths});
        const table expected = interleaved(found.shape(), lengths.size(), [&](std::size_t stream) {
            return formula(stream_of(x, lengths, stream));
        });
        CHECK(error(found, expected) <= float_tolerance);
        CHECK(error(differentiate(net, x, found, {.lengths = lengths}).output, expected) <=
              float_tolerance);
    }
}

TEST_CASE("each sequence layer gives every stream what its formula gives that stream alone") {
    for (const std::size_t cells : {1U, 19U}) {
        CAPTURE(cells);
        for (const model& net :
             {build(start().add(plain{}, {cells})), build(start().add(full{}, {cells, 7}))})
            check_forward(
                net, [&](const table& x) { return oracle::lstm{tensors_of(net, 0)}.forward(x); });
        const model gru = build(start().add(gated{}, {cells}));
        check_forward(gru, [&](const table& x) { return oracle::gru(tensors_of(gru, 0), x); });
        const model rnn = build(start().add(simple{}, {cells}));
        check_forward(rnn, [&](const table& x) { return oracle::rnn(tensors_of(rnn, 0), x); });
    }
    const model both = build(start().add_bidirectional(full{}, {5, 2}));
    check_forward(both, [&](const table& x) {
        return oracle::beside(
            oracle::lstm{tensors_of(both, 0)}.forward(x),
            oracle::backwards(oracle::lstm{tensors_of(both, 1)}.forward(oracle::backwards(x))));
    });
    for (const std::vector<int>& offsets : {std::vector{0}, {2}, {-9, 3, -1, 3}}) {
        const nnet::widths given{nnet::frame_offsets(offsets)};
        const model repeating = build(start().add(nnet::splice<dynamic>{}, given));
        CHECK(nnet::offsets_in(repeating.layers()[0].sizes) == offsets);
        check_forward(repeating, [&](const table& x) { return oracle::splice(x, offsets, true); });
        check_forward(build(start().add(nnet::padded_splice<dynamic>{}, given)),
                      [&](const table& x) { return oracle::splice(x, offsets, false); });
    }
}

TEST_CASE("recurrent layers read the pixels of each image as one stream") {
    generator random{17};
    const model net = build(recurrent(pictures()));
    CHECK(net.heads()[0].image == nnet::image_size{2, 3});
    for (const std::size_t images : {1U, 7U})
        check_pixels_are_frames(net, build(recurrent(start())),
                                random.values(images, net.input_width()), random);
    CHECK(infer(net, table(0, net.input_width())).rows() == 0);
    CHECK(nnet::stream_state{net}.get(0).size() == 0);
    CHECK(nnet::context_of(net).frames() == 1);
}

TEST_CASE("a recurrent network over pixels has true gradients, and trains on a dataset") {
    model net = build(recurrent(pictures()));
    const floats x = generator{19}.floats(5, net.input_width());
    const floats targets = generator{20}.floats(5, net.output_width());
    const auto check = check_gradient(net, nnet::squared_error{}, x, targets);
    CHECK_MESSAGE(check, check);
    nnet::trainer trainer{net, nnet::squared_error{}, nnet::sgd{}, {.batch = 2}};
    const double before = trainer.evaluate(x, targets).average_loss();
    trainer.epoch(nnet::dataset{x, targets});
    CHECK(trainer.evaluate(x, targets).average_loss() < before);
}

TEST_CASE("an image of one pixel is a frame") {
    const table x = generator{18}.values(6, input_width);
    CHECK(error(infer(build(recurrent(parts{{1, 1}, input_width})), x, {.streams = 2}),
                infer(build(recurrent(start())), x, {.streams = 2})) <= float_tolerance);
}

TEST_CASE("a splice takes no image") {
    CHECK_REFUSED("layer 0 takes no image, but is given one of 2 x 3",
                  build(pictures().add(nnet::splice<dynamic>{}, {nnet::frame_offsets({0})})));
}

TEST_CASE("weights that span several panels and blocks of a product are held correctly") {
    const model net = build(start().add(full{}, {530, 70}));
    const table x = generator{2}.values(3, input_width);
    const table dy = generator{3}.values(3, 70);
    oracle::lstm expected{tensors_of(net, 0)};
    const slopes found = differentiate(net, x, dy);
    CHECK(error(found.output, expected.forward(x)) <= float_tolerance);
    CHECK(error(found.input, expected.backward(dy)) <= float_tolerance);
}

TEST_CASE("each clip acts as in Kaldi, and a clipped cell passes its derivative on") {
    const table x = generator{2}.values(7, input_width, -3, 3);
    const table dy = generator{3}.values(7, 4, -3, 3);
    const table unclipped = differentiate(build(start().add(full{}, {5, 4})), x, dy).input;
    for (const full& layer : {full{.cell_clip = 0.1F}, full{.derivative_clip = 0.05F},
                              full{.cell_derivative_clip = 0.2F}, full{0.3F, 0.05F, 0.4F}}) {
        const model net = build(start().add(layer, {5, 4}));
        oracle::lstm expected{tensors_of(net, 0), layer.cell_clip, layer.derivative_clip,
                              layer.cell_derivative_clip};
        const slopes found = differentiate(net, x, dy);
        CHECK(error(found.output, expected.forward(x)) <= float_tolerance);
        CHECK(error(found.input, expected.backward(dy)) <= float_tolerance);
        CHECK(error(found.input, unclipped) > 1e-3);
    }
    const model net = build(start().add(simple{.derivative_clip = 0.5F}, {4}));
    const slopes found = differentiate(net, x, dy);
    CHECK(error(found.input, oracle::rnn_backward(tensors_of(net, 0), found.output, dy, 0.5)) <=
          float_tolerance);
}

TEST_CASE("gradients match finite differences: ragged, from a carried state, and shared") {
    const floats x = generator{4}.floats(15, input_width);
    const floats targets = generator{5}.floats(15, 2);
    const counts lengths{5, 1, 3};
    const switches resets{0, 0, 1};
    const parts twice = parts{}.add_shared(0, parts{}.add(plain{}, {input_width}));
    for (const parts& plan :
         {causal(), two_way(), start().add(twice).add(twice).add(dense{}, {2})}) {
        const model net = build(plan);
        const auto check = [&](const nnet::row_info<>& info) {
            const auto result =
                nnet::check_gradient(net, nnet::squared_error{.reduction = nnet::reduction::sum}, x,
                                     targets, info, {.samples = 16});
            CHECK_MESSAGE(result.passed, result);
        };
        check({.lengths = lengths});
        nnet::stream_state state{net, {3, nnet::look_ahead::within_chunk}};
        infer(net, generator{6}.values(6, input_width), {.state = &state});
        const floats before = state.get(0);
        check({.lengths = lengths, .resets = resets, .state = &state});
        CHECK(state.get(0) == before);
    }
}

TEST_CASE(
    "a ragged batch has the gradients of its streams one by one, whatever the padding holds") {
    const counts lengths{6, 0, 3, 1};
    const table x = generator{7}.values(24, input_width);
    const table dy = generator{8}.values(24, 2);
    for (const parts& plan : {causal(), two_way().add(simple{}, {2})}) {
        const model net = build(plan);
        const slopes found = differentiate(net, x, dy, {.lengths = lengths});
        table sum(1, net.parameter_count());
        const table expected = interleaved(x.shape(), lengths.size(), [&](std::size_t stream) {
            const slopes alone =
                differentiate(net, stream_of(x, lengths, stream), stream_of(dy, lengths, stream));
            for (std::size_t i = 0; i < sum.size(); ++i) sum(0, i) += alone.parameters(0, i);
            return alone.input;
        });
        CHECK(error(found.input, expected) <= float_tolerance);
        CHECK(error(found.parameters, sum) <= float_tolerance);
    }
}

TEST_CASE("any chunks give what the whole sequence gives, in a workspace and on a tape") {
    const model net = build(causal());
    const table x = generator{9}.values(28, input_width);
    const table whole = infer(net, x, {.streams = 2});
    for (const std::size_t frames : {1U, 2U, 5U}) {
        nnet::stream_state state{net, {.streams = 2}};
        for (std::size_t first = 0, chunk = 0; first < x.rows(); first += 2 * frames, ++chunk) {
            const std::size_t rows = std::min(2 * frames, x.rows() - first);
            const table part{x.slice_rows(first, rows)};
            const table expected{whole.slice_rows(first, rows)};
            const table found = chunk % 3 == 1
                                    ? differentiate(net, part, expected, {.state = &state}).output
                                    : infer(net, part, {.state = &state});
            CHECK(error(found, expected) <= float_tolerance);
        }
    }
}

TEST_CASE("streams pause, go on and start afresh each on its own, and a state is a value") {
    const model net = build(causal());
    const table x = generator{10}.values(9, input_width);
    const table whole = infer(net, x);
    nnet::stream_state state{net, {.streams = 3}};
    // Each stream reads x, from frame `first` on.
    const auto feed = [&](auto& from, const counts& first, const counts& lengths,
                          const switches& resets) {
        const auto batch = [&](const table& all) {
            return interleaved({12, all.columns()}, 3, [&](std::size_t s) {
                return table{all.slice_rows(first[s], lengths[s])};
            });
        };
        CHECK(error(infer(net, batch(x), {.lengths = lengths, .resets = resets, .state = &from}),
                    batch(whole)) <= float_tolerance);
    };
    feed(state, {0, 0, 0}, {4, 0, 2}, {});
    auto copy = state;
    feed(state, {4, 0, 0}, {1, 3, 4}, {0, 0, 1});
    feed(state, {5, 3, 4}, {4, 0, 3}, {});
    state.reset(0);
    feed(state, {0, 3, 7}, {2, 4, 2}, {});
    feed(copy, {4, 0, 2}, {4, 4, 4}, {});
    state.reset();
    feed(state, {0, 0, 0}, {4, 4, 4}, {});
}

TEST_CASE("backward ignores the output gradient of padding") {
    const model net = build(two_way());
    const counts lengths{3, 1};
    const table x = generator{1}.values(6, input_width);
    table dy = generator{2}.values(6, 2);
    dy(5, 0) = not_a_number;
    const slopes found = differentiate(net, x, dy, {.lengths = lengths});
    for (const std::size_t padding : {3U, 5U}) std::ranges::fill(dy.row(padding), 0);
    CHECK(found.parameters == differentiate(net, x, dy, {.lengths = lengths}).parameters);
}

TEST_CASE("an lstm's state is [h c], and can be set") {
    const model net = build(start().add(full{}, {5, 2}));
    const table x = generator{11}.values(4, input_width);
    oracle::lstm expected{tensors_of(net, 0)};
    const table y = expected.forward(x);
    const table halfway =
        oracle::beside(oracle::frame(y, 1),
                       tabulate({1, 5}, [&](auto, auto k) { return expected.units[1][k].c; }));
    nnet::stream_state state{net};
    infer(net, table{x.slice_rows(0, 2)}, {.state = &state});
    CHECK(error(exact(state.get(0)), halfway) <= float_tolerance);
    state.reset();
    state.set(0, floats{halfway});
    CHECK(error(infer(net, table{x.slice_rows(2, 2)}, {.state = &state}),
                table{y.slice_rows(2, 2)}) <= float_tolerance);
}

TEST_CASE("a typed network has the same layers, and a convolution's taps lie as in PyTorch") {
    using typed = nnet::sequential<nnet::input<input_width>, nnet::splice_range<-1, 1>,
                                   nnet::causal_convolution<4, 3, 2>, nnet::convolution<4, 4>,
                                   nnet::bidirectional<nnet::gru<2>>>;
    const nnet::model<typed, tested> net{nnet::seed{1}};
    const model same =
        build(start()
                  .add(nnet::splice<dynamic>{}, {nnet::frame_offsets({-1, 0, 1})})
                  .add(nnet::padded_splice<dynamic>{}, {nnet::frame_offsets({-4, -2, 0})})
                  .add(dense{}, {4})
                  .add(nnet::padded_splice<dynamic>{}, {nnet::frame_offsets({-1, 0, 1, 2})})
                  .add(dense{}, {4})
                  .add_bidirectional(gated{}, {2}));
    const floats x = generator{12}.floats(12, input_width);
    nnet::workspace work{net, nnet::max_rows{12}};
    CHECK(exact(net.forward(x, work, {.streams = 2})) == infer(same, exact(x), {.streams = 2}));
    CHECK(net.layers()[6].name == "reversed_gru");
}

TEST_CASE("streams that do not fit the batch or the model are refused, and change nothing") {
    const model net = build(causal());
    const table x = generator{13}.values(6, input_width);
    nnet::stream_state state{net, {.streams = 2}};
    infer(net, x, {.state = &state});
    const floats before = state.get(1);
    CHECK_REFUSED("6 rows are not a whole number of frames of 4 streams",
                  infer(net, x, {.streams = 4}));
    CHECK_REFUSED("lengths: expected 2 streams, found 3",
                  infer(net, x, {.streams = 2, .lengths = counts{1, 1, 1}}));
    CHECK_REFUSED(
        "stream 1 has 4 frames, but the batch holds 3",
        infer(net, x, {.lengths = counts{3, 4}, .resets = switches{1, 1}, .state = &state}));
    CHECK_REFUSED("resets: expected 2 streams, found 1",
                  infer(net, x, {.resets = switches{1}, .state = &state}));
    CHECK_REFUSED("no state to reset", infer(net, x, {.resets = switches{1}}));
    CHECK_REFUSED("stream_state: expected 3 streams, found 2",
                  infer(net, x, {.streams = 3, .state = &state}));
    CHECK_REFUSED("other layers", infer(build(two_way()), x, {.state = &state}));
    CHECK_REFUSED("there is no stream 2", state.reset(2));
    CHECK_REFUSED("expected a state of 2 x 10, found 1 x 10", state.set(1, floats(1, 10)));
    CHECK_REFUSED("layer 0 (splice) has no state that can be set", state.set(0, state.get(0)));
    CHECK(infer(net, table(0, input_width), {.state = &state}).rows() == 0);
    CHECK(state.get(1) == before);

    nnet::stream_state foreign{nnet::model<network, nnet::reference>{net}};
    CHECK_REFUSED("another backend", infer(net, x, {.state = &foreign}));
    CHECK_REFUSED("layer 0 (splice) reads later frames", nnet::stream_state{build(two_way())});
    CHECK_REFUSED("layer 1 (reversed_gru) reads later frames",
                  nnet::stream_state{build(start().add_bidirectional(gated{}, {2}))});
    CHECK_REFUSED("streams, found 0", nnet::stream_state{net, {.streams = 0}});
    CHECK_REFUSED("only a network with a sequence layer",
                  infer(build(start().add(dense{}, {2})), x, {.lengths = counts{6}}));
}

TEST_CASE("sequence layers refuse sizes and settings that make no sense") {
    CHECK_REFUSED("layer 0 (lstm): expected a cell_clip of 0 or more, found -1",
                  build(start().add(plain{.cell_clip = -1}, {2})));
    CHECK_REFUSED("layer 0 (tanh_rnn): expected a derivative_clip",
                  build(start().add(simple{.derivative_clip = -1}, {2})));
    CHECK_REFUSED("expected 1 number of cells, found 2",
                  build(start().add(plain{}, {counts{2, 3}})));
    CHECK_REFUSED("width of 0", build(start().add(full{}, {0, 2})));
    CHECK_REFUSED("at least one offset", nnet::frame_offsets(std::vector<int>{}));
    CHECK_REFUSED("found 2000000", nnet::frame_offsets({2'000'000}));
    CHECK_REFUSED("nnet::frame_offsets",
                  build(start().add(nnet::splice<dynamic>{}, {counts{2, 3}})));
}

TEST_CASE(
    "a trainer's steps are truncated backprop, averaged over the frames that are no padding") {
    const counts lengths{4, 1, 3};
    const switches resets{0, 1, 0};
    const std::vector<float> weights{1, 2, 0.5F, 1, 1, 0, 3, 1, 1, 1, 1, 1};
    const auto is_live = [&](std::size_t row) { return row / 3 < lengths[row % 3]; };
    // The second limit is never reached, but makes a step hold its whole gradient.
    for (const float clip_norm : {0.F, 1e6F}) {
        model net = build(causal());
        nnet::trainer trainer{net,
                              nnet::squared_error{},
                              nnet::sgd{.learn_rate = 0.5F},
                              {.batch = 12, .clip_norm = clip_norm}};
        net.set_training(1, {.frozen = clip_norm > 0});
        nnet::stream_state state{net, {.streams = 3}};
        for (std::uint32_t step = 0; step < 3; ++step) {
            const table x = generator{step}.values(12, input_width);
            const table given = generator{step + 5}.values(12, 2);
            const floats targets{tabulate(
                {12, 2}, [&](auto r, auto c) { return is_live(r) ? given(r, c) : not_a_number; })};
            auto before = state;
            auto scored = state;
            const table y = infer(net, x, {{}, 3, lengths, resets, &scored});
            double loss = 0;
            const table dy = tabulate(y.shape(), [&](auto r, auto c) {
                const double miss = is_live(r) ? y(r, c) - given(r, c) : 0;
                loss += weights[r] * miss * miss / 2;
                return weights[r] * miss / 8;
            });
            scored = state;
            const auto score =
                trainer.evaluate(floats{x}, targets, {weights, 3, lengths, resets, &scored});
            CHECK(score.weight() == doctest::Approx(9.5));
            CHECK(error(score.average_loss(), loss / 9.5) <= float_tolerance);

            const table slope =
                differentiate(net, x, dy, {{}, 3, lengths, resets, &before}).parameters;
            const table old = exact(net.parameters().flat());
            const std::size_t frozen = clip_norm > 0 ? net.layers()[1].parameter_count() : 0;
            trainer.step(floats{x}, targets, {weights, 3, lengths, resets, &state});
            CHECK(error(exact(net.parameters().flat()), tabulate(old.shape(), [&](auto, auto i) {
                            return old(0, i) - (i < frozen ? 0 : 0.5 * slope(0, i));
                        })) <= float_tolerance);
            CHECK(error(exact(state.get(5)), exact(before.get(5))) <= float_tolerance);
            CHECK(error(exact(scored.get(5)), exact(before.get(5))) <= float_tolerance);
        }
    }
}

TEST_CASE("a trainer learns to recall a frame of the chunk before, only if the state is carried") {
    const auto last_loss = [](bool carries) {
        model net = build(start().add(gated{}, {8}).add(dense{}, {1}));
        nnet::trainer trainer{net,
                              nnet::squared_error{},
                              nnet::sgd{.learn_rate = 0.2F, .momentum = 0.9F},
                              {.batch = 8}};
        nnet::stream_state state{net, {.streams = 4}};
        const floats x = generator{1}.floats(8 * 240 + 4, input_width);
        for (std::size_t step = 0; step < 240; ++step) {
            if (step == 220) trainer.reset_statistics();
            const floats earlier{x.slice_rows(8 * step, 8).slice_columns(0, 1)};
            trainer.step(x.slice_rows(8 * step + 4, 8), earlier,
                         {.streams = 4, .state = carries ? &state : nullptr});
        }
        return trainer.statistics().average_loss();
    };
    CHECK(last_loss(true) < 0.03);
    CHECK(last_loss(false) > 0.12); // half the targets, of variance 1/3, cannot be known
}

TEST_CASE("a trainer never cuts or shuffles a sequence") {
    model net = build(causal());
    const floats x = generator{1}.floats(9, input_width);
    const floats targets = generator{2}.floats(9, 2);
    const nnet::dataset rows{x, targets};
    nnet::trainer trainer{net, nnet::squared_error{}, nnet::sgd{}, {.batch = 4}};
    const auto before = net.parameters().flat();
    CHECK_REFUSED("would cut and shuffle the frames", trainer.epoch(x, targets));
    CHECK_REFUSED("would cut and shuffle the frames", trainer.epoch(rows));
    CHECK_REFUSED("would cut and shuffle the frames", trainer.evaluate(rows));
    CHECK_REFUSED("the trainer's batch is 4", trainer.step(x, targets));
    CHECK(net.parameters().flat() == before);
    tested backend;
    const floats whole{infer(net, exact(x))};
    floats gradient(9, 2);
    CHECK(error(trainer.evaluate(x, targets).average_loss(),
                nnet::compute_loss(backend, nnet::squared_error{}, whole, targets, gradient)
                    .average_loss()) <= float_tolerance);
    CHECK_REFUSED("a weight of 0 instead",
                  nnet::compute_loss(backend, nnet::squared_error{}, whole, targets, gradient,
                                     {.lengths = counts{9}}));
}

#ifndef NNET_TEST_CUDA

TEST_CASE("threads change no bit of a step") {
    const floats x = generator{1}.floats(48, input_width);
    const floats targets = generator{2}.floats(48, 130);
    const auto trained = [&](std::size_t threads) {
        model net = build(causal().add(full{}, {200, 130}));
        nnet::trainer trainer{net, nnet::squared_error{}, nnet::sgd{}, {.threads = threads}};
        trainer.step(x, targets, {.streams = 12});
        return net.parameters().flat();
    };
    CHECK(trained(3) == trained(1));
}

TEST_CASE("a sequence network survives saving, with its offsets and clips") {
    const model net = build(two_way().add(plain{0.1F, 0.01F, 0.02F}, {3}).add(simple{0.1F}, {2}));
    const auto copy = io_test::loaded<model>(io_test::saved(net));
    const table x = generator{14}.values(8, input_width);
    const table dy = generator{15}.values(8, 2);
    CHECK(infer(copy, x) == infer(net, x));
    CHECK(differentiate(copy, x, dy).parameters == differentiate(net, x, dy).parameters);
}

TEST_CASE("a recurrent network over pixels survives saving") {
    const model net = build(recurrent(pictures()));
    const table x = generator{19}.values(5, net.input_width());
    CHECK(infer(io_test::loaded<model>(io_test::saved(net)), x) == infer(net, x));
}

TEST_CASE("streaming allocates nothing, from the first call on") {
    const model net = build(causal().add(full{}, {600, 20}));
    const floats x = generator{16}.floats(16, input_width);
    nnet::workspace work{net, nnet::max_rows{16}};
    nnet::stream_state state{net, {.streams = 2}};
    const counts lengths{8, 3};
    const switches resets{0, 1};
    CHECK(allocations_in([&] {
              net.forward(x.slice_rows(0, 2), work, {.state = &state});
              net.forward(x, work, {.lengths = lengths, .resets = resets, .state = &state});
              state.reset();
          }) == 0);
}

#endif

} // namespace
} // namespace test
