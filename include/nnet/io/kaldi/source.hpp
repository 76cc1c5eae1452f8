// Buffers the bytes of a file, standard input or a command, and knows its place for messages.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/io/file_formats.hpp"
#include "nnet/io/kaldi/names.hpp"
#include "nnet/io/kaldi/words.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/subnormals.hpp"
#include "nnet/system/descriptor.hpp"

namespace nnet::detail::ark {

/// A view that it gives lasts until it next looks ahead. It waits only for bytes that were asked
/// for, and its memory grows only with those that have arrived.
class source {
public:
    static constexpr int end = -1;

    source(std::string bytes, std::string_view name)
        : name_{name}, buffer_{std::move(bytes)}, filled_{buffer_.size()}, ended_{true} {}

    explicit source(const location& where) : name_{where.name} {
        blaming(name_, [&] {
            open(where);
            if (where.offset) seek(*where.offset);
        });
    }

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] bool can_seek() const { return size_.has_value(); }
    /// How many bytes can be looked at without waiting.
    [[nodiscard]] std::size_t arrived() const { return filled_ - next_; }
    [[nodiscard]] std::uint64_t offset() const { return start_ + next_; }

    /// Runs `action`, which reads, and puts the name and the place in front of its complaint.
    template <class Action>
    auto blame(const Action& action) { // NOLINT(misc-no-recursion): prototypes nest
        const keep_subnormals exact;
        try {
            return action();
        } catch (const error& fault) {
            fail<file_error>(name_, line_ > 0 ? ": line " : ": byte ", line_ > 0 ? line_ : offset(),
                             ": ", fault.what());
        }
    }

    /// From here on, messages count bytes.
    void stop_counting_lines() { line_ = 0; }

    int peek() {
        return next_ < filled_ || fill(1) ? static_cast<unsigned char>(buffer_[next_]) : end;
    }

    /// The byte before the next one, if that has been read.
    [[nodiscard]] char behind() const { return next_ > 0 ? buffer_[next_ - 1] : before_buffer_; }

    /// Fewer than `count` bytes only at the end.
    std::string_view ahead(std::size_t count) {
        if (filled_ - next_ < count) fill(count);
        return {buffer_.data() + next_, std::min(count, filled_ - next_)};
    }

    /// The bytes before the first for which `stops` holds.
    template <class Stops>
    std::string_view ahead_until(const Stops& stops) {
        std::size_t count = 0;
        while ((next_ + count < filled_ || fill(count + 1)) && !stops(buffer_[next_ + count]))
            if (++count > longest_run)
                fail<file_error>("found a word or a line of over ", longest_run, " bytes");
        return {buffer_.data() + next_, count};
    }

    /// Passes bytes that have been looked at, with no line end among them.
    void skip(std::size_t count) { next_ += count; }

    /// Passes `expected` if it comes next.
    bool accept(std::string_view expected) {
        if (peek() != static_cast<unsigned char>(expected[0])) return false;
        if (ahead(expected.size()) != expected) return false;
        skip(expected.size());
        return true;
    }

    /// Gives the byte that follows the white space.
    int skip_space() {
        for (; is_space(peek()); ++next_)
            if (line_ > 0 && buffer_[next_] == '\n') ++line_;
        return peek();
    }

    int skip_space_in_line() {
        while (is_space(peek()) && !is_line_end(peek())) ++next_;
        return peek();
    }

    /// `count` items of `width` bytes each.
    std::string_view take(std::size_t count, std::size_t width, std::string_view what) {
        const std::uint64_t wanted = std::min<std::uint64_t>(count, 1ULL << 60U) * width;
        const auto bytes = static_cast<std::size_t>(std::min<std::uint64_t>(wanted, SIZE_MAX));
        const bool hopeless = size_ && wanted > block && offset() + wanted > *size_;
        const std::uint64_t found =
            hopeless ? *size_ - std::min(*size_, offset()) : ahead(bytes).size();
        if (found < wanted)
            fail<file_error>("is cut short: expected ", wanted, " bytes of ", what, ", found ",
                             found);
        skip(bytes);
        return {buffer_.data() + next_ - bytes, bytes};
    }

    void seek(std::uint64_t to) {
        if (!size_) fail<file_error>("is not a regular file, so it has no byte ", to);
        if (to > *size_) fail<file_error>("has only ", *size_, " bytes, so no byte ", to);
        stop_counting_lines();
        if (to < start_ || to > start_ + filled_) {
            file_.seek(to);
            start_ = to;
            filled_ = 0;
            ended_ = false;
        }
        next_ = static_cast<std::size_t>(to - start_);
    }

    /// Lets a command run to its end, and throws if it has failed.
    void finish() {
        while (file_.is_command() && peek() != end) next_ = filled_;
        if (!failure_.empty()) fail<file_error>(failure_);
    }

private:
    static constexpr std::size_t block = std::size_t{1} << 16U;
    static constexpr std::size_t longest_run = std::size_t{1} << 22U;

    void open(const location& where) {
        if (where.kind == channel::command) file_ = descriptor::from_command(where.target);
        if (where.kind == channel::standard) file_ = descriptor::standard_input();
        if (where.kind != channel::file) return;
        file_ = descriptor::for_reading(path_from(where.target));
        size_ = file_.size_if_regular();
    }

    /// Whether `count` bytes lie ahead.
    [[NNET_NOINLINE]] bool fill(std::size_t count) {
        if (!ended_ && next_ > 0) {
            before_buffer_ = behind();
            std::memmove(buffer_.data(), buffer_.data() + next_, filled_ - next_);
            start_ += next_;
            filled_ -= std::exchange(next_, 0);
        }
        while (!ended_ && filled_ < count) {
            if (filled_ == buffer_.size())
                buffer_.resize(std::max(block, std::min(2 * filled_, count + block)));
            const std::size_t wanted =
                std::min(buffer_.size() - filled_, std::max(block, count - filled_));
            const std::ptrdiff_t got = file_.read(buffer_.data() + filled_, wanted);
            if (got < 0) failure_ = "cannot be read: " + last_system_error();
            if (got == 0 && file_.is_command()) failure_ = file_.close();
            ended_ = got <= 0;
            filled_ += ended_ ? 0 : static_cast<std::size_t>(got);
        }
        if (!failure_.empty()) fail<file_error>(failure_);
        return filled_ - next_ >= count;
    }

    std::string name_;
    descriptor file_;
    std::optional<std::uint64_t> size_;
    std::string buffer_;
    std::uint64_t start_ = 0; ///< The offset of `buffer_[0]`.
    char before_buffer_ = 0;
    std::size_t next_ = 0;
    std::size_t filled_ = 0;
    std::uint64_t line_ = 1;
    bool ended_ = false;
    std::string failure_;
};

inline source whole_stream(std::istream& in) {
    return {blaming(stream_name, [&] { return read_up_to(in, dynamic); }), stream_name};
}

/// Some editors put it before UTF-8, and `cat` then leaves it before any line of a table.
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Passes a byte-order mark, and names what is no Kaldi file at all.
inline void check_start(source& in) {
    if (in.accept(byte_order_mark)) return;
    if (in.accept("\xFF\xFE") || in.accept("\xFE\xFF"))
        fail<file_error>("is UTF-16 text; save it as UTF-8");
    if (in.accept("\x1F\x8B"))
        fail<file_error>("is compressed with gzip; read it through \"gunzip -c FILE |\"");
    // A pipe is not made to wait for more than its first record.
    reject_foreign_format(in.ahead(in.can_seek() ? signature_bytes : in.arrived()));
}

/// Names a model of another toolkit. Kaldi's own files are told apart by their tokens.
inline void check_model_format(source& in) {
    const std::string_view start = in.blame([&] { return in.ahead(signature_bytes); });
    if (start.empty() || start.starts_with("\x1F\x8B")) return; // Kaldi's readers say more
    blaming(in.name(), [&] { reject_other_format(start, model_format::kaldi); });
}

/// Passes white space and byte-order marks, and gives the byte that follows.
inline int skip_to_word(source& in) {
    in.skip_space();
    while (in.accept(byte_order_mark)) in.skip_space();
    return in.peek();
}

/// The next line that is not blank, without its outer spaces. Empty at the end.
inline std::string next_line(source& in) {
    skip_to_word(in);
    const std::string_view line = in.ahead_until(is_line_end);
    in.skip(line.size());
    return std::string{trimmed(line)};
}

} // namespace nnet::detail::ark
