// Tests nnet1 model files and prototypes against Kaldi's own, and against damaged ones.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "kaldi/support.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/kaldi/nnet1.hpp"

namespace {

namespace nnet1 = nnet::kaldi::nnet1;
using io_test::check_mentions, io_test::complaint, io_test::contents, io_test::write_file;
using kaldi_test::replaced, kaldi_test::sandbox, kaldi_test::working_in;
using nnet::kaldi::format, nnet1::description, nnet1::kind;
using namespace std::string_literals;
using floats = nnet::matrix<>;

/// Runs `check` inside each golden case that has a model.
void for_each_case(const auto& check) {
    std::size_t count = 0;
    const working_in cases{"tests/kaldi/cases"};
    for (const auto& entry : std::filesystem::directory_iterator{"."}) {
        if (!exists(entry.path() / "model.bin")) continue;
        CAPTURE(entry.path());
        const working_in here{entry.path()};
        check();
        ++count;
    }
    CHECK(count >= 30);
}

description parsed(const std::string& bytes) {
    std::istringstream in{bytes};
    return nnet1::read(in);
}

description initialised(const std::string& prototype, const nnet1::initial_options& options = {}) {
    std::istringstream in{prototype};
    return nnet1::initialise(in, options);
}

std::string written(const description& model, format form = format::text) {
    std::ostringstream out;
    nnet1::write(out, model, form);
    return out.str();
}

std::string refusal(const std::string& bytes) {
    return complaint([&] { parsed(bytes); });
}

std::string prototype_refusal(const std::string& prototype) {
    return complaint([&] { initialised(prototype); });
}

std::string line(const char* marker, int inputs, int outputs, const std::string& options = "") {
    return nnet::detail::text('<', marker, "> <InputDim> ", inputs, " <OutputDim> ", outputs, ' ',
                              options, '\n');
}

/// C libraries may round a logarithm or a cosine differently, so numbers may differ in a last
/// digit.
void check_same_text(const std::string& found, const std::string& expected) {
    std::istringstream ours{found};
    std::istringstream theirs{expected};
    std::string a;
    for (std::string b; theirs >> b;) {
        REQUIRE(static_cast<bool>(ours >> a));
        if (a != b) CHECK(std::stod(a) == doctest::Approx(std::stod(b)).epsilon(1e-6).scale(0));
    }
    CHECK(!(ours >> a));
}

} // namespace

TEST_CASE("every kind of component goes between text and binary byte for byte") {
    std::set<kind> seen;
    for_each_case([&] {
        const description model = nnet1::read("model.bin");
        CHECK(nnet1::read("model.txt") == model);
        CHECK(written(model) == contents("model.txt"));
        CHECK(written(model, format::binary) == contents("model.bin"));
        if (std::filesystem::exists("source.txt")) CHECK(nnet1::read("source.txt") == model);
        for (const auto& component : model.components) seen.insert(component.type);
    });
    CHECK(seen.size() == static_cast<std::size_t>(kind::multi_basis) + 1);
}

TEST_CASE("a description has the sizes, settings and arrays of its file") {
    const description model = parsed("<affinetransform> 2 3 <MaxNorm> 4 <LearnRateCoef> 0.5\n"
                                     "[ 1 2 3\n 4 5 6 ] [ 7 8 ] <Dropout> 2 2 <DropoutRetention> "
                                     "0.75 <Splice> 4 2 [ -1 1 ] <SIGMOID> 4 4");
    const description expected{
        {{.type = kind::affine,
          .inputs = 3,
          .outputs = 2,
          .settings = {.learn_rate_coef = 0.5F, .max_norm = 4},
          .arrays = {floats{{1, 2, 3}, {4, 5, 6}}, floats{{7, 8}}}},
         {kind::dropout, 2, 2, {.dropout_rate = 0.25F}},
         {.type = kind::splice, .inputs = 2, .outputs = 4, .integers = {-1, 1}},
         {kind::sigmoid, 4, 4}}};
    CHECK(model == expected);
}

TEST_CASE("an old binary file needs no wrapper, rates or end marks, and may hold doubles") {
    const std::string one = "\4\1\0\0\0"s;
    const std::string two = "\0\0\0\0\0\0\0\x40"s;
    const description model =
        parsed("\0B<affinetransform> "s + one + one + "DM " + one + one + two + "DV " + one + two +
               "<Rescale> " + one + one + "<LearnRateCoef> \10" + two + "DV " + one + two);
    CHECK(model ==
          parsed("<AffineTransform> 1 1 [ 2 ] [ 2 ] <Rescale> 1 1 <LearnRateCoef> 2 [ 2 ]"));
    for_each_case([] {
        CHECK(parsed(replaced(contents("model.bin"), "<!EndOfComponent> ", "")) ==
              nnet1::read("model.bin"));
    });
}

TEST_CASE("a prototype gives the model that Kaldi makes from the same seed") {
    for_each_case([] {
        if (!std::filesystem::exists("proto")) return;
        const description model = nnet1::initialise("proto");
        check_same_text(written(model),
                        contents(std::filesystem::exists("init.txt") ? "init.txt" : "model.txt"));
        for (const std::string& variant : kaldi_test::retyped(contents("proto")))
            CHECK(initialised(variant) == model);
    });
    const std::string affine = line("AffineTransform", 2, 3);
    CHECK(initialised(affine, {.seed = 1}) != initialised(affine, {.seed = 2}));
    CHECK(initialised(affine + "</NnetProto>") == initialised(affine));
}

#ifdef __GLIBC__
TEST_CASE("the random numbers are glibc's") {
    for (const std::uint32_t seed : {0U, 1U, 777U, 2147483647U, 2147483648U, 4294967295U}) {
        std::srand(seed);
        nnet::detail::ark::c_random random{seed};
        // NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp)
        for (int draw = 0; draw < 40; ++draw) CHECK(random.next() == std::rand());
    }
}
#endif

TEST_CASE("a prototype takes arrays and networks from other files") {
    const sandbox here;
    write_file("matrix", "[ 1 2\n3 4 ]");
    write_file("shift", "<AddShift> 2 2 [ -0.5 -0.75 ]");
    write_file("tanh", line("Tanh", 1, 1));
    const description shift = nnet1::read("shift");
    const auto first = [](const std::string& prototype) {
        return initialised(prototype).components.at(0);
    };
    CHECK(first(line("LinearTransform", 2, 2, "<ReadMatrix> matrix")).arrays[0] ==
          floats{{1, 2}, {3, 4}});
    const auto rbm = first(
        line("Rbm", 2, 3,
             "<VisibleType> Bernoulli <HiddenType> Gaussian <VisibleBiasCmvnFilename> shift"));
    CHECK((rbm.settings.gaussian_hidden && !rbm.settings.gaussian_visible));
    CHECK(rbm.arrays[1](0, 1) == doctest::Approx(std::log(3.0)));
    CHECK(first(line("ParallelComponent", 3, 3,
                     "<NestedNnetProto> tanh </NestedNnetProto> <NestedNnet> shift </NestedNnet>"))
              .nested == std::vector{shift, parsed("<Tanh> 1 1")});
    CHECK(first(line("SentenceAveragingComponent", 2, 4, "<NestedNnetFilename> shift")).nested ==
          std::vector{shift});

    const auto bases = [&](const std::string& options) {
        return first(line("MultiBasisComponent", 4, 2, "<SelectorFilename> shift " + options))
            .nested;
    };
    const description identity = parsed("<AffineTransform> 2 2 [ 1 0; 0 1 ] [ 0 0 ]");
    CHECK(bases("") == std::vector{shift, identity, identity});
    CHECK(bases("<BasisFilename> shift") == std::vector{shift, shift, shift});
    CHECK(bases("<BasisFilenameVector> shift shift </BasisFilenameVector>").size() == 3);

    const auto pools = first(line("FramePoolingComponent", 5, 2,
                                  "<FeatureDim> 1 <CentralOffset> [ -1 -1 ] <PoolSize> [ -2 4 ]"));
    CHECK(pools.integers == std::vector{0, 1});
    CHECK(pools.arrays == std::vector{floats(1, 2, 0.5F), floats(1, 4, 0.25F)});
}

TEST_CASE("a command in a prototype or in place of a model runs only where it was allowed") {
    const sandbox here;
    const kaldi_test::shell_tools tools;
    const std::string make = io_test::is_posix ? "./make.bat" : "make.bat";
    write_file("inner", "<Tanh> 1 1");
    write_file(make, "touch ran && cat inner");
    if (!io_test::is_posix) write_file(make, "@call touch ran\r\n@cat inner\r\n");
    std::filesystem::permissions(make, std::filesystem::perms::owner_all);
    write_file("proto",
               line("SentenceAveragingComponent", 1, 2, "<NestedNnetFilename> " + make + '|'));
    check_mentions(complaint([] { (void)nnet1::read("./make |"); }), "allow::command");
    check_mentions(complaint([] { (void)nnet1::initialise("cat proto |", {.allow = {true}}); }),
                   "is a command inside a file");
    for (const std::string& prototype :
         {line("LinearTransform", 1, 1, "<ReadMatrix> ./make|"),
          line("ParallelComponent", 1, 1, "<NestedNnetProto> ./make| </NestedNnetProto>")})
        check_mentions(prototype_refusal(prototype), "is a command inside a file");
    CHECK(!std::filesystem::exists("ran"));
    CHECK(nnet1::initialise("proto", {.allow = {.commands_in_files = true}}).outputs() == 2);
    check_mentions(complaint([] { (void)nnet1::read("cat inner && exit 2 |", {true}); }),
                   "status 2");
}

TEST_CASE("line ends, tabs, blank lines and a decimal-comma locale change no model") {
    const kaldi_test::german_locale german;
    for_each_case([] {
        const description model = nnet1::read("model.bin");
        for (const std::string& variant : kaldi_test::retyped(contents("model.txt")))
            CHECK(parsed(variant) == model);
        CHECK(written(model) == contents("model.txt"));
    });
    CHECK(initialised(line("Rescale", 1, 1, "<InitParam> 1234.5")).components[0].arrays[0] ==
          floats{{1234.5F}});
}

TEST_CASE("a model that is cut at any byte is refused") {
    for (const char* name : {"model-editing/model.bin", "component-frame-pooling/model.bin",
                             "component-convolutional/model.txt", "component-kl-hmm/model.bin"}) {
        const std::string whole = contents("tests/kaldi/cases/"s + name);
        const std::size_t end = whole.rfind("</Nnet>") + 7;
        REQUIRE(end > 100);
        for (std::size_t size = 0; size < end; ++size)
            CHECK(refusal(whole.substr(0, size)).starts_with("stream: "));
    }
}

TEST_CASE("a damaged byte gives an error, or a model that can be written and read again") {
    std::mt19937 random{1};
    for_each_case([&] {
        const std::string whole = contents("model.bin");
        for (int trial = 0; trial < 20; ++trial) {
            std::string bytes = whole;
            bytes[random() % std::min<std::size_t>(bytes.size(), 160)] =
                static_cast<char>(random());
            description model;
            if (complaint([&] { model = parsed(bytes); }).empty())
                CHECK(parsed(written(model, format::binary)) == model);
        }
    });
}

TEST_CASE("a file of another kind is named") {
    for (const std::string& mark : {""s, "\0B"s}) {
        const std::string transitions = mark + "<TransitionModel> <Topology> </TransitionModel> ";
        check_mentions(refusal(mark + "<Nnet> <NumComponents> "), "found an nnet2 model");
        check_mentions(refusal(transitions + "<Nnet> <NumComponents> "), "found an nnet2 model");
        check_mentions(refusal(mark + "<Nnet3> \n"), "found an nnet3 model");
        check_mentions(refusal(transitions + "<Nnet3> \n"), "found an nnet3 model");
        check_mentions(refusal(transitions + "<DIMENSION> "), "found a GMM");
        check_mentions(refusal(mark + "<DiagGMM> "), "found a GMM");
        check_mentions(refusal(transitions), "found a transition model with no network");
        check_mentions(refusal(mark), "found nothing");
    }
    const working_in here{"tests/kaldi/cases"};
    for (const char* name : {"tables/matrix.bin", "tables/matrix.txt"})
        check_mentions(refusal(contents(name)), "found a bare matrix");
    for (const char* name : {"tables/matrices.ark", "tables/matrices.txt"})
        check_mentions(refusal(contents(name)), "found an archive");
    check_mentions(refusal(contents("component-tanh/proto")), "found a prototype");
    check_mentions(refusal(line("Tanh", 1, 1)), "found a prototype");
    check_mentions(prototype_refusal(contents("component-tanh/model.bin")), "found a model");
    check_mentions(prototype_refusal("<Tanh> 1 1"), "this is a model");
}

TEST_CASE("a wrong model is refused with the place and what was found") {
    CHECK(refusal("<Tanh> 2 2\n<Swish> 2 2") ==
          "stream: line 2: found the unknown component <Swish>");
    CHECK(refusal("<Tanh> 2 2\n<LinearTransform> 1 2\n[ 1 2 3 ]") ==
          "stream: line 3: component 2 (<LinearTransform>): expected weight of 1 x 2, found 1 x 3");
    const std::vector<std::vector<std::string>> faults{
        {"<Nnet> </Nnet>", "has no components"},
        {"<Nnet> <Tanh> 1 1", "is cut short"},
        {"<Nnet> <Tanh> 1 1 </Nnet> <Nnet>", "nnet-concat"},
        {"<Tanh> 1 1 <Tanh> 2 2", "expected 1 inputs"},
        {"<Tanh> 2 1", "expected 1 outputs, found 2"},
        {"<Tanh> 0 0", "at least 1"},
        {"<Rescale> 1 1 [ nan ]", "finite values of scale"},
        {"<Rescale> 1 1 <MaxNorm> 1 [ 1 ]", "found \"<MaxNorm>\""},
        {"<Dropout> 1 1 <DropoutRate> 1", "below 1, found 1"},
        {"<Splice> 3 2 [ 0 1 ]", "expected 4 outputs"},
        {"<Copy> 1 2 [ 0 ]", "from 1 to 2, found 0"},
        {"<BlockSoftmax> 4 4 [ 1 2 ]", "found 3"},
        {"<LstmProjected> 1 1 [ 1 ]", "<CellDim>"},
        {"<BlstmProjected> 3 1 <CellDim> 1", "multiple of 2"},
        {"<MaxPoolingComponent> 1 4 <PoolSize> 3 <PoolStep> 2 <PoolStride> 1", "do not fill 4"},
        {"<ConvolutionalComponent> 1 1 <PatchDim> 1 <PatchStride> 1 <Filters>", "<PatchStep>"},
        {"<FramePoolingComponent> 1 2 <FeatureDim> 1 <FrameOffset> [ 1 ] <FrameWeight> [ 1 1 ]",
         "expected 1 to 1 frames"},
        {"<Rbm> 1 1 bern poisson", "bern or gauss"},
        {"<SentenceAveragingComponent> 3 1 <Nnet> <Tanh> 1 1 </Nnet>", "expected 2 outputs"},
        {"<AffineTransform> 2147483647 2147483647 [ 1 ]", "found 1 x 1"},
        {"<ParallelComponent> 1 1 <NestedNnetCount> 2147483647", "is cut short"},
        {"\0B<Splice> \4\1\0\0\0\4\1\0\0\0\4\xFF\xFF\xFF\x7F"s, "is cut short"}};
    for (const auto& fault : faults) check_mentions(refusal(fault[0]), fault[1]);

    std::string deep;
    for (int level = 0; level < 10000; ++level) deep += "<SentenceAveragingComponent> 2 1 <Nnet> ";
    check_mentions(refusal(deep), "nest more than 32 deep");
}

TEST_CASE("a wrong prototype is refused with the line and what was found") {
    const sandbox here;
    CHECK(prototype_refusal("\n" + line("AddShift", 1, 1, "<Init> 1")) ==
          "stream: line 2: component 1 (<AddShift>): expected one of <LearnRateCoef> <InitParam>, "
          "found \"<Init>\"");
    write_file("loop", line("SentenceAveragingComponent", 1, 2, "<NestedNnetProto> loop"));
    const std::vector<std::vector<std::string>> faults{
        {"<NnetProto>\n</NnetProto>\n", "found no components"},
        {"# a comment\n", "found \"#\""},
        {contents("loop"), "loop includes itself"},
        {line("Tanh", 1, 1) + line("Tanh", 2, 2),
         "line 2: component 2 (<Tanh>): expected 1 inputs"},
        {line("Tanh", 1, 1, "<Tanh> <InputDim> 1 <OutputDim> 1"), "one component"},
        {line("AffineTransform", 1, 1, "<ParamStddev> 0,1"), "decimal point"},
        {line("AffineTransform", 1, 1, "<ParamStddev>"), "expected a number"},
        {line("AffineTransform", 2000000000, 2000000000), "past max_values"},
        {line("BlockSoftmax", 1, 1), "expected the option <BlockDims>"},
        {line("Splice", 1, 1, "<BuildVector> 0:2147483647 </BuildVector>"), "more numbers"},
        {line("Splice", 1, 1, "<BuildVector> 0:0:1 </BuildVector>"), "ascending"},
        {line("Splice", 1, 1, "<BuildVector> 0"), "expected </BuildVector>"},
        {line("MultiBasisComponent", 2, 1), "expected 1 selector, found 0"},
        {line("ParallelComponent", 1, 1, "<NestedNnet> absent </NestedNnet>"), "absent: cannot"}};
    for (const auto& fault : faults) check_mentions(prototype_refusal(fault[0]), fault[1]);
    CHECK(initialised(line("Tanh", 1, 1, "<LearnRateCoef> 0")) == parsed("<Tanh> 1 1"));
}

TEST_CASE("an invalid description is not written, and the old file stays") {
    const sandbox here;
    const description good = initialised(line("AffineTransform", 2, 3));
    nnet1::write("model", good);
    description bad = good;
    bad.components[0].arrays[1](0, 2) = nnet::detail::infinite<float>();
    CHECK_THROWS_AS(nnet1::write("model", bad), nnet::non_finite_error);
    bad.components[0].arrays.pop_back();
    CHECK_THROWS_AS(nnet1::write("model", bad), nnet::argument_error);
    CHECK_THROWS_AS(nnet1::write("model", {}), nnet::argument_error);
    CHECK(nnet1::read("model") == good);
    CHECK(here.folder.entry_count() == 1);
}

TEST_CASE("edits give Kaldi's results, and refuse what cannot be") {
    const working_in here{"tests/kaldi/cases/model-editing"};
    const description model = nnet1::read("model.bin");
    const description head = nnet1::trim(model, 0, 2);
    const description tail = nnet1::with_dropout_rate(nnet1::trim(model, 1, 0), 0.4F);
    CHECK(written(head) == contents("head.txt"));
    CHECK(written(tail) == contents("tail.txt"));
    CHECK(written(nnet1::concatenate(head, tail)) == contents("joined.txt"));
    // Kaldi's branch.txt is an empty network, so the branch is cut out of its model.txt.
    const std::string whole = contents("model.txt");
    const std::size_t start = whole.rfind("<Nnet>");
    const std::string second = whole.substr(start, whole.find("</ParallelComponent>") - start);
    CHECK(written(nnet1::branch(model, 1, 2)) == second);
    CHECK(written(nnet1::branch(model, 1)) == second);
    CHECK_THROWS_AS((void)nnet1::concatenate(tail, head), nnet::argument_error);
    CHECK_THROWS_AS((void)nnet1::trim(model, 1, 2), nnet::argument_error);
    CHECK_THROWS_AS((void)nnet1::branch(model, 2), nnet::argument_error);
    CHECK_THROWS_AS((void)nnet1::branch(model, 0, 0), nnet::argument_error);
    CHECK_THROWS_AS((void)nnet1::branch(head, 0), nnet::argument_error);
    CHECK_THROWS_AS((void)nnet1::with_dropout_rate(model, 1), nnet::argument_error);
}

TEST_CASE("a summary has Kaldi's totals, and the lines that recipes search for") {
    for_each_case([] {
        if (!std::filesystem::exists("info.txt")) return;
        const std::string ours = nnet1::summary(nnet1::read("model.bin"));
        const std::string theirs = contents("info.txt");
        const std::size_t head = theirs.find(", ", theirs.find(", output-dim") + 1);
        CHECK(ours.substr(0, head) == theirs.substr(0, head));
    });
    check_mentions(nnet1::summary(parsed("<Splice> 2 1 [ -1 1 ]")), "\n  frame_offsets [ -1 1 ]\n");
    check_mentions(nnet1::summary(parsed("<Rescale> 2 2 [ 1 3 ]")),
                   "scale ( min 1, max 3, mean 2, stddev 1, skewness 0, kurtosis -2 )");
}

TEST_CASE("published transforms are read" * doctest::skip(!kaldi_test::has_wild_files())) {
    const working_in here{"../shared/kaldi/wild"};
    const std::string current = "bob.kaldi/ami.feature_transform.txt";
    CHECK(written(nnet1::read(current)) == contents(current));
    CHECK(nnet1::read("phonvoc/identity.feature_transform") == parsed("<Splice> 29 29 [ 0 ]"));
    const description reverse = nnet1::read("phonvoc/reverse_cmvn_out_glob.nnet");
    CHECK(reverse.components.at(0).arrays.at(0)(0, 0) == 0.023049F);
    CHECK(reverse.components.at(1).arrays.at(0)(0, 28) == 5.271012F);
    const description unmarked = nnet1::read("phonvoc/final.feature_transform");
    CHECK(unmarked.components.at(0).integers.size() == 11);
    CHECK(unmarked.components.at(2).arrays.at(0)(0, 428) == 0.7977186F);
}
