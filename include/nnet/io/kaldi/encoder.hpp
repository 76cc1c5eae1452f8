// Writes the tokens and numbers that decoder.hpp reads, byte for byte as Kaldi does.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/decoder.hpp"
#include "nnet/io/kaldi/options.hpp"

namespace nnet::detail::ark {

inline std::int32_t to_int32(std::size_t size) {
    constexpr auto most = std::numeric_limits<std::int32_t>::max();
    if (std::cmp_greater(size, most))
        fail("a size in a Kaldi file is at most ", most, ", found ", size);
    return static_cast<std::int32_t>(size);
}

class encoder {
public:
    /// Appends to `bytes`, starting with the binary mark.
    encoder(std::string& bytes, kaldi::format form)
        : bytes_{&bytes}, binary_{form == kaldi::format::binary} {
        if (binary_) bytes += binary_mark;
    }

    [[nodiscard]] bool binary() const { return binary_; }

    void token(std::string_view word) const { bytes_->append(word).push_back(' '); }

    /// Brackets and line ends, which only text has.
    void layout(std::string_view characters) const {
        if (!binary_) *bytes_ += characters;
    }

    template <class Number>
    void raw_values(std::span<const Number> values) const {
        bytes_->append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    }

    template <class Number>
    void raw(Number value) const {
        raw_values<Number>({&value, 1});
    }

    template <class Number>
    void number(Number value) const {
        if (binary_) {
            bytes_->push_back(char{sizeof value});
            return raw(value);
        }
        std::array<char, 32> digits{};
        char* const first = digits.data();
        char* last = first + digits.size();
        if constexpr (std::integral<Number>)
            last = std::to_chars(first, last, value).ptr;
        else
            last = std::to_chars(first, last, value, std::chars_format::general, 7).ptr;
        token({first, last});
    }

    void size(std::size_t value) const { number(to_int32(value)); }

    void flag(bool value) const {
        bytes_->push_back(value ? 'T' : 'F');
        layout(" ");
    }

    /// Numbers with no size bytes.
    template <class Number>
    void run(std::span<const Number> values) const {
        if (binary_) return raw_values(values);
        for (const Number value : values) number(value);
    }

private:
    std::string* bytes_;
    bool binary_;
};

} // namespace nnet::detail::ark
