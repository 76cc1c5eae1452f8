// Tests that a frozen model gives what its original gives, by every route, and allocates nothing.
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <nnet/layer/kaldi/columnwise.hpp>
#include <nnet/nnet.hpp>
#include <thread>
#include <utility>
#include <vector>

#include "support/allocations.hpp"
#include "support/user_layers.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using nnet::affine, nnet::input, nnet::sequential;
using nnet::kaldi::nnet1::add_shift, nnet::kaldi::nnet1::rescale;
using scaling_dropout = nnet::dropout<0.25, nnet::scaling::at_evaluation>;

/// Scales and shifts start as 1 and 0, which would hide a fault in folding them.
template <class Model>
Model stirred(Model model) {
    generator random{5};
    std::vector<float> values = model.parameters().flat();
    for (float& value : values) value += static_cast<float>(random.number(-0.2, 0.2));
    model.parameters().set_flat(values);
    return model;
}

template <class Frozen>
std::vector<std::size_t> folded_layers(const Frozen& frozen, std::size_t count) {
    std::vector<std::size_t> found;
    for (std::size_t layer = 0; layer < count; ++layer)
        if (frozen.is_folded(layer)) found.push_back(layer);
    return found;
}

/// A batch, then single rows, then both in turn.
template <class Model, class Frozen>
void check_agreement(const Model& model, const Frozen& frozen, double tolerance,
                     const auto& first_head) {
    const auto x = generator{1}.floats(30, model.input_width());
    nnet::workspace plain{model, nnet::max_rows{30}};
    nnet::workspace work{frozen, nnet::max_rows{30}};
    const table expected = exact(first_head(model.forward(x, plain)));
    for (std::size_t row = 0; const std::size_t rows : {1U, 1U, 1U, 17U, 1U, 2U, 1U, 1U, 0U}) {
        CAPTURE(row);
        nnet::matrix_view<const float> found;
        CHECK(allocations_in(
                  [&] { found = first_head(frozen.forward(x.slice_rows(row, rows), work)); }) == 0);
        CHECK(error(exact(found), exact(expected.slice_rows(row, rows))) <= tolerance);
        row += rows;
    }
}

using scaled = sequential<input<nnet::dynamic>, add_shift, rescale, scaling_dropout,
                          affine<nnet::dynamic>, nnet::tanh, rescale, nnet::linear<21>, add_shift,
                          nnet::softmax, nnet::dropout<>, affine<5>, rescale, add_shift>;

TEST_CASE("a frozen model folds scales, shifts and dropout, and gives the same outputs") {
    for (const std::size_t width : {1U, 5U, 16U, 33U, 48U, 70U, 130U}) {
        CAPTURE(width);
        const auto model = stirred(nnet::model<scaled>{nnet::seed{1}, {width, width}});
        const nnet::frozen_model frozen{model};
        // A linear layer has no bias to take the shift that follows it.
        CHECK(folded_layers(frozen, 13) == std::vector<std::size_t>{0, 1, 2, 5, 9, 11, 12});
        check_agreement(model, frozen, 4 * float_tolerance, std::identity{});
    }
}

TEST_CASE("a frozen model runs layers that have a build") {
    using network =
        sequential<input<5>, glu_block<18>, nnet::repeat<2, nnet::residual<swiglu<33>>>>;
    const auto model = stirred(nnet::model<network>{nnet::seed{1}});
    check_agreement(model, nnet::frozen_model{model}, float_tolerance, std::identity{});
}

TEST_CASE("a frozen model runs on a pool, and in bf16") {
    const auto model = stirred(nnet::model<scaled>{nnet::seed{1}, {67U, 75U}});
    nnet::thread_pool pool{2};
    check_agreement(model, nnet::frozen_model{model, nnet::cpu{pool}}, 4 * float_tolerance,
                    std::identity{});

    const nnet::frozen_model rounded{model, nnet::cpu{nnet::precision::bf16}};
    check_agreement(model, rounded, 1e-2, std::identity{});
    const auto x = generator{2}.floats(2, 67);
    nnet::workspace work{rounded, nnet::max_rows{2}};
    nnet::workspace plain{model, nnet::max_rows{2}};
    const table both = exact(rounded.forward(x, work));
    CHECK(error(both, exact(model.forward(x, plain))) > 1e-5);
    CHECK(error(exact(rounded.forward(x.row(1), work)), exact(both.row(1))) <= float_tolerance);
}

TEST_CASE("no fold costs accuracy on inputs far from 0") {
    using network = nnet::runtime<affine<nnet::dynamic>, rescale, nnet::tanh>;
    const nnet::matrix<float> pressure{{101327}};
    const auto frozen_output = [&](auto model, const std::vector<float>& values,
                                   nnet::precision chosen) {
        model.parameters().set_flat(values);
        const nnet::frozen_model frozen{model, nnet::cpu{chosen}};
        nnet::workspace work{frozen, nnet::max_rows{1}};
        return nnet::detail::view_list<float>{frozen.forward(pressure, work)}.get()[0](0, 0);
    };
    const nnet::model<sequential<input<1>, add_shift, affine<1>>> shifted{nnet::seed{1}};
    CHECK(error(frozen_output(shifted, {-101325, 1 / 3.F, 0}, nnet::precision::fp32), 2.0 / 3) <=
          1e-7);
    CHECK(error(frozen_output(shifted, {-101325, 1 / 3.F, 0}, nnet::precision::bf16), 2.0 / 3) <=
          0x1p-9);
    // The product takes the mean off, and a scale follows.
    const nnet::model<network> scaled_after{
        nnet::seed{1},
        nnet::blueprint<network>{1}.add(affine<nnet::dynamic>{}, {1}).add(rescale{})};
    CHECK(error(frozen_output(scaled_after, {1, -101325, 1 / 3.F}, nnet::precision::fp32),
                2.0 / 3) <= 1e-7);
}

TEST_CASE("folding leaves alone what branches or other layers need") {
    using network = nnet::runtime<affine<nnet::dynamic>, rescale, nnet::tanh>;
    using parts = nnet::blueprint<network>;
    const auto product = parts{}.add(affine<nnet::dynamic>{}, {6});
    const auto scale = parts{}.add(rescale{});
    parts all{6};
    all.add(scale).add_residual(parts{scale}.add(product));       // 0 forks; 1 goes into 2
    all.add_shared(0, product).add(scale).add_shared(0, product); // 5 lies between shared weights
    all.add(nnet::tanh{}).add(product).add(scale).add_residual(product); // 9 goes into 8, and forks
    all.add(product).add_split({scale, product}); // 13 is not 12's only reader
    const auto model = stirred(nnet::model<network>{nnet::seed{1}, all});
    const nnet::frozen_model frozen{model};
    CHECK(folded_layers(frozen, model.layers().size()) == std::vector<std::size_t>{1, 9});
    for (const std::size_t head : {0U, 1U})
        check_agreement(model, frozen, 4 * float_tolerance,
                        [head](const auto& heads) { return heads[head]; });
}

TEST_CASE("a frozen model keeps only its packed weights, unless a layer reads the plain ones") {
    const auto plain_values = [](const auto& frozen) {
        return nnet::detail::inside(nnet::detail::inside(frozen)->model.parameters()).buffer.size();
    };
    using products = sequential<input<100>, affine<100>, nnet::gru<100>, swiglu<100>>;
    CHECK(plain_values(nnet::frozen_model{nnet::model<products>{nnet::seed{1}}}) < 1000);

    using tied = sequential<input<1>, nnet::shared<0, nnet::embedding<50, 30>>, affine<30>,
                            nnet::shared<0, nnet::linear<50>>>;
    const nnet::model<tied> model{nnet::seed{1}};
    const nnet::frozen_model frozen{model};
    CHECK(plain_values(frozen) < 50 * 30 + 100);
    nnet::workspace plain{model, nnet::max_rows{1}};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    const std::vector<std::int32_t> word{49};
    CHECK(error(exact(frozen.forward(word, work)), exact(model.forward(word, plain))) <=
          float_tolerance);
}

/// Its dynamic width keeps it from the inlined form.
using listening = sequential<input<nnet::dynamic>, nnet::lstm<20, 7>, nnet::splice<-2, 0>,
                             nnet::gru<9>, nnet::rnn<4>, affine<1>>;

TEST_CASE("a frozen model streams frame by frame, from whichever state it is given") {
    const nnet::model<listening> model{nnet::seed{2}, {1U}};
    const nnet::frozen_model frozen{model};
    nnet::workspace plain{model, nnet::max_rows{12}};
    nnet::workspace work{frozen, nnet::max_rows{12}};
    const std::array sounds{generator{3}.floats(12, 1), generator{4}.floats(12, 1)};
    const std::array expected{exact(model.forward(sounds[0], plain)),
                              exact(model.forward(sounds[1], plain))};
    CHECK(error(exact(frozen.forward(sounds[0], work)), expected[0]) <= float_tolerance);

    std::array<nnet::stream_state<nnet::cpu>, 2> states{nnet::stream_state{frozen},
                                                        nnet::stream_state{frozen}};
    std::array<std::size_t, 2> frames{};
    const auto hear = [&](std::size_t channel) {
        const std::size_t frame = frames.at(channel)++;
        float found = 0;
        CHECK(allocations_in([&] {
                  found = frozen.forward(sounds.at(channel).row(frame), work,
                                         {.state = &states.at(channel)})(0, 0);
              }) == 0);
        CHECK(error(found, expected.at(channel)(frame, 0)) <= float_tolerance);
    };
    for (const std::size_t channel : {0U, 0U, 0U, 1U, 0U, 1U, 1U, 1U}) hear(channel);
    states[1] = nnet::stream_state{states[1]}; // the same object, with its values elsewhere
    hear(1);
    states[1].reset();
    frames[1] = 0;
    hear(1);
    hear(1);
    for (int call = 0; call < 2; ++call)
        CHECK(error(frozen.forward(sounds[0].row(0), work)(0, 0), expected[0](0, 0)) <=
              float_tolerance);

    // An output may come back as the input.
    const auto first = frozen.forward(sounds[0].row(0), work);
    const table again = exact(model.forward(nnet::matrix<float>{first}, plain));
    CHECK(error(exact(frozen.forward(first, work)), again) <= float_tolerance);
}

TEST_CASE("a frozen model checks each row's tokens") {
    using network = sequential<input<2>, nnet::embedding<5, 3>, affine<2>>;
    const nnet::model<network> model{nnet::seed{1}};
    const nnet::frozen_model frozen{model};
    nnet::workspace plain{model, nnet::max_rows{1}};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    using ids = std::vector<std::int32_t>;
    for (const ids& row : {ids{0, 4}, ids{3, 1}, ids{2, 2}})
        CHECK(error(exact(frozen.forward(row, work)), exact(model.forward(row, plain))) <=
              float_tolerance);
    CHECK_REFUSED("5", frozen.forward(ids{1, 5}, work));
    CHECK_REFUSED("2 columns of tokens", frozen.forward(ids{1}, work));
}

TEST_CASE("a frozen model is independent of its original, and its workspaces of each other") {
    nnet::model<listening> model{nnet::seed{2}, {1U}};
    const nnet::frozen_model frozen{model};
    const std::vector x{0.5F};
    nnet::workspace work{frozen, nnet::max_rows{1}};
    const float expected = frozen.forward(x, work)(0, 0);
    model.parameters().clear();

    float elsewhere = 0;
    std::thread other{[&elsewhere, &x, copy = frozen, own = work]() mutable {
        for (int call = 0; call < 20; ++call) elsewhere = copy.forward(x, own)(0, 0);
    }};
    auto moved = std::move(work);
    CHECK(frozen.forward(x, moved)(0, 0) == expected);
    other.join();
    CHECK(elsewhere == expected);
    CHECK_REFUSED("moved from", frozen.forward(x, work)); // NOLINT(*-use-after-move)
    CHECK_REFUSED("another frozen model", nnet::frozen_model{model}.forward(x, moved));
    CHECK_REFUSED("at most 1", frozen.forward(nnet::matrix<float>(2, 1), moved));
}

} // namespace
} // namespace test
