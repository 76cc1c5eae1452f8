// Scratch folders, whole files as strings, and the messages of failed calls, for the tests of io/.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <sstream>
#include <streambuf>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"

namespace io_test {

#ifdef _WIN32
inline constexpr bool is_posix = false;
#else
inline constexpr bool is_posix = true;
#endif

class scratch_folder {
public:
    scratch_folder() {
        for (std::random_device random; path_.empty() || !std::filesystem::create_directory(path_);)
            path_ = std::filesystem::temp_directory_path() / nnet::detail::text("nnet-", random());
    }
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder() {
        namespace fs = std::filesystem;
        if constexpr (!is_posix) // Windows removes no read-only file
            for (const auto& entry : fs::recursive_directory_iterator{path_})
                fs::permissions(entry, fs::perms::owner_write, fs::perm_options::add);
        fs::remove_all(path_);
    }

    std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
    [[nodiscard]] auto entry_count() const {
        return std::distance(std::filesystem::directory_iterator{path_}, {});
    }

private:
    std::filesystem::path path_;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
    std::ofstream{path, std::ios::binary} << bytes;
}

inline std::string contents(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream{path, std::ios::binary}.rdbuf();
    return bytes.str();
}

/// Like a pipe, it cannot seek.
class pipe_buffer : public std::streambuf {
public:
    explicit pipe_buffer(std::string bytes) : bytes_{std::move(bytes)} {
        setg(bytes_.data(), bytes_.data(), bytes_.data() + bytes_.size());
    }

private:
    std::string bytes_;
};

/// The message of the `Error` that `action` throws, or nothing if it succeeds.
template <class Error = nnet::file_error>
std::string complaint(const auto& action) {
    try {
        action();
    } catch (const Error& fault) {
        return fault.what();
    }
    return "";
}

inline void check_mentions(const std::string& message, const std::string& part) {
    CHECK_MESSAGE(message.find(part) != std::string::npos, '"', message, "\" lacks \"", part, '"');
}

} // namespace io_test
