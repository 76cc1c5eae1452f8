// Products of matrices that are both inputs.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/products_in_rows.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// Its sizes are G, M, K and N. A row of input holds G matrices of M x K and then G of K x N, and a
/// row of output their G products. All are row-major. A lone `dynamic` takes a list.
template <std::size_t... Sizes>
struct batched_product {
    static constexpr needs backward_needs = needs::input;
    static constexpr bool row_wise = true;
    static constexpr std::array sizes{Sizes...};

    static constexpr std::size_t input_width(layer_sizes given) {
        return columns(given, 1, 2) + columns(given, 2, 3);
    }

    static constexpr std::size_t output_width(std::size_t /*input*/, layer_sizes given) {
        return columns(given, 1, 3);
    }

    static void forward(const auto& pass) {
        const layer_sizes given = pass.sizes;
        multiply_rows(pass.backend, pass.output, left(pass), right(pass),
                      {given[1], given[3], given[2]});
    }

    static void backward(const auto& pass) {
        const layer_sizes given = pass.sizes;
        const auto dy = matrices(pass.output_gradient, given[1], given[3]);
        const std::size_t first = columns(given, 1, 2);
        multiply_rows(pass.backend, pass.input_gradient.slice_columns(0, first), dy,
                      right(pass).transposed(), {given[1], given[2], given[3]});
        multiply_rows(pass.backend, pass.input_gradient.slice_columns(first, columns(given, 2, 3)),
                      left(pass).transposed(), dy, {given[2], given[3], given[1]});
    }

private:
    /// Of G matrices with two of the other sizes.
    static constexpr std::size_t columns(layer_sizes given, std::size_t down, std::size_t across) {
        if (given.size() != 4)
            detail::fail("batched_product: expected 4 sizes, found ", given.size());
        const std::size_t each = given[down] * given[across];
        if (each > 0 && given[0] > detail::max_width / each)
            detail::fail("batched_product: expected at most ", detail::max_width, " values, found ",
                         given[0], " x ", given[down], " x ", given[across]);
        return given[0] * each;
    }

    template <class T>
    static detail::matrices_in_rows<T> matrices(matrix_view<const T> view, std::size_t height,
                                                std::size_t width) {
        return {view, height * width, width};
    }

    static auto left(const auto& pass) {
        return matrices(pass.input, pass.sizes[1], pass.sizes[2]);
    }

    static auto right(const auto& pass) {
        return matrices(
            pass.input.slice_columns(columns(pass.sizes, 1, 2), columns(pass.sizes, 2, 3)),
            pass.sizes[2], pass.sizes[3]);
    }

    template <class T>
    static void multiply_rows(auto& backend, matrix_view<T> to, detail::matrices_in_rows<T> a,
                              detail::matrices_in_rows<T> b, detail::product_size size) {
        evaluate(
            backend, to,
            detail::products_in_rows<T>{
                {}, a, b, detail::divisor{size.rows}, detail::divisor{size.columns}, size.depth});
    }
};

template <std::size_t... Sizes>
struct detail::width_free<batched_product<Sizes...>>
    : std::type_identity<batched_product<dynamic>> {};

} // namespace nnet
