// The nnet1 layers' gradients, and the way between descriptions and typed networks.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/kaldi/networks.hpp"
#include "nnet/io/kaldi/tables.hpp"
#include "nnet/layer/layer_norm.hpp"
#include "nnet/loss/squared_error.hpp"
#include "nnet/model/gradient_check.hpp"
#include "nnet/network/sequence_parts.hpp"
#include "support/backend.hpp"
#include "support/passes.hpp"
#include "support/values.hpp"

namespace test {
namespace {

namespace nnet1 = nnet::kaldi::nnet1;
using doctest::Contains;
using nnet::affine, nnet::concat, nnet::dynamic, nnet::input, nnet::sequential, nnet::softmax;

template <class... Parts>
using chain = nnet::model<sequential<Parts...>, tested>;

/// Side by side, so that no layer's derivative is lost in those of the others.
using every_layer =
    chain<input<18>,
          concat<nnet1::add_shift, nnet1::rescale, nnet1::parametric_relu, nnet1::length_norm,
                 nnet1::copy_columns<4, 1, 2, 3, 3, 18>, nnet1::convolutional<5, 3, 1, 6>,
                 nnet1::max_pooling<3, 1, 3>, nnet1::average_pooling<4, 2, 3>,
                 nnet1::frame_pooling<3, 1, 4, 3, 2>, nnet1::sentence_mean,
                 concat<sequential<affine<3>, nnet1::sentence_mean>, sequential<>>,
                 sequential<nnet::parallel<sequential<input<11>, concat<affine<3>, affine<3>>>,
                                           sequential<input<7>, affine<2>, softmax>>,
                            nnet1::basis_mixture<2>>,
                 sequential<softmax, nnet1::kl_hmm<4>>>>;

/// It has every kind of layer that nnet1 spells otherwise.
using two_heads = chain<input<dynamic>, nnet::splice<-1, 0, 2>, affine<dynamic>, nnet::relu,
                        nnet::bidirectional<nnet1::projected_lstm<dynamic, 2>>, nnet::rnn<3>,
                        nnet::dropout<0.25>, softmax, nnet::linear<4>, nnet::leaky_relu<0.5>,
                        nnet::split<sequential<affine<5>, softmax>, affine<1>>>;

std::string in_case(const std::string& name, const char* file = "model.bin") {
    return "tests/kaldi/cases/" + name + '/' + file;
}

template <class Model>
Model scrambled() {
    Model model{nnet::seed{1}};
    model.parameters().set_flat(generator{2}.floats(1, model.parameter_count()).flat());
    return model;
}

TEST_CASE("the nnet1 layers' gradients agree with finite differences") {
    const auto model = scrambled<every_layer>();
    generator random{3};
    const auto x = random.floats(12, 18);
    const auto targets = random.floats(12, model.output_width());
    const nnet::squared_error loss{0.5F, nnet::reduction::sum};
    const std::vector<std::size_t> ragged{4, 0, 2};
    for (const nnet::row_info<>& info : {nnet::row_info<>{}, nnet::row_info<>{.lengths = ragged}}) {
        const auto check = nnet::check_gradient(model, loss, x, targets, info, {.samples = 300});
        CHECK_MESSAGE(check.passed, printed(check));
    }
}

TEST_CASE("the nnet1 layers agree with the reference backend") {
    const auto model = scrambled<every_layer>();
    const nnet::model<every_layer::network_type, nnet::reference> oracle{model};
    for (const std::size_t rows : {0U, 1U, 7U}) {
        generator random{4};
        const table x = random.values(rows, 18);
        const table slopes = random.values(rows, model.output_width());
        check_agreement(run_passes(model, x, slopes), run_passes(oracle, x, slopes));
    }
}

TEST_CASE("a row of zeros has no length to divide by, and stays zeros") {
    const chain<input<2>, nnet1::length_norm> model{nnet::seed{1}};
    const outcome found = run_passes(model, table{{0, 0}, {3, 4}}, table{{1, 1}, {0, 0}});
    CHECK(error(found.inferred, table{{0, 0}, {0.6, 0.8}}) <= float_tolerance);
    CHECK(found.input_gradient == table(2, 2));
}

TEST_CASE("sizes that do not suit an nnet1 layer are refused") {
    const auto make = []<class Layer>(Layer /*layer*/, const nnet::widths& sizes) {
        return nnet::detail::make_graph<sequential<input<12>, Layer>>(sizes);
    };
    CHECK_REFUSED("from 1 to 12, found 13", make(nnet1::copy_columns<dynamic>{}, {{1, 13}}));
    CHECK_REFUSED("blocks of 5", make(nnet1::max_pooling<1, 1, dynamic>{}, {5}));
    CHECK_REFUSED("do not fill 6", make(nnet1::convolutional<2, 3, dynamic, 6>{}, {2}));
    CHECK_REFUSED("does not fit", make(nnet1::frame_pooling<dynamic>{}, {{4, 3, 2}}));
    CHECK_REFUSED("blocks of 5", make(nnet1::basis_mixture<dynamic>{}, {5}));
}

TEST_CASE("a typed network takes its widths from a file, and gives Kaldi's outputs") {
    const auto model = nnet1::load<chain<input<dynamic>, nnet1::projected_lstm<dynamic, dynamic>>>(
        in_case("component-lstm"));
    CHECK(model.layer<0>().cell_clip ==
          nnet1::read(in_case("component-lstm")).components[0].settings.cell_clip);
    nnet::workspace work{model, nnet::max_rows{100}};
    nnet::kaldi::keyed_reader expected{"ark:" + in_case("component-lstm", "forward.ark")};
    for (const auto& [key, x] :
         nnet::kaldi::table_reader{"ark:" + in_case("component-lstm", "feats.ark")})
        CHECK(error(exact(model.forward(x, work)), exact(expected.at(key))) <= float_tolerance);
}

TEST_CASE("every component comes back from a network as it went in") {
    std::size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator{"tests/kaldi/cases"}) {
        if (!exists(entry.path() / "model.bin")) continue;
        CAPTURE(entry.path());
        const nnet1::description original = nnet1::read((entry.path() / "model.bin").string());
        const auto model = nnet1::build<nnet1::model<tested>>(original);
        CHECK(nnet1::with_parameters(original, model) == original);
        const auto again = nnet1::build<nnet1::model<tested>>(nnet1::describe(model));
        CHECK(std::ranges::equal(again.layers(), model.layers()));
        CHECK(error(exact(again.parameters().flat()), exact(model.parameters().flat())) <=
              float_tolerance);
        ++count;
    }
    CHECK(count >= 30);
}

TEST_CASE("a typed network is saved for Kaldi, and loads again") {
    const io_test::scratch_folder folder;
    const std::string path = nnet::detail::path_text(folder / "final.nnet");
    two_heads model{nnet::seed{1}, {6, 8, 3, 3}};
    model.set_training(1, {.rate_factor = 0.5F, .bias_rate_factor = 2, .max_norm = 3});
    nnet1::save(model, path);

    const nnet1::description file = nnet1::read(path);
    std::vector<nnet1::kind> kinds;
    kinds.reserve(file.components.size());
    for (const nnet1::component& one : file.components) kinds.push_back(one.type);
    using enum nnet1::kind;
    CHECK(kinds == std::vector{splice, affine, parametric_relu, blstm, recurrent, dropout,
                               hidden_softmax, linear, parametric_relu, copy, parallel});
    CHECK(file.components.back().nested[0].components.back().type == softmax);

    const auto loaded = nnet1::load<two_heads>(path);
    CHECK(loaded.parameters().flat() == model.parameters().flat());
    CHECK(loaded.training(1) == model.training(1));
    two_heads other{nnet::seed{2}, {6, 8, 3, 3}};
    nnet1::load(other, path);
    CHECK(other.parameters().flat() == model.parameters().flat());
    CHECK(other.training(1) == nnet::training_options{});

    two_heads wider{nnet::seed{2}, {6, 9, 3, 3}};
    const auto before = wider.parameters().flat();
    CHECK_THROWS_WITH_AS(nnet1::load(wider, path), Contains("affine 18 -> 9"), nnet::file_error);
    CHECK(wider.parameters().flat() == before);
}

TEST_CASE("a file of another architecture is refused with both") {
    const std::string path = in_case("component-affine");
    const std::string message = io_test::complaint(
        [&] { return nnet1::load<chain<input<dynamic>, affine<dynamic>, softmax>>(path); });
    CHECK(message.starts_with(path + ": holds another architecture: the network has softmax"));
    CHECK(message.find("\n  network: affine dynamic softmax dynamic\n  file:    "
                       "<AffineTransform> ") != std::string::npos);
    using few_layers = nnet::model<nnet::runtime<softmax>, tested>;
    CHECK_THROWS_WITH_AS(static_cast<void>(nnet1::load<few_layers>(path)),
                         Contains("component 1 (<AffineTransform>) needs a layer"),
                         nnet::file_error);
}

TEST_CASE("what nnet1 cannot express is refused") {
    const nnet::seed seed{1};
    CHECK_REFUSED("layer 0 (layer_norm): nnet1 has no such component",
                  nnet1::describe(chain<input<2>, nnet::layer_norm>{seed}));
    CHECK_REFUSED("side by side",
                  nnet1::describe(chain<input<2>, nnet::residual<affine<2>>>{seed}));
    using backward = nnet::reversed<nnet1::projected_lstm<2, 2>>;
    CHECK_REFUSED("pair", nnet1::describe(chain<input<2>, concat<backward, affine<2>>>{seed}));
    CHECK_REFUSED("a distribution for state 0", nnet1::describe(scrambled<every_layer>()));
}

} // namespace
} // namespace test
