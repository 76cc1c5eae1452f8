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
        const std::string build = "localedef -i de_DE -f ISO-8859-1 " + (folder_ / "de").native();
        if (std::system(build.c_str()) != 0) { // NOLINT(cert-env33-c)
            MESSAGE("skipped the C locale: localedef cannot build de_DE");
            return;
        }
        ::setenv("LOCPATH", (folder_ / "").c_str(), 1);
        CHECK(std::setlocale(LC_NUMERIC, "de") != nullptr);
        ::unsetenv("LOCPATH");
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
