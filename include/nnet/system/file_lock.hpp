// Claims a path for one holder at a time, among all processes.
#pragma once

#ifndef _WIN32
#include <sys/file.h>
#endif

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "nnet/core/error.hpp"
#include "nnet/system/descriptor.hpp"
#include "nnet/system/file_calls.hpp"
#include "nnet/system/process.hpp"
#include "nnet/system/windows_api.hpp"

namespace nnet::detail {

/// Saving replaces a file, so the lock is on `PATH.lock` beside it. The system drops the lock when
/// its process dies; an empty file that then stays holds nobody up.
class file_lock {
public:
    explicit file_lock(const std::filesystem::path& path) : path_{path_for(path)} {
        while (!take()) {
        }
    }
    file_lock(const file_lock&) = delete;
    file_lock& operator=(const file_lock&) = delete;

    ~file_lock() {
#ifndef _WIN32
        if (is_ours()) ::unlink(path_.c_str());
#endif
    }

    /// The lock's file, which is the same by whatever name `path` is given.
    static std::filesystem::path path_for(const std::filesystem::path& path) {
        std::error_code unresolved; // opening the file reports it
        auto beside =
            std::filesystem::weakly_canonical(std::filesystem::absolute(path), unresolved);
        if (unresolved) beside = path;
        return beside += ".lock";
    }

    /// A child of `fork` shares the lock, and leaves it to its parent.
    [[nodiscard]] bool is_ours() const { return process_id() == owner_; }

private:
    static constexpr std::string_view attempt = "create a file beside it";

    [[noreturn]] static void refuse() {
        fail<file_error>("another run keeps this checkpoint; end that run, or choose another path");
    }

#ifdef _WIN32
    /// To have the file open is to hold the lock, and Windows removes the file when it is closed.
    bool take() {
        const int number = file_calls::open(path_, O_RDWR | O_CREAT | _O_TEMPORARY, _SH_DENYRW);
        if (number < 0 && _doserrno == windows::error_sharing_violation) refuse();
        file_ = descriptor{number, attempt};
        return true;
    }
#else
    /// Returns false if the last holder removed the file just as this one opened it.
    bool take() {
        file_ = descriptor{file_calls::open(path_, O_RDWR | O_CREAT), attempt};
        // A file system with no locks, as on some clusters, fails in another way, and goes without.
        if (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) refuse();
        struct ::stat held{};
        struct ::stat named{};
        return ::fstat(file_.number(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
               held.st_ino == named.st_ino;
    }
#endif

    std::filesystem::path path_;
    descriptor file_;
    int owner_ = process_id();
};

} // namespace nnet::detail
