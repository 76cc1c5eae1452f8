// Counter-based random numbers: each is a hash of its place, so no order of work can change one.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet {

/// Fixes a model's initial parameters, its dropout masks and the order of its examples.
struct seed {
    std::uint64_t value = 0;
};

namespace detail {

/// A node in a tree of independent streams: `key[step][layer][row]` names one row's numbers.
struct random_key {
    std::uint64_t bits = 0;

    /// Uses the constants of SplitMix64 (Steele, Lea and Flood, 2014).
    NNET_KERNEL_INLINE constexpr random_key operator[](std::uint64_t branch) const {
        std::uint64_t mixed = bits + (branch + 1) * 0x9E3779B97F4A7C15U;
        mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9U;
        mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
        return {mixed ^ (mixed >> 31U)};
    }

    /// Uniform in [0, 1), with 24 bits, so that float and double hold the same number.
    [[nodiscard]] constexpr float uniform() const {
        return static_cast<float>(bits >> 40U) * 0x1p-24F;
    }
};

enum class random_use : std::uint8_t { parameters, noise, order, checks, draws, samples };

constexpr random_key key_for(seed origin, random_use use) {
    return random_key{}[origin.value][static_cast<std::uint64_t>(use)];
}

/// Each trainer, tape and gradient of one model has noise and an order of its own: that of the next
/// draw, counted from 0.
constexpr random_key key_for(seed origin, random_use use, std::size_t draw) {
    return draw == 0 ? key_for(origin, use)
                     : key_for(origin, random_use::draws)[draw][static_cast<std::uint64_t>(use)];
}

/// 24 random bits for each column of one row. `Word` holds 32-bit lanes, which every instruction
/// set multiplies quickly, and `word` makes one from a number. The rounds have the constants of
/// MurmurHash3's finaliser.
template <class Word, class MakeWord>
NNET_KERNEL_INLINE Word random_bits(random_key row, Word column, MakeWord word) {
    Word mixed = column * word(0x9E3779B9U) + word(static_cast<std::uint32_t>(row.bits));
    mixed = (mixed ^ (mixed >> word(16U))) * word(0x85EBCA6BU);
    mixed = mixed ^ word(static_cast<std::uint32_t>(row.bits >> 32U));
    mixed = (mixed ^ (mixed >> word(13U))) * word(0xC2B2AE35U);
    mixed = (mixed ^ (mixed >> word(16U))) * word(0x85EBCA6BU);
    return mixed >> word(8U);
}

/// The numbers below `count`, sorted by their random keys, which all differ. Unlike
/// `std::shuffle`, this is the same order with every standard library and on a GPU.
inline std::vector<std::size_t> random_order(std::size_t count, random_key key) {
    // The keys are uniform, so their first bits deal them into short runs, which insertion sorts.
    const int bits = static_cast<int>(std::bit_width(count / 4 + 1));
    const auto run_of = [=](std::size_t item) {
        return static_cast<std::size_t>(key[item].bits >> (64 - bits));
    };
    std::vector<std::size_t> starts((std::size_t{1} << bits) + 1);
    for (std::size_t item = 0; item < count; ++item) ++starts[run_of(item) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<std::size_t> order(count);
    for (std::size_t item = 0; item < count; ++item) order[starts[run_of(item)]++] = item;
    for (std::size_t next = 1; next < count; ++next)
        for (std::size_t i = next; i > 0 && key[order[i]].bits < key[order[i - 1]].bits; --i)
            std::swap(order[i], order[i - 1]);
    return order;
}

} // namespace detail
} // namespace nnet
NNET_END_SHARED_CODE
