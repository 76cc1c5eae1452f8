// The place of the largest value in each group of columns.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/expr/group_argmax.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

/// For each group of `Size` adjacent columns, the index of its first largest, counted from 0. A NaN
/// counts as the largest. The gradient is 0.
template <std::size_t Size>
struct argmax {
    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool row_wise = true;
    static constexpr std::array sizes{Size};

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        if (given.size() != 1) detail::fail("argmax: expected 1 size, found ", given.size());
        if (given[0] == 0 || given[0] > detail::max_classes)
            detail::fail("argmax: expected groups of 1 to ", detail::max_classes,
                         " columns, found ", given[0]);
        if (input % given[0] != 0)
            detail::fail("argmax: expected an input that is a multiple of ", given[0], ", found ",
                         input);
        return input / given[0];
    }

    template <class Backend, class T>
    static void forward(const forward_pass<Backend, T>& pass) {
        evaluate(pass.backend, pass.output, detail::group_argmax<T>{{}, pass.input, pass.sizes[0]});
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient, expr::zero);
    }
};

template <std::size_t Size>
struct detail::width_free<argmax<Size>> : std::type_identity<argmax<dynamic>> {};

} // namespace nnet
