// Runs a part of a test in a child process. Windows has no fork, so there the test program starts
// itself again, and main.cpp plays the part.
#pragma once

#ifdef _WIN32
#include <process.h>
#else
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <csignal>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#ifdef _WIN32
// NOLINTBEGIN(readability-identifier-naming)
extern "C" __declspec(dllimport) void* __stdcall GetCurrentProcess();
extern "C" __declspec(dllimport) int __stdcall TerminateProcess(void*, unsigned);
// NOLINTEND(readability-identifier-naming)
#endif

namespace children {

#if defined(_WIN32) || defined(__EMSCRIPTEN__)
inline constexpr bool has_fork = false;
#else
inline constexpr bool has_fork = true;
#endif
#ifdef __EMSCRIPTEN__
inline constexpr bool exist = false;
#else
inline constexpr bool exist = true;
#endif

/// In ASCII, and with no quotation marks.
using arguments = std::vector<std::string>;

inline constexpr int killed_status = 137;

/// Ends this process at once, as another one could.
inline void die(int /*signal*/ = 0) {
#ifdef _WIN32
    TerminateProcess(GetCurrentProcess(), killed_status);
#else
    static_cast<void>(std::raise(SIGKILL));
#endif
}

using action = void (*)(const arguments&);

/// By name. main.cpp defines it.
std::map<std::string, action>& parts();

/// Something that a child does. It is a constant at namespace scope, so that every process has it.
class part {
public:
    part(const char* name, action play) noexcept : name_{name} { parts().emplace(name, play); }

    /// In the child, which ends with 1 if the part throws.
    [[noreturn]] static void play(const std::string& name, const arguments& given) {
        try {
            parts().at(name)(given);
        } catch (...) {
            std::_Exit(1);
        }
        std::_Exit(0);
    }

    /// Waits for a child that plays the part. Returns its status, which `die` makes
    /// `killed_status`.
    [[nodiscard]] int run(const arguments& given) const {
#ifdef _WIN32
        std::string line = command();
        for (const std::string& word : given) line += " \"" + word + '"';
        return static_cast<int>(_spawnl(_P_WAIT, _pgmptr, line.c_str(), nullptr));
#else
        const ::pid_t child = ::fork();
        if (child == 0) play(name_, given);
        int status = 0;
        if (child < 0 || ::waitpid(child, &status, 0) != child) return -1;
        return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
#endif
    }

#ifdef _WIN32
    [[nodiscard]] std::string command() const {
        return '"' + std::string{_pgmptr} + "\" --play " + name_;
    }
#endif

private:
    const char* name_;
};

} // namespace children
