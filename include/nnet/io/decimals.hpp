// Reads numbers as `std::from_chars` does, also with a library that lacks it for reals: libc++
// before version 20 has none, and MinGW's reads a `long double` as a `double`.
#pragma once

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace nnet::detail {

/// The real number that a text starts with, spelt without a decimal mark. The C library then reads
/// it alike in every locale.
class markless_real {
public:
    explicit markless_real(std::string_view all) : rest_{all} {
        if (take("-")) spelling_ = "-";
        if (take_word() || take_decimal()) length_ = all.size() - rest_.size();
    }

    /// Of the number in the text, or 0 if there is none.
    [[nodiscard]] std::size_t length() const { return length_; }

    template <std::floating_point Real>
    std::errc convert(Real& value) const {
        if (length_ == 0) return std::errc::invalid_argument;
        errno = 0;
        Real found = 0;
        if constexpr (std::same_as<Real, float>)
            found = std::strtof(spelling_.c_str(), nullptr);
        else if constexpr (std::same_as<Real, double>)
            found = std::strtod(spelling_.c_str(), nullptr);
        else
            found = std::strtold(spelling_.c_str(), nullptr);
        // The C library also calls a subnormal number out of range.
        if (errno == ERANGE && (found == 0 || found < -1 || found > 1))
            return std::errc::result_out_of_range;
        value = found;
        return {};
    }

private:
    bool take_word() {
        if (take("infinity") || take("inf")) {
            spelling_ += "inf";
            return true;
        }
        if (!take("nan")) return false;
        spelling_ += "nan";
        const std::size_t end = rest_.find_first_not_of(
            "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", 1);
        if (rest_.starts_with('(') && end < rest_.size() && rest_[end] == ')')
            rest_.remove_prefix(end + 1);
        return true;
    }

    bool take_decimal() {
        const std::string_view whole = take_digits();
        const std::string_view fraction = take(".") ? take_digits() : "";
        if (whole.empty() && fraction.empty()) return false;
        spelling_.append(whole).append(fraction).append("e");
        spelling_ += std::to_string(take_exponent() - std::ssize(fraction));
        return true;
    }

    std::int64_t take_exponent() {
        constexpr std::int64_t beyond_any_real = 1'000'000'000;
        const std::string_view before = rest_;
        if (!take("e")) return 0;
        const bool negative = !take("+") && take("-");
        const std::string_view digits = take_digits();
        if (digits.empty()) rest_ = before;
        std::int64_t size = 0;
        for (const char digit : digits) size = std::min(10 * size + (digit - '0'), beyond_any_real);
        return negative ? -size : size;
    }

    std::string_view take_digits() {
        const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
        rest_.remove_prefix(digits.size());
        return digits;
    }

    /// In either case.
    bool take(std::string_view word) {
        const auto matches = [](char lower, char found) {
            return found == lower || (lower >= 'a' && found == lower - 'a' + 'A');
        };
        if (!std::ranges::equal(word, rest_.substr(0, word.size()), matches)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    std::string_view rest_;
    std::string spelling_;
    std::size_t length_ = 0;
};

/// Whether `std::from_chars` serves.
template <class Number>
concept read_by_the_library =
#ifdef __cpp_lib_to_chars
    !std::same_as<Number, long double>;
#else
    std::integral<Number>;
#endif

template <class Number>
std::from_chars_result read_number(std::string_view all, Number& value) {
    const char* const first = std::to_address(all.begin());
    if constexpr (read_by_the_library<Number>) {
        return std::from_chars(first, first + all.size(), value);
    } else {
        const markless_real real{all};
        return {first + real.length(), real.convert(value)};
    }
}

} // namespace nnet::detail
