// Sends bytes to a file, standard output or a command. A file appears only once it is complete.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>

#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/kaldi/descriptor.hpp"
#include "nnet/io/kaldi/names.hpp"

namespace nnet::detail::ark {

/// As `write`, but a reader that has gone gives EPIPE and does not end the process.
inline ::ssize_t write_without_signal(int file, std::string_view bytes) {
    ::sigset_t broken_pipe;
    ::sigset_t before;
    ::sigemptyset(&broken_pipe);
    ::sigaddset(&broken_pipe, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    const ::ssize_t done = ::write(file, bytes.data(), bytes.size());
    const int cause = errno;
    // A write that was cut short has raised the signal too.
    if (const std::timespec now{}; done != std::ssize(bytes))
        ::sigtimedwait(&broken_pipe, nullptr, &now);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    errno = cause;
    return done;
}

/// Unless `commit` succeeds, a regular file stays as it was. After one error, every call throws.
class sink {
public:
    explicit sink(const location& where)
        : name_{where.name}, standard_{where.kind == channel::standard} {
        blaming(name_, [&] {
            if (where.kind == channel::command) file_ = descriptor::run(where.target, "we");
            if (where.kind == channel::standard) file_ = descriptor::copy_of(STDOUT_FILENO);
            if (where.kind == channel::file) open(where.target);
        });
    }

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint64_t offset() const { return offset_; }

    void write(std::string_view bytes) {
        if (waiting_.size() + bytes.size() > block) flush();
        if (bytes.size() > block)
            send(bytes);
        else
            waiting_ += bytes;
        offset_ += bytes.size();
        check();
    }

    void flush() {
        send(waiting_);
        waiting_.clear();
        check();
    }

    void commit() {
        flush();
        failure_ = file_.close();
        check();
        failure_ = "is closed";
        if (!temporary_) return;
        blaming(name_, [&] {
            if (old_) temporary_->take_permissions(*old_);
            temporary_->replace(target_);
        });
        sync_folder(folder());
    }

private:
    static constexpr std::size_t block = std::size_t{1} << 16U;

    [[nodiscard]] std::filesystem::path folder() const { return target_.parent_path(); }

    void open(const std::string& path) {
        if (struct ::stat status{}; ::stat(path.c_str(), &status) == 0) old_ = status;
        if (old_ && S_ISDIR(old_->st_mode)) fail<file_error>("is a folder, not a file");
        // These may lead to a regular file, but one that the shell has opened.
        const bool inherited = path == "/dev/stdout" || path == "/dev/stderr" ||
                               path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
        if (inherited || (old_ && !S_ISREG(old_->st_mode))) {
            file_ = descriptor::open(path, O_WRONLY | O_APPEND);
            return;
        }
        target_ = follow_links(std::filesystem::absolute(path));
        temporary_ =
            std::make_unique<temporary_file>(folder() / temporary_name(), old_ ? 0600 : 0666);
        file_ = descriptor::open(temporary_->path(), O_WRONLY);
    }

    void send(std::string_view bytes) {
        if (standard_ && std::fflush(stdout) != 0) give_up();
        while (!bytes.empty() && failure_.empty()) {
            const ::ssize_t done = file_.is_command()
                                       ? write_without_signal(file_.number(), bytes)
                                       : ::write(file_.number(), bytes.data(), bytes.size());
            if (done >= 0)
                bytes.remove_prefix(static_cast<std::size_t>(done));
            else if (errno != EINTR)
                give_up();
        }
    }

    void give_up() {
        const std::string cause = "cannot be written: " + last_system_error();
        failure_ = file_.close();
        if (failure_.empty()) failure_ = cause;
    }

    void check() const {
        if (!failure_.empty()) fail<file_error>(name_, ": ", failure_);
    }

    std::string name_;
    bool standard_;
    std::filesystem::path target_;
    std::optional<struct ::stat> old_;
    std::unique_ptr<temporary_file> temporary_;
    descriptor file_;
    std::string waiting_;
    std::uint64_t offset_ = 0;
    std::string failure_;
};

inline void write_whole(const location& where, std::string_view bytes) {
    sink out{where};
    out.write(bytes);
    out.commit();
}

} // namespace nnet::detail::ark
