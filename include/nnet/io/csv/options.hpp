// What a caller may state about a CSV file and its cells.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace nnet::csv {

struct read_options {
    /// By default, the first lines show whether it is a tab, a semicolon, a comma or a bar.
    std::optional<char> delimiter = std::nullopt;
    /// '.' or ','. The other may then group thousands. By default, the numbers show which it is.
    std::optional<char> decimal = std::nullopt;
    /// Counted from 1. By default, it is the first line that is as wide as the table.
    std::optional<std::size_t> header_line = std::nullopt;
    /// The columns' names, for a file that has no header. With `header_line`, they replace its own.
    std::vector<std::string> names = {};
    /// How many rows at the end, such as totals and notes, are no data. Empty rows do not count.
    std::optional<std::size_t> footer_rows = std::nullopt;
    std::size_t max_bytes = std::size_t{1} << 30U;
};

/// The values for cells that hold no number. Without one, such a cell is an error.
struct fill {
    std::optional<double> empty = std::nullopt;
    std::optional<double> unreadable = std::nullopt; ///< For text, such as "n/a".
};

struct class_options {
    /// The classes in their order, such as those of a training file. Any other label is an error.
    std::vector<std::string> known = {};
    /// The label that an empty cell stands for.
    std::optional<std::string> empty = std::nullopt;
};

} // namespace nnet::csv
