// Exports pooling over time. Its result keeps an axis of one frame until its head ends.
#pragma once

#include "nnet/io/onnx/export_context.hpp"

namespace nnet::detail::ir {

inline exported export_sum_over_time(const export_context& at) {
    return at.g.summed(at.without_padding(at.x()), {0});
}

inline exported export_mean_over_time(const export_context& at) {
    graph_builder& g = at.g;
    const value frames = g("Cast", {g("Max", {at.lengths(), g.integer(1)})},
                           {{"to", static_cast<int>(element::real)}});
    return g("Div", {g.summed(at.without_padding(at.x()), {0}), frames});
}

inline exported export_max_over_time(const export_context& at) {
    graph_builder& g = at.g;
    if (!at.ragged()) return g.reduced("ReduceMax", at.x(), 0);
    // The first frame stands in for the padding.
    const value first = g("Slice", {at.without_padding(at.x()), g.list({0}), g.list({1})});
    return g.reduced("ReduceMax", g("Where", {at.live(), at.x(), first}), 0);
}

inline exported export_first_frame(const export_context& at) {
    return at.g("Slice", {at.without_padding(at.x()), at.g.list({0}), at.g.list({1})});
}

inline exported export_last_frame(const export_context& at) {
    graph_builder& g = at.g;
    const value is_last = g("Equal", {at.frame_numbers(), g("Sub", {at.lengths(), g.integer(1)})});
    return g.summed(at.zero_unless(is_last, at.x()), {0});
}

} // namespace nnet::detail::ir
