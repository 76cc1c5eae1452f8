// A row-major matrix that owns its memory, on the host.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet {

namespace detail {

/// Copies between host views of one shape, converting the elements.
template <class To, class From>
void copy_elements(matrix_view<To> to, matrix_view<From> from) {
    for (std::size_t row = 0; row < from.rows(); ++row) {
        if constexpr (std::is_same_v<const To, const From>)
            std::ranges::copy(from.row(row), to.row(row).begin());
        else
            std::ranges::transform(from.row(row), to.row(row).begin(),
                                   [](From value) { return static_cast<To>(value); });
    }
}

} // namespace detail

/// Converts to a `matrix_view` wherever one is asked for.
template <class T = float>
class matrix : public expr::operand<matrix<T>> {
public:
    using value_type = T;

    matrix() = default;

    matrix(std::size_t rows, std::size_t columns, T value = T{})
        : shape_{rows, columns}, values_(detail::checked_size(shape_), value) {}

    /// Inlined, GCC 12.2 with AVX-512 copies a constant row such as {2, 2, 0, 0} as {2, 2, 2, 2}.
    [[NNET_NOINLINE]] matrix(std::initializer_list<std::initializer_list<T>> rows)
        : matrix(rows.size(), rows.size() == 0 ? 0 : rows.begin()->size()) {
        for (T* next = data(); const auto& row : rows) {
            if (row.size() != shape_.columns)
                detail::fail("matrix: the first row has ", shape_.columns, " values, another has ",
                             row.size());
            next = std::copy(row.begin(), row.end(), next);
        }
    }

    /// Copies, converting the elements.
    template <class From>
    explicit matrix(matrix_view<From> from) : matrix(from.rows(), from.columns()) {
        detail::copy_elements(view(), from);
    }

    template <class From>
    explicit matrix(const matrix<From>& from) : matrix(from.view()) {}

    matrix(const matrix&) = default;
    matrix(matrix&& other) noexcept { swap(other); }
    matrix& operator=(matrix other) noexcept {
        swap(other);
        return *this;
    }
    ~matrix() = default;

    [[nodiscard]] T* data() { return values_.data(); }
    [[nodiscard]] const T* data() const { return values_.data(); }
    [[nodiscard]] std::size_t rows() const { return shape_.rows; }
    [[nodiscard]] std::size_t columns() const { return shape_.columns; }
    [[nodiscard]] nnet::shape shape() const { return shape_; }
    [[nodiscard]] std::size_t size() const { return values_.size(); }

    /// All the elements, row after row.
    [[nodiscard]] std::span<T> flat() & { return values_; }
    [[nodiscard]] std::span<const T> flat() const& { return values_; }

    [[nodiscard]] matrix_view<T> view() & { return {data(), rows(), columns()}; }
    [[nodiscard]] matrix_view<const T> view() const& { return {data(), rows(), columns()}; }
    operator matrix_view<T>() & { return view(); }
    operator matrix_view<const T>() const& { return view(); }

    T& operator()(std::size_t row, std::size_t column) { return view()(row, column); }
    const T& operator()(std::size_t row, std::size_t column) const { return view()(row, column); }

    [[nodiscard]] std::span<T> row(std::size_t index) & { return view().row(index); }
    [[nodiscard]] std::span<const T> row(std::size_t index) const& { return view().row(index); }

    [[nodiscard]] matrix_view<T> slice_rows(std::size_t first, std::size_t count) & {
        return view().slice_rows(first, count);
    }
    [[nodiscard]] matrix_view<const T> slice_rows(std::size_t first, std::size_t count) const& {
        return view().slice_rows(first, count);
    }
    [[nodiscard]] matrix_view<T> slice_columns(std::size_t first, std::size_t count) & {
        return view().slice_columns(first, count);
    }
    [[nodiscard]] matrix_view<const T> slice_columns(std::size_t first, std::size_t count) const& {
        return view().slice_columns(first, count);
    }

    // A view of a temporary would dangle, so a temporary gives copies.
    [[nodiscard]] std::vector<T> flat() const&& { return {values_.begin(), values_.end()}; }
    [[nodiscard]] matrix view() const&& { return *this; }
    [[nodiscard]] std::vector<T> row(std::size_t index) const&& {
        return {row(index).begin(), row(index).end()};
    }
    [[nodiscard]] matrix slice_rows(std::size_t first, std::size_t count) const&& {
        return matrix{slice_rows(first, count)};
    }
    [[nodiscard]] matrix slice_columns(std::size_t first, std::size_t count) const&& {
        return matrix{slice_columns(first, count)};
    }

    friend bool operator==(const matrix& a, const matrix& b) {
        return a.shape_ == b.shape_ && a.values_ == b.values_;
    }

private:
    void swap(matrix& other) noexcept {
        std::swap(shape_, other.shape_);
        values_.swap(other.values_);
    }

    nnet::shape shape_;
    detail::aligned_buffer<T> values_;
};

template <class T>
matrix(matrix_view<T>) -> matrix<std::remove_const_t<T>>;

template <class T>
matrix_view(matrix<T>&) -> matrix_view<T>;

template <class T>
matrix_view(const matrix<T>&) -> matrix_view<const T>;

} // namespace nnet

#include "nnet/core/restore_macros.hpp"
