// Compares and prints a network's sizes, of which any may be left to a file.
#pragma once

#include <cstddef>
#include <string>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail {

constexpr bool fits(std::size_t wanted, std::size_t found) {
    return wanted == dynamic || wanted == found;
}

inline std::string size_text(std::size_t size) { return size == dynamic ? "dynamic" : text(size); }

} // namespace nnet::detail
