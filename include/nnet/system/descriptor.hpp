// Owns an open file, or one end of a pipe to a shell command.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/system/failures.hpp"
#include "nnet/system/file_calls.hpp"
#include "nnet/system/paths.hpp"

namespace nnet::detail {

class descriptor {
public:
    descriptor() = default;
    /// Takes what a call has returned, and throws if that has failed at the `attempt`.
    explicit descriptor(int number, std::string_view attempt = "open it") : number_{number} {
        check_system(number >= 0, attempt);
    }
    descriptor(descriptor&& other) noexcept { swap(other); }
    descriptor& operator=(descriptor other) noexcept {
        swap(other);
        return *this;
    }
    ~descriptor() {
        if (pipe_ != nullptr)
            file_calls::wait_for(pipe_);
        else if (number_ >= 0)
            file_calls::close(number_);
    }

    static descriptor for_reading(const std::filesystem::path& path) {
        refuse_folder(path);
        return descriptor{file_calls::open(path, O_RDONLY)};
    }

    static descriptor for_appending(const std::filesystem::path& path) {
        return descriptor{file_calls::open(path, O_WRONLY | O_APPEND)};
    }

    static descriptor standard_input() { return descriptor{file_calls::duplicate(0)}; }
    static descriptor standard_output() { return descriptor{file_calls::duplicate(1)}; }
    static descriptor from_command(const std::string& command) { return run(command, false); }
    static descriptor to_command(const std::string& command) { return run(command, true); }

    /// A second handle on the file, which can be closed.
    [[nodiscard]] descriptor duplicate() const {
        return descriptor{file_calls::duplicate(number_)};
    }

    [[nodiscard]] int number() const { return number_; }
    [[nodiscard]] bool is_command() const { return pipe_ != nullptr; }

    [[nodiscard]] std::optional<std::uint64_t> size_if_regular() const {
        return file_calls::size_if_regular(number_);
    }

    void seek(std::uint64_t to) const { check_system(file_calls::seek(number_, to), "seek"); }

    /// Returns once the bytes are on the disk.
    void sync() const { check_system(file_calls::sync(number_), "write it"); }

    /// How many bytes came: 0 at the end, or -1 with the cause in `errno`.
    [[nodiscard]] std::ptrdiff_t read(char* bytes, std::size_t most) const {
        for (;;)
            if (const auto got = file_calls::read(number_, bytes, most); got >= 0 || errno != EINTR)
                return got;
    }

    /// If it gives false, `errno` says why.
    [[nodiscard]] bool write(std::string_view bytes) const {
        while (!bytes.empty()) {
            const std::ptrdiff_t done = is_command() ? file_calls::write_to_command(number_, bytes)
                                                     : file_calls::write(number_, bytes);
            if (done >= 0)
                bytes.remove_prefix(static_cast<std::size_t>(done));
            else if (errno != EINTR)
                return false;
        }
        return true;
    }

    /// All of a regular file, from its start.
    void copy_to(const descriptor& copy) const {
        seek(0);
        std::string block(std::size_t{1} << 20U, '\0');
        while (const std::ptrdiff_t got = read(block.data(), block.size()))
            check_system(got > 0 && copy.write({block.data(), static_cast<std::size_t>(got)}),
                         "write it");
    }

    /// Waits for a command. Says what went wrong, or nothing.
    [[nodiscard]] std::string close() {
        const int number = std::exchange(number_, -1);
        if (pipe_ == nullptr)
            return number < 0 || file_calls::close(number) ? "" : last_system_error();
        const int status = file_calls::wait_for(std::exchange(pipe_, nullptr));
        if (status == -1) return "cannot wait for the command: " + last_system_error();
        return status == 0 ? "" : "the command " + file_calls::ending_of(status);
    }

private:
    static descriptor run(const std::string& command, bool to_write) {
        descriptor end;
        end.pipe_ = file_calls::start(command, to_write);
        check_system(end.pipe_ != nullptr, "start it");
        end.number_ = file_calls::number_of(end.pipe_);
        return end;
    }

    void swap(descriptor& other) noexcept {
        std::swap(number_, other.number_);
        std::swap(pipe_, other.pipe_);
    }

    int number_ = -1;
    std::FILE* pipe_ = nullptr;
};

} // namespace nnet::detail
