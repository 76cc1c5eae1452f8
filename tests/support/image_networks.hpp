// Networks over images that several tests use.
#pragma once

#include <cstddef>

#include "nnet/images.hpp"
#include "support/values.hpp"

namespace test::pictures {

using nnet::dynamic;

using image_network =
    nnet::runtime<nnet::conv2d<dynamic, dynamic>, nnet::transposed_conv2d<dynamic, dynamic>,
                  nnet::max_pool<dynamic>, nnet::average_pool<dynamic>,
                  nnet::upsample<2, nnet::interpolation::bilinear>, nnet::global_average_pool,
                  nnet::flatten, nnet::unflatten<dynamic, dynamic>, nnet::batch_norm,
                  nnet::group_norm<dynamic>, nnet::instance_norm, nnet::scalar_prelu,
                  nnet::sigmoid>;
using parts = nnet::blueprint<image_network>;

inline constexpr nnet::conv2d<dynamic, dynamic> conv;
inline constexpr nnet::transposed_conv2d<dynamic, dynamic> transposed;

/// Squeeze-and-excite, and then a sum that repeats one pixel too.
inline parts excited(std::size_t channels) {
    const parts gate = parts{}
                           .add(nnet::global_average_pool{})
                           .add(conv, nnet::conv2d_widths(channels, 1))
                           .add(nnet::sigmoid{});
    return parts{}.add_product({{}, gate}).add_sum({gate, {}});
}

/// Every op that has a second derivative.
inline parts smooth(nnet::image_size size) {
    return parts{size, 2}
        .add(conv,
             nnet::conv2d_widths(4, {3, 2}, {.stride = {1, 2}, .padding = nnet::same, .groups = 2}))
        .add(nnet::sigmoid{})
        .add(excited(4))
        .add(nnet::upsample<2, nnet::interpolation::bilinear>{})
        .add(conv, nnet::conv2d_widths(4, 3, {.padding = 1, .groups = nnet::depthwise}))
        .add(nnet::average_pool<dynamic>{}, nnet::pool_widths(3, {.stride = 2, .rounds_up = true}))
        .add(transposed, nnet::conv2d_widths(2, 3, {.stride = 2}))
        .add(nnet::flatten{})
        .add(nnet::unflatten<dynamic, dynamic>{}, {2, 1})
        .add(nnet::sigmoid{});
}

/// Every op that has none.
inline parts normed(nnet::image_size size, std::size_t channels) {
    return parts{size, channels}
        .add(nnet::batch_norm{})
        .add(nnet::scalar_prelu{})
        .add(nnet::max_pool<dynamic>{}, nnet::pool_widths(3, {.stride = 2, .padding = 1}))
        .add_concat(
            {parts{}.add(nnet::group_norm<dynamic>{}, {2}), parts{}.add(nnet::instance_norm{})});
}

/// With its gains and biases drawn too.
template <class Backend>
nnet::model<image_network, Backend> drawn(const parts& all) {
    nnet::model<image_network, Backend> model{nnet::seed{1}, all};
    generator random{5};
    for (std::size_t layer = 0; const nnet::layer_info& info : model.layers()) {
        for (const nnet::parameter& tensor : info.parameters)
            if (tensor.role != nnet::parameter_role::weight)
                model.parameters().set(layer, tensor.name,
                                       nnet::matrix<typename Backend::scalar>{
                                           random.values(1, tensor.shape.columns, 0.5, 1)});
        ++layer;
    }
    return model;
}

} // namespace test::pictures
