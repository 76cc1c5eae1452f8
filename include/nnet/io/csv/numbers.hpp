// Turns a column of a CSV file into numbers, and refuses any that could be read in two ways.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/io/csv/grid.hpp"
#include "nnet/io/csv/numerals.hpp"
#include "nnet/io/csv/options.hpp"

namespace nnet::detail::delimited {

/// What cells such as 1,5 and 1,234.5, which only one decimal mark explains, say about a column.
struct mark_evidence {
    std::optional<std::size_t> point_row = std::nullopt; ///< The first that needs a decimal point.
    std::optional<std::size_t> comma_row = std::nullopt;
    bool has_groups = false; ///< One of those cells has a mark between its thousands.
    bool has_text = false;
    bool has_unmarked = false; ///< A number has neither a point nor a comma.

    /// Nothing if no cell shows it, or if cells disagree.
    [[nodiscard]] std::optional<char> decimal_mark() const {
        if (point_row.has_value() == comma_row.has_value()) return std::nullopt;
        return point_row ? '.' : ',';
    }

    static mark_evidence of(const grid& cells, std::size_t column) {
        mark_evidence found;
        for (std::size_t row = 0; row < cells.rows(); ++row)
            found.add(cells.cell(row, column), row);
        return found;
    }

    /// Of all the columns that hold numbers alone. Dates and codes prove nothing.
    static mark_evidence of(const grid& cells) {
        mark_evidence all;
        for (std::size_t column = 0; column < cells.names().size(); ++column) {
            const mark_evidence own = of(cells, column);
            if (own.has_text) continue;
            if (own.point_row) all.point_row = own.point_row;
            if (own.comma_row) all.comma_row = own.comma_row;
            all.has_groups = all.has_groups || own.has_groups;
        }
        return all;
    }

private:
    void add(std::string_view cell, std::size_t row) {
        const auto by_point = numeral_parser::parse(cell, '.');
        const auto by_comma = numeral_parser::parse(cell, ',');
        if (by_point && !by_comma) {
            point_row = point_row.value_or(row);
            has_groups = has_groups || by_point->grouped_by_mark;
        } else if (by_comma && !by_point) {
            comma_row = comma_row.value_or(row);
            has_groups = has_groups || by_comma->grouped_by_mark;
        } else if (!by_point && !cell.empty()) {
            has_text = true;
        } else if (by_point && cell.find_first_of(".,") == std::string_view::npos) {
            has_unmarked = true;
        }
    }
};

class number_reader {
public:
    number_reader(const grid& cells, std::optional<char> decimal, const csv::fill& gaps)
        : cells_{&cells}, stated_{decimal}, gaps_{gaps} {}

    /// `to` has one column.
    template <class T>
    void read(std::size_t column, matrix_view<T> to) {
        column_ = column;
        if (!stated_) own_ = mark_evidence::of(*cells_, column);
        if (own_.point_row && own_.comma_row)
            fail<file_error>(cells_->place(*own_.comma_row, column), ": ", shown(*own_.comma_row),
                             " needs a decimal comma, but ", shown(*own_.point_row), " on line ",
                             cells_->line(*own_.point_row), " needs a decimal point");
        for (std::size_t row = 0; row < cells_->rows(); ++row) to(row, 0) = value<T>(row);
    }

private:
    template <class T>
    T value(std::size_t row) {
        const std::optional<numeral> found = stated_ ? with_mark(row, *stated_) : by_evidence(row);
        if (!found) return static_cast<T>(filling(row));
        if (const std::optional<T> number = found->value<T>()) return *number;
        refuse(row, shown(row), " is beyond the range of a ", sizeof(T) == 4 ? "float" : "double");
    }

    [[nodiscard]] std::optional<numeral> with_mark(std::size_t row, char mark) const {
        auto found = numeral_parser::parse(cell(row), mark);
        if (!found && any_numeral(cell(row)))
            refuse(row, "expected a number with decimal = '", mark, "', found ", shown(row));
        return found;
    }

    std::optional<numeral> by_evidence(std::size_t row) {
        auto by_point = numeral_parser::parse(cell(row), '.');
        auto by_comma = numeral_parser::parse(cell(row), ',');
        if (!by_point) return by_comma;
        if (!by_comma || by_point->plain == by_comma->plain) return by_point;

        const char mark = by_point->grouped_by_mark ? ',' : '.';
        if (is_decimal(mark, cell(row))) return mark == '.' ? by_point : by_comma;
        if (groups_thousands(mark)) return mark == '.' ? by_comma : by_point;
        refuse(row, shown(row), " is ", by_point->plain, " with a decimal point and ",
               by_comma->plain, " with a decimal comma; set decimal = '.' or ','");
    }

    bool is_decimal(char mark, std::string_view number) {
        if (mark == '.' && is_plain_csv()) return true;
        // A format that pads 1,2 to 1,200 would pad 3 to 3,000, so other columns prove nothing.
        if (!own_.decimal_mark() && own_.has_unmarked && number.ends_with('0')) return false;
        return evidence().decimal_mark() == mark;
    }

    bool groups_thousands(char mark) {
        return evidence().decimal_mark() == other_mark(mark) &&
               (evidence().has_groups || is_plain_csv());
    }

    /// Commas stand between the cells, and no number is seen to have a decimal comma.
    bool is_plain_csv() { return cells_->delimiter() == ',' && !evidence().comma_row; }

    /// The column's own, or if it has none, the whole file's.
    const mark_evidence& evidence() {
        if (own_.decimal_mark()) return own_;
        if (!whole_file_) whole_file_ = mark_evidence::of(*cells_);
        return *whole_file_;
    }

    [[nodiscard]] double filling(std::size_t row) const {
        if (cell(row).empty()) {
            if (gaps_.empty) return *gaps_.empty;
            refuse(row, "expected a number, found an empty cell; to fill such cells, set empty");
        }
        if (gaps_.unreadable) return *gaps_.unreadable;
        refuse(row, "expected a number, found ", shown(row),
               "; to fill such cells, set unreadable");
    }

    [[nodiscard]] std::string_view cell(std::size_t row) const {
        return cells_->cell(row, column_);
    }
    [[nodiscard]] std::string shown(std::size_t row) const { return in_quotes(cell(row)); }

    [[noreturn]] void refuse(std::size_t row, const auto&... cause) const {
        fail<file_error>(cells_->place(row, column_), ": ", cause...);
    }

    const grid* cells_;
    std::optional<char> stated_;
    csv::fill gaps_;
    std::size_t column_ = 0;
    mark_evidence own_;
    std::optional<mark_evidence> whole_file_;
};

} // namespace nnet::detail::delimited
