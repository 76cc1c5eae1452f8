// Reads a cell as a number, with either decimal mark and whatever the global locale.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "nnet/io/decimals.hpp"

namespace nnet::detail::delimited {

constexpr char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// A number as `std::from_chars` takes it.
struct numeral {
    std::string plain;
    bool grouped_by_mark = false; ///< The cell had points or commas between its thousands.

    /// Nothing if it is too large for `T`. One that is too small is 0.
    template <class T>
    [[nodiscard]] std::optional<T> value() const {
        if (T exact{}; read_number(plain, exact).ec == std::errc{}) return exact;
        long double wide = 0;
        if (read_number(plain, wide).ec == std::errc{} && wide > -1 && wide < 1)
            return static_cast<T>(wide);
        return std::nullopt;
    }
};

/// The grammar is: a sign, digits that may be grouped in threes, a fraction, and an exponent.
class numeral_parser {
public:
    /// Nothing unless the whole cell is a number with this decimal mark.
    static std::optional<numeral> parse(std::string_view cell, char mark) {
        numeral_parser parser{cell};
        if (!parser.take_number(mark) || !parser.rest_.empty()) return std::nullopt;
        return parser.found_;
    }

private:
    explicit numeral_parser(std::string_view cell) : rest_{cell} {}

    bool take_number(char mark) {
        take_sign();
        const bool leading_zero = rest_.starts_with('0');
        std::size_t digits = take_digits();
        if (digits >= 1 && digits <= 3 && !leading_zero && !take_groups(other_mark(mark)))
            return false;
        if (take({&mark, 1})) {
            found_.plain += '.';
            digits += take_digits();
        }
        if (digits == 0) return false;
        if (!take("e") && !take("E")) return true;
        found_.plain += 'e';
        take_sign();
        return take_digits() > 0 && !found_.grouped_by_mark;
    }

    /// Besides a point or a comma, locales use spaces of three kinds and apostrophes of two.
    bool take_groups(char group_mark) {
        const std::string_view mark{&group_mark, 1};
        using view = std::string_view;
        for (const view separator : {mark, view{" "}, view{"\xC2\xA0"}, view{"\xE2\x80\xAF"},
                                     view{"'"}, view{"\xE2\x80\x99"}}) {
            if (!rest_.starts_with(separator)) continue;
            found_.grouped_by_mark = separator == mark;
            while (take(separator))
                if (take_digits() != 3) return false;
            break;
        }
        return true;
    }

    void take_sign() {
        constexpr std::string_view typographic_minus = "\xE2\x88\x92";
        if (!take("+") && (take("-") || take(typographic_minus))) found_.plain += '-';
    }

    std::size_t take_digits() {
        std::size_t count = 0;
        while (count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9') ++count;
        found_.plain += rest_.substr(0, count);
        rest_.remove_prefix(count);
        return count;
    }

    bool take(std::string_view prefix) {
        if (!rest_.starts_with(prefix)) return false;
        rest_.remove_prefix(prefix.size());
        return true;
    }

    std::string_view rest_;
    numeral found_;
};

/// With a decimal point if it can be read so, and else with a decimal comma.
inline std::optional<numeral> any_numeral(std::string_view cell) {
    auto by_point = numeral_parser::parse(cell, '.');
    return by_point ? by_point : numeral_parser::parse(cell, ',');
}

} // namespace nnet::detail::delimited
