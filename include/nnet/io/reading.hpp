// Reads bytes from files and streams that may hold anything, and names the source in every error.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <istream>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/system/failures.hpp"
#include "nnet/system/paths.hpp"

namespace nnet::detail {

/// What errors call a stream, which has no path.
inline constexpr std::string_view stream_name = "stream";

/// Text from a file, made short and harmless enough for a message.
inline std::string printable(std::string_view raw, std::size_t limit = 80) {
    std::string shown{raw.substr(0, limit)};
    std::ranges::replace_if(shown, [](unsigned char c) { return c < 0x20 || c >= 0x7F; }, '?');
    return raw.size() > limit ? shown + "..." : shown;
}

/// Runs `action`, and puts `name` in front of its complaint. A size or an option that came from a
/// file is the file's fault, so an `argument_error` becomes a `file_error` too.
template <class Action>
auto blaming(std::string_view name, const Action& action) {
    try {
        return action();
    } catch (const file_error& fault) {
        fail<file_error>(name, ": ", fault.what());
    } catch (const argument_error& fault) {
        fail<file_error>(name, ": ", fault.what());
    }
}

inline std::ifstream open_for_reading(const std::filesystem::path& path) {
    refuse_folder(path);
    std::ifstream in{path, std::ios::binary};
    if (!in) fail<file_error>("cannot open it: ", last_system_error());
    return in;
}

/// Gives fewer than `count` bytes only at the end of the stream. Memory grows with the bytes that
/// have arrived, so a false size in a header costs nothing, even on a pipe.
inline std::string read_up_to(std::istream& in, std::size_t count) {
    constexpr std::size_t first_step = std::size_t{1} << 16U;
    constexpr std::size_t longest_step = std::size_t{1} << 30U; // some systems refuse 2 GiB
    std::string bytes;
    while (bytes.size() < count && in.good()) {
        const std::size_t done = bytes.size();
        const std::size_t step = std::min(count - done, std::clamp(done, first_step, longest_step));
        bytes.resize(done + step);
        try {
            in.read(&bytes[done], static_cast<std::streamsize>(step));
        } catch (const std::ios::failure&) { // NOLINT(bugprone-empty-catch): the state says why
        }
        bytes.resize(done + static_cast<std::size_t>(in.gcount()));
    }
    if (bytes.size() < count && (in.bad() || !in.eof())) fail<file_error>("cannot be read");
    return bytes;
}

[[noreturn]] inline void refuse_short(std::size_t expected, std::string_view what,
                                      std::size_t found) {
    fail<file_error>("is cut short: expected ", expected, " bytes of ", what, ", found ", found);
}

inline std::string read_exactly(std::istream& in, std::size_t count, std::string_view what) {
    std::string bytes = read_up_to(in, count);
    if (bytes.size() < count) refuse_short(count, what, bytes.size());
    return bytes;
}

} // namespace nnet::detail
