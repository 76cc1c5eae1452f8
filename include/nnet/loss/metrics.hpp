// Measures of finished predictions in host memory: mean absolute error, R² and a confusion matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/column_moments.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet {
namespace detail {

/// A matrix or a view as it is, and a range as one column.
template <class Values>
auto rows_view(const Values& values) {
    if constexpr (requires { values.rows(); })
        return matrix_view<const typename Values::value_type>(values);
    else
        return matrix_view{values.data(), values.size(), 1};
}

/// For each column, the mean of `measure(output - target)`.
template <class A, class B>
std::vector<double> mean_errors(std::string_view name, matrix_view<const A> outputs,
                                matrix_view<const B> targets, double (*measure)(double)) {
    if (outputs.shape() != targets.shape())
        fail(name, ": found ", outputs.shape(), " outputs, but ", targets.shape(), " targets");
    if (outputs.size() == 0) fail(name, ": there are no values");
    check_finite_rows(outputs, text(name, ": outputs"));
    check_finite_rows(targets, text(name, ": targets"));
    std::vector<double> means(outputs.columns());
    for (std::size_t row = 0; row < outputs.rows(); ++row)
        for (std::size_t column = 0; column < means.size(); ++column)
            means[column] += measure(double{outputs(row, column)} - targets(row, column));
    for (double& sum : means) sum /= static_cast<double>(outputs.rows());
    return means;
}

} // namespace detail

/// Over all the values.
[[nodiscard]] double mean_absolute_error(const auto& outputs, const auto& targets) {
    const auto columns = detail::mean_errors("mean_absolute_error", detail::rows_view(outputs),
                                             detail::rows_view(targets),
                                             [](double error) { return std::abs(error); });
    double sum = 0;
    for (const double mean : columns) sum += mean;
    return sum / static_cast<double>(columns.size());
}

/// 1 - (mean squared error) / (variance of the targets), averaged over the columns. A column whose
/// targets are constant counts as 1 if it is predicted exactly, and else as 0.
[[nodiscard]] double r_squared(const auto& outputs, const auto& targets) {
    const auto errors =
        detail::mean_errors("r_squared", detail::rows_view(outputs), detail::rows_view(targets),
                            [](double error) { return error * error; });
    detail::column_moments moments{errors.size()};
    moments.add(detail::rows_view(targets));
    double sum = 0;
    for (std::size_t column = 0; column < errors.size(); ++column) {
        if (moments.variance(column) > 0)
            sum += 1 - errors[column] / moments.variance(column);
        else if (errors[column] == 0)
            sum += 1;
    }
    return sum / static_cast<double>(errors.size());
}

/// How often each class was taken for each. It prints with a row for each true class.
class confusion_matrix {
public:
    /// A row predicts the class of its largest output, the first of equal ones. A single output is
    /// the probability of class 1. Rows with `no_label` are left out.
    confusion_matrix(const auto& outputs, const auto& labels, std::vector<std::string> names = {})
        : names_{std::move(names)} {
        const auto scores = detail::rows_view(outputs);
        const auto truth = detail::rows_view(labels);
        static_assert(std::integral<typename decltype(truth)::value_type>,
                      "nnet: labels are integers");
        if (truth.shape() != shape{scores.rows(), 1} || scores.columns() == 0)
            detail::fail("confusion_matrix: expected one label for each row of the ",
                         scores.shape(), " outputs, found ", truth.shape());
        detail::check_finite_rows(scores, "confusion_matrix: outputs");
        set_classes(std::max<std::size_t>(scores.columns(), 2));
        for (std::size_t row = 0; row < scores.rows(); ++row)
            add(row, static_cast<std::int64_t>(truth(row, 0)), predicted_by(scores.row(row)));
    }

    [[nodiscard]] std::size_t classes() const { return counts_.rows(); }

    [[nodiscard]] std::size_t operator()(std::size_t actual, std::size_t predicted) const {
        if (std::max(actual, predicted) >= classes())
            detail::fail("confusion_matrix: asked for class ", std::max(actual, predicted), " of ",
                         classes());
        return counts_(actual, predicted);
    }

    /// The share of the labelled rows that are right, or 0 if there are none.
    [[nodiscard]] double accuracy() const {
        std::size_t right = 0;
        for (std::size_t i = 0; i < classes(); ++i) right += counts_(i, i);
        return total_ == 0 ? 0 : static_cast<double>(right) / static_cast<double>(total_);
    }

    friend std::ostream& operator<<(std::ostream& out, const confusion_matrix& table) {
        const std::string corner = "actual \\ predicted";
        std::size_t side = corner.size();
        for (const std::string& name : table.names_) side = std::max(side, letters(name));
        const std::size_t digits = detail::text(table.total_).size();
        const auto line = [&](const std::string& title, const auto& cell_of) {
            out << title << std::string(side - letters(title), ' ');
            for (std::size_t column = 0; column < table.classes(); ++column) {
                const std::string cell = cell_of(column);
                const std::size_t width = 2 + std::max(digits, letters(table.names_[column]));
                out << std::string(width - letters(cell), ' ') << cell;
            }
            out << '\n';
        };
        line(corner, [&](std::size_t column) { return table.names_[column]; });
        for (std::size_t row = 0; row < table.classes(); ++row)
            line(table.names_[row],
                 [&](std::size_t column) { return detail::text(table(row, column)); });
        return out;
    }

private:
    /// Of UTF-8 text.
    static std::size_t letters(std::string_view name) {
        return static_cast<std::size_t>(
            std::ranges::count_if(name, [](unsigned char c) { return (c & 0xC0U) != 0x80U; }));
    }

    template <class T>
    static std::size_t predicted_by(std::span<const T> scores) {
        if (scores.size() == 1) return scores[0] > T{0.5} ? 1 : 0;
        return static_cast<std::size_t>(std::ranges::max_element(scores) - scores.begin());
    }

    void set_classes(std::size_t count) {
        if (!names_.empty() && names_.size() != count)
            detail::fail("confusion_matrix: the outputs stand for ", count, " classes, found ",
                         names_.size(), " names");
        while (names_.size() < count) names_.push_back(detail::text(names_.size()));
        counts_ = matrix<std::size_t>(count, count);
    }

    void add(std::size_t row, std::int64_t label, std::size_t predicted) {
        if (label == no_label) return;
        if (label < 0 || std::cmp_greater_equal(label, classes()))
            detail::fail("confusion_matrix: row ", row, ": expected a label below ", classes(),
                         ", found ", label);
        ++counts_(static_cast<std::size_t>(label), predicted);
        ++total_;
    }

    std::vector<std::string> names_;
    matrix<std::size_t> counts_;
    std::size_t total_ = 0;
};

} // namespace nnet
