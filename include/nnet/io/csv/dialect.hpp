// Finds a CSV file's delimiter and its header from the first records.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/csv/numerals.hpp"
#include "nnet/io/csv/records.hpp"

namespace nnet::detail::delimited {

inline std::vector<record> first_records(std::string_view content, char delimiter,
                                         std::size_t first_line) {
    constexpr std::size_t most_records = 100;
    constexpr std::size_t most_bytes = std::size_t{8} << 20U;
    record_reader reader{content.substr(0, most_bytes), delimiter, quoting::lenient};
    reader.skip_to(first_line);
    std::vector<record> sample;
    for (std::size_t cells = 0; sample.size() < most_records && cells < 8 * max_columns;) {
        auto next = reader.next();
        if (!next) break;
        cells += next->cells.size();
        sample.push_back(std::move(*next));
    }
    return sample;
}

/// The one that splits the longest run of records. Decimal commas split the rows but not the
/// header, and where they split both, the order of the candidates decides against them.
inline char find_delimiter(std::string_view content, std::size_t first_line) {
    char best = ',';
    std::size_t longest = 0;
    for (const char candidate : {'\t', ';', ',', '|'}) {
        const std::vector<record> sample = first_records(content, candidate, first_line);
        for (std::size_t run = 0; const record& row : sample) {
            run = row.cells.size() > 1 ? run + 1 : 0;
            if (run > longest) {
                longest = run;
                best = candidate;
            }
        }
    }
    return best;
}

/// The most frequent `width(record)` above 1, and of equally frequent ones the largest.
std::size_t usual_width(const std::vector<record>& sample, const auto& width) {
    std::map<std::size_t, std::size_t> counts;
    for (const record& row : sample)
        if (width(row) > 1) ++counts[width(row)];
    std::size_t usual = 1;
    for (std::size_t most = 0; const auto& [candidate, count] : counts)
        if (count >= most) {
            most = count;
            usual = candidate;
        }
    return usual;
}

/// Whether `row` has numbers, and no text above a number of the record `below` it.
inline bool looks_like_data(const record& row, const record& below) {
    bool has_number = false;
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
        if (any_numeral(row.cells[column]))
            has_number = true;
        else if (!row.cells[column].empty() && column < below.cells.size() &&
                 any_numeral(below.cells[column]))
            return false;
    }
    return has_number;
}

/// The line of the first record that is as wide as the table. A title is narrower, even where a
/// spreadsheet has padded it with empty cells.
inline std::size_t find_header_line(std::string_view content, char delimiter) {
    const std::vector<record> sample = first_records(content, delimiter, 1);
    if (sample.empty()) return 1;
    const std::size_t filled = usual_width(sample, [](auto& row) { return row.filled_width(); });
    const std::size_t cells = usual_width(sample, [](auto& row) { return row.cells.size(); });
    const auto found = std::ranges::find_if(sample, [&](const record& row) {
        return row.filled_width() >= filled && row.filled_width() <= std::max(cells, filled);
    });
    if (!looks_like_data(*found, found + 1 == sample.end() ? *found : found[1])) return found->line;
    // The record above is then a header that does not fit its rows, which reading them reports.
    if (found != sample.begin() && found[-1].filled_width() > 1 &&
        found[-1].filled_width() != found->filled_width() && found[-1].cells.size() != cells)
        return found[-1].line;
    fail<file_error>("line ", found->line, ": expected a header, found numbers; set header_line, ",
                     "or names if the file has no header",
                     found != sample.begin() && cells == 2 && delimiter == ','
                         ? ", or delimiter = ';' if it is one column with decimal commas"
                         : "");
}

} // namespace nnet::detail::delimited
