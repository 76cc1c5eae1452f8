// Turns a column of text labels into classes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/csv/grid.hpp"
#include "nnet/io/csv/numerals.hpp"
#include "nnet/io/csv/options.hpp"

namespace nnet::csv {

struct class_column {
    std::vector<std::int32_t> labels; ///< For each row, an index into `names`.
    std::vector<std::string> names;
};

} // namespace nnet::csv

namespace nnet::detail::delimited {

inline std::string_view label_of(const grid& cells, std::size_t row, std::size_t column,
                                 const csv::class_options& options) {
    if (const std::string_view label = cells.cell(row, column); !label.empty()) return label;
    if (!options.empty)
        fail<file_error>(cells.place(row, column),
                         ": expected a label, found an empty cell; to fill such cells, set empty");
    return *options.empty;
}

/// What two spellings of one label share: all but case, spaces and a closing full stop. Single
/// letters stay apart, as the classes of an alphabet must.
inline std::string bare_label(std::string_view label) {
    if (label.size() == 1) return std::string{label};
    std::string bare = lower_case(label);
    std::erase(bare, ' ');
    if (bare.ends_with('.')) bare.pop_back();
    return bare;
}

/// By value if all the labels are numbers, and else by their bytes. The rows' order plays no part.
inline std::vector<std::string> sorted_labels(const grid& cells, std::size_t column,
                                              const csv::class_options& options) {
    std::map<std::string_view, std::size_t> first_rows;
    for (std::size_t row = 0; row < cells.rows(); ++row)
        first_rows.try_emplace(label_of(cells, row, column, options), row);

    const auto add_distinct = [&](auto& seen, const auto& key, std::string_view label) {
        const auto [other, is_new] = seen.emplace(key, label);
        if (!is_new)
            fail<file_error>(cells.place(first_rows[label], column), ": ", in_quotes(label),
                             " looks like ", in_quotes(other->second), " on line ",
                             cells.line(first_rows[other->second]),
                             "; spell them alike, or list both in known");
    };
    std::vector<std::string> names;
    std::map<std::string, std::string_view> by_spelling;
    std::map<long double, std::string_view> by_value;
    for (const auto& [label, row] : first_rows) {
        names.emplace_back(label);
        const auto number = any_numeral(label);
        if (const auto value = number ? number->value<long double>() : std::nullopt)
            add_distinct(by_value, *value, label);
        else
            add_distinct(by_spelling, bare_label(label), label);
    }
    if (by_spelling.empty())
        for (std::size_t index = 0; const auto& [value, label] : by_value) names[index++] = label;
    return names;
}

inline csv::class_column read_classes(const grid& cells, std::size_t column,
                                      const csv::class_options& options) {
    csv::class_column found{
        {}, options.known.empty() ? sorted_labels(cells, column, options) : options.known};
    std::map<std::string_view, std::int32_t> indices;
    for (const std::string& name : found.names)
        indices.emplace(name, static_cast<std::int32_t>(indices.size()));
    found.labels.reserve(cells.rows());
    for (std::size_t row = 0; row < cells.rows(); ++row) {
        const std::string_view label = label_of(cells, row, column, options);
        const auto entry = indices.find(label);
        if (entry == indices.end())
            fail<file_error>(cells.place(row, column), ": expected one of the known classes ",
                             listed(found.names), ", found ", in_quotes(label));
        found.labels.push_back(entry->second);
    }
    return found;
}

} // namespace nnet::detail::delimited
