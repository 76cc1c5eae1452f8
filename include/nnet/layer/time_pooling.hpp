// Pooling over time: one row for each stream, from its frames and not its padding.
#pragma once

#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/pooled_frames.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/timeline.hpp"

namespace nnet {
namespace detail {

template <time_fold Fold>
struct time_pooling {
    static constexpr needs backward_needs =
        Fold == time_fold::max ? needs::input_and_output : needs::nothing;

    static sequence_needs over_time(layer_widths /*widths*/, layer_sizes /*sizes*/) {
        return {.looks_ahead = true, .pools = true};
    }

    template <class T>
    static void forward(const auto& pass, const timeline<T>& time) {
        evaluate(pass.backend, time.at(pass.output, 0),
                 pooled_frames<Fold, T>{{}, time.grid(), pass.input});
    }

    template <class T>
    static void backward(const auto& pass, const timeline<T>& time, const auto& /*take*/) {
        if (pass.input_gradient.data() == nullptr) return;
        const auto slopes = time.at(pass.output_gradient, 0);
        kernels_of(pass.backend)
            .map(slopes.shape(), unpool_frames<Fold, T>{time.grid(), slopes, pass.input,
                                                        pass.output, pass.input_gradient});
    }
};

} // namespace detail

struct sum_over_time : detail::time_pooling<detail::time_fold::sum> {
    static constexpr std::string_view name = "sum_over_time";
};

struct mean_over_time : detail::time_pooling<detail::time_fold::mean> {
    static constexpr std::string_view name = "mean_over_time";
};

/// A NaN in a stream is its result. Of equal values, the first gets the gradient.
struct max_over_time : detail::time_pooling<detail::time_fold::max> {
    static constexpr std::string_view name = "max_over_time";
};

struct first_frame : detail::time_pooling<detail::time_fold::first> {
    static constexpr std::string_view name = "first_frame";
};

struct last_frame : detail::time_pooling<detail::time_fold::last> {
    static constexpr std::string_view name = "last_frame";
};

} // namespace nnet
