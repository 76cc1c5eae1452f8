// Makes the names in a file safe to show, and to put in code.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <string>
#include <string_view>

namespace tools {

/// A name from a file, in UTF-8: one short line, with nothing that a terminal would obey.
inline std::string harmless(std::string_view name) {
    constexpr std::size_t longest = 200;
    std::string shown;
    for (const char each : name) {
        const auto byte = static_cast<unsigned char>(each);
        const bool continues = (byte & 0xC0U) == 0x80;
        if (shown.size() >= longest && !continues) return shown + "...";
        if (continues && byte < 0xA0 && shown.ends_with('\xC2'))
            shown.back() = '?';
        else
            shown += byte < 0x20 || byte == 0x7F ? '?' : each;
    }
    return shown;
}

/// For a line comment, which a backslash at its end would continue.
inline std::string in_ascii(std::string_view name) {
    std::string shown = harmless(name);
    std::ranges::replace_if(
        shown, [](unsigned char c) { return c >= 0x7F || c == '\\' || c == '"'; }, '?');
    return shown;
}

/// It can never be more code than one name. A keyword gets an underscore at its end, and a word in
/// capitals, which may be a macro, loses them.
inline std::string identifier(std::string_view name, std::string_view before_digit) {
    constexpr std::string_view taken =
        " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
        "char16_t "
        "char32_t class compl concept const consteval constexpr constinit const_cast continue "
        "co_await "
        "co_return co_yield decltype default delete do double dynamic_cast else enum explicit "
        "export "
        "extern false float for friend goto if inline int long mutable namespace new noexcept not "
        "not_eq "
        "nullptr operator or or_eq private protected public register reinterpret_cast requires "
        "return "
        "short signed sizeof static static_assert static_cast struct switch template this "
        "thread_local "
        "throw true try typedef typeid typename typeof union unsigned using virtual void volatile "
        "wchar_t "
        "while xor xor_eq assert errno linux nnet std stderr stdin stdout unix ";
    std::string word;
    for (const char letter : name.substr(0, 200))
        if (std::isalnum(static_cast<unsigned char>(letter)) != 0)
            word += letter;
        else if (!word.empty() && word.back() != '_')
            word += '_';
    if (word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) != 0)
        word.insert(0, before_digit);
    const bool is_in_capitals =
        std::ranges::none_of(word, [](unsigned char c) { return std::islower(c) != 0; });
    if (is_in_capitals)
        std::ranges::transform(word, word.begin(),
                               [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    return taken.find(' ' + word + ' ') == std::string_view::npos ? word : word + '_';
}

} // namespace tools
