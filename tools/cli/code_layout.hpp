// Lays out the parts of a network's type in lines, and folds runs of equal parts into `repeat`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <nnet/core/error.hpp>
#include <span>
#include <string>
#include <vector>

namespace tools {

struct part {
    std::string code;
    std::string shape = {}; ///< Of its output, for a comment after its last line.

    [[nodiscard]] std::string ended(char sign) const {
        return code + sign + (shape.empty() ? "" : " // " + shape);
    }

    friend bool operator==(const part&, const part&) = default;
};

using parts = std::vector<part>;

/// On one line if that is short, and else with a line for each part.
inline part wrapped(const std::string& combinator, const parts& inner) {
    const std::string start = "nnet::" + combinator + '<';
    std::string line;
    std::string lines;
    for (const part& one : inner) {
        const bool is_last = &one == &inner.back();
        line += one.code + (is_last ? "" : ", ");
        lines += "\n    ";
        for (const char letter : is_last ? one.code : one.ended(','))
            lines += letter == '\n' ? "\n    " : std::string{letter};
    }
    const bool is_short = start.size() + line.size() < 72 && line.find('\n') == std::string::npos;
    return {start + (is_short ? line : lines) + '>', inner.empty() ? "" : inner.back().shape};
}

/// At each place it takes the block that saves the most parts, if that is at least two or spans
/// lines.
inline parts with_repeats(std::span<const part> all) {
    constexpr std::size_t longest_block = 64;
    parts folded;
    while (!all.empty()) {
        std::size_t size = 1;
        std::size_t count = 1;
        for (std::size_t block = 1; block <= std::min(all.size() / 2, longest_block); ++block) {
            std::size_t end = block;
            while (end < all.size() && all[end] == all[end - block]) ++end;
            if ((end / block - 1) * block <= (count - 1) * size) continue;
            size = block;
            count = end / block;
        }
        if (count == 1 || (size * (count - 1) < 2 && all[0].code.find('\n') == std::string::npos)) {
            folded.push_back(all[0]);
            all = all.subspan(1);
            continue;
        }
        parts block{{nnet::detail::text(count)}};
        block.insert(block.end(), all.begin(), all.begin() + static_cast<std::ptrdiff_t>(size));
        folded.push_back(wrapped("repeat", block));
        all = all.subspan(size * count);
    }
    return folded;
}

} // namespace tools
