// The C library's calls on files and commands, under one set of names for POSIX and Windows.
//
// Every file is binary, and no command inherits one. A call that fails sets `errno`.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <io.h>
#include <share.h>
#else
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/system/paths.hpp"

namespace nnet::detail::file_calls {

/// Windows and macOS refuse to read or write 2 GiB at once.
constexpr unsigned at_once(std::size_t bytes) {
    constexpr unsigned most = 1U << 30U;
    return bytes < most ? static_cast<unsigned>(bytes) : most;
}

#ifdef _WIN32

inline int open(const std::filesystem::path& path, int flags, int sharing = _SH_DENYNO) {
    int file = -1;
    ::_wsopen_s(&file, path.c_str(), flags | _O_BINARY | _O_NOINHERIT, sharing,
                _S_IREAD | _S_IWRITE);
    return file;
}

inline int duplicate(int file) {
    const int copy = ::_dup(file);
    return copy < 0 || ::_setmode(copy, _O_BINARY) < 0 ? -1 : copy;
}

inline bool close(int file) { return ::_close(file) == 0; }

inline std::ptrdiff_t read(int file, char* bytes, std::size_t count) {
    return ::_read(file, bytes, at_once(count));
}

inline std::ptrdiff_t write(int file, std::string_view bytes) {
    return ::_write(file, bytes.data(), at_once(bytes.size()));
}

inline bool seek(int file, std::uint64_t to) {
    return ::_lseeki64(file, static_cast<std::int64_t>(to), SEEK_SET) >= 0;
}

inline bool sync(int file) { return ::_commit(file) == 0; }

inline std::optional<std::uint64_t> size_if_regular(int file) {
    struct ::_stat64 status{};
    if (::_fstat64(file, &status) != 0 || (status.st_mode & _S_IFMT) != _S_IFREG) return {};
    return static_cast<std::uint64_t>(status.st_size);
}

inline int number_of(std::FILE* stream) { return _fileno(stream); }

inline std::FILE* start(const std::string& command, bool to_write) {
    return ::_wpopen(wide_text(command).c_str(), to_write ? L"wb" : L"rb");
}

inline int wait_for(std::FILE* command) { return ::_pclose(command); }

inline std::string ending_of(int status) { return text("failed with status ", status); }

inline std::ptrdiff_t write_to_command(int file, std::string_view bytes) {
    const std::ptrdiff_t done = write(file, bytes);
    if (done < 0 && errno == EINVAL) errno = EPIPE; // Windows says so of a reader that has gone
    return done;
}

#else

inline int open(const std::filesystem::path& path, int flags, ::mode_t mode = 0666) {
    return ::open(path.c_str(), flags | O_CLOEXEC, mode);
}

inline int duplicate(int file) { return ::fcntl(file, F_DUPFD_CLOEXEC, 0); }

inline bool close(int file) { return ::close(file) == 0; }

inline std::ptrdiff_t read(int file, char* bytes, std::size_t count) {
    return ::read(file, bytes, at_once(count));
}

inline std::ptrdiff_t write(int file, std::string_view bytes) {
    return ::write(file, bytes.data(), at_once(bytes.size()));
}

inline bool seek(int file, std::uint64_t to) {
    return ::lseek(file, static_cast<::off_t>(to), SEEK_SET) >= 0;
}

inline bool sync(int file) {
#ifdef F_FULLFSYNC // Apple's fsync leaves the bytes in the drive's cache
    if (::fcntl(file, F_FULLFSYNC) == 0) return true;
#endif
    return ::fsync(file) == 0;
}

inline std::optional<std::uint64_t> size_if_regular(int file) {
    struct ::stat status{};
    if (::fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return {};
    return static_cast<std::uint64_t>(status.st_size);
}

inline int number_of(std::FILE* stream) { return fileno(stream); }

// NOLINTBEGIN(cert-env33-c): the caller has allowed the command
inline std::FILE* start([[maybe_unused]] const std::string& command,
                        [[maybe_unused]] bool to_write) {
#if defined(__EMSCRIPTEN__)
    errno = ENOSYS;
    return nullptr;
#elif defined(__APPLE__)
    std::FILE* const pipe = ::popen(command.c_str(), to_write ? "w" : "r");
    if (pipe == nullptr) return nullptr;
    ::fcntl(number_of(pipe), F_SETFD, FD_CLOEXEC);
    ::fcntl(number_of(pipe), F_SETNOSIGPIPE, 1);
    return pipe;
#else
    return ::popen(command.c_str(), to_write ? "we" : "re");
#endif
}
// NOLINTEND(cert-env33-c)

inline int wait_for([[maybe_unused]] std::FILE* command) {
#ifdef __EMSCRIPTEN__
    return -1;
#else
    return ::pclose(command);
#endif
}

inline std::string ending_of(int status) {
    return WIFSIGNALED(status) ? text("was ended by signal ", WTERMSIG(status))
                               : text("failed with status ", WEXITSTATUS(status));
}

/// As `write`, but a reader that has gone gives EPIPE and does not end the process.
inline std::ptrdiff_t write_to_command(int file, std::string_view bytes) {
#if defined(__APPLE__) || defined(__EMSCRIPTEN__)
    return write(file, bytes);
#else
    ::sigset_t broken_pipe;
    ::sigset_t before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    const std::ptrdiff_t done = write(file, bytes);
    const int cause = errno;
    // A write that was cut short has raised the signal too.
    if (const std::timespec now{}; done != std::ssize(bytes))
        ::sigtimedwait(&broken_pipe, nullptr, &now);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    errno = cause;
    return done;
#endif
}

#endif

} // namespace nnet::detail::file_calls
