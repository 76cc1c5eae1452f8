// Turns UTF-8 text into sentences of lower-case words. ICU knows which characters are letters.
#pragma once

#include <unicode/errorcode.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/regex.h>
#include <unicode/unistr.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <istream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace lm {

using sentence = std::vector<std::string>;

/// Each line that is not blank is a sentence. A run of letters is a word, and so is each digit and
/// punctuation mark.
inline std::vector<sentence> read_sentences(std::istream& in, const std::string& name) {
    icu::ErrorCode status;
    const icu::Normalizer2* const normaliser = icu::Normalizer2::getNFKCInstance(status);
    // Group 1 is a line break. \p{Cf} holds invisible marks, such as a byte-order mark.
    icu::RegexMatcher tokens{uR"((\R)|<unk>|\p{L}[\p{L}\p{M}]*|[^\s\p{Cf}])", 0, status};
    if (status.isFailure() != 0)
        throw std::runtime_error{std::string{"ICU: "} + status.errorName()};

    std::vector<sentence> sentences;
    std::size_t number = 1;
    for (std::string bytes; std::getline(in, bytes); ++number) {
        // ICU decodes a byte that is not UTF-8 as U+FFFD, which then differs on the way back.
        icu::UnicodeString line = icu::UnicodeString::fromUTF8(bytes);
        if (std::string again; line.toUTF8String(again) != bytes || line.indexOf(u'\0') >= 0)
            throw std::runtime_error{name + ", line " + std::to_string(number) +
                                     ": expected UTF-8 text, found binary data or another "
                                     "encoding, such as UTF-16; iconv converts those"};
        line = normaliser->normalize(line, status).toLower(icu::Locale::getRoot());
        line.findAndReplace(u"\u2019", u"'").append(u'\n');

        sentence words;
        for (tokens.reset(line); tokens.find() != 0;) {
            if (tokens.start(1, status) < 0)
                tokens.group(status).toUTF8String(words.emplace_back());
            else if (!words.empty())
                sentences.push_back(std::exchange(words, {}));
        }
    }
    if (in.bad()) throw std::system_error{errno, std::generic_category(), name};
    return sentences;
}

inline std::vector<sentence> read_file(const std::string& path) {
    if (std::filesystem::is_directory(path)) // libc++ would read it as an empty file
        throw std::system_error{std::make_error_code(std::errc::is_a_directory), path};
    std::ifstream file{path, std::ios::binary};
    if (!file) throw std::system_error{errno, std::generic_category(), path};
    return read_sentences(file, path);
}

/// The verses of the King James Bible, from the program of Debian's bible-kjv.
inline std::vector<sentence> read_bible() {
    // Each verse is a line that opens with its reference, which `cut` takes off.
    const char* const command = "bible -f Gen1:1-Rev22:21 2>/dev/null | cut -d ' ' -f 2-";
    // NOLINTNEXTLINE(cert-env33-c): the command is a constant
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe{popen(command, "r"), pclose};
    std::stringstream text;
    for (int byte = 0; pipe && (byte = std::getc(pipe.get())) != EOF;)
        text.put(static_cast<char>(byte));
    std::vector<sentence> verses = read_sentences(text, "bible");
    if (verses.empty())
        throw std::runtime_error{"cannot run `bible`: install bible-kjv, or pass --text FILE"};
    return verses;
}

} // namespace lm
