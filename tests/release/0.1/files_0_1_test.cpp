// Opens the files that release 0.1 wrote. Never change it: see ../README.md.
#include <doctest/doctest.h>

#include <cstddef>
#include <nnet/io/kaldi/tables.hpp>
#include <span>
#include <string>

#include "release/0.1/stored.hpp"

namespace {

std::string stored(const std::string& name) { return "tests/release/0.1/" + name; }

void check_close(std::span<const double> found, std::span<const double> expected) {
    REQUIRE(found.size() == expected.size());
    for (std::size_t i = 0; i < found.size(); ++i)
        CHECK(found[i] == doctest::Approx(expected[i]).epsilon(1e-6));
}

template <class Optimiser>
void check_resumes(const std::string& name) {
    release_0_1::training_run<Optimiser> resumed;
    nnet::load(resumed.teacher, stored(name + ".safetensors"));
    CHECK(resumed.teacher.steps() == 7);
    CHECK(resumed.teacher.epochs() == 1);
    CHECK(resumed.teacher.statistics().weight() == 16);
    resumed.fit();
    const auto unbroken = nnet::load<decltype(resumed.learner)>(stored(name + "_end.safetensors"));
    check_close(resumed.learner.parameters().flat(), unbroken.parameters().flat());
}

} // namespace

TEST_CASE("a model of every layer from release 0.1 opens, and gives the same outputs") {
    using network = nnet::model<release_0_1::every_layer, nnet::reference>;
    const auto opened = nnet::load<network>(stored("layers.safetensors"));
    CHECK(opened.seed().value == 1);
    CHECK(opened.dropout_rates() == std::vector{0.125F, 0.125F});
    CHECK(opened.training(4) == nnet::training_options{0.5F, 2, 3, true});

    const nnet::matrix<int> tokens{{4}, {0}, {nnet::null_token}, {2}};
    nnet::workspace work{opened, nnet::max_rows{4}};
    const auto heads = opened.forward({tokens, release_0_1::waves(4, 2)}, work);
    nnet::kaldi::keyed_reader<nnet::matrix<double>> expected{"ark:" + stored("layers.txt")};
    for (std::size_t head = 0; head < opened.heads().size(); ++head)
        check_close(nnet::matrix<double>{heads[head]}.flat(),
                    expected.at(std::to_string(head)).flat());
}

TEST_CASE("checkpoints from release 0.1 resume, and end where the unbroken runs did") {
    check_resumes<nnet::adam>("adam");
    check_resumes<nnet::natural_gradient>("natural");
}
