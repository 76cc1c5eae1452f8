// The cells of a CSV file as text, checked to form a rectangle under a header.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/csv/dialect.hpp"
#include "nnet/io/csv/options.hpp"
#include "nnet/io/csv/records.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::delimited {

inline std::string in_quotes(std::string_view cell) { return text('"', printable(cell, 40), '"'); }

/// Changes A to Z alone, whatever the locale.
inline std::string lower_case(std::string_view cell) {
    std::string lower{cell};
    for (char& c : lower)
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    return lower;
}

/// The first few, for a message.
inline std::string listed(const std::vector<std::string>& names) {
    constexpr std::size_t most = 20;
    std::string list;
    for (std::size_t i = 0; i < std::min(names.size(), most); ++i)
        list += text(i == 0 ? "" : ", ", in_quotes(names[i]));
    return names.size() > most ? text(list, " and ", names.size() - most, " more") : list;
}

class grid {
public:
    grid(std::string_view content, const csv::read_options& options) {
        if (content.find('\0') != std::string_view::npos)
            fail<file_error>("expected UTF-8 text, found NUL bytes, as in UTF-16 or in a workbook; "
                             "save it as \"CSV UTF-8\"");
        if (constexpr std::string_view mark = "\xEF\xBB\xBF"; content.starts_with(mark))
            content.remove_prefix(mark.size());
        delimiter_ = options.delimiter ? *options.delimiter
                                       : find_delimiter(content, options.header_line.value_or(1));
        record_reader reader{content, delimiter_, quoting::strict};
        if (options.header_line)
            read_header(reader, *options.header_line);
        else if (options.names.empty())
            read_header(reader, find_header_line(content, delimiter_));
        if (!options.names.empty()) names_ = options.names;
        for (std::size_t column = 0; column < names_.size(); ++column)
            by_lower_case_[lower_case(names_[column])].push_back(column);
        read_rows(reader, options);
    }

    [[nodiscard]] char delimiter() const { return delimiter_; }
    [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
    [[nodiscard]] std::size_t rows() const { return lines_.size(); }
    [[nodiscard]] std::size_t line(std::size_t row) const { return lines_[row]; }

    [[nodiscard]] std::string_view cell(std::size_t row, std::size_t column) const {
        const std::size_t index = row * names_.size() + column;
        return {bytes_.data() + starts_[index], starts_[index + 1] - starts_[index]};
    }

    /// How a message about a cell begins.
    [[nodiscard]] std::string place(std::size_t row, std::size_t column) const {
        return text("line ", line(row), ", column ", column + 1, " (", in_quotes(names_[column]),
                    ')');
    }

    [[nodiscard]] bool is_blank(std::size_t column) const {
        for (std::size_t row = 0; row < rows(); ++row)
            if (!cell(row, column).empty()) return false;
        return true;
    }

    /// Those with exactly this name, or else those that differ from it in case. There is at least
    /// one.
    [[nodiscard]] std::vector<std::size_t> columns_named(std::string_view name) const {
        const auto similar = by_lower_case_.find(lower_case(name));
        if (similar == by_lower_case_.end()) refuse_name(name);
        std::vector<std::size_t> exact = similar->second;
        std::erase_if(exact, [&](std::size_t column) { return names_[column] != name; });
        return exact.empty() ? similar->second : exact;
    }

    [[nodiscard]] std::size_t column_named(std::string_view name) const {
        const std::vector<std::size_t> found = columns_named(name);
        if (found.size() > 1)
            fail<file_error>(header_title(), " names both column ", found[0] + 1, " and column ",
                             found[1] + 1, ' ', in_quotes(name));
        return found[0];
    }

    [[nodiscard]] std::string header_title() const {
        return header_.line > 0 ? text("the header on line ", header_.line) : "the list of names";
    }

private:
    [[noreturn]] void refuse_name(std::string_view name) const {
        const std::string missing = text("has no column ", in_quotes(name));
        for (std::size_t row = 0; row < std::min<std::size_t>(rows(), 20); ++row)
            for (std::size_t column = 0; column < names_.size() && !name.empty(); ++column)
                if (cell(row, column) == name)
                    fail<file_error>(missing, ", but line ", line(row),
                                     " has that name; if it is the header, set header_line");
        const bool beyond_ascii =
            std::ranges::any_of(name, [](unsigned char c) { return c > 0x7F; });
        fail<file_error>(missing, "; ", header_title(), " has ", listed(names_),
                         beyond_ascii ? "; names match only if the file is saved as UTF-8" : "");
    }

    static void check_columns(const record& row) {
        if (row.cells.size() > max_columns)
            fail<file_error>("line ", row.line, ": has more than ", max_columns, " columns");
    }

    void read_header(record_reader& reader, std::size_t line) {
        reader.skip_to(line);
        auto header = reader.next();
        if (!header) fail<file_error>("expected a header, found nothing from line ", line, " on");
        check_columns(*header);
        header_ = std::move(*header);
        names_ = header_.cells;
        names_.resize(header_.filled_width());
    }

    void read_rows(record_reader& reader, const csv::read_options& options) {
        std::deque<record> held; // until it is known that they are no footer
        while (auto row = reader.next()) {
            check_columns(*row);
            held.push_back(std::move(*row));
            if (held.size() <= options.footer_rows.value_or(0)) continue;
            add(held.front());
            held.pop_front();
        }
        if (rows() == 0) fail<file_error>("has no rows of data");
        if (!options.footer_rows) refuse_totals();
    }

    /// Empty cells may follow the named columns, but equally many in each row. A row with more or
    /// fewer may have its cells under the wrong names.
    void add(const record& row) {
        if (row.filled_width() > names_.size() || row.cells.size() < names_.size())
            refuse_width(row, names_.size(), header_title());
        if (rows() == 0) row_width_ = row.cells.size();
        if (row.cells.size() != row_width_) refuse_width(row, row_width_, text("line ", line(0)));
        if (row.cells == header_.cells && !any_numeral(row.cells[0]))
            fail<file_error>("line ", row.line, ": expected data, found the header again");
        lines_.push_back(row.line);
        for (std::size_t column = 0; column < names_.size(); ++column) {
            bytes_ += row.cells[column];
            starts_.push_back(bytes_.size());
        }
    }

    [[noreturn]] void refuse_width(const record& row, std::size_t expected,
                                   std::string_view model) const {
        if (row.filled_width() > expected && row.cells.size() == header_.cells.size())
            fail<file_error>("line ", row.line, ", column ", row.filled_width(), ": found ",
                             in_quotes(row.cells[row.filled_width() - 1]), ", but ", model,
                             " gives that column no name");
        fail<file_error>("line ", row.line, ": expected ", expected, " cells, as in ", model,
                         ", found ", row.cells.size(), "; ",
                         row.cells.size() > expected
                             ? text("a cell that holds ",
                                    delimiter_ == '\t' ? "a tab" : in_quotes({&delimiter_, 1}),
                                    " needs quotes")
                             : "if it is a note under the table, set footer_rows");
    }

    /// A spreadsheet's row of totals would pass for an example, unless its label gives it away.
    void refuse_totals() const {
        const std::size_t last = rows() - 1;
        std::size_t column = 0;
        while (cell(last, column).empty()) ++column;
        std::string label = lower_case(cell(last, column));
        if (label.ends_with(':')) label.pop_back();
        if (label != "total" && label != "totals" && label != "grand total" && label != "sum")
            return;
        for (std::size_t row = 0; row < last; ++row)
            if (cell(row, column) == cell(last, column)) return;
        fail<file_error>(place(last, column), ": ", in_quotes(cell(last, column)),
                         " looks like a row of totals; set footer_rows = 1, or 0 if it is data");
    }

    char delimiter_;
    record header_;
    std::vector<std::string> names_;
    std::map<std::string, std::vector<std::size_t>> by_lower_case_; ///< The columns of each name.
    std::size_t row_width_ = 0;
    std::vector<std::size_t> lines_;
    std::string bytes_;                  ///< All the cells, row after row.
    std::vector<std::size_t> starts_{0}; ///< Of each cell in `bytes_`, and then the end.
};

} // namespace nnet::detail::delimited
