// Spells the sizes of a file's image layers as template arguments, and leaves out the defaults.
#pragma once

#include <array>
#include <cstddef>
#include <nnet/io/architecture.hpp>
#include <nnet/layer/image/sliding_window.hpp>
#include <string>
#include <string_view>

namespace tools {

class window_spelling {
public:
    nnet::detail::sliding_window window;

    window_spelling(const nnet::detail::layer_record& layer, bool along_lines)
        : along_lines_{along_lines} {
        if (layer.sizes.size() != nnet::detail::sliding_window::size_count)
            nnet::detail::fail(layer.name, ": expected ", nnet::detail::sliding_window::size_count,
                               " sizes, found ", layer.sizes.size());
        window = nnet::detail::sliding_window::in(layer.sizes);
    }

    [[nodiscard]] std::string sides(std::size_t nnet::detail::window_axis::* size) const {
        const std::size_t down = window.down.*size;
        const std::size_t across = window.across.*size;
        return along_lines_ || down == across ? nnet::detail::text(across)
                                              : nnet::detail::text('{', down, ", ", across, '}');
    }

    [[nodiscard]] std::string padding() const {
        const std::string down = ends(window.down.padding);
        const std::string across = ends(window.across.padding);
        return along_lines_ || (down == across && across[0] != '{')
                   ? across
                   : '{' + down + ", " + across + '}';
    }

    void add(std::string_view option, const std::string& value, std::string_view usual) {
        if (value != usual)
            options_ += nnet::detail::text(options_.empty() ? "." : ", .", option, " = ", value);
    }

    /// nvcc wants the names of the types before their braces.
    [[nodiscard]] std::string whole(std::string_view options_type) const {
        const std::string kernel = sides(&nnet::detail::window_axis::kernel);
        return nnet::detail::text(
            kernel[0] == '{' ? "nnet::sides" : "", kernel,
            options_.empty() ? ""
                             : nnet::detail::text(", nnet::", options_type, '{', options_, '}'));
    }

private:
    static std::string ends(nnet::margin padding) {
        if (padding.is_same) return "nnet::same";
        return padding.before == padding.after
                   ? nnet::detail::text(padding.before)
                   : nnet::detail::text('{', padding.before, ", ", padding.after, '}');
    }

    bool along_lines_;
    std::string options_;
};

inline std::string convolution_arguments(const nnet::detail::layer_record& layer) {
    using axis = nnet::detail::window_axis;
    window_spelling all{layer, layer.name.ends_with("1d")};
    const auto [groups, bias] = all.window.own;
    all.add("stride", all.sides(&axis::stride), "1");
    all.add("padding", all.padding(), "0");
    all.add("output_padding", all.sides(&axis::extra), "0");
    all.add("dilation", all.sides(&axis::dilation), "1");
    all.add("groups", groups == 0 ? "nnet::depthwise" : nnet::detail::text(groups), "1");
    all.add("bias", bias != 0 ? "true" : "false", "true");
    return all.whole(layer.name.ends_with("1d") ? "conv1d_options" : "conv2d_options");
}

inline std::string pooling_arguments(const nnet::detail::layer_record& layer) {
    using axis = nnet::detail::window_axis;
    window_spelling all{layer, false};
    all.add("stride", all.sides(&axis::stride), all.sides(&axis::kernel));
    all.add("padding", all.padding(), "0");
    all.add("rounds_up", all.window.own[0] != 0 ? "true" : "false", "false");
    all.add("counts_padding", all.window.own[1] != 0 ? "true" : "false", "true");
    return all.whole("pool_options");
}

inline std::string resizing_arguments(const nnet::detail::layer_record& layer) {
    constexpr std::array ways{"nearest", "bilinear", "bilinear_corners"};
    if (layer.sizes.size() != 3 || layer.sizes[2] >= ways.size())
        nnet::detail::fail(layer.name, ": expected a height, a width and an interpolation");
    const std::string sides = nnet::detail::text(layer.sizes[0], ", ", layer.sizes[1]);
    return nnet::detail::text(layer.name == "upsample" ? "nnet::sides{" + sides + '}' : sides,
                              ", nnet::interpolation::", ways.at(layer.sizes[2]));
}

inline std::string padding_arguments(const nnet::detail::layer_record& layer) {
    constexpr std::array modes{"zeros", "reflect", "replicate", "circular"};
    const auto& sizes = layer.sizes;
    if (sizes.size() != 5 || sizes[4] >= modes.size())
        nnet::detail::fail(layer.name, ": expected four margins and a mode");
    return nnet::detail::text(sizes[0], ", ", sizes[1], ", ", sizes[2], ", ", sizes[3],
                              ", nnet::pad_mode::", modes.at(sizes[4]));
}

} // namespace tools
