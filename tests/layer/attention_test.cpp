// Attention and positions: each backend against the plain form, in any chunks, and their errors.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "layer/pixels_as_frames.hpp"
#include "nnet/transformers.hpp"
#include "support/backend.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::attention_options;
using nnet::dynamic;

using any_attention = nnet::attention<dynamic>;
using columns = nnet::slice_columns<dynamic, dynamic>;
using attending = nnet::runtime<any_attention, nnet::learnt_positions<dynamic>,
                                nnet::sinusoidal_positions<dynamic>, columns>;
using parts = nnet::blueprint<attending>;
using subject = nnet::model<attending, tested>;
using oracle = nnet::model<attending, nnet::reference>;

#ifdef NNET_TEST_CUDA_HOST
constexpr std::size_t longest = 7; // the harness is slow
constexpr int rounds = 8;
#else
constexpr std::size_t longest = 150;
constexpr int rounds = 32;
#endif

/// The input's columns are the layer's own, the memory's, and the mask.
struct layout {
    std::size_t heads = 1;
    std::size_t width = 4;
    attention_options options = {};
    bool has_positions = false;
    nnet::image_size image = {};

    [[nodiscard]] std::size_t memory() const { return options.cross ? 5 : 0; }
    [[nodiscard]] std::size_t inputs() const { return width + memory() + (options.masked ? 1 : 0); }

    [[nodiscard]] subject model(float dropout = 0) const {
        parts::branches branches(1);
        branches[0].add(columns{}, {0, width});
        if (has_positions)
            branches[0]
                .add(nnet::learnt_positions<dynamic>{}, {longest})
                .add(nnet::sinusoidal_positions<dynamic>{}, {100});
        if (options.cross) branches.emplace_back().add(columns{}, {width, memory()});
        if (options.masked) branches.emplace_back().add(columns{}, {width + memory(), 1});
        any_attention layer;
        layer.dropout = dropout;
        parts all = image.is_image() ? parts{image, inputs()} : parts{inputs()};
        all.add_concat(branches).add(layer, nnet::attention_widths(heads, options));
        subject made{nnet::seed{1}, all};
        generator random{2}; // the biases start as zeros
        std::vector<float> values = made.parameters().flat();
        for (float& value : values) value += static_cast<float>(random.number(-0.1, 0.1));
        made.parameters().set_flat(values);
        return made;
    }

    [[nodiscard]] table input(std::size_t rows, generator& random) const {
        table values = random.values(rows, inputs(), -2, 2);
        for (std::size_t row = 0; options.masked && row < rows; ++row)
            values(row, inputs() - 1) = random.size(0, 2) == 0 ? 0 : 1;
        return values;
    }

    [[nodiscard]] table images(std::size_t count, generator& random) const {
        const table pixels = input(count * image.pixels(), random);
        return table{nnet::matrix_view{pixels.flat().data(), count, image.pixels() * inputs()}};
    }
};

layout random_layout(generator& random, bool causal) {
    const auto chance = [&random] { return random.size(0, 2) == 0; };
    layout made;
    attention_options& options = made.options;
    options.causal = causal;
    options.key_value_heads = random.size(1, 2);
    made.heads = options.key_value_heads * random.size(1, 2);
    made.width = made.heads * 2 * random.size(1, 4);
    options.rotary = chance() ? 1000 : 0;
    if (chance())
        options.head_width = random.size(1, longest / 4 + 2) * (options.rotary > 0 ? 2 : 1);
    if (chance()) options.window = random.size(1, longest / 2);
    options.bias = !chance();
    options.cross = chance();
    options.masked = chance();
    made.has_positions = chance();
    return made;
}

struct passes {
    table output;
    table input_gradient;
    table parameter_gradient;
};

/// The batch is a second chunk, if there is an `earlier` one.
template <class Model>
passes run_passes(const Model& model, const table& earlier, const table& input, const table& slopes,
                  const std::vector<std::size_t>& lengths) {
    using matrix = nnet::matrix<typename Model::scalar>;
    nnet::tape record{model, nnet::max_rows{std::max(input.rows(), earlier.rows())}};
    nnet::stream_state state{model, {lengths.size(), nnet::look_ahead::within_chunk, longest}};
    nnet::row_info<typename Model::scalar> info;
    info.state = earlier.rows() > 0 ? &state : nullptr;
    record.set_step(0);
    if (earlier.rows() > 0) model.forward(matrix{earlier}, record, info);
    info.lengths = lengths;
    nnet::tensor_set gradient{model};
    passes all;
    all.output = exact(model.forward(matrix{input}, record, info)[0]);
    state.reset(); // backward must not depend on what becomes of it
    all.input_gradient = exact(model.backward(matrix{slopes}, record, gradient));
    all.parameter_gradient = exact(gradient.flat());
    return all;
}

TEST_CASE("attention agrees with its plain form, forward and backward") {
    generator random{1};
    for (int round = 0; round < rounds; ++round) {
        CAPTURE(round);
        const layout form = random_layout(random, round % 2 == 0);
        const subject model = form.model(round % 3 == 0 ? 0.25F : 0);
        const std::size_t before = round % 4 < 2 ? 0 : random.size(1, longest / 3);
        const std::size_t frames = random.size(1, round % 5 == 0 ? 3 : longest - before);
        std::vector<std::size_t> lengths{frames, random.size(0, frames)};
        lengths.resize(random.size(1, 3));
        const table earlier = form.input(before * lengths.size(), random);
        const table input = form.input(frames * lengths.size(), random);
        const table slopes = random.values(input.rows(), form.width);
        const passes found = run_passes(model, earlier, input, slopes, lengths);
        const passes expected = run_passes(oracle{model}, earlier, input, slopes, lengths);
        // An angle of many radians has lost some bits.
        const double tolerance = form.options.rotary > 0 || form.has_positions
                                     ? 1e-6 * static_cast<double>(before + frames + 10)
                                     : 2 * float_tolerance;
        CHECK(error(found.output, expected.output) <= tolerance);
        CHECK(error(found.input_gradient, expected.input_gradient) <= tolerance);
        CHECK(error(found.parameter_gradient, expected.parameter_gradient) <=
              tolerance * std::sqrt(static_cast<double>(input.rows())));
    }
}

TEST_CASE("attention and positions read the pixels of each image as one stream") {
    generator random{8};
    for (int round = 0; round < rounds / 2; ++round) {
        CAPTURE(round);
        layout form = random_layout(random, round % 2 == 0);
        const float dropout = round % 3 == 0 ? 0.25F : 0;
        const subject on_streams = form.model(dropout);
        form.image = {random.size(1, 3), random.size(2, longest / 3)};
        check_pixels_are_frames(form.model(dropout), on_streams,
                                form.images(random.size(1, 3), random), random);
    }
}

TEST_CASE("an image with more pixels than learnt positions is refused when the model is built") {
    CHECK(layout{1, 4, {}, true, {1, longest}}.model().output_width() == 4 * longest);
    CHECK_REFUSED("positions, but its image has 2 x 76 pixels",
                  layout{1, 4, {}, true, {2, 76}}.model());
}

/// Each stream takes as many frames as it likes in each call.
table in_random_chunks(const subject& model, const table& input, std::size_t streams,
                       generator& random) {
    const std::size_t frames = input.rows() / streams;
    nnet::workspace work{model, nnet::max_rows{input.rows()}};
    nnet::stream_state state{model, {.streams = streams, .frames = frames}};
    table output(input.rows(), model.output_width());
    std::vector<std::size_t> done(streams);
    while (std::ranges::min(done) < frames) {
        const std::size_t most = random.size(0, 1) == 0 ? 1 : random.size(1, frames);
        std::vector<std::size_t> lengths(streams);
        for (std::size_t s = 0; s < streams; ++s)
            lengths[s] = std::min(random.size(0, most), frames - done[s]);
        const auto whole_row = [&](std::size_t row) { return row + done[row % streams] * streams; };
        const auto is_live = [&](std::size_t row) {
            return row / streams < lengths[row % streams];
        };
        const nnet::matrix<float> chunk{
            tabulate({most * streams, input.columns()}, [&](std::size_t row, std::size_t column) {
                return is_live(row) ? input(whole_row(row), column) : not_a_number;
            })};
        const auto part =
            model.forward(chunk, work, nnet::row_info<>{.lengths = lengths, .state = &state})[0];
        for (std::size_t row = 0; row < chunk.rows(); ++row)
            if (is_live(row)) std::ranges::copy(part.row(row), &output(whole_row(row), 0));
        for (std::size_t s = 0; s < streams; ++s) done[s] += lengths[s];
    }
    return output;
}

TEST_CASE("with a key-value cache, any chunks give what the whole sequence gives") {
    generator random{2};
    for (int round = 0; round < rounds / 2; ++round) {
        CAPTURE(round);
        const layout form = random_layout(random, true);
        const subject model = form.model(0.5F);
        const table input = form.input(2 * random.size(longest / 2, longest), random);
        nnet::workspace work{model, nnet::max_rows{input.rows()}};
        const table whole = exact(
            model.forward(nnet::matrix<float>{input}, work, nnet::row_info<>{.streams = 2})[0]);
        CHECK(error(in_random_chunks(model, input, 2, random), whole) <= float_tolerance);
    }
}

TEST_CASE("a frame that sees no other gives zeros, whatever the biases") {
    const layout form{2, 4, {.causal = true, .masked = true}};
    const subject model = form.model();
    const table input{{1, 2, 3, 4, 0}, {1, 2, 3, 4, 1}, {1, 2, 3, 4, 1}};
    const passes all = run_passes(model, {}, input, table(3, 4, 1), {2});
    for (const std::size_t row : {0U, 2U}) {
        CHECK(error(exact(all.output.row(row)), table(1, 4)) == 0);
        CHECK(error(exact(all.input_gradient.row(row)), table(1, 5)) == 0);
    }
    CHECK(error(exact(all.output.row(1)), table(1, 4)) > 0.01);
}

TEST_CASE(
    "a stream that would outgrow its cache or its positions is refused, and stays as it was") {
    const subject model = layout{1, 4, {.causal = true}, true}.model();
    nnet::workspace work{model, nnet::max_rows{longest + 1}};
    nnet::stream_state state{model, {.frames = 3}};
    const nnet::matrix<float> input(2, 4, 1);
    const nnet::row_info<> carried{.state = &state};
    model.forward(input, work, carried);
    const table before = exact(state.get(4));
    CHECK_REFUSED(
        "layer 4 (attention): its key-value cache holds 3 frames, but stream 0 would have 4",
        model.forward(input, work, carried));
    CHECK(error(exact(state.get(4)), before) == 0);
    CHECK(state.get(1)(0, 0) == 2);
    const std::vector<std::uint8_t> resets{1};
    model.forward(input, work, nnet::row_info<>{.resets = resets, .state = &state});
    CHECK(error(exact(state.get(4)), before) == 0);
    CHECK_REFUSED("positions, but stream 0 would have",
                  model.forward(nnet::matrix<float>(longest + 1, 4), work));
    CHECK_REFUSED("reads later frames", nnet::stream_state{layout{}.model()});
    CHECK_REFUSED("at most 131072 frames", nnet::stream_state{model, {.frames = 131073}});
}

#ifndef NNET_TEST_CUDA
TEST_CASE("attention's gradients are the true ones") {
    generator random{3};
    for (int round = 0; round < 6; ++round) {
        CAPTURE(round);
        layout form = random_layout(random, round % 2 == 0);
        form.options.key_value_heads = 1;
        form.options.masked = false; // a mask has no derivative at 0
        form.options.head_width = form.heads = 2;
        form.width = 3;
        const subject model = form.model(0.25F);
        const nnet::matrix<float> input{form.input(8, random)};
        const std::vector<std::size_t> lengths{4, 2};
        nnet::workspace work{model, nnet::max_rows{8}};
        nnet::stream_state state{model, {2, nnet::look_ahead::within_chunk, 8}};
        const nnet::row_info<> info{.lengths = lengths, .state = &state};
        model.forward(input, work, info);
        const auto check =
            check_gradient(model, nnet::squared_error{}, input, random.floats(8, 3), info);
        CHECK_MESSAGE(check, check);
    }
}

TEST_CASE("attention's gradients over pixels are the true ones") {
    generator random{9};
    const layout form{2, 4, {.rotary = 100, .cross = true}, true, {2, 2}};
    const auto check =
        check_gradient(form.model(0.25F), nnet::squared_error{},
                       nnet::matrix<float>{form.images(2, random)}, random.floats(2, 16));
    CHECK_MESSAGE(check, check);
}

TEST_CASE("the plain form sums the queries of any band, in either order of rows") {
    generator random{10};
    nnet::reference backend;
    const table weights = random.values(12, 4);
    const table queries = random.values(12, 2);
    for (const bool stream_major : {false, true}) {
        const nnet::timeline<double> time{.streams = 3, .frames = 4, .stream_major = stream_major};
        const nnet::detail::key_store<double> keys{nnet::detail::positions_in(time), queries, {}};
        const auto stream = [&](std::size_t row) { return stream_major ? row / 4 : row % 3; };
        for (std::size_t first = 0; first <= 7; ++first) {
            table found(12, 2);
            evaluate(
                backend, found,
                nnet::detail::weighted_queries<double>{
                    {}, {keys, first}, weights.slice_rows(first, 5), queries.slice_rows(first, 5)});
            const table seen = tabulate({12, 5}, [&](std::size_t key, std::size_t query) {
                return stream(key) == stream(first + query)
                           ? weights(first + query, stream_major ? key % 4 : key / 3)
                           : 0;
            });
            CHECK(error(found, product(seen, table{queries.slice_rows(first, 5)})) <= 1e-12);
        }
    }
}

TEST_CASE("attention has the same bits on any number of threads") {
    generator random{4};
    const layout form{4, 24, {.causal = true, .key_value_heads = 2, .rotary = 100}};
    const subject alone = form.model(0.25F);
    nnet::thread_pool pool{3};
    const table input = form.input(260, random);
    const table slopes = random.values(260, 24);
    const passes one = run_passes(alone, {}, input, slopes, {130, 70});
    const passes three = run_passes(subject{alone, nnet::cpu{pool}}, {}, input, slopes, {130, 70});
    CHECK(error(one.output, three.output) == 0);
    CHECK(error(one.input_gradient, three.input_gradient) == 0);
    CHECK(error(one.parameter_gradient, three.parameter_gradient) == 0);
}

TEST_CASE("rotary positions stay exact late in a stream") {
    const layout form{1, 4, {.causal = true, .window = 4, .rotary = 100}};
    const subject model = form.model();
    generator random{5};
    const nnet::matrix<float> input{form.input(8, random)};
    nnet::workspace work{model, nnet::max_rows{8}};
    const table early = exact(model.forward(input, work)[0].row(7));
    nnet::stream_state state{model};
    const auto cache = nnet::detail::inside(state).view(2);
    cache(0, cache.columns() - 1) = (1U << 24U) - 8;
    const nnet::row_info<> carried{.state = &state};
    CHECK(error(exact(model.forward(input, work, carried)[0].row(7)), early) < 5e-3);
    CHECK_REFUSED("has 16777216 positions", model.forward(input, work, carried));
}

TEST_CASE("fit trains a transformer on ragged sequences, and scores them alike in chunks") {
    using namespace nnet;
    using echo = sequential<input<1>, embedding<4, 16>, learnt_positions<12>,
                            residual<with_epsilon<rms_norm, 1e-3>, causal_attention<2>>, affine<4>>;
    generator random{7};
    std::vector<std::vector<std::int32_t>> texts(64);
    std::vector<std::vector<int>> firsts;
    for (auto& text : texts) {
        text = random.labels(random.size(2, 12), 4);
        firsts.emplace_back(text.size(), text[0]);
    }
    model<echo> learner{seed{1}};
    CHECK(learner.layer<2>().epsilon == 1e-3F);
    trainer teacher{
        learner, cross_entropy<scores::logits>{}, adam{.learn_rate = 0.02F}, {.batch = 16}};
    teacher.fit(sequences{texts, firsts}, {.epochs = 12});
    const loss_statistics whole = teacher.evaluate(sequences{texts, firsts});
    CHECK(whole.accuracy() > 0.99);
    const double in_chunks =
        teacher.evaluate(sequences{texts, firsts, {.chunk = 5}}).average_loss();
    CHECK(error(in_chunks, whole.average_loss()) <= float_tolerance);
}

TEST_CASE("cross_attention and masked put their branches before one layer") {
    using namespace nnet;
    using memory = sequential<recall<"all">, slice_columns<4, 5>>;
    using mask = sequential<recall<"all">, slice_columns<9, 1>>;
    const model<sequential<input<10>, remember<"all">, slice_columns<0, 4>,
                           masked<cross_attention<2, memory>, mask>>>
        typed{seed{1}};
    CHECK(typed.layers()[4] == layout{2, 4, {.cross = true, .masked = true}}.model().layers()[4]);
}

TEST_CASE("attention refuses sizes that do not fit") {
    CHECK_REFUSED("layer 2 has 3 heads, which do not divide the width 4", layout{3, 4}.model());
    CHECK_REFUSED("4 heads, which do not divide among 3 key-value heads",
                  layout{4, 4, {.key_value_heads = 3}}.model());
    CHECK_REFUSED("heads of an even width, found 1", layout{4, 4, {.rotary = 10}}.model());
    CHECK_REFUSED("a window of at most", layout{1, 4, {.window = 1U << 20U}}.model());
    CHECK_REFUSED("has a width of 0", layout{0, 4}.model());
    CHECK_REFUSED("dropout of at least 0 and below 1", layout{}.model(1));
    CHECK_REFUSED("dropout is no width", nnet::attention_widths(1, {.dropout = 0.5}));
    CHECK_REFUSED("reads a concat of 2 branches",
                  subject{nnet::seed{1}, parts{8}.add(any_attention{},
                                                      nnet::attention_widths(1, {.cross = true}))});
}
#endif

TEST_CASE("a trainer's steps carry attention's cache from chunk to chunk") {
    const layout form{2, 4, {.causal = true, .window = 3, .rotary = 100}, true};
    subject model = form.model();
    oracle exactly{model};
    const auto train = [&]<class Model>(Model& learner) {
        using matrix = nnet::matrix<typename Model::scalar>;
        generator random{6};
        nnet::trainer teacher{learner, nnet::squared_error{}, nnet::sgd{0.1F}, {.batch = 4}};
        nnet::stream_state state{learner, {.streams = 2}};
        nnet::row_info<typename Model::scalar> info;
        info.state = &state;
        for (int step = 0; step < 3; ++step) {
            const matrix input{form.input(4, random)};
            teacher.step(input, matrix{random.values(4, 4)}, info);
        }
        return exact(learner.parameters().flat());
    };
    const table start = exact(model.parameters().flat());
    const table found = train(model);
    CHECK(error(found, start) > 0.001);
    const table expected = train(exactly);
    CHECK(error(found, expected) <= float_tolerance);
}

} // namespace
} // namespace test
