// Deals the rows of a table into a training part and a validation part.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/random.hpp"
#include "nnet/data/dataset.hpp"
#include "nnet/data/source.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet {

struct split_options {
    double validation = 0.2; ///< Its share of the rows, which is rounded to the nearest row.
    std::uint64_t seed = 0;
};

/// Copies of some rows. A trainer takes it as it does a `dataset`.
template <class Inputs, class Targets>
struct split_part {
    static constexpr bool is_data_source = true;

    Inputs inputs;
    Targets targets;
    std::vector<std::size_t> rows; ///< Where each row was in the whole.

    template <class Loss, class Runner>
    auto open(const detail::pass_request& request, Runner& runner) const {
        return dataset{inputs, targets}.template open<Loss>(request, runner);
    }
};

template <class Inputs, class Targets>
struct split_parts {
    split_part<Inputs, Targets> training;
    split_part<Inputs, Targets> validation;
};

namespace detail {

template <class Rows>
std::size_t row_count(const Rows& all) {
    if constexpr (std::ranges::sized_range<Rows>)
        return std::ranges::size(all);
    else
        return all.rows();
}

/// Labels give a vector. A range of real numbers gives one column, which is how a loss takes them.
template <class Rows>
auto picked_rows(const Rows& all, std::span<const std::size_t> rows) {
    if constexpr (label_range<Rows>) {
        std::vector<std::ranges::range_value_t<Rows>> picked(rows.size());
        std::ranges::transform(rows, picked.begin(), [&](std::size_t row) { return all[row]; });
        return picked;
    } else if constexpr (std::ranges::contiguous_range<Rows>) {
        return picked_rows(matrix_view{std::ranges::data(all), std::ranges::size(all), 1}, rows);
    } else {
        matrix<typename Rows::value_type> picked(rows.size(), all.columns());
        for (std::size_t i = 0; i < rows.size(); ++i)
            std::ranges::copy(all.row(rows[i]), picked.row(i).begin());
        return picked;
    }
}

} // namespace detail

/// Takes matrices, views or labels in host memory. The order depends on the seed and the number of
/// rows alone, so it is the same on every machine.
template <class Inputs, class Targets>
[[nodiscard]] auto shuffled_split(const Inputs& input, const Targets& targets,
                                  const split_options& options = {}) {
    const std::size_t rows = detail::row_count(input);
    if (detail::row_count(targets) != rows)
        detail::fail("shuffled_split: found ", rows, " rows of inputs, but ",
                     detail::row_count(targets), " of targets");
    if (!detail::is_finite(options.validation) || options.validation <= 0 ||
        options.validation >= 1)
        detail::fail("shuffled_split: expected a validation share between 0 and 1, found ",
                     options.validation);
    const auto held_out =
        static_cast<std::size_t>(std::llround(options.validation * static_cast<double>(rows)));
    if (held_out == 0 || held_out == rows)
        detail::fail("shuffled_split: a share of ", options.validation, " of ", rows,
                     " rows leaves none for ", held_out == 0 ? "validation" : "training");

    // No epoch has this number, so a model with the same seed shuffles independently.
    constexpr auto branch = ~std::uint64_t{1};
    const std::vector<std::size_t> order = detail::random_order(
        rows, detail::key_for(seed{options.seed}, detail::random_use::order)[branch]);
    using inputs_type = decltype(detail::picked_rows(input, order));
    using targets_type = decltype(detail::picked_rows(targets, order));
    const auto part = [&](std::span<const std::size_t> own) {
        return split_part<inputs_type, targets_type>{detail::picked_rows(input, own),
                                                     detail::picked_rows(targets, own),
                                                     {own.begin(), own.end()}};
    };
    return split_parts<inputs_type, targets_type>{part(std::span{order}.subspan(held_out)),
                                                  part(std::span{order}.first(held_out))};
}

} // namespace nnet
