// Sends bytes to a file, standard output or a command. A file appears only once it is complete.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/kaldi/names.hpp"
#include "nnet/system/descriptor.hpp"

namespace nnet::detail::ark {

/// Whether a path is written where it is, and not replaced: a device, a named pipe, or a file that
/// the shell has opened.
inline bool is_written_in_place(const std::string& path) {
    return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
           path.starts_with("/proc/self/fd/") || is_special_file(path_from(path));
}

/// Throws now what a later write to a file would, so that no work is done in vain.
inline void check_writable(const location& where) {
    blaming(where.name, [&] {
        if (where.kind == channel::file && !is_written_in_place(where.target))
            const atomic_file trial{path_from(where.target)};
    });
}

/// Unless `commit` succeeds, a regular file stays as it was. After one error, every call throws.
class sink {
public:
    explicit sink(const location& where)
        : name_{where.name}, standard_{where.kind == channel::standard} {
        blaming(name_, [&] {
            if (where.kind == channel::command) file_ = descriptor::to_command(where.target);
            if (where.kind == channel::standard) file_ = descriptor::standard_output();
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

    /// All of `commit` that leaves a regular file as it was.
    void prepare() {
        flush();
        if (next_) blaming(name_, [&] { next_->prepare(); });
    }

    void commit() {
        flush();
        failure_ = file_.close();
        check();
        failure_ = "is closed";
        if (next_) blaming(name_, [&] { next_->commit(); });
        next_.reset();
    }

    /// Leaves a regular file as it was. Other bytes cannot be taken back, so if any have gone out,
    /// `last_words` follow them.
    void abandon(std::string_view last_words) noexcept {
        if (!next_ && failure_.empty() && offset_ > waiting_.size())
            static_cast<void>(file_.write(waiting_) && file_.write(last_words));
        file_ = {};
        next_.reset();
        failure_ = "is closed";
    }

    [[nodiscard]] bool has_failed() const { return !failure_.empty(); }

private:
    static constexpr std::size_t block = std::size_t{1} << 16U;

    void open(const std::string& path) {
        file_ = is_written_in_place(path) ? descriptor::for_appending(path_from(path))
                                          : next_.emplace(path_from(path)).file().duplicate();
    }

    void send(std::string_view bytes) {
        if (standard_ && std::fflush(stdout) != 0) give_up();
        if (failure_.empty() && !file_.write(bytes)) give_up();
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
    std::optional<atomic_file> next_;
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
