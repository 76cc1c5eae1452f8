// Turns a failed call of the system into a `file_error`.
#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "nnet/core/error.hpp"

namespace nnet::detail {

inline std::string last_system_error() { return std::generic_category().message(errno); }

inline void check_system(bool succeeded, std::string_view attempt) {
    if (!succeeded) fail<file_error>("cannot ", attempt, ": ", last_system_error());
}

} // namespace nnet::detail
