// The data that a loss formula reads by name.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/temporaries.hpp"
#include "nnet/core/value_name.hpp"

namespace nnet {

/// A view of real numbers or of integers, with a row for each example. A vector has one value for
/// each.
template <class T>
struct named_column {
    value_name name;
    matrix_view<const T> reals;
    matrix_view<const std::int32_t> integers;
    bool of_temporary = false; ///< It lasts only to the end of the statement.

    named_column() = default;

    // NOLINTBEGIN(*-missing-std-forward): they only see the kind
    template <std::convertible_to<matrix_view<const T>> Array>
    named_column(std::string_view called, Array&& values)
        : name{called}, reals(std::as_const(values)), of_temporary{detail::any_temporary<Array>} {}

    template <std::convertible_to<matrix_view<const std::int32_t>> Array>
    named_column(std::string_view called, Array&& values)
        : name{called}, integers(std::as_const(values)),
          of_temporary{detail::any_temporary<Array>} {}
    // NOLINTEND(*-missing-std-forward)

    [[nodiscard]] nnet::shape shape() const {
        return integers.columns() > 0 ? integers.shape() : reals.shape();
    }
};

/// The targets of a loss formula: `named_columns{{"action", actions}, {"advantage", advantages}}`.
/// It holds views, and allocates nothing.
template <class T = float>
class named_columns {
public:
    static constexpr std::size_t most = 16;

    bool of_temporary = false; ///< Some column lasts only to the end of the statement.

    named_columns() = default;

    named_columns(std::initializer_list<named_column<T>> given) {
        if (given.size() > most)
            detail::fail("named_columns: expected at most ", most, ", found ", given.size());
        for (const named_column<T>& column : given) {
            if (find(column.name.view()) != nullptr)
                detail::fail("named_columns: two are called \"", column.name.view(), '"');
            of_temporary = of_temporary || column.of_temporary;
            std::size_t place = count_++;
            for (; place > 0 && column.name.view() < all_[place - 1].name.view(); --place)
                all_[place] = all_[place - 1];
            all_[place] = column;
        }
    }

    /// In the order of their names.
    [[nodiscard]] std::span<const named_column<T>> all() const {
        return std::span{all_}.first(count_);
    }

    /// It is null if there is none.
    [[nodiscard]] const named_column<T>* find(std::string_view name) const {
        for (const named_column<T>& column : all())
            if (column.name.view() == name) return &column;
        return nullptr;
    }

    /// The same columns, with `change(view)` for each.
    [[nodiscard]] named_columns changed(const auto& change) const {
        named_columns made = *this;
        for (named_column<T>& column : std::span{made.all_}.first(count_)) {
            if (column.reals.columns() > 0) column.reals = change(column.reals);
            if (column.integers.columns() > 0) column.integers = change(column.integers);
        }
        return made;
    }

    /// Whether another has the same names, each for the same kind of number.
    [[nodiscard]] bool is_like(const named_columns& other) const {
        return std::ranges::equal(all(), other.all(), [](const auto& a, const auto& b) {
            return a.name == b.name && a.integers.columns() == b.integers.columns();
        });
    }

private:
    std::array<named_column<T>, most> all_;
    std::size_t count_ = 0;
};

} // namespace nnet
