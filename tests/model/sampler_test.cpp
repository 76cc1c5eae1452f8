// The distributions that a sampler draws from, and what it refuses.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "nnet/model/sampler.hpp"
#include "support/allocations.hpp"
#include "support/values.hpp"

namespace test {
namespace {

/// How often each token is drawn. One standard deviation is at most 0.005.
table frequencies(const nnet::sampling_options& options, bool as_logits = true) {
    const std::vector<float> shares{0.1F, 0.4F, 0, 0.2F, 0.3F};
    std::vector<float> logits(shares.size());
    std::ranges::transform(shares, logits.begin(), [](float share) {
        return share > 0 ? std::log(share) + 50 : -float_infinity;
    });
    nnet::sampler choose{nnet::seed{1}, options};
    table counts(1, shares.size());
    for (int draw = 0; draw < 10000; ++draw) {
        const auto token =
            as_logits ? choose.from_logits(logits) : choose.from_probabilities(shares);
        counts(0, static_cast<std::size_t>(token)) += 1e-4;
    }
    return counts;
}

TEST_CASE("a sampler draws from the distribution that its options leave") {
    const auto check = [](const table& found, const table& expected) {
        CHECK(error(found, expected) < 0.015);
        for (std::size_t token = 0; token < found.size(); ++token)
            CHECK((found(0, token) == 0) == (expected(0, token) == 0));
    };
    check(frequencies({}), {{0.1, 0.4, 0, 0.2, 0.3}});
    check(frequencies({}, false), {{0.1, 0.4, 0, 0.2, 0.3}});
    check(frequencies(nnet::greedy), {{0, 1, 0, 0, 0}});
    check(frequencies({.temperature = 0.5}), {{1.0 / 30, 16.0 / 30, 0, 4.0 / 30, 9.0 / 30}});
    check(frequencies({.top_k = 2}), {{0, 4.0 / 7, 0, 0, 3.0 / 7}});
    check(frequencies({.top_k = 99}), {{0.1, 0.4, 0, 0.2, 0.3}});
    check(frequencies({.top_p = 0.75}), {{0, 4.0 / 9, 0, 2.0 / 9, 3.0 / 9}});
    check(frequencies({.top_k = 3, .top_p = 0.75}), {{0, 4.0 / 7, 0, 0, 3.0 / 7}});
    check(frequencies({.top_p = 1e-9}), {{0, 1, 0, 0, 0}});
}

TEST_CASE("a sampler is fixed by its seed, breaks ties by the first token, and allocates once") {
    const std::vector<float> level(1000);
    nnet::sampler choose{nnet::seed{1}, {.top_p = 0.7}};
    nnet::sampler copy = choose;
    nnet::sampler other{nnet::seed{2}, {.top_p = 0.7}};
    int highest = 0;
    int agreements = 0;
    for (int draw = 0; draw < 30; ++draw) {
        const int token = choose.from_logits(level);
        CHECK(copy.from_logits(level) == token);
        agreements += other.from_logits(level) == token ? 1 : 0;
        highest = std::max(highest, token);
    }
    CHECK(agreements < 3);
    CHECK((highest > 576 && highest < 700));
    CHECK(allocations_in([&] { choose.from_logits(level); }) == 0);
    CHECK(nnet::sampler{nnet::seed{1}, nnet::greedy}.from_logits(level) == 0);
}

TEST_CASE("a sampler refuses what is no distribution") {
    const nnet::seed any{1};
    CHECK_REFUSED("temperature of 0 or more", nnet::sampler{any, {.temperature = -1}});
    CHECK_REFUSED("top_p above 0", nnet::sampler{any, {.top_p = 0}});
    nnet::sampler choose{any};
    CHECK_REFUSED("none of the 0 tokens", choose.from_logits(std::vector<float>{}));
    CHECK_REFUSED("none of the 1 tokens", choose.from_logits(std::vector{-float_infinity}));
    CHECK_REFUSED("call from_logits", choose.from_probabilities(std::vector{1.0F, -2.0F}));
    for (const float bad : {float_nan, float_infinity})
        CHECK_THROWS_WITH_AS(choose.from_logits(std::vector{0.0F, bad}),
                             doctest::Contains("the output for token 1 is"),
                             nnet::non_finite_error);
}

} // namespace
} // namespace test
