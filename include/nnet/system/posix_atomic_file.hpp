// The `atomic_file` of Linux, macOS and Emscripten.
#pragma once

#ifndef _WIN32
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <copyfile.h>
#endif

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string>

#include "nnet/core/error.hpp"
#include "nnet/system/descriptor.hpp"
#include "nnet/system/failures.hpp"
#include "nnet/system/file_calls.hpp"
#include "nnet/system/paths.hpp"
#include "nnet/system/replacing.hpp"

namespace nnet::detail {

/// The status of the file that a write to `path` would replace, if there is one. A rename asks only
/// for the right to write to the folder, so the file's own protection is checked here.
inline std::optional<struct ::stat> replaceable_file(const std::filesystem::path& path) {
    struct ::stat old{};
    if (!replaces_a_file(path) || ::stat(path.c_str(), &old) != 0) return std::nullopt;
#ifndef __EMSCRIPTEN__ // which has one user
    check_system(::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0, "write to it");
#endif
    return old;
}

/// Holds back this thread's signals for as long as it lives. It changes no handler.
class deferred_signals {
public:
    deferred_signals() {
        ::sigset_t all;
        sigfillset(&all);
        ::pthread_sigmask(SIG_BLOCK, &all, &before_);
    }
    deferred_signals(const deferred_signals&) = delete;
    deferred_signals& operator=(const deferred_signals&) = delete;
    ~deferred_signals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    ::sigset_t before_{};
};

/// The next content of a file. It has no name until `commit`, so the system takes it back however
/// the program ends. A replaced file keeps its owner, permissions and extended attributes, and a
/// symbolic link keeps pointing at it.
class atomic_file {
public:
    explicit atomic_file(const std::filesystem::path& path) {
        // Until it has the old file's permissions, nobody else may read it.
        mode_ = replaceable_file(path) ? 0600 : 0666;
        target_ = follow_links(std::filesystem::absolute(path));
#ifdef __linux__
        if (const int number = file_calls::open(folder(), O_TMPFILE | O_RDWR, mode_); number >= 0) {
            file_ = descriptor{number};
            return;
        }
#endif
        // Without O_TMPFILE, as on NFS and macOS, a file that has lost its name serves. It has to
        // be copied.
        file_ = create(temporary_name{target_}.path);
    }

    [[nodiscard]] const descriptor& file() const { return file_; }

    /// The part of `commit` that can be expected to fail. It changes no file, so of several files
    /// that belong together, all are prepared before the first is committed.
    void prepare() const { prepare(file_); }

    void commit() {
        prepare();
        if (!link_as(target_)) replace();
        // The new file is in place, so a file system that cannot sync a folder is no error.
        if (const int number = file_calls::open(folder(), O_RDONLY); number >= 0)
            file_calls::sync(descriptor{number}.number());
    }

private:
    /// A name that is free again before a signal can end this thread.
    struct temporary_name {
        deferred_signals signals;
        std::filesystem::path path;

        explicit temporary_name(const std::filesystem::path& target)
            : path{unused_name_beside(target)} {}
        temporary_name(const temporary_name&) = delete;
        temporary_name& operator=(const temporary_name&) = delete;
        ~temporary_name() { ::unlink(path.c_str()); }
    };

    [[nodiscard]] std::filesystem::path folder() const { return target_.parent_path(); }

    [[nodiscard]] descriptor create(const std::filesystem::path& path) const {
        return descriptor{file_calls::open(path, O_RDWR | O_CREAT | O_EXCL, mode_),
                          creating_a_file};
    }

    /// Fails if the name is taken, and for a file that was not made with O_TMPFILE.
    [[nodiscard]] bool link_as(const std::filesystem::path& path) const {
        return ::linkat(AT_FDCWD, text("/proc/self/fd/", file_.number()).c_str(), AT_FDCWD,
                        path.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }

    void replace() const {
        const deferred_signals held;
        const std::filesystem::path next = next_name_of(target_, ::geteuid());
        const auto moved = [&] {
            return ::rename(next.c_str(), target_.c_str()) == 0 || errno == ENOENT;
        };
        bool linked = link_as(next);
        while (!linked && errno == EEXIST && moved()) linked = link_as(next);
        if (!linked) return replace_by_copy();
        if (moved()) return;
        const std::string cause = last_system_error();
        ::unlink(next.c_str());
        fail<file_error>("cannot replace it: ", cause);
    }

    void replace_by_copy() const {
        const temporary_name name{target_};
        const descriptor copy = create(name.path);
        file_.copy_to(copy);
        prepare(copy);
        check_system(::rename(name.path.c_str(), target_.c_str()) == 0, "replace it");
    }

    void prepare(const descriptor& file) const {
        if (const auto old = replaceable_file(target_)) {
            // Only root may give a file away, and only a member may give it to a group.
            [[maybe_unused]] const int group =
                ::fchown(file.number(), static_cast<::uid_t>(-1), old->st_gid);
            [[maybe_unused]] const int owner =
                ::fchown(file.number(), old->st_uid, static_cast<::gid_t>(-1));
            copy_attributes(file);
            check_system(::fchmod(file.number(), old->st_mode & 0777U) == 0,
                         "keep its permissions");
        }
        file.sync();
    }

    /// The access control list is among them. Those of "security." vouch for the old content.
    void copy_attributes([[maybe_unused]] const descriptor& file) const {
#if defined(__APPLE__)
        if (const int old = file_calls::open(target_, O_RDONLY); old >= 0)
            ::fcopyfile(descriptor{old}.number(), file.number(), nullptr,
                        COPYFILE_ACL | COPYFILE_XATTR);
#elif defined(__linux__)
        constexpr std::size_t longest = std::size_t{1} << 16U; // list or value, in Linux
        std::string bytes(longest, '\0');
        const ::ssize_t listed = ::listxattr(target_.c_str(), bytes.data(), bytes.size());
        std::istringstream names{
            bytes.substr(0, listed < 0 ? 0 : static_cast<std::size_t>(listed))};
        ::fremovexattr(file.number(), "system.posix_acl_access"); // inherited from the folder
        for (std::string name; std::getline(names, name, '\0');) {
            const ::ssize_t size =
                ::getxattr(target_.c_str(), name.c_str(), bytes.data(), bytes.size());
            if (size >= 0 && !name.starts_with("security."))
                ::fsetxattr(file.number(), name.c_str(), bytes.data(),
                            static_cast<std::size_t>(size), 0);
        }
#endif
    }

    std::filesystem::path target_;
    ::mode_t mode_ = 0;
    descriptor file_;
};

} // namespace nnet::detail
#endif
