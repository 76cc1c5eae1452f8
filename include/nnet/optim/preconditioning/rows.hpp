// What both preconditioners do with rows on a backend, and with small matrices on the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"

namespace nnet::detail {

/// A matrix in a backend's memory, which grows to the largest that it has been.
template <class Backend>
class scratch_matrix {
public:
    using scalar = typename Backend::scalar;

    /// Its values are unknown. Rows start on a cache line.
    matrix_view<scalar> shaped(Backend& backend, shape size) {
        const std::size_t stride = size.columns == 1 ? 1 : round_up(size.columns, 16);
        if (room_ < size.rows * stride) {
            values_ = kernels_of(backend).allocate(size.rows * stride);
            room_ = size.rows * stride;
        }
        return {values_.data(), size.rows, size.columns, stride};
    }

    matrix_view<scalar> copy_of(Backend& backend, matrix_view<const scalar> values) {
        const auto copy = shaped(backend, values.shape());
        evaluate(backend, copy, values);
        return copy;
    }

    matrix_view<const scalar> from_host(Backend& backend, const matrix<double>& values) {
        const auto copy = shaped(backend, values.shape());
        kernels_of(backend).upload(copy, matrix<scalar>{values});
        return copy;
    }

    matrix_view<scalar> product(Backend& backend, factor<scalar> a, factor<scalar> b) {
        const auto result = shaped(backend, {a.rows(), b.columns()});
        kernels_of(backend).multiply(a, b, assign(result, expr::result));
        return result;
    }

private:
    typename kernels_type<Backend>::buffer values_ = {};
    std::size_t room_ = 0;
};

/// On a device it waits.
template <class Backend>
matrix<double> on_host(Backend& backend, matrix_view<const typename Backend::scalar> values) {
    matrix<typename Backend::scalar> copy(values.rows(), values.columns());
    kernels_of(backend).download(copy, values);
    return matrix<double>{copy.view()};
}

/// A A', on the host. Only the blocks from the diagonal down are computed.
template <class Backend, class T = typename Backend::scalar>
matrix<double> gram_of(Backend& backend, scratch_matrix<Backend>& room,
                       std::type_identity_t<factor<T>> a) {
    const std::size_t size = a.rows();
    const std::size_t step =
        kernels_type<Backend>::is_device ? size : std::max<std::size_t>(32, size / 256 * 64);
    const auto rows_of = [&a](std::size_t first, std::size_t count) {
        return a.transposed ? a.view.slice_columns(first, count) : a.view.slice_rows(first, count);
    };
    const auto all = room.shaped(backend, {size, size});
    for (std::size_t first = 0, count = 0; first < size; first += count) {
        count = size - first < 2 * step ? size - first : step;
        kernels_of(backend).multiply(
            {rows_of(first, size - first), a.transposed}, {rows_of(first, count), !a.transposed},
            assign(all.slice_rows(first, size - first).slice_columns(first, count), expr::result));
    }
    matrix<double> gram = on_host(backend, all);
    for (std::size_t i = 0; i < size; ++i)
        for (std::size_t j = 0; j < i; ++j) gram(j, i) = gram(i, j);
    return gram;
}

/// The dot product of each row of `a` with that of `b`, as a column.
template <class Backend, class T = typename Backend::scalar>
matrix<double> row_products(Backend& backend, scratch_matrix<Backend>& room,
                            std::type_identity_t<matrix_view<const T>> a,
                            std::type_identity_t<matrix_view<const T>> b) {
    const auto sums = room.shaped(backend, {a.rows(), 1});
    kernels_of(backend).map(a.shape(), assign(column_of(sums, 0), row_sum(a * b)));
    return on_host(backend, sums);
}

inline double total(const matrix<double>& values) {
    return std::accumulate(values.flat().begin(), values.flat().end(), 0.0);
}

/// One thread's memory for preconditioning one side of a product.
template <class Backend>
struct side_scratch {
    scratch_matrix<Backend> result;
    scratch_matrix<Backend> projections;
    scratch_matrix<Backend> wide;
    scratch_matrix<Backend> small;
    scratch_matrix<Backend> factors;
};

} // namespace nnet::detail
