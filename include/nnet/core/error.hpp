// The exceptions that nnet throws.
#pragma once

#include <initializer_list>
#include <locale>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "nnet/core/attributes.hpp"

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

/// An input, a loss, an update or a parameter is infinite or not a number.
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

/// Anything that a stream prints. With its type hidden, a new message costs next to no compile
/// time.
class text_part {
public:
    template <class T>
    text_part(const T& value) : value_{&value}, print_{&print<T>} {}

    text_part(const char* words)
        : value_{words},
          print_{[](std::ostream& out, const void* all) { out << static_cast<const char*>(all); }} {
    }

    /// A manipulator, such as `std::hex`.
    text_part(std::ios_base& (&setting)(std::ios_base&))
        : value_{reinterpret_cast<const void*>(&setting)},
          print_{[](std::ostream& out, const void* function) {
              out << reinterpret_cast<std::ios_base& (*)(std::ios_base&)>(
                  const_cast<void*>(function));
          }} {}

    [[NNET_NOINLINE]] static std::string join(std::initializer_list<text_part> parts) {
        std::ostringstream out;
        out.imbue(std::locale::classic());
        for (const text_part& part : parts) part.print_(out, part.value_);
        return out.str();
    }

private:
    template <class T>
    static void print(std::ostream& out, const void* value) {
        out << *static_cast<const T*>(value);
    }

    const void* value_;
    void (*print_)(std::ostream&, const void*);
};

#if NNET_HAS_EXCEPTIONS
template <class Error>
[[noreturn, NNET_COLD, NNET_NOINLINE]] void throw_joined(std::initializer_list<text_part> parts) {
    throw Error{text_part::join(parts)};
}
#endif

/// Joins its arguments as a stream prints them, whatever the global locale.

template <class... Parts>
std::string text(const Parts&... parts) {
    return text_part::join({parts...});
}

/// Without exceptions it stops the program, and builds no message, which would need a heap.
template <class Error = argument_error, class... Parts>
[[noreturn, NNET_COLD]] void fail([[maybe_unused]] const Parts&... parts) {
#if NNET_HAS_EXCEPTIONS
    throw_joined<Error>({parts...});
#else
    NNET_TRAP();
#endif
}

} // namespace detail
} // namespace nnet
