// Takes apart Kaldi's extended file names, and the specifiers of tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/kaldi/options.hpp"
#include "nnet/io/kaldi/words.hpp"

namespace nnet::detail::ark {

enum class channel : std::uint8_t { file, standard, command };

struct location {
    channel kind = channel::file;
    std::string target = {}; ///< A path or a command.
    std::optional<std::uint64_t> offset = {};
    std::string name = {}; ///< For messages.
};

/// Who wrote a name, and whether it may be a command.
struct origin {
    bool trusted = false;
    std::string_view refusal;
};

constexpr origin from_caller(kaldi::allow allowed) {
    return {allowed.command, "is a command, which runs only with allow::command"};
}

constexpr origin from_a_file(kaldi::allow allowed) {
    return {allowed.commands_in_files,
            "is a command inside a file; if you trust the file, pass --allow-commands-in-files to "
            "a program, or allow::commands_in_files to the library"};
}

/// The words before the first colon, if one of them is `ark` or `scp`.
inline std::vector<std::string_view> specifier_words(std::string_view specifier) {
    const std::size_t colon = specifier.find(':');
    if (colon == std::string_view::npos) return {};
    std::vector<std::string_view> words = parts_of(specifier.substr(0, colon), ",");
    const auto is_kind = [](std::string_view word) { return word == "ark" || word == "scp"; };
    if (std::ranges::none_of(words, is_kind)) words.clear();
    return words;
}

inline location command_location(std::string_view name, std::string_view command, origin from) {
    if (!from.trusted) fail<file_error>(in_quotes(name), ' ', from.refusal);
    if (command.find('\0') != std::string_view::npos || trimmed(command).empty())
        fail<file_error>(in_quotes(name), " is not a command");
    return {.kind = channel::command, .target = std::string{command}, .name = in_quotes(name)};
}

inline location file_location(std::string_view name, std::string_view bar_belongs) {
    if (name.find('|') != std::string_view::npos)
        fail<file_error>(in_quotes(name), ": a command needs its \"|\" at the ", bar_belongs);
    if (name != trimmed(name) || std::ranges::any_of(name, is_control))
        fail<file_error>(in_quotes(name), ": a file name cannot start or end with a space, or "
                                          "hold a control character");
    if (!specifier_words(name).empty())
        fail<file_error>(in_quotes(name), ": expected a file name, found a table specifier");
    location found;
    if (const std::size_t colon = name.rfind(':'); colon != std::string_view::npos)
        found.offset = to_number<std::uint64_t>(name.substr(colon + 1));
    found.name = found.target = found.offset ? name.substr(0, name.rfind(':')) : name;
    return found;
}

/// `-` or nothing, `command |`, `path:offset` or `path`.
inline location input_location(std::string_view name, origin from) {
    if (name.empty() || name == "-") return {.kind = channel::standard, .name = "standard input"};
    if (const std::string_view bare = trimmed(name); bare.ends_with('|'))
        return command_location(bare, bare.substr(0, bare.size() - 1), from);
    return file_location(name, "end, to be read from");
}

/// `-` or nothing, `| command` or `path`.
inline location output_location(std::string_view name, origin from) {
    if (name.empty() || name == "-") return {.kind = channel::standard, .name = "standard output"};
    if (const std::string_view bare = trimmed(name); bare.starts_with('|'))
        return command_location(bare, bare.substr(1), from);
    location found = file_location(name, "start, to be written to");
    if (found.offset) fail<file_error>(in_quotes(name), ": an output cannot have an offset");
    return found;
}

/// The options of a specifier, each of which must be among the `known`.
class specifier {
public:
    specifier(std::string_view all, std::initializer_list<std::string_view> known)
        : words_{specifier_words(all)}, rest_{all.substr(all.find(':') + 1)} {
        if (words_.empty())
            fail<file_error>(in_quotes(all), ": expected a table specifier, such as ark:FILE or "
                                             "scp:FILE");
        for (const std::string_view word : words_)
            if (std::ranges::find(known, word) == known.end())
                fail<file_error>(in_quotes(all), ": found the unknown option ", in_quotes(word));
    }

    /// Whether `on` is there, with no `off` after it.
    [[nodiscard]] bool has(std::string_view on, std::string_view off = {}) const {
        bool found = false;
        for (const std::string_view word : words_) found = word == on || (found && word != off);
        return found;
    }

    [[nodiscard]] std::string_view rest() const { return rest_; }

private:
    std::vector<std::string_view> words_;
    std::string_view rest_;
};

struct read_specifier {
    location where;
    bool script = false;
    bool sorted = false;
    bool asked_in_order = false;
    bool asked_once = false;
    bool permissive = false;
};

inline read_specifier parse_rspecifier(std::string_view all, kaldi::allow allowed) {
    const specifier given{
        all, {"ark", "scp", "s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg", "t", "b"}};
    if (given.has("ark") && given.has("scp"))
        fail<file_error>(in_quotes(all), ": a table is read from ark or from scp, not from both");
    return {.where = input_location(given.rest(), from_caller(allowed)),
            .script = given.has("scp"),
            .sorted = given.has("s", "ns"),
            .asked_in_order = given.has("cs", "ncs"),
            .asked_once = given.has("o", "no"),
            .permissive = given.has("p", "np")};
}

struct write_specifier {
    std::optional<location> archive = {};
    /// Written beside an archive. Without one it is read, and says where each value goes.
    std::optional<location> script = {};
    kaldi::format form = kaldi::format::binary;
    bool flush = false;
    bool permissive = false;
};

/// Whether two paths lead to one file, which need not be there yet.
inline bool same_place(const std::string& first, const std::string& second) {
    const auto resolved = [](const std::string& path) {
        std::error_code failure; // opening the file reports it
        const auto found = std::filesystem::weakly_canonical(
            blaming(path, [&] { return follow_links(std::filesystem::absolute(path_from(path))); }),
            failure);
        return failure ? path : path_text(found);
    };
    return resolved(first) == resolved(second);
}

inline write_specifier parse_wspecifier(std::string_view all, kaldi::allow allowed) {
    const specifier given{all, {"ark", "scp", "t", "b", "f", "nf", "p"}};
    const origin from = from_caller(allowed);
    write_specifier found{.form = given.has("t", "b") ? kaldi::format::text : kaldi::format::binary,
                          .flush = given.has("f", "nf"),
                          .permissive = given.has("p")};
    if (!given.has("ark")) {
        found.script = input_location(given.rest(), from);
    } else if (!given.has("scp")) {
        found.archive = output_location(given.rest(), from);
    } else {
        const std::size_t comma = given.rest().find(',');
        if (given.has("ark", "scp") || comma == std::string_view::npos)
            fail<file_error>(in_quotes(all), ": expected ark,scp:ARCHIVE,SCRIPT, in this order");
        const location archive = output_location(given.rest().substr(0, comma), from);
        const location script = output_location(given.rest().substr(comma + 1), from);
        if (archive.kind != channel::file ||
            (script.kind == channel::file && same_place(archive.target, script.target)))
            fail<file_error>(in_quotes(all), ": an scp can point only into a file of its own");
        found.archive = archive;
        found.script = script;
    }
    return found;
}

} // namespace nnet::detail::ark
