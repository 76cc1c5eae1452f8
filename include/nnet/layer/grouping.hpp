// Layers that make one output of each group of adjacent columns.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/groups.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {
namespace detail {

/// The number of groups, which is a layer's only size. Throws unless they are of equal size.
constexpr std::size_t equal_groups(std::string_view layer, std::size_t input, layer_sizes given) {
    if (given.size() != 1) fail(layer, ": expected 1 width, found ", given.size());
    if (given[0] == 0 || input % given[0] != 0)
        fail(layer, ": expected an input that is a multiple of ", given[0], ", found ", input);
    return given[0];
}

} // namespace detail

/// The p-norm of each of `Width` equal groups (Zhang, Trmal, Povey and Khudanpur, 2014). A group
/// of zeros passes no gradient.
template <std::size_t Width, auto P = 2>
struct pnorm {
    static constexpr bool row_wise = true;
    static constexpr std::array sizes{Width};

    float p = static_cast<float>(P);

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        return detail::equal_groups("pnorm", input, given);
    }

    /// Scratch memory.
    static std::size_t saved_width(layer_widths widths, layer_sizes /*given*/) {
        return widths.input;
    }

    void forward(const auto& pass) const {
        using detail::fold;
        const auto y = pass.output;
        const detail::even_groups groups{pass.input.columns(), y.columns()};
        if (p == 2)
            return evaluate(pass.backend, y,
                            sqrt(detail::folded<fold::squares>(pass.input, groups)));
        // In units of each group's largest member, so that no power overflows.
        evaluate(pass.backend, y, detail::folded<fold::largest_size>(pass.input, groups));
        evaluate(pass.backend, pass.saved, share(pass.input, detail::spread(y, groups), p));
        evaluate(pass.backend, y,
                 y * exp(log(max(detail::folded<fold::sum>(pass.saved, groups), 1)) / p));
    }

    void backward(const auto& pass) const {
        const auto x = pass.input;
        const auto y = pass.output;
        const detail::even_groups groups{x.columns(), y.columns()};
        if (p == 2) {
            const auto ratio = pass.saved.slice_columns(0, y.columns());
            evaluate(pass.backend, ratio,
                     where(equal(y, expr::zero), expr::zero, pass.output_gradient / y));
            return evaluate(pass.backend, pass.input_gradient, x * detail::spread(ratio, groups));
        }
        evaluate(pass.backend, pass.input_gradient,
                 detail::spread(pass.output_gradient, groups) * sign(x) *
                     share(x, detail::spread(y, groups), p - 1.0));
    }

    static constexpr auto settings() { return std::array{setting{"p", &pnorm::p}}; }

    void check() const { detail::check_positive({}, "p", p); }

private:
    static auto share(const auto& x, const auto& whole, double power) {
        return where(equal(x, expr::zero), expr::zero, exp(power * log(abs(x) / whole)));
    }
};

/// The largest of each of `Width` equal groups. Each of several equal maxima gets the whole
/// gradient, as in Kaldi.
template <std::size_t Width>
struct maxout {
    static constexpr bool row_wise = true;
    static constexpr std::array sizes{Width};

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        return detail::equal_groups("maxout", input, given);
    }

    static void forward(const auto& pass) {
        const detail::even_groups groups{pass.input.columns(), pass.output.columns()};
        evaluate(pass.backend, pass.output,
                 detail::folded<detail::fold::largest>(pass.input, groups));
    }

    static void backward(const auto& pass) {
        const detail::even_groups groups{pass.input.columns(), pass.output.columns()};
        evaluate(pass.backend, pass.input_gradient,
                 where(equal(pass.input, detail::spread(pass.output, groups)),
                       detail::spread(pass.output_gradient, groups), expr::zero));
    }
};

/// The sums of groups of these sizes. After a softmax, each class is a mixture of several outputs.
template <std::size_t... Sizes>
struct sum_group {
    static_assert(sizeof...(Sizes) > 0, "nnet: sum_group needs at least one group");

    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool row_wise = true;
    static constexpr std::array sizes{Sizes...};

    static constexpr std::size_t input_width(layer_sizes given) { return detail::sum_of(given); }
    static constexpr std::size_t output_width(std::size_t /*input*/, layer_sizes given) {
        if (input_width(given) > detail::max_classes)
            detail::fail("sum_group: expected at most ", detail::max_classes, " columns, found ",
                         input_width(given));
        return given.size();
    }

    /// The table of `listed_groups`.
    static matrix<float> constants(layer_sizes given) {
        matrix<float> table(2, input_width(given) + 1);
        detail::for_each_block(given, [&table](detail::column_block group) {
            table(0, group.index + 1) = static_cast<float>(group.first + group.count);
            for (float& owner : table.row(1).subspan(group.first, group.count))
                owner = static_cast<float>(group.index);
        });
        return table;
    }

    template <class Backend, class T>
    static void forward(const forward_pass<Backend, T>& pass) {
        const detail::listed_groups<T> groups{pass.constants};
        evaluate(pass.backend, pass.output, detail::folded<detail::fold::sum>(pass.input, groups));
    }

    template <class Backend, class T>
    static void backward(const backward_pass<Backend, T>& pass) {
        const detail::listed_groups<T> groups{pass.constants};
        evaluate(pass.backend, pass.input_gradient, detail::spread(pass.output_gradient, groups));
    }
};

} // namespace nnet
