// The name of a value: one that a network keeps for a later layer, or a column of data.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/core/error.hpp"

namespace nnet {

/// From 1 to 31 letters, digits and underscores. It can be a template argument.
struct value_name {
    static constexpr std::size_t longest = 31;

    std::array<char, longest + 1> letters{};

    constexpr value_name() = default;

    template <std::size_t Size>
    constexpr value_name(const char (&literal)[Size]) // NOLINT(*-avoid-c-arrays)
        : value_name{std::string_view{static_cast<const char*>(literal), Size - 1}} {}

    constexpr explicit value_name(std::string_view name) {
        if (!is_valid(name)) expected_1_to_31_letters_digits_or_underscores();
        std::ranges::copy(name, letters.begin());
    }

    [[nodiscard]] constexpr std::string_view view() const { return letters.data(); }

    friend constexpr bool operator==(const value_name&, const value_name&) = default;

private:
    static constexpr bool is_valid(std::string_view name) {
        constexpr std::string_view allowed =
            "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
        return !name.empty() && name.size() <= longest &&
               name.find_first_not_of(allowed) == std::string_view::npos;
    }

    /// At compile time, the name of this function is the error.
    [[noreturn]] static void expected_1_to_31_letters_digits_or_underscores() {
        detail::fail("the name of a value: expected 1 to ", longest,
                     " letters, digits or underscores");
    }
};

} // namespace nnet
