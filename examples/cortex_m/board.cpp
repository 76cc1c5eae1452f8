// Starts a Cortex-M from reset, and talks to the host through semihosting.
#include "board.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

using handler = void (*)();

// The linker script defines these.
extern "C" std::uint32_t stack_start[], stack_end[], data_start[], data_end[], data_image[],
    bss_start[], bss_end[];
extern "C" handler constructors_start[], constructors_end[];

namespace {

/// The numbers of Arm's semihosting calls.
enum class call : std::uint8_t { open = 1, close = 2, print = 4, write = 5, read = 6, exit = 0x20 };

int ask_host(call operation, const void* argument) {
    // NOLINTNEXTLINE(misc-const-correctness): the host writes it
    register int result asm("r0") = static_cast<int>(operation);
    register const void* block asm("r1") = argument;
    asm volatile("bkpt 0xAB" : "+r"(result) : "r"(block) : "memory");
    return result;
}

/// Most calls take the address of a few words.
int ask_host_with(call operation, auto... arguments) {
    const std::array words{(std::uintptr_t)arguments...};
    return ask_host(operation, words.data());
}

[[noreturn]] void stop(int status) {
    constexpr std::uint32_t application_exit = 0x20026;
    for (;;) ask_host_with(call::exit, application_exit, status);
}

[[noreturn]] void fault() {
    board::print("the processor met a fault\n");
    stop(2);
}

/// Stack that still holds this word has not been used.
constexpr std::uint32_t paint = 0xC5C5'C5C5;

} // namespace

extern "C" [[noreturn]] void reset() {
#ifdef __ARM_FP
    auto& access = *reinterpret_cast<volatile std::uint32_t*>(0xE000'ED88); // CPACR
    access = access | 0xFU << 20U; // switches the floating-point unit on
    asm volatile("dsb\n isb" ::: "memory");
#endif
    std::uint32_t* top = nullptr;
    asm volatile("mov %0, sp" : "=r"(top));
    for (volatile std::uint32_t* word = stack_start; word != top; ++word) *word = paint;
    std::copy_n(data_image, data_end - data_start, data_start);
    std::fill(+bss_start, +bss_end, 0);
    std::for_each(+constructors_start, +constructors_end, [](handler construct) { construct(); });
    stop(run_program());
}

/// Reset, the non-maskable interrupt, and the hard fault that every other fault becomes.
[[gnu::section(".vectors"), gnu::used]] constexpr std::array<handler, 3> vectors{reset, fault,
                                                                                 fault};

namespace board {

host_file::host_file(const char* name, mode how)
    : handle_{ask_host_with(call::open, name, how, std::strlen(name))} {}

host_file::~host_file() {
    if (is_open()) ask_host_with(call::close, handle_);
}

// The host answers both with the number of bytes that it did not move.

std::size_t host_file::read(std::span<std::byte> to) const {
    return to.size() -
           static_cast<std::size_t>(ask_host_with(call::read, handle_, to.data(), to.size()));
}

bool host_file::write(std::span<const std::byte> from) const {
    return ask_host_with(call::write, handle_, from.data(), from.size()) == 0;
}

void print(const char* words) { ask_host(call::print, words); }

void print(const char* name, std::size_t number) {
    std::array<char, 16> line{};
    char* first = &line[line.size() - 2];
    *first = '\n';
    do *--first = static_cast<char>('0' + number % 10);
    while ((number /= 10) > 0);
    *--first = ' ';
    print(name);
    print(first);
}

std::size_t stack_used() {
    const std::uint32_t* const deepest =
        std::find_if(+stack_start, +stack_end, [](std::uint32_t word) { return word != paint; });
    return static_cast<std::size_t>(stack_end - deepest) * sizeof(std::uint32_t);
}

} // namespace board
