// Exports the layers that look at other pixels, and the norms. ONNX's operators want the channels
// first, so each stands between two transposes, of which a runtime cancels all but the outermost.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "nnet/io/onnx/export_context.hpp"
#include "nnet/layer/image/convolution.hpp"
#include "nnet/layer/image/pooling.hpp"
#include "nnet/layer/image/resize.hpp"

namespace nnet::detail::ir {

inline integers as_list(const extents& sizes) { return {sizes.begin(), sizes.end()}; }

inline exported on_planes(const export_context& at, std::string_view operation, values rest = {},
                          const attributes& settings = {}) {
    rest.insert(rest.begin(), at.g.channels_first(at.x()));
    return at.g.channels_last(at.g(operation, rest, settings));
}

inline exported export_convolution(const export_context& at) {
    const bool transposed = at.model->network().wired[at.layer].traits.transposes;
    const convolution_shape all = convolution_of(transposed, at.info().input_image,
                                                 at.info().output_image, at.widths(), at.sizes());
    values tensors{at.tensor("weight")};
    if (stored_shape(at.info().parameters[0]).size() == 3)
        tensors[0] = at.g("Unsqueeze", {tensors[0], at.g.list({2})});
    if (at.has("bias")) tensors.push_back(at.tensor("bias"));
    extents pads{all.down.before, all.across.before};
    extents unread;
    for (const convolution_axis& axis : {all.down, all.across}) {
        const std::size_t reach =
            (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
        const std::size_t end = axis.before + axis.input;
        pads.push_back(reach > end ? reach - end : 0);
        unread.push_back(end > reach ? end - reach : 0);
    }
    attributes settings{{"kernel_shape", as_list({all.down.kernel, all.across.kernel})},
                        {"strides", as_list({all.down.stride, all.across.stride})},
                        {"dilations", as_list({all.down.dilation, all.across.dilation})},
                        {"pads", as_list(pads)},
                        {"group", all.groups}};
    if (!transposed) return on_planes(at, "Conv", tensors, settings);
    // ONNX Runtime takes no output padding as large as the stride, which a dilation allows.
    if (unread[0] < all.down.stride && unread[1] < all.across.stride) {
        settings.emplace_back("output_padding", as_list(unread));
        return on_planes(at, "ConvTranspose", tensors, settings);
    }
    const value sums = at.g("Pad", {on_planes(at, "ConvTranspose", {tensors[0]}, settings).output,
                                    at.g.list(as_list({0, 0, 0, 0, 0, unread[0], unread[1], 0}))});
    return tensors.size() > 1 ? at.g("Add", {sums, tensors[1]}) : sums;
}

inline attributes window_attributes(const sliding_window& window) {
    const auto& [down, across, own] = window;
    return {{"kernel_shape", as_list({down.kernel, across.kernel})},
            {"strides", as_list({down.stride, across.stride})},
            {"pads", as_list({down.padding.before, across.padding.before, down.padding.after,
                              across.padding.after})}};
}

inline exported export_max_pool(const export_context& at) {
    return on_planes(at, "MaxPool", {},
                     window_attributes(pooling_window(at.info().input_image, at.sizes())));
}

/// For what no operator does alike in all runtimes: a product with each axis's weights.
template <class Layer>
exported export_by_weights(const export_context& at) {
    const auto weights = [&](std::size_t axis, std::size_t input, std::size_t output) {
        if (input > max_picks / output)
            fail("it has ", output, " x ", input, " weights, over the limit of ", max_picks);
        std::vector<float> all(output * input);
        for (std::size_t row = 0;
             const weighted_run& run : Layer::runs(axis, input, output, at.sizes()))
            std::ranges::copy(run.weights, &all[row++ * input + run.first]);
        return at.g.reals(text(at.layer, ".axis_", axis), all, {output, input});
    };
    const image_size from = at.info().input_image;
    const image_size to = at.info().output_image;
    const value lines =
        at.g("MatMul", {weights(0, from.height, to.height), at.g.channels_first(at.x())});
    return at.g.channels_last(at.product(lines, weights(1, from.width, to.width)));
}

inline exported export_average_pool(const export_context& at) {
    const sliding_window window = sliding_window::in(at.sizes()).over(at.info().input_image);
    if (window.own[0] != 0) return export_by_weights<any_average_pool>(at);
    attributes settings = window_attributes(window);
    settings.emplace_back("count_include_pad", window.own[1] != 0 ? 1 : 0);
    return on_planes(at, "AveragePool", {}, settings);
}

inline exporter on_planes(std::string_view operation) {
    return [operation](const export_context& at) { return on_planes(at, operation); };
}

inline exported export_resize(const export_context& at) {
    const auto how = static_cast<interpolation>(at.sizes()[2]);
    const image_size from = at.info().input_image;
    const image_size to = at.info().output_image;
    const bool nearest = how == interpolation::nearest;
    if (nearest && (to.height % from.height != 0 || to.width % from.width != 0))
        return export_by_weights<any_resizing<false>>(at);
    const value sizes = at.g.side_by_side(
        {at.g.extent(at.x(), 0), at.g.list(as_list({at.widths().output, to.height, to.width}))});
    return on_planes(at, "Resize", {"", "", sizes},
                     {{"mode", nearest ? "nearest" : "linear"},
                      {"coordinate_transformation_mode",
                       how == interpolation::bilinear_corners ? "align_corners" : "half_pixel"}});
}

inline exported export_flatten(const export_context& at) {
    return at.is_image() ? at.g("Flatten", {at.g.channels_first(at.x())}) : at.x();
}

inline exported export_unflatten(const export_context& at) {
    const image_size to = at.info().output_image;
    return at.g.channels_last(at.g(
        "Reshape", {at.x(), at.g.list(as_list({0, at.widths().output, to.height, to.width}))}));
}

inline value with_gain_and_bias(const export_context& at, const value& x) {
    if (!at.has("weight")) return x;
    return at.g("Add", {at.g("Mul", {x, at.tensor("weight")}), at.tensor("bias")});
}

inline value over_deviation(const export_context& at, const value& centred, const value& variance) {
    return at.g("Div", {centred,
                        at.g("Sqrt", {at.g("Add", {variance, at.g.real(at.setting("epsilon"))})})});
}

inline exported export_batch_norm(const export_context& at) {
    const value mean = at.tensor("running_mean");
    const value variance = at.tensor("running_var");
    if (!at.is_image() || !at.has("weight"))
        return with_gain_and_bias(at, over_deviation(at, at.g("Sub", {at.x(), mean}), variance));
    return on_planes(at, "BatchNormalization",
                     {at.tensor("weight"), at.tensor("bias"), mean, variance},
                     {{"epsilon", at.setting("epsilon")}});
}

inline exported export_group_norm(const export_context& at) {
    const std::size_t groups = at.sizes().empty() ? at.widths().input : at.sizes()[0];
    const attributes axes{{"axes", at.is_image() ? integers{1, 2, 4} : integers{-1}}};
    const value all = at.reshaped(at.x(), {groups, at.widths().input / groups});
    const value centred = at.g("Sub", {all, at.g("ReduceMean", {all}, axes)});
    const value variance = at.g("ReduceMean", {at.g("Mul", {centred, centred})}, axes);
    return with_gain_and_bias(at, at.flattened(over_deviation(at, centred, variance)));
}

} // namespace nnet::detail::ir
