// The mean and the variance of each column of rows that arrive in chunks.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail {

/// `first_row` is the number by which the user knows the first row.
template <class T>
void check_finite_rows(matrix_view<const T> rows, std::string_view what,
                       std::size_t first_row = 0) {
    for (std::size_t row = 0; row < rows.rows(); ++row)
        for (std::size_t column = 0; column < rows.columns(); ++column)
            if (!is_finite(rows(row, column)))
                fail<non_finite_error>(what, ": row ", first_row + row, " has ",
                                       non_finite_name(rows(row, column)), " in column ", column,
                                       ", which is not finite");
}

/// Welford's method in double. A large mean costs no digits, and a constant has a variance of
/// exactly 0.
class column_moments {
public:
    explicit column_moments(std::size_t columns) : means_(columns), squares_(columns) {}

    /// A row that is a multiple of the width, as an image is of its channels, counts as several.
    template <class T>
    void add(matrix_view<const T> rows) {
        for (std::size_t row = 0; row < rows.rows(); ++row)
            for (std::size_t first = 0; first < rows.columns(); first += width())
                add_row(&rows(row, first));
    }

    [[nodiscard]] std::size_t width() const { return means_.size(); }
    [[nodiscard]] std::size_t count() const { return count_; }
    [[nodiscard]] double mean(std::size_t column) const { return means_[column]; }

    /// Divided by the number of rows, not by one less.
    [[nodiscard]] double variance(std::size_t column) const {
        return squares_[column] / static_cast<double>(count_);
    }

private:
    template <class T>
    void add_row(const T* values) {
        const double share = 1 / static_cast<double>(++count_);
        for (std::size_t column = 0; column < width(); ++column) {
            const double step = values[column] - means_[column];
            means_[column] += step * share;
            squares_[column] += step * step * (1 - share);
        }
    }

    std::vector<double> means_;
    std::vector<double> squares_; ///< The sums of the squared distances from the means.
    std::size_t count_ = 0;
};

} // namespace nnet::detail
