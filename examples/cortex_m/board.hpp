// What the program needs of its board: files and a console on the host, and the stack's use.
#pragma once

#include <cstddef>
#include <span>

/// The start-up code calls it, and hands its result to the host as the exit status.
int run_program();

namespace board {

/// A file of the host, which a debugger or QEMU serves through semihosting.
class host_file {
public:
    enum class mode : unsigned char { read = 1, write = 5 };

    host_file(const char* name, mode how);
    host_file(const host_file&) = delete;
    host_file& operator=(const host_file&) = delete;
    ~host_file();

    [[nodiscard]] bool is_open() const { return handle_ != -1; }

    /// Gives the number of bytes that it read, which is smaller at the file's end.
    [[nodiscard]] std::size_t read(std::span<std::byte> to) const;
    [[nodiscard]] bool write(std::span<const std::byte> from) const;

private:
    int handle_;
};

void print(const char* words);
void print(const char* name, std::size_t number);

/// The most bytes that the stack has held since the reset.
std::size_t stack_used();

} // namespace board
