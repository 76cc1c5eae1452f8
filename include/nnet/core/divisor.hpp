// Division by a number that stays the same, as a multiplication and a shift.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"

namespace nnet::detail {

/// Exact for numbers below 2^31 (Granlund and Montgomery, 1994).
class divisor {
public:
    divisor() = default; // a device rebuilds a kernel's arguments from bytes
    constexpr explicit divisor(std::size_t value)
        : value_{static_cast<std::uint32_t>(value)},
          shift_{31 + static_cast<std::uint32_t>(std::bit_width(value - 1))},
          factor_{(std::uint64_t{1} << shift_) / value + 1} {}

    [[nodiscard]] NNET_KERNEL_INLINE constexpr std::size_t value() const { return value_; }
    [[nodiscard]] NNET_KERNEL_INLINE constexpr std::size_t quotient(std::size_t number) const {
        return static_cast<std::size_t>(number * factor_ >> shift_);
    }

private:
    std::uint32_t value_ = 1;
    std::uint32_t shift_ = 0;
    std::uint64_t factor_ = 1;
};

} // namespace nnet::detail
