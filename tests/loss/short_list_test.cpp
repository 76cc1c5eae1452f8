// Tests how a short list labels words, and the probabilities that its three rules give them.
#include "nnet/loss/short_list.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnet/loss/targets.hpp"
#include "support/values.hpp"

namespace test {
namespace {

using rule = nnet::short_list_rule;

// Five words, of which two are listed.
constexpr nnet::short_list list{2};
constexpr std::array outputs{0.5F, 0.25F, 0.25F};
constexpr std::array unigram{0.4, 0.2, 0.2, 0.1, 0.1};

void check_words(rule chosen, const std::array<double, 5>& expected, double total) {
    double sum = 0;
    for (std::size_t rank = 0; rank < expected.size(); ++rank) {
        CAPTURE(rank);
        const double found = list.probability(outputs, rank, {unigram.at(rank), 0.6}, chosen);
        CHECK(found == doctest::Approx(expected.at(rank)));
        sum += found;
    }
    CHECK(sum == doctest::Approx(total));
}

TEST_CASE("a short list gives each listed word an output, and all others the last") {
    CHECK(list.output_width() == 3);
    CHECK(list.output_of(0) == 0);
    CHECK(list.output_of(1) == 1);
    CHECK(list.output_of(2) == 2);
    CHECK(list.output_of(std::uint64_t{1} << 40U) == 2);
    CHECK(list.output_of(nnet::no_label) == nnet::no_label);
    CHECK(nnet::short_list{256}.output_of(std::uint8_t{255}) == 255);
}

TEST_CASE("by default the unlisted words share the last output as the back-off model would") {
    check_words(rule::share_rest, {0.5, 0.25, 0.125, 0.0625, 0.0625}, 1);
    CHECK(list.probability(outputs, 2, {.word = 0.2, .listed = 0.6}) == doctest::Approx(0.125));
}

TEST_CASE("CSLM's rule leaves unlisted words to the back-off model, and does not sum to 1") {
    check_words(rule::cslm, {0.5, 0.25, 0.2, 0.1, 0.1}, 1.15);
}

TEST_CASE("CSLM's renormalised rule gives the list the back-off model's total for it") {
    check_words(rule::cslm_renormalised, {0.4, 0.2, 0.2, 0.1, 0.1}, 1);
}

TEST_CASE("an empty short list is the back-off model") {
    CHECK(nnet::short_list{0}.probability(std::vector{1.0}, 7, {.word = 0.3, .listed = 0}) == 0.3);
}

TEST_CASE("a short list's probabilities stay finite where rounding leaves no mass to share") {
    CHECK(list.probability(outputs, 2, {.word = 0, .listed = 1}) == 0);
    CHECK(list.probability(outputs, 2, {.word = 1e-20, .listed = 1 + 1e-9}) == 0.25);
    const std::array saturated{0x1p-40F, 0.0F, 1.0F};
    CHECK(list.probability(saturated, 0, {0.4, 0.6}, rule::cslm_renormalised) == 0.6);
    CHECK(list.probability(saturated, 1, {0.2, 0.6}, rule::cslm_renormalised) == 0);
}

TEST_CASE("a short list refuses a row of another width, and log probabilities") {
    CHECK_REFUSED("expected 3 outputs, found 2", list.probability(std::array{0.5F, 0.5F}, 0, {}));
    CHECK_REFUSED("from 0 to 1, found -1.6 and 0.6", list.probability(outputs, 2, {-1.6, 0.6}));
    CHECK_REFUSED("from 0 to 1, found 0.2 and 60", list.probability(outputs, 2, {0.2, 60}));
    CHECK_REFUSED("from 0 to 1", list.probability(outputs, 2, {not_a_number, 0.6}));
}

} // namespace
} // namespace test
