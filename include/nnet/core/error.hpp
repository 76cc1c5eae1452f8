// The exceptions that nnet throws.
#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

namespace nnet {

/// The base of every exception from nnet. Its message says where, what was expected and what was
/// found.
class error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A size, an index, a label or an option is wrong. Nothing was changed.
class argument_error : public error {
public:
    using error::error;
};

/// A loss or a parameter is infinite or not a number.
class non_finite_error : public error {
public:
    using error::error;
};

/// A file cannot be read or written, or does not hold what was asked for.
class file_error : public error {
public:
    using error::error;
};

namespace detail {

/// Joins its arguments as a stream prints them, whatever the global locale.
template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    (out << ... << parts);
    return out.str();
}

template <class Error = argument_error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
    throw Error{text(parts...)};
}

} // namespace detail
} // namespace nnet
