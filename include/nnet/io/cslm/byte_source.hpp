// Takes fields from a stream that cannot seek, and looks a little way ahead.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <istream>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::mach {

static_assert(std::endian::native == std::endian::little,
              "nnet: files can be read and written only on a little-endian processor");

class byte_source {
public:
    explicit byte_source(std::istream& in) : in_{&in} {}

    [[nodiscard]] std::size_t offset() const { return offset_; }

    /// Fewer than `count` bytes only at the end. They leave the stream, so look only at bytes that
    /// must belong to the model.
    std::string_view peek(std::size_t count) {
        if (ahead_.size() < count) ahead_ += read_up_to(*in_, count - ahead_.size());
        return std::string_view{ahead_}.substr(0, count);
    }

    /// The int32 after `skipped` others, or -1 if the stream ends first.
    std::int32_t peek_number(std::size_t skipped) {
        std::int32_t value = -1;
        const std::size_t end = (skipped + 1) * sizeof value;
        if (const std::string_view bytes = peek(end); bytes.size() == end)
            std::memcpy(&value, &bytes[end - sizeof value], sizeof value);
        return value;
    }

    std::string take(std::uint64_t wanted, std::string_view what) {
        const auto count = static_cast<std::size_t>(std::min<std::uint64_t>(wanted, SIZE_MAX));
        if (const std::size_t found = peek(count).size(); found < wanted)
            fail<file_error>("is cut short: expected ", wanted, " bytes of ", what, ", found ",
                             found);
        std::string bytes = std::exchange(ahead_, ahead_.substr(count));
        bytes.resize(count);
        offset_ += count;
        return bytes;
    }

    template <class Number = std::int32_t>
    Number number(std::string_view what) {
        Number value = 0;
        std::memcpy(&value, take(sizeof value, what).data(), sizeof value);
        return value;
    }

private:
    std::istream* in_;
    std::string ahead_;
    std::size_t offset_ = 0;
};

} // namespace nnet::detail::mach
