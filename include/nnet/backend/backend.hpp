// What a backend offers, and the checked calls through which users reach one.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "nnet/backend/verdict.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/expr/run_row.hpp"
#include "nnet/expr/table.hpp"

namespace nnet {
namespace detail {

/// One side of a product: a view, as it is or transposed.
template <class T>
struct factor {
    matrix_view<const T> view;
    bool transposed = false;
    const T* prepacked =
        nullptr; ///< A copy in an order of the backend's own, if `prepack` has made one.

    [[nodiscard]] std::size_t rows() const { return transposed ? view.columns() : view.rows(); }
    [[nodiscard]] std::size_t columns() const { return transposed ? view.rows() : view.columns(); }
    [[nodiscard]] std::size_t row_step() const { return transposed ? 1 : view.stride(); }
    [[nodiscard]] std::size_t column_step() const { return transposed ? view.stride() : 1; }
    [[nodiscard]] const T* at(std::size_t row, std::size_t column) const {
        return view.data() + row * row_step() + column * column_step();
    }
};

template <class T, class Matrix>
factor<T> as_factor(const Matrix& matrix) {
    if constexpr (std::same_as<Matrix, factor<T>>)
        return matrix;
    else
        return {matrix};
}

/// A product of a `rows` x `depth` matrix and a `depth` x `columns` one.
struct product_size {
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::size_t depth = 0;
};

/// The primitives behind a backend's public face. They trust their arguments.
template <class Backend>
auto& kernels_of(Backend& backend) {
    return backend.kernels_;
}

template <class Backend>
using kernels_type = std::remove_reference_t<decltype(kernels_of(std::declval<Backend&>()))>;

/// A host backend with the same settings, for one of a pool's threads to work with on its own.
template <class Backend>
Backend single_threaded(Backend backend) {
    if constexpr (requires { kernels_of(backend).work_on(nullptr); })
        kernels_of(backend).work_on(nullptr);
    return backend;
}

/// Layers reach hardware only through these. One object serves one thread at a time; a copy has
/// the same settings and scratch memory of its own. `host_memory` lists the smaller calls that move
/// batches and statistics.
template <class Kernels, class T = typename Kernels::scalar>
concept primitives = requires(Kernels kernels, shape size, matrix_view<T> view, factor<T> side,
                              sequence<> program, typename Kernels::totals totals) {
    // Zeroed memory that kernels can reach, and copies to and from the host.
    { kernels.allocate(size.rows).data() } -> std::same_as<T*>;
    kernels.upload(view, view);
    kernels.download(view, view);
    // Runs a program over a shape.
    kernels.map(size, program);
    // The same, where each element reads about so many others.
    kernels.stencil(size, size.rows, program);
    // `map_each(programs)` does so for each independent `map(shape, program)` that
    // `programs(map)` makes.
    // Like `map`, and adds each row's first row variables to the totals, in a fixed order.
    kernels.reduce_rows(size, program, totals);
    { kernels.take(totals) } -> std::same_as<loss_sums>;
    // These hand each `result` to an element-wise program, the epilogue.
    kernels.multiply(side, side, program);
    kernels.sum_columns(size, expr::one, program);
    // The right side of many products, which may be copied to the aligned room given: its size with
    // both sides rounded up to 16. The result serves while that room and the side stay as they are.
    { kernels.prepack(side, view.data()) } -> std::same_as<factor<T>>;
    // The reverse of a lookup: see expr/table.hpp.
    kernels.scatter(view, size, position_blocks<T>{}, program);
    // After these, products up to that size and scatters of so many ids allocate nothing.
    kernels.reserve(product_size{});
    kernels.reserve_ids(size.rows);
    // Brackets one call from the user, for as long as its result lives.
    kernels.enter();
};

/// A backend that runs only the library's own layers, on views whose sizes the compiler has
/// checked.
template <class Backend>
concept trusts_views = requires { requires Backend::trusts_views; };

/// Throws unless the backend's kernels can read all the views of a tree over that shape.
template <class Backend, class Tree>
void check_views([[maybe_unused]] Backend& backend, const Tree& tree, shape size) {
    check_shapes(tree, size);
    if constexpr (kernels_type<Backend>::is_device) {
        for_each_leaf(tree, [&](const auto& leaf) {
            if constexpr (requires { leaf.view; })
                if (leaf.view.size() > 0 && !kernels_of(backend).in_device_memory(leaf.view.data()))
                    fail("an expression on a device holds a view of ", leaf.view.shape(),
                         " in host memory; copy it to a device_matrix first");
        });
    }
}

/// Throws if a tree reads elements of `written` other than the very one that is being replaced.
template <class T, class Tree>
void check_apart(matrix_view<T> written, const Tree& tree) {
    for_each_leaf(tree, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
        if constexpr (std::same_as<Leaf, elements<T>>) {
            if (leaf.view.data() == written.data() &&
                (leaf.view.stride() == written.stride() || written.rows() == 1))
                return;
        } else if constexpr (std::same_as<Leaf, column_values<T>>) {
            if (leaf.view.data() == written.data() && written.rows() == 1) return;
        }
        if constexpr (requires { leaf.view; })
            if (overlap(leaf.view, written))
                fail("evaluate: the value reads other elements of the destination than the one "
                     "that it replaces; copy them first");
    });
}

} // namespace detail

/// `nnet::cpu`, `nnet::reference` or `nnet::cuda`.
template <class Backend>
concept backend = std::copyable<Backend> && std::floating_point<typename Backend::scalar>;

/// Runs a statement or a program on every element of a shape.
template <backend Backend, detail::tree Program>
void run(Backend& backend, shape size, const Program& program) {
    if constexpr (!detail::trusts_views<Backend>) detail::check_views(backend, program, size);
    detail::kernels_of(backend).map(size, program);
}

/// `destination = value`, in one pass and with no temporary. The destination may appear in the
/// value as the very same view; any other overlap is an error.
template <backend Backend, class Destination>
void evaluate(Backend& backend, Destination&& destination, const detail::term auto& value) {
    const matrix_view<typename Backend::scalar> view = destination;
    if constexpr (!detail::trusts_views<Backend>) detail::check_apart(view, detail::as_tree(value));
    run(backend, view.shape(), expr::assign(view, value));
}

/// A side of `multiply`, transposed without a copy.
template <class Matrix>
auto transposed(const Matrix& matrix) {
    return detail::factor<typename Matrix::value_type>{matrix, true};
}

/// The matrix product `a b`. Each element reaches `epilogue` as `expr::result`. It is an error if
/// the epilogue writes to `a` or `b`.
template <backend Backend, class A, class B, detail::tree Epilogue>
void multiply(Backend& backend, const A& a, const B& b, const Epilogue& epilogue) {
    static_assert(!detail::needs_whole_rows<Epilogue>, "nnet: an epilogue must be element-wise");
    const auto left = detail::as_factor<typename Backend::scalar>(a);
    const auto right = detail::as_factor<typename Backend::scalar>(b);
    if (left.columns() != right.rows())
        detail::fail("multiply: cannot multiply ", shape{left.rows(), left.columns()}, " by ",
                     shape{right.rows(), right.columns()});
    detail::check_views(backend, detail::as_tree(left.view), left.view.shape());
    detail::check_views(backend, detail::as_tree(right.view), right.view.shape());
    detail::check_views(backend, epilogue, {left.rows(), right.columns()});
    detail::for_each_leaf(epilogue, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
        if constexpr (std::same_as<Leaf, detail::destination<typename Backend::scalar>>)
            if (detail::overlap(leaf.view, left.view) || detail::overlap(leaf.view, right.view))
                detail::fail("multiply: the epilogue writes to a side of the product");
    });
    detail::kernels_of(backend).multiply(left, right, epilogue);
}

/// Sums `value` down each column. The sums reach `epilogue` as one row of `expr::result`.
template <backend Backend, expression Value, detail::tree Epilogue>
void sum_columns(Backend& backend, shape size, const Value& value, const Epilogue& epilogue) {
    static_assert(!detail::needs_whole_rows<detail::tree_of<Value>> &&
                      !detail::needs_whole_rows<Epilogue>,
                  "nnet: sum_columns takes element-wise trees only");
    detail::check_views(backend, detail::as_tree(value), size);
    detail::check_views(backend, epilogue, {1, size.columns});
    detail::kernels_of(backend).sum_columns(size, detail::as_tree(value), epilogue);
}

} // namespace nnet
