// Calls the build of a function that suits the processor, so that one program serves them all.
//
// The function's source file is compiled once for each level, with that level's -march. Of an
// inline function that several objects have, such as one of std::vector's, a linker keeps one copy,
// and an old processor stops at a copy for AVX-512. GCC's -fwhole-program gives each build copies
// of its own. Other compilers have no such option, so with them there is one build.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <span>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
#define NNET_HAS_CPU_LEVELS 1
#else
#define NNET_HAS_CPU_LEVELS 0
#endif

namespace nnet::detail {

/// Each is also the value of -march for it.
inline constexpr std::array<std::string_view, 4> cpu_levels{"x86-64", "x86-64-v3", "x86-64-v4",
                                                            "cooperlake"};

/// The highest that the processor and the operating system support.
inline std::size_t supported_cpu_level() {
#if NNET_HAS_CPU_LEVELS
    __builtin_cpu_init(); // for calls from constructors of globals
    if (__builtin_cpu_supports("x86-64-v4"))
        return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16") ? 3 : 2;
    if (__builtin_cpu_supports("x86-64-v3")) return 1;
#endif
    return 0;
}

/// The highest that the environment allows.
inline std::size_t allowed_cpu_level() {
    const char* const name = std::getenv("NNET_MAX_CPU_LEVEL"); // NOLINT(concurrency-mt-unsafe)
    if (name == nullptr || *name == '\0') return cpu_levels.size() - 1;
    const auto level =
        static_cast<std::size_t>(std::ranges::find(cpu_levels, name) - cpu_levels.begin());
    if (level == cpu_levels.size())
        fail("NNET_MAX_CPU_LEVEL: expected x86-64, x86-64-v3, x86-64-v4 or cooperlake, found ",
             name);
    return level;
}

/// A build that has copies of its own also has its own copy of this.
inline char sharing_mark = 0; // NOLINT(*-non-const-global-variables): constants may be merged

template <class Signature>
struct level_build {
    Signature* function;
    const char* mark;
};

template <class Signature, const level_build<Signature>&... Builds>
struct dispatched;

template <class Result, class... Arguments, const level_build<Result(Arguments...)>&... Builds>
struct dispatched<Result(Arguments...), Builds...> {
    using build = level_build<Result(Arguments...)>;

    Result operator()(Arguments... arguments) const {
        static const auto function = choose(std::array{Builds...}).function;
        return function(std::forward<Arguments>(arguments)...);
    }

private:
    static build choose(std::span<const build> builds) {
        // The caller may have copies of its own, so the builds are compared with each other too.
        for (std::size_t level = 1; level < builds.size(); ++level)
            if (builds[level].mark == &sharing_mark ||
                std::ranges::count(builds, builds[level].mark, &build::mark) > 1)
                fail("the build of a dispatched function for ", cpu_levels.at(level),
                     " would stop an older processor: compile it with -fwhole-program -fno-lto");
        return builds[std::min(supported_cpu_level(), allowed_cpu_level())];
    }
};

} // namespace nnet::detail

// NOLINTBEGIN(*-macro-usage, bugprone-macro-parentheses): they make names
#if !NNET_HAS_CPU_LEVELS
#define NNET_BUILDS_OF(name) name##_build
#define NNET_THIS_BUILD(name) name##_build
#define NNET_VISIBLE_BUILD
#else
#define NNET_BUILDS_OF(name) name##_x86_64, name##_x86_64_v3, name##_x86_64_v4, name##_cooperlake
#if defined(__AVX512BF16__)
#define NNET_THIS_BUILD(name) name##_cooperlake
#elif defined(__AVX512F__)
#define NNET_THIS_BUILD(name) name##_x86_64_v4
#elif defined(__AVX__)
#define NNET_THIS_BUILD(name) name##_x86_64_v3
#else
#define NNET_THIS_BUILD(name) name##_x86_64
#endif
#define NNET_VISIBLE_BUILD [[gnu::externally_visible]]
#endif

/// For a header: declares `name`, which is called as a function of the given type.
#define NNET_DECLARE_DISPATCHED(name, ...)                                                         \
    extern const ::nnet::detail::level_build<__VA_ARGS__> NNET_BUILDS_OF(name);                    \
    inline constexpr ::nnet::detail::dispatched<__VA_ARGS__, NNET_BUILDS_OF(name)> name {}

/// For the source file that is compiled for each level, in the namespace of the declaration.
#define NNET_DEFINE_DISPATCHED(name, function)                                                     \
    NNET_VISIBLE_BUILD extern constinit const decltype(name)::build NNET_THIS_BUILD(name) {        \
        function, &::nnet::detail::sharing_mark                                                    \
    }
// NOLINTEND(*-macro-usage, bugprone-macro-parentheses)

#include "nnet/core/restore_macros.hpp"
