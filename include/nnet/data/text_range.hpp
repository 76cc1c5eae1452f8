// Tells the end of a `std::views::istream` from text that it could not read, where it ends too.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <istream>
#include <optional>
#include <ranges>
#include <string>

#include "nnet/core/error.hpp"

namespace nnet::detail {

/// Throws for the line that holds `place`, which is negative if it is not known.
[[noreturn]] inline void refuse_line(std::istream& in, std::streamoff place, std::size_t examples) {
    if (place < 0 || !in.seekg(0))
        fail<file_error>("stream: cannot read example ", examples,
                         examples == 0 ? "; does the file exist?" : "");
    std::string line;
    std::size_t number = 0;
    // In Windows' text mode, a place is not the number of characters before it.
    while (std::streamoff{in.tellg()} <= place && std::getline(in, line)) ++number;
    if (line.ends_with('\r')) line.pop_back();
    const bool marked = line.starts_with("\xEF\xBB\xBF") || line.starts_with("\xFF\xFE");
    line.resize(std::min<std::size_t>(line.size(), 80));
    std::ranges::replace_if(line, [](char c) { return c != '\t' && (c < ' ' || c > '~'); }, '?');
    fail<file_error>("stream: line ", number, " cannot be read as an example",
                     marked ? ", as it starts with a byte-order mark" : "", ": \"", line, '"');
}

template <class Range>
inline constexpr bool is_istream_view = false;
template <class Value>
inline constexpr bool
    is_istream_view<std::ranges::basic_istream_view<Value, char, std::char_traits<char>>> = true;

/// The stream behind a range, if any. It looks through adaptors, such as `views::transform`.
template <class Range>
std::istream* stream_behind([[maybe_unused]] const Range& range) {
    if constexpr (is_istream_view<Range>) {
        // The view does not give its stream out, but every library keeps a pointer to it first.
        std::istream* in = nullptr;
        std::memcpy(static_cast<void*>(&in), static_cast<const void*>(&range), sizeof(void*));
        return in;
    } else if constexpr (!std::ranges::forward_range<Range> && requires { range.base(); }) {
        return stream_behind(range.base());
    } else {
        return nullptr;
    }
}

/// Follows a range of examples as it is read. It does nothing unless they come from an `istream`.
class text_checker {
public:
    explicit text_checker(std::istream* in) : in_{in} { before_next_example(); }

    void before_next_example() {
        if (in_ != nullptr) unread_ = in_->good() ? in_->rdbuf()->in_avail() : 0;
    }

    /// Throws unless the last read has failed only because there was no further example.
    void check_end(std::size_t examples) const {
        if (in_ == nullptr || !in_->fail()) return;
        const std::ios::iostate state = in_->rdstate();
        in_->clear();
        if ((state & std::ios::badbit) != 0) refuse_line(*in_, -1, examples);
        if ((state & std::ios::eofbit) == 0) refuse_line(*in_, in_->tellg(), examples);
        if (const auto place = numbers_left_over()) refuse_line(*in_, *place, examples);
        in_->clear(state);
    }

private:
    /// Where a line of numbers lies in the text that the last read took: an example that is cut
    /// short. Other text there, such as a comment, is for the user's reader to pass over.
    [[nodiscard]] std::optional<std::streamoff> numbers_left_over() const {
        if (unread_ <= 0 || !in_->seekg(-unread_, std::ios::end)) return std::nullopt;
        for (std::string line; (*in_ >> std::ws).good();) {
            const std::streamoff place = in_->tellg();
            if (std::getline(*in_, line) && line.find_first_of("0123456789+-.") == 0) return place;
        }
        return std::nullopt;
    }

    std::istream* in_;
    std::streamsize unread_ = 0; ///< At least so many bytes followed the last whole example.
};

} // namespace nnet::detail
