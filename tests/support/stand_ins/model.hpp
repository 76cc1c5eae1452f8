// Stands for a header that `nnet codegen --embed` writes, where code is only checked.
#pragma once

#include <nnet/embedded.hpp>

namespace embedded::example {

struct description {
    using network = nnet::sequential<nnet::input<3>, nnet::mean_over_time>;
    static constexpr int format = nnet::detail::embedded_format;
    // NOLINTBEGIN(*-c-arrays): as in a generated header
    static constexpr nnet::detail::embedded_layer layers[1] = {};
    static constexpr float values[nnet::detail::embedded_margin] = {};
    // NOLINTEND(*-c-arrays)
};

using model = nnet::embedded_model<description>;

} // namespace embedded::example
