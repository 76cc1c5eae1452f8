// The random numbers that Kaldi draws on Linux, so that one seed gives one model in both.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "nnet/io/kaldi/compressed.hpp"

namespace nnet::detail::ark {

/// The sequence of glibc's `rand` after `srand(seed)`, on any system and with no global state:
/// x[n] = x[n - 31] + x[n - 3], started from a Lehmer generator.
class c_random {
public:
    static constexpr std::int32_t most = 2147483647;

    explicit c_random(std::uint32_t seed) {
        std::int64_t value = seed == 0 ? 1 : static_cast<std::int32_t>(seed);
        for (std::uint32_t& word : state_) {
            word = static_cast<std::uint32_t>(value);
            value = (value * 16807 % most + most) % most;
        }
        for (std::size_t unused = 0; unused < 10 * lag; ++unused) next();
    }

    /// From 0 to `most`.
    std::int32_t next() {
        std::uint32_t& sum = state_[(place_ + 3) % lag];
        sum += state_[place_];
        place_ = (place_ + 1) % lag;
        return static_cast<std::int32_t>(sum >> 1U);
    }

    float uniform(float mean, float width) {
        const float unit = static_cast<float>(next()) / static_cast<float>(most);
        return scale_and_shift(unit, width, mean - width / 2);
    }

    float gaussian(float deviation) {
        return gaussian_pair([this] { return next(); }, deviation)[0];
    }

    /// As Kaldi's `SetRandn`, which starts a generator of its own from one number of this one. Each
    /// row takes whole pairs.
    void fill_gaussian(matrix_view<float> values, float deviation) {
        auto draw = [state = static_cast<std::uint32_t>(next()) + 27437U]() mutable {
            return reentrant_next(state);
        };
        for (std::size_t row = 0; row < values.rows(); ++row)
            for (std::size_t j = 0; j < values.columns(); j += 2)
                std::copy_n(gaussian_pair(draw, deviation).begin(),
                            std::min<std::size_t>(2, values.columns() - j), &values(row, j));
    }

private:
    static constexpr std::size_t lag = 31;

    /// The method of Box and Muller.
    static std::array<float, 2> gaussian_pair(auto&& draw, float deviation) {
        const auto open_unit = [&] { return static_cast<float>((draw() + 1.0) / (most + 2.0)); };
        const float radius = std::sqrt(-2 * std::log(open_unit()));
        const auto angle = static_cast<float>(2 * std::numbers::pi * open_unit());
        return {scale_and_shift(radius * std::cos(angle), deviation, 0),
                scale_and_shift(radius * std::sin(angle), deviation, 0)};
    }

    /// The sequence of glibc's `rand_r`: 11, 10 and 10 bits from three steps of a congruence.
    static std::int32_t reentrant_next(std::uint32_t& state) {
        std::uint32_t value = 0;
        for (const unsigned bits : {11U, 10U, 10U}) {
            state = state * 1103515245U + 12345U;
            value = value << bits | (state >> 16U) % (1U << bits);
        }
        return static_cast<std::int32_t>(value);
    }

    std::array<std::uint32_t, lag> state_{};
    std::size_t place_ = 0;
};

} // namespace nnet::detail::ark
