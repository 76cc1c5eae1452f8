// Tests the reader of reals that stands in where the standard library has none.
#include "nnet/io/decimals.hpp"

#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "nnet/core/floats.hpp"
#include "nnet/io/subnormals.hpp"

namespace {

using nnet::detail::markless_real;

/// The characters that were taken, and the bits of the float or what was wrong.
std::string outcome(std::size_t length, std::errc fault, float value) {
    const std::string taken = std::to_string(length) + ' ';
    if (fault == std::errc::invalid_argument) return taken + "no number";
    if (fault == std::errc::result_out_of_range) return taken + "out of range";
    if (nnet::detail::is_nan(value)) return taken + "NaN";
    return taken + std::to_string(std::bit_cast<std::uint32_t>(value));
}

std::string read(std::string_view all) {
    const nnet::detail::keep_subnormals exact;
    const markless_real real{all};
    float value = 0;
    const std::errc fault = real.convert(value);
    return outcome(real.length(), fault, value);
}

} // namespace

TEST_CASE("a real is read as far as it goes, and refused if no float holds it") {
    CHECK(read("-1.5e1x") == outcome(6, {}, -15));
    CHECK(read("5.e+") == outcome(2, {}, 5));
    CHECK(read(".5,5") == outcome(2, {}, 0.5F));
    CHECK(read("0x10") == outcome(1, {}, 0));
    CHECK(read("0e99999999999999999999") == outcome(22, {}, 0));
    CHECK(read("1e-45") == "5 1");
    CHECK(read("-Infinity") == "9 4286578688");
    CHECK(read("NaN(a_1)") == "8 NaN");
    CHECK(read("nan(") == "3 NaN");
    CHECK(read("1e39") == "4 out of range");
    CHECK(read("1e-46") == "5 out of range");
    for (const char* none : {"", "-", ".", "+1", " 1", "e5", "in"})
        CHECK(read(none) == "0 no number");
}

TEST_CASE("the shortest spelling of any float is read back to its bits") {
    const nnet::detail::keep_subnormals exact;
    std::mt19937 random{1};
    for (int trial = 0; trial < 5000; ++trial) {
        const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
        if (nnet::detail::is_nan(value)) continue;
        std::array<char, 32> digits{};
        const std::string_view all{
            digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
        REQUIRE(read(all) == outcome(all.size(), {}, value));
    }
}

#ifdef __cpp_lib_to_chars
TEST_CASE("any text is read as std::from_chars reads it") {
    const nnet::detail::keep_subnormals exact;
    constexpr std::array parts{"0", "1", "4", "39", "16777217", ".",
                               "e", "E", "-", "+",  "inf",      "x"};
    std::mt19937 random{2};
    for (int trial = 0; trial < 20'000; ++trial) {
        std::string all;
        for (auto count = random() % 7; count > 0; --count) all += parts[random() % parts.size()];
        float value = 0;
        const auto [stop, fault] = std::from_chars(all.data(), all.data() + all.size(), value);
        CAPTURE(all);
        REQUIRE(read(all) == outcome(static_cast<std::size_t>(stop - all.data()), fault, value));
    }
}
#endif
