// Chooses how the CPU runs a convolution, from its shape alone, and says where its data lie.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/convolution/task.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

enum class convolution_method : std::uint8_t {
    patches,
    few_channels,
    depthwise,
    winograd_2, ///< F(2 x 2, 3 x 3)
    winograd_4, ///< F(4 x 4, 3 x 3)
};

/// The batch, the threads and the instruction set play no part.
inline convolution_method method_for(const convolution_shape& all) {
    if (all.is_depthwise()) return convolution_method::depthwise;
    const auto suits_winograd = [](const convolution_axis& axis) {
        return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= 4;
    };
    if (all.groups == 1 && std::min(all.inputs, all.outputs) >= 16 && suits_winograd(all.down) &&
        suits_winograd(all.across)) {
        // Large tiles make filters four times as large, which only many pixels repay.
        const std::size_t side = std::min(all.down.output, all.across.output);
        const bool small_filters = all.inputs * all.outputs <= std::size_t{1} << 16U;
        return side >= (small_filters ? 7U : 12U) ? convolution_method::winograd_4
                                                  : convolution_method::winograd_2;
    }
    const bool is_first_layer = all.pass == convolution_pass::forward && all.groups == 1 &&
                                all.inputs <= 4 && all.across.dilation == 1 &&
                                all.across.output >= 12;
    return is_first_layer ? convolution_method::few_channels : convolution_method::patches;
}

/// The packed filters of a pass are the right sides of products: group after group, phase after
/// phase, and panel after panel. Depthwise filters count as one group, of one source channel.
struct filter_layout {
    std::size_t groups;
    std::size_t sources;
    std::size_t targets;
    std::size_t taps; ///< Or the places of one of Winograd's tiles.

    static filter_layout of(const convolution_shape& all) {
        const convolution_method method = method_for(all);
        if (method == convolution_method::depthwise) return {1, 1, all.groups, all.taps()};
        filter_layout made{all.groups, all.sources(), all.targets(), all.taps()};
        if (method == convolution_method::winograd_2) made.taps = 16;
        if (method == convolution_method::winograd_4) made.taps = 36;
        return made;
    }

    [[nodiscard]] std::size_t panels() const { return divide_up(targets, panel_width); }
    [[nodiscard]] std::size_t size() const { return offset(groups, 0, 0, 0); }

    [[nodiscard]] std::size_t columns(std::size_t panel) const {
        return std::min(panel_width, targets - panel * panel_width);
    }

    /// Of a panel of a phase that has `own_taps`.
    [[nodiscard]] std::size_t offset(std::size_t group, std::size_t taps_before,
                                     std::size_t own_taps, std::size_t panel) const {
        return sources * ((group * taps + taps_before) * round_up(targets, lane_count) +
                          own_taps * panel * panel_width);
    }
};

/// A filter's gradient is summed in shards of the pixels. Each shard holds, for each panel of
/// output channels, a row of `panel_width` for each element of a filter.
struct gradient_layout : filter_layout {
    std::size_t shards;

    /// The pixels come in so many `blocks`.
    static gradient_layout of(const convolution_shape& all, std::size_t blocks) {
        gradient_layout made{filter_layout::of(all), 0};
        made.taps = all.taps();
        const std::size_t room = (std::size_t{1} << 18U) / (all.outputs * all.filter_size());
        made.shards = std::min(blocks, std::clamp<std::size_t>(room / 2 * 2, 2, most_shards));
        return made;
    }

    [[nodiscard]] std::size_t depth() const { return taps * sources; }
    [[nodiscard]] std::size_t size() const { return offset(shards, 0, 0); }

    [[nodiscard]] std::size_t offset(std::size_t shard, std::size_t group,
                                     std::size_t panel) const {
        return ((shard * groups + group) * panels() + panel) * depth() * panel_width;
    }

    /// The first of `count` blocks that falls to a shard.
    [[nodiscard]] std::size_t first_of(std::size_t shard, std::size_t count) const {
        return count * shard / shards;
    }

    static constexpr std::size_t most_shards = 8;
};

/// A task with its memory laid out.
struct convolution_job : convolution_task<float> {
    const float* packed = nullptr; ///< The filters, for a pass that reads them.
    float* sums = nullptr;         ///< Their gradient, for a pass that makes it.
    float* own_rooms = nullptr;
    std::size_t own_size = 0;

    [[nodiscard]] float* own_room(std::size_t worker) const {
        return own_rooms + worker * own_size;
    }
};

} // namespace nnet::detail::inline NNET_ISA
