// nnet2's files as plain data and as typed networks. The programs' tests cover the engine.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "kaldi/support.hpp"
#include "nnet/io/kaldi/nnet2/networks.hpp"
#include "nnet/io/kaldi/tables.hpp"
#include "nnet/loss/cross_entropy.hpp"
#include "nnet/model/gradient_check.hpp"
#include "nnet/natural_gradient.hpp"
#include "nnet/train/trainer.hpp"
#include "support/values.hpp"

namespace test {
namespace {

namespace kaldi = nnet::kaldi;
namespace nnet2 = kaldi::nnet2;
using io_test::check_mentions, io_test::complaint, io_test::contents, io_test::write_file;

std::string golden(const std::string& file) { return "tests/kaldi/nnet2/" + file; }

TEST_CASE("an nnet2 model that is cut at any byte is refused") {
    const io_test::scratch_folder folder;
    for (const char* name : {"legacy/model.mdl", "legacy/model-mdl.txt"}) {
        const std::string whole = contents(golden(name));
        for (std::size_t size = 0; size + 1 < whole.size(); size += size < 700 ? 1 : 13) {
            write_file(folder / "cut", whole.substr(0, size));
            CHECK(!complaint([&] { return nnet2::read((folder / "cut").string()); }).empty());
        }
    }
}

TEST_CASE("nnet2's text files read the same however they were saved, and in any locale") {
    const io_test::scratch_folder folder;
    const std::string name = (folder / "file").string();
    const nnet2::description model = nnet2::read(golden("legacy/model-mdl.txt"));
    const nnet2::description fresh = nnet2::initialise(golden("activations/config"));
    const kaldi_test::german_locale german;
    for (const std::string& text : kaldi_test::retyped(contents(golden("legacy/model-mdl.txt")))) {
        write_file(name, text);
        CHECK(nnet2::read(name) == model);
    }
    for (const std::string& text :
         kaldi_test::retyped("# A net\n" + contents(golden("activations/config")))) {
        write_file(name, text);
        CHECK(nnet2::initialise(name) == fresh);
    }
    CHECK(model.transitions.value_or(kaldi::transition_model{}).pdf_count() == 13);
}

TEST_CASE("a faulty config or another kind of file is named, with its place") {
    const io_test::scratch_folder folder;
    const std::string name = (folder / "file").string();
    for (const auto& [line, words] : std::vector<std::pair<std::string, std::string>>{
             {"TanhComponent dim=4", "line 2: component 1 (TanhComponent): has 4 inputs"},
             {"TanhComponent", "expected dim=VALUE"},
             {"TanhComponent dim=6 dim=6", "twice"},
             {"TanhComponent dim=6 # why", "a line of its own"},
             {"ScaleComponent dim=6 scale=1 size=2", "one of the keys dim scale, found \"size\""},
             {"ScaleComponent dim=6 scale=0,5", "decimal point"},
             {"Tanh dim=6", "the name of a component"},
             {"SpliceComponent input-dim=6 context=1:2", "found \"1:2\""},
             {"SpliceComponent input-dim=6 context=0:0", "ascends"},
             {"PnormComponent input-dim=6 output-dim=4", "a multiple of 4, found 6"},
             {"SumGroupComponent sizes=6:0", "at least 1"},
             {"BlockAffineComponent input-dim=6 output-dim=4 num-blocks=3", "a multiple of 3"},
             {"AffineComponent input-dim=6 output-dim=-1", "output-dim: expected 0 or more"},
             {"AffineComponentPreconditionedOnline input-dim=6 output-dim=2 rank-in=0", "a rank"},
             {"FixedBiasComponent bias=ls|", "--allow-commands-in-files"}}) {
        write_file(name, "SigmoidComponent dim=6\n" + line);
        check_mentions(complaint([&] { return nnet2::initialise(name); }), words);
    }
    for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
             {"<Nnet> <Sigmoid> 2 2 </Nnet>", "found an nnet1 model"},
             {"<Nnet3> ", "found an nnet3 model"},
             {"SigmoidComponent dim=6", "found a config"},
             {"", "found nothing"},
             {contents(golden("legacy/model.txt")) + "more", "nothing after the model"}}) {
        write_file(name, text);
        check_mentions(complaint([&] { return nnet2::read(name); }), words);
    }
}

TEST_CASE("statistics beyond a float are neither read nor written") {
    const auto with_sum = [](const std::string& sum) {
        std::istringstream in{
            "<Nnet> <NumComponents> 1 <Components> <TanhComponent> <Dim> 1 "
            "<ValueSum> [ " +
            sum + " ] <DerivSum> [ 1 ] <Count> 1 </TanhComponent> </Components> </Nnet>"};
        return nnet2::read(in);
    };
    check_mentions(complaint([&] { return with_sum("1e39"); }), "finite statistics");
    nnet2::description model = with_sum("1e38");
    model.components[0].value_sums[0] *= 10;
    std::ostringstream out;
    CHECK_THROWS_AS(nnet2::write(out, model), nnet::non_finite_error);
    CHECK(out.str().empty());
}

TEST_CASE("examples are written as Kaldi writes them") {
    const io_test::scratch_folder folder;
    const auto copy = [&](const std::string& from, const std::string& how) {
        kaldi::table_writer<nnet2::example> writer{how + (folder / "copy").string()};
        for (const auto& [key, one] : kaldi::table_reader<nnet2::example>{"ark:" + from})
            writer.write(key, one);
        writer.close();
        return contents(folder / "copy");
    };
    for (const std::string stem : {"soft-labels/egs", "speaker-info/egs", "legacy/multi-egs"}) {
        CHECK(copy(golden(stem + ".ark"), "ark,t:") == contents(golden(stem + ".txt")));
        CHECK(copy(golden(stem + ".txt"), "ark:").size() == contents(golden(stem + ".ark")).size());
    }
    CHECK(copy(golden("legacy/legacy-egs.txt"), "ark:") == contents(golden("legacy/egs.ark")));
}

using delayed = nnet::sequential<nnet::input<nnet::dynamic>, nnet::splice<-1, 0, 1>,
                                 nnet::affine<nnet::dynamic>, nnet::pnorm<5>, nnet::normalise,
                                 nnet::splice<-1, 1>, nnet::affine<15>, nnet::pnorm<nnet::dynamic>,
                                 nnet::normalise, nnet::affine<nnet::dynamic>, nnet::softmax>;
using typed = nnet::model<nnet::windowed<delayed>>;

TEST_CASE("a typed network with natural_gradient trains as Kaldi does") {
    const nnet2::description start = nnet2::read(golden("natural-gradient/model.mdl"));
    auto model = nnet2::build<typed>(start);
    nnet::trainer trainer{
        model,
        nnet::cross_entropy{nnet::reduction::sum},
        nnet::natural_gradient{
            .learn_rate = 0.02F, .max_change_per_row = 0.02F, .rank_in = 3, .rank_out = 4},
        {.batch = 8, .shuffle = false}};
    std::vector<float> windows;
    kaldi::posteriors labels;
    for (const auto& [key, one] :
         kaldi::table_reader<nnet2::example>{"ark:" + golden("natural-gradient/egs.ark")}) {
        const nnet::matrix<> rows = nnet2::windows_of(one, nnet::context_of<delayed>());
        windows.insert(windows.end(), rows.flat().begin(), rows.flat().end());
        labels.add_row(one.labels.view().row(0));
    }
    trainer.epoch({windows.data(), labels.rows(), model.input_width()}, labels);

    const auto expected = nnet2::load<typed>(golden("natural-gradient/trained.txt"));
    CHECK(error(exact(model.parameters().flat()), exact(expected.parameters().flat())) <= 5e-5);
    const nnet2::description trained = nnet2::with_parameters(start, model);
    CHECK(trained.transitions == start.transitions);
    CHECK(trained.components[1].weights == model.parameters().get(2, "weight"));
    check_mentions(complaint([] { return nnet2::load<typed>(golden("tanh-sgd/model.bin")); }),
                   "the file has window 9 -> 3");
}

TEST_CASE("a raw net does not take the place of a model with a transition model") {
    const io_test::scratch_folder folder;
    const std::string name = (folder / "final.mdl").string();
    const nnet2::description whole = nnet2::read(golden("natural-gradient/model.mdl"));
    const auto model = nnet2::build<typed>(whole);
    for (const auto form : {kaldi::format::binary, kaldi::format::text}) {
        nnet2::write(name, whole, form);
        check_mentions(complaint([&] { nnet2::save(model, name); }), "has a transition model");
        CHECK(nnet2::read(name).transitions.has_value());
    }
    nnet2::write(name, nnet2::describe(model));
    CHECK(complaint([&] { nnet2::save(model, name); }) == "");
}

TEST_CASE("nnet2's own layers have true gradients, also where frames repeat") {
    using own = nnet::sequential<nnet::input<4>, nnet2::scaled_dropout<0.25, 0.5>,
                                 nnet2::additive_noise<>, nnet2::speaker_splice<1, -1, 0>,
                                 nnet2::splice_max<-2, -1, 1>, nnet::softmax>;
    const auto differences = nnet::check_gradient(nnet::model<own, nnet::reference>{nnet::seed{1}},
                                                  nnet::cross_entropy{}, generator{1}.values(4, 4),
                                                  std::vector{6, 0, 3, 6});
    CHECK_MESSAGE(differences, printed(differences));
}

TEST_CASE("a network of any components is described as it was read") {
    std::size_t compared = 0;
    for (const auto& entry : std::filesystem::directory_iterator{golden("")}) {
        if (!entry.is_directory()) continue;
        CAPTURE(entry.path());
        const nnet2::description original = nnet2::read((entry.path() / "model.bin").string());
        for (const bool windowed : {false, true}) {
            const auto model = nnet2::build(original, {.windowed = windowed});
            CHECK(nnet::context_of(model) == original.context());
            CHECK(nnet2::with_parameters(original, model) == original);
            const auto again = nnet2::build(nnet2::describe(model), {.windowed = windowed});
            CHECK(std::ranges::equal(again.layers(), model.layers()));
            CHECK(again.parameters().flat() == model.parameters().flat());
        }
        ++compared;
    }
    CHECK(compared == 19);
    const nnet2::description plain = nnet2::read(golden("activations/model.bin"));
    CHECK(nnet2::describe(nnet2::build(plain), {0.02F, nnet2::kind::affine}) == plain);
    using beyond = nnet::sequential<nnet::input<2>, nnet::gelu>;
    CHECK_REFUSED("layer 0 (gelu): nnet2 has no such",
                  nnet2::describe(nnet::model<beyond>{nnet::seed{1}}));
}

struct scale : nnet::activation<scale> {
    static constexpr auto formula(auto x) { return x * x; }
};

TEST_CASE("a user's layer is not taken for the nnet2 component of its name") {
    using own = nnet::model<nnet::sequential<nnet::input<2>, scale>>;
    CHECK_REFUSED("layer 0 (scale): nnet2 has no such", nnet2::describe(own{nnet::seed{1}}));

    const nnet2::description file{{{.type = nnet2::kind::scale, .inputs = 2, .outputs = 2}}};
    check_mentions(complaint([&] { return nnet2::build<own>(file); }), "has its own scale 2 -> 2");
    check_mentions(complaint([&] { return nnet2::build<nnet::model<nnet::runtime<scale>>>(file); }),
                   "needs a layer that the network does not list");
}

} // namespace
} // namespace test
