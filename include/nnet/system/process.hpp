// What nnet asks the operating system about its own process, or for it.
#pragma once

#ifdef _WIN32
#include <process.h>
#else
#include <pthread.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "nnet/system/windows_api.hpp"

namespace nnet::detail {

/// Emscripten has them only with -pthread.
#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
inline constexpr bool has_threads = false;
#else
inline constexpr bool has_threads = true;
#endif

inline int process_id() {
#ifdef _WIN32
    return ::_getpid();
#else
    return ::getpid();
#endif
}

/// Has each later child of `fork` call `notice` first. Returns whether the system will.
inline bool call_in_forked_children([[maybe_unused]] void (*notice)()) {
#if defined(_WIN32) || defined(__EMSCRIPTEN__)
    return false;
#else
    return ::pthread_atfork(nullptr, nullptr, notice) == 0;
#endif
}

/// Whether standard error is a terminal that obeys escape sequences. A console of Windows is asked
/// to.
inline bool errors_go_to_a_terminal() {
#if defined(_WIN32)
    void* const console = ::GetStdHandle(windows::std_error_handle);
    windows::dword mode = 0;
    return ::GetConsoleMode(console, &mode) != 0 &&
           ::SetConsoleMode(console, mode | windows::enable_virtual_terminal_processing) != 0;
#elif defined(__EMSCRIPTEN__)
    return false; // it calls its log a terminal, but shows only whole lines there
#else
    return ::isatty(STDERR_FILENO) != 0;
#endif
}

/// Linux lends Intel's matrix unit to a process that asks, unless it has a signal stack too small
/// for it.
inline bool amx_is_granted() {
#if defined(__linux__) && defined(__x86_64__)
    constexpr long request_permission = 0x1023;
    constexpr long tile_data = 18;
    // NOLINTNEXTLINE(*-vararg): the call has no other form
    static const bool granted = ::syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
    return granted;
#else
    return false;
#endif
}

} // namespace nnet::detail
