// Multiplies each row by the inverse second moment of the other rows of its minibatch (Povey, Zhang
// and Khudanpur, 2015, appendix A).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "nnet/optim/preconditioning/dense.hpp"
#include "nnet/optim/preconditioning/rows.hpp"

namespace nnet::detail {

/// With Q = X (lambda I + X'X / (N - 1))^-1, row n of the result is q / (N - 1 - x q), times a
/// factor that all rows share. `squares` is the sum of X's squares.
template <class Backend, class T = typename Backend::scalar>
matrix_view<T> precondition_by_batch(Backend& backend, side_scratch<Backend>& room,
                                     matrix_view<const T> x, double squares, double alpha) {
    const double mean = squares / static_cast<double>(x.size());
    if (x.rows() == 1 || !std::isnormal(static_cast<T>(mean)))
        return room.result.copy_of(backend, x);
    // X X' has the same effect from the left as X'X has from the right, so the smaller serves. In
    // units of X's mean square, lambda is alpha.
    const bool by_rows = x.rows() < x.columns();
    const auto others = static_cast<double>(x.rows() - 1);
    matrix<double> moment = gram_of(backend, room.small, {x, !by_rows});
    for (double& value : moment.flat()) value /= mean * others;
    for (std::size_t i = 0; i < moment.rows(); ++i) moment(i, i) += alpha;
    if (!invert(moment)) return room.result.copy_of(backend, x);

    const auto inverse = room.small.from_host(backend, moment);
    const auto q = by_rows ? room.result.product(backend, {inverse}, {x})
                           : room.result.product(backend, {x}, {inverse});
    matrix<double> factors = row_products(backend, room.factors, x, q);
    // Only rounding can take the divisor down to 0.
    for (double& value : factors.flat()) value = 1 / std::max(1 - value / (mean * others), 1e-6);
    evaluate(backend, q, q * column_of(room.factors.from_host(backend, factors), 0));
    return q;
}

} // namespace nnet::detail
