// The two kinds of 16-bit real number that files hold.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

namespace nnet::detail {

/// A sign, an exponent and a fraction, by the rules of IEEE 754.
struct half_format {
    std::string_view type; ///< As safetensors names it.
    int fraction_bits;

    [[nodiscard]] float value(std::uint16_t bits) const {
        const int size = bits & (sign - 1);
        const int exponent = std::max(size >> fraction_bits, 1) - 1;
        float found = std::ldexp(static_cast<float>(size - (exponent << fraction_bits)),
                                 exponent + least_exponent() - fraction_bits);
        if (size >= infinity())
            found = size == infinity() ? std::numeric_limits<float>::infinity()
                                       : std::numeric_limits<float>::quiet_NaN();
        return (bits & sign) != 0 ? -found : found;
    }

    /// Rounds a finite number to the nearest, and a tie to even. One too large becomes infinite.
    [[nodiscard]] std::uint16_t bits(float number) const {
        const int exponent = std::max(std::ilogb(number), least_exponent());
        const auto steps = static_cast<int>(
            std::nearbyint(std::ldexp(std::abs(number), fraction_bits - exponent)));
        const int size = ((exponent - least_exponent()) << fraction_bits) + steps;
        return static_cast<std::uint16_t>(std::min(size, infinity()) |
                                          (std::signbit(number) ? sign : 0));
    }

private:
    static constexpr int sign = 0x8000;

    [[nodiscard]] constexpr int infinity() const { return sign - (1 << fraction_bits); }
    [[nodiscard]] constexpr int least_exponent() const { return 2 - (1 << (14 - fraction_bits)); }
};

inline constexpr half_format f16_format{"F16", 10};
inline constexpr half_format bf16_format{"BF16", 7};

} // namespace nnet::detail
