// The ranges that may end a name: "[2:5]" for rows, "[:,1:3]" for columns. Both ends count.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/words.hpp"

namespace nnet::detail::ark {

/// The name before the brackets, and the range inside them, which is empty if there are none.
inline std::pair<std::string_view, std::string_view> split_range(std::string_view name) {
    const std::size_t open = name.rfind('[');
    if (!name.ends_with(']') || open == std::string_view::npos || open == 0 ||
        open + 2 == name.size())
        return {name, {}};
    return {name.substr(0, open), name.substr(open + 1, name.size() - open - 2)};
}

struct interval {
    std::size_t first = 0;
    std::size_t count = 0;
};

/// Segment times are rounded to frames, so Kaldi lets a range name up to 3 rows that are not there.
inline constexpr std::size_t row_overrun = 3;

inline interval interval_in(std::string_view range, std::size_t size, std::size_t overrun,
                            std::string_view what) {
    if (range == ":") return {0, size};
    const std::vector<std::string_view> ends = parts_of(range, ":");
    const auto first = to_number<std::size_t>(ends.front());
    const auto last = to_number<std::size_t>(ends.back());
    if (ends.size() != 2 || !first || !last || *first > *last)
        fail<file_error>("expected a range FIRST:LAST or \":\", found ", in_quotes(range));
    if (*first >= size || *last >= size + overrun)
        fail<file_error>("the range ", range, " does not fit ", size, ' ', what);
    return {*first, std::min(*last + 1, size) - *first};
}

template <class Real>
matrix<Real> cut(const matrix<Real>& whole, std::string_view range) {
    const std::size_t comma = range.find(',');
    const interval rows = interval_in(range.substr(0, comma), whole.rows(), row_overrun, "rows");
    const interval columns =
        interval_in(comma == std::string_view::npos ? ":" : range.substr(comma + 1),
                    whole.columns(), 0, "columns");
    return matrix<Real>{
        whole.slice_rows(rows.first, rows.count).slice_columns(columns.first, columns.count)};
}

template <class Number>
std::vector<Number> cut(const std::vector<Number>& whole, std::string_view range) {
    const auto [first, count] = interval_in(range, whole.size(), row_overrun, "values");
    return {whole.data() + first, whole.data() + first + count};
}

} // namespace nnet::detail::ark
