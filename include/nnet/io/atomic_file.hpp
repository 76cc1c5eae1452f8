// Writes a file so that a reader, even after a crash, finds either the old one or all of the new.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <ostream>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail {

inline void check_system(bool succeeded, std::string_view attempt) {
    if (!succeeded) fail<file_error>("cannot ", attempt, ": ", last_system_error());
}

/// Where a chain of symbolic links ends, whether or not a file is there yet.
inline std::filesystem::path follow_links(std::filesystem::path path) {
    constexpr int most_links = 40; // as in Linux
    for (int link = 0; link <= most_links; ++link) {
        std::error_code not_a_link;
        const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
        if (not_a_link) return path;
        path = path.parent_path() / next;
    }
    fail<file_error>("its symbolic links go round in a loop");
}

inline std::string temporary_name() {
    return text(".nnet-", ::getpid(), '-', std::random_device{}(), ".tmp");
}

/// A new, empty file that is removed again unless it has replaced another.
class temporary_file {
public:
    /// `mode` is narrowed by the umask, which `mkstemp` would not apply.
    temporary_file(std::filesystem::path path, ::mode_t mode)
        : path_{std::move(path)},
          descriptor_{::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)} {
        check_system(descriptor_ >= 0, "create a file in its folder");
    }

    temporary_file(const temporary_file&) = delete;
    temporary_file& operator=(const temporary_file&) = delete;

    ~temporary_file() {
        ::close(descriptor_);
        if (!path_.empty()) ::unlink(path_.c_str());
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    void take_permissions(const struct ::stat& of) const {
        // Only root may give a file away, and only a member may give it to a group.
        [[maybe_unused]] const int group =
            ::fchown(descriptor_, static_cast<::uid_t>(-1), of.st_gid);
        [[maybe_unused]] const int owner =
            ::fchown(descriptor_, of.st_uid, static_cast<::gid_t>(-1));
        check_system(::fchmod(descriptor_, of.st_mode & 0777U) == 0, "keep its permissions");
    }

    void replace(const std::filesystem::path& target) {
        check_system(::fsync(descriptor_) == 0, "write it");
        check_system(::rename(path_.c_str(), target.c_str()) == 0, "replace it");
        path_.clear();
    }

private:
    std::filesystem::path path_;
    int descriptor_;
};

/// Makes a rename last through a power cut. The new file is in place by now, so a file system that
/// cannot do this is no reason to report a failed save.
inline void sync_folder(const std::filesystem::path& folder) {
    const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    ::fsync(descriptor);
    ::close(descriptor);
}

/// If this throws, `write` included, the old file is whole and no other is left. A file that is
/// replaced keeps its permissions, and a symbolic link keeps pointing at it.
///
/// A program that is killed does leave its temporary file. With a `suffix`, that has the file's own
/// name and the suffix, so the next write replaces it; two programs must then not write at once.
inline void write_atomically(const std::filesystem::path& path,
                             const std::function<void(std::ostream&)>& write,
                             std::string_view suffix = {}) {
    if (path.empty()) fail<file_error>("the path is empty");
    struct ::stat old{};
    const bool replacing = ::stat(path.c_str(), &old) == 0;
    if (replacing && S_ISDIR(old.st_mode)) fail<file_error>("is a folder, not a file");
    if (replacing && !S_ISREG(old.st_mode))
        fail<file_error>("is not a regular file; open it, and save to the stream");

    const std::filesystem::path target = follow_links(path);
    const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
    const std::filesystem::path beside =
        suffix.empty() ? folder / temporary_name() : std::filesystem::path{target} += suffix;
    if (!suffix.empty()) ::unlink(beside.c_str());
    temporary_file temporary{beside, replacing ? ::mode_t{0600} : ::mode_t{0666}};
    std::ofstream out{temporary.path(), std::ios::binary};
    check_system(out.good(), "write it");
    write(out);
    check_system(out.good(), "write it");
    out.close();
    check_system(out.good(), "write it");
    if (replacing) temporary.take_permissions(old);
    temporary.replace(target);
    sync_folder(folder);
}

/// Writes to a stream of the user's, and throws if it did not take everything.
inline void write_checked(std::ostream& out, const std::function<void(std::ostream&)>& write) {
    try {
        write(out);
        out.flush();
    } catch (const std::ios::failure&) { // NOLINT(bugprone-empty-catch): the state says why
    }
    if (!out) fail<file_error>("cannot be written");
}

/// Either of the two, with the path or the word "stream" in front of a complaint.
inline void write_to(const std::filesystem::path& path,
                     const std::function<void(std::ostream&)>& write) {
    blaming(path.native(), [&] { write_atomically(path, write); });
}

inline void write_to(std::ostream& out, const std::function<void(std::ostream&)>& write) {
    blaming(stream_name, [&] { write_checked(out, write); });
}

void save_bytes(std::string_view bytes, auto& path_or_stream) {
    write_to(path_or_stream, [&](std::ostream& out) {
        out.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    });
}

} // namespace nnet::detail
