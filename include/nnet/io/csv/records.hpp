// Splits CSV text into records with libcsv, and keeps count of the lines.
#pragma once

// clang-format off
#if !__has_include(<csv.h>)
#error "nnet needs libcsv for CSV files. Debian: libcsv-dev, Homebrew: libcsv"
#endif
// clang-format on

#include <csv.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"

namespace nnet::detail::delimited {

inline constexpr std::size_t max_columns = std::size_t{1} << 16U;

/// Without the spaces around it, no-break spaces included.
inline std::string_view trimmed(std::string_view cell) {
    for (std::size_t before = 0; before != cell.size();) {
        before = cell.size();
        for (const std::string_view space : {" ", "\t", "\r", "\n", "\xC2\xA0"}) {
            if (cell.starts_with(space)) cell.remove_prefix(space.size());
            if (cell.ends_with(space)) cell.remove_suffix(space.size());
        }
    }
    return cell;
}

/// One row of the file. It spans several lines if a quoted cell does.
struct record {
    std::size_t line = 0; ///< Its first, counted from 1.
    std::vector<std::string> cells;

    /// The number of cells up to the last that is not empty.
    [[nodiscard]] std::size_t filled_width() const {
        std::size_t width = cells.size();
        while (width > 0 && cells[width - 1].empty()) --width;
        return width;
    }
};

/// Lenient reading takes a misplaced quote for text, which suits trying out a delimiter.
enum class quoting : std::uint8_t { strict, lenient };

class record_reader {
public:
    record_reader(std::string_view content, char delimiter, quoting rule) : rest_{content} {
        ::csv_init(&parser_, rule == quoting::strict ? CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI
                                                     : CSV_REPALL_NL);
        ::csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
        ::csv_set_blk_size(&parser_, std::size_t{1} << 16U); // the step by which a cell grows
    }
    record_reader(const record_reader&) = delete;
    record_reader& operator=(const record_reader&) = delete;
    ~record_reader() { ::csv_free(&parser_); }

    /// Passes over the lines before `line`, whatever they hold.
    void skip_to(std::size_t line) {
        while (lines_taken_ + 1 < line && !rest_.empty()) take_line();
    }

    /// The next record that is not empty. Of one that is too wide, `max_columns` + 1 cells.
    std::optional<record> next() {
        while (!rest_.empty()) {
            read_record();
            if (current_.filled_width() > 0 || current_.cells.size() > max_columns)
                return std::exchange(current_, {});
        }
        return std::nullopt;
    }

private:
    /// With its end, which is LF, CR LF or CR.
    std::string_view take_line() {
        std::size_t size = std::min(rest_.find_first_of("\r\n"), rest_.size());
        size += rest_.substr(size).starts_with("\r\n") ? 2U : 1U;
        const std::string_view line = rest_.substr(0, size);
        rest_.remove_prefix(line.size());
        ++lines_taken_;
        return line;
    }

    void read_record() {
        current_.line = lines_taken_ + 1;
        current_.cells.clear();
        for (ended_ = false; !ended_ && !rest_.empty();) {
            const std::string_view line = take_line();
            if (::csv_parse(&parser_, line.data(), line.size(), on_cell, on_end, this) <
                line.size())
                refuse_line();
        }
        if (!ended_ && ::csv_fini(&parser_, on_cell, on_end, this) != 0)
            fail<file_error>(place(), ": the quote that opens this cell is never closed");
        if (fault_) std::rethrow_exception(fault_);
    }

    [[noreturn]] void refuse_line() {
        if (::csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc{};
        if (lines_taken_ > current_.line)
            fail<file_error>(place(), ": a quote is not closed, or the one on line ", lines_taken_,
                             " is misplaced");
        fail<file_error>(place(), ": found a quote inside the cell; expected quotes around the "
                                  "whole cell, and those inside it doubled");
    }

    [[nodiscard]] std::string place() const {
        return text("line ", current_.line, ", column ", current_.cells.size() + 1);
    }

    /// No exception may pass through libcsv, which is C.
    static void on_cell(void* bytes, std::size_t size, void* reader) noexcept {
        auto& self = *static_cast<record_reader*>(reader);
        try {
            if (self.current_.cells.size() <= max_columns)
                self.current_.cells.emplace_back(trimmed({static_cast<const char*>(bytes), size}));
        } catch (...) {
            self.fault_ = std::current_exception();
        }
    }

    static void on_end(int /*terminator*/, void* reader) noexcept {
        static_cast<record_reader*>(reader)->ended_ = true;
    }

    ::csv_parser parser_{};
    std::string_view rest_;
    std::size_t lines_taken_ = 0;
    record current_;
    bool ended_ = false;
    std::exception_ptr fault_;
};

} // namespace nnet::detail::delimited
