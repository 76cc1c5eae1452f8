// The rule for a reader's outcome under a fuzzer.
#pragma once

#include <cstdlib>
#include <iostream>
#include <optional>
#include <string_view>

#include "nnet/core/error.hpp"

namespace fuzz {

inline void require(bool holds, std::string_view claim) {
    if (holds) return;
    std::cerr << "it is not so that " << claim << '\n';
    std::abort();
}

/// A reader gives a result or throws `file_error`. Anything else ends the run.
template <class Error = nnet::file_error>
auto attempt(const auto& read) -> std::optional<decltype(read())> {
    try {
        return read();
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace fuzz
