// Working folders, locales and altered text, for the tests of Kaldi's files.
#pragma once

#include <doctest/doctest.h>

#include <clocale>
#include <cstdlib>
#include <filesystem>
#include <locale>
#include <string>
#include <string_view>
#include <vector>

#include "io/support.hpp"
#include "nnet/system/descriptor.hpp"
#include "support/children.hpp"

namespace kaldi_test {

/// Scripts and prototypes name files from the working folder.
class working_in {
public:
    explicit working_in(const std::filesystem::path& folder) {
        REQUIRE_MESSAGE(exists(folder), "run the tests from the project's root");
        std::filesystem::current_path(folder);
    }
    working_in(const working_in&) = delete;
    working_in& operator=(const working_in&) = delete;
    ~working_in() { std::filesystem::current_path(before_); }

private:
    std::filesystem::path before_ = std::filesystem::current_path();
};

/// An empty working folder.
struct sandbox {
    io_test::scratch_folder folder;
    working_in inside{folder / "."};
};

inline constexpr const char* null_device = io_test::is_posix ? "/dev/null" : "NUL";

#ifdef _WIN32
/// Copies a file, or else its input, to its output.
inline const children::part cat{
    "cat", [](const children::arguments& given) {
        using nnet::detail::descriptor;
        const auto in =
            given.empty() ? descriptor::standard_input() : descriptor::for_reading(given[0]);
        const auto out = descriptor::standard_output();
        std::string block(4096, '\0');
        while (const auto got = in.read(block.data(), block.size()))
            if (got < 0 || !out.write({block.data(), static_cast<std::size_t>(got)})) std::_Exit(1);
    }};
#endif

/// While it lives, a shell has the commands `cat` and `touch`, on Windows too.
class [[maybe_unused]] shell_tools {
public:
#ifdef _WIN32
    shell_tools() {
        io_test::write_file(folder_ / "cat.bat", '@' + cat.command() + " %1\r\n");
        io_test::write_file(folder_ / "touch.bat", "@echo.>%1\r\n");
        _putenv_s("PATH", ((folder_ / "").string() + ';' + before_).c_str());
    }
    ~shell_tools() { _putenv_s("PATH", before_.c_str()); }

private:
    io_test::scratch_folder folder_;
    std::string before_ = std::getenv("PATH");
#endif
};

/// Whether the files from other projects are there, which the repository may not hold.
inline bool has_wild_files() { return std::filesystem::exists("../shared/kaldi/wild"); }

inline std::string replaced(std::string all, std::string_view from, std::string_view to) {
    for (auto at = all.find(from); at != std::string::npos; at = all.find(from, at + to.size()))
        all.replace(at, from.size(), to);
    return all;
}

/// The same text as editors and people save it.
inline std::vector<std::string> retyped(const std::string& clean) {
    return {replaced(clean, "\n", "\r\n"),     replaced(clean, "\n", "\r"),
            replaced(clean, " ", "\t"),        replaced(clean, " ", "   "),
            replaced(clean, " \n", "\n"),      "\n" + replaced(clean, "\n", " \n\n  "),
            clean.substr(0, clean.size() - 1), "\xEF\xBB\xBF" + clean};
}

/// Makes 1234.5 print as "1.234,5" in C++, and in C too if the system can build a German locale.
class german_locale {
public:
    german_locale() : before_{std::locale::global({std::locale::classic(), new punctuation})} {
#ifdef _WIN32
        CHECK(std::setlocale(LC_NUMERIC, "German") != nullptr);
#else
        const std::string build = "localedef -i de_DE -f ISO-8859-1 " + (folder_ / "de").string();
        if (std::system(build.c_str()) != 0) { // NOLINT(cert-env33-c)
            MESSAGE("skipped the C locale: localedef cannot build de_DE");
            return;
        }
        ::setenv("LOCPATH", (folder_ / "").c_str(), 1);
        CHECK(std::setlocale(LC_NUMERIC, "de") != nullptr);
        ::unsetenv("LOCPATH");
#endif
        CHECK(std::to_string(0.5) == "0,500000");
    }
    german_locale(const german_locale&) = delete;
    german_locale& operator=(const german_locale&) = delete;
    ~german_locale() { std::locale::global(before_); }

private:
    struct punctuation : std::numpunct<char> {
    protected:
        char do_decimal_point() const override { return ','; }
        char do_thousands_sep() const override { return '.'; }
        std::string do_grouping() const override { return "\3"; }
    };

    io_test::scratch_folder folder_;
    std::locale before_;
};

} // namespace kaldi_test
