// How an embedded network runs each layer, and where its values and its state lie.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/exec/inlined/cell_kernel.hpp"
#include "nnet/exec/inlined/embedded/arena.hpp"
#include "nnet/exec/inlined/embedded/description.hpp"
#include "nnet/exec/inlined/plan.hpp"
#include "nnet/layer/block_affine.hpp"
#include "nnet/layer/image/axis_table.hpp"
#include "nnet/layer/image/flatten.hpp"
#include "nnet/layer/image/pooling.hpp"
#include "nnet/layer/image/reshape.hpp"
#include "nnet/layer/time_pooling.hpp"

namespace nnet::detail::inline NNET_ISA {

enum class embedded_as : std::uint8_t {
    nothing,
    inlined, ///< As in a frozen model.
    cell,
    own_pass,
    formula,
    batch_norm,
    lookup,
    convolution,
    maxima,
    weighted_sums,
    reordering,
    reshaping,
    time_pooling,
};

template <class Layer>
inline constexpr embedded_as embedded_by_type = embedded_as::nothing;
// clang-format off
template <std::size_t... Sizes> inline constexpr embedded_as embedded_by_type<block_affine<Sizes...>> = embedded_as::convolution;
template <std::size_t... Sizes> inline constexpr embedded_as embedded_by_type<reshape<Sizes...>>      = embedded_as::reshaping;
template <std::size_t... Sizes> inline constexpr embedded_as embedded_by_type<unflatten<Sizes...>>    = embedded_as::reordering;
template <>                     inline constexpr embedded_as embedded_by_type<flatten>                = embedded_as::reordering;
template <>                     inline constexpr embedded_as embedded_by_type<global_max_pool>        = embedded_as::maxima;
// clang-format on

template <time_fold Fold>
constexpr time_fold fold_of(time_pooling<Fold> /*layer*/) {
    return Fold;
}

template <class Layer>
void weighs(weighing_layer<Layer>);

template <class Layer>
constexpr embedded_as embedded_kind() {
    using enum embedded_as;
    constexpr layer_traits traits = rule_of<Layer>.traits;
    if (embedded_by_type<Layer> != nothing) return embedded_by_type<Layer>;
    if (cell_form_of<Layer>.gates > 0) return cell;
    if (inlined_kind<Layer>() == inlined_as::own_pass) return own_pass;
    if (inlined_kind<Layer>() != inlined_as::nothing) return inlined;
    if (traits.has_build) return formula;
    if (traits.looks_up) return lookup;
    if (traits.convolves) return convolution;
    if (std::derived_from<Layer, any_max_pool>) return maxima;
    if (requires { requires Layer::has_running_statistics; }) return batch_norm;
    if (requires { weighs(Layer{}); }) return weighted_sums;
    return requires { fold_of(Layer{}); } ? time_pooling : nothing;
}

/// What the plan needs to know of a layer's type.
struct embedded_needs {
    embedded_as kind = embedded_as::nothing;
    bool in_place = false; ///< Its output may replace a source of the same shape.
    std::size_t room = 0;  ///< The floats that it needs while it runs,
    std::size_t state = 0; ///< and those that it keeps for the next frame.
};

template <class Layer>
constexpr embedded_needs embedded_needs_of(const wired_layer& layer, const embedded_layer& stored) {
    using enum embedded_as;
    const layer_traits& traits = layer.traits;
    embedded_needs all{.kind = embedded_kind<Layer>(),
                       .state = inlined_state_width<Layer>(layer.widths)};
    const bool maps_columns =
        requires { Layer::scale_parameter; } || requires { Layer::shift_parameter; };
    all.in_place = traits.elementwise || traits.one_distribution || maps_columns ||
                   all.kind == batch_norm || (traits.has_build && !traits.affine) ||
                   (traits.joins() && traits.join != join_kind::concat);
    if (all.kind == own_pass) all.room = stored.saved_width * layer.input_image.pixels();
    if (all.kind == cell) all.room = cell_room(cell_form_of<Layer>);
    // A walk over pixels starts afresh for each image.
    if (layer.over_pixels) all.room += std::exchange(all.state, 0);
    if (all.kind == time_pooling) {
        all.room = 2 * layer.widths.input;
        all.state = layer.widths.input + 1; // the last counts the frames
    }
    return all;
}

/// Values that are the same, or that replace one another, share a block of the scratch memory.
template <class Description>
struct embedded_plan {
    using traits = network_traits<typename Description::network>;

    static constexpr std::size_t layers = traits::typed_layers;
    static constexpr const auto& wired = traits::inferred.wired;
    static constexpr inlined_plan<layers, 2 * traits::rules.size()> walk{
        wire(traits::rules, {}), inlined_layers(typename traits::layers{})};

    static constexpr auto needs = []<class... Layers>(layer_list<Layers...> /*all*/) {
        std::array<embedded_needs, layers> all{};
        std::size_t layer = 0;
        [[maybe_unused]] const auto each = {
            (all[layer] = embedded_needs_of<Layers>(wired[layer], Description::layers[layer]),
             ++layer)...};
        return all;
    }(typename traits::layers{});

    /// Without vectors, rows have no padding, so the caller's input is read where it lies.
    static constexpr bool borrows_input = lane_count == 1;

    static constexpr value_shape shape_of(std::size_t value) {
        if (value > 0) return {wired[value - 1].widths.output, wired[value - 1].output_image};
        const part_rule& input = traits::rules[0];
        return {input.expects,
                input.sizes.empty() ? image_size{} : image_size{input.sizes[0], input.sizes[1]}};
    }

    static constexpr std::size_t size_of(std::size_t value) {
        return shape_of(value).image.pixels() * shape_of(value).width;
    }

    /// Whether a layer's output is its input, float for float.
    static constexpr bool changes_nothing(std::size_t layer) {
        const std::size_t from = shape_of(walk.source(layer)).width;
        const std::size_t to = shape_of(layer + 1).width;
        return Description::layers[layer].folded ||
               (needs[layer].kind == embedded_as::reshaping &&
                (from == to || (from % lane_count == 0 && to % lane_count == 0))) ||
               (needs[layer].kind == embedded_as::reordering &&
                (from == to || (lane_count == 1 && std::min(from, to) == 1)));
    }

    std::array<std::size_t, layers + 1> block_of{}; ///< For each value.
    /// Those of the values, and then each layer's room.
    std::array<arena_block, 2 * layers + 1> blocks{};
    std::size_t scratch = 0;
    std::array<std::size_t, layers + 1> state_starts{};

    constexpr embedded_plan() {
        if (!borrows_input) blocks[0] = {padded_size(0), 0, walk.ends[0]};
        for (std::size_t layer = 0; layer < layers; ++layer) {
            state_starts[layer + 1] = state_starts[layer] + needs[layer].state;
            if (!walk.steps[layer].runs) continue;
            const std::size_t value = layer + 1;
            arena_block& block = blocks[block_of[value] = block_for(layer)];
            if (block_of[value] == value) block = {padded_size(value), value};
            block.until = std::max(block.until, walk.ends[value]);
            blocks[layers + value] = {round_up(needs[layer].room, lane_count), value, value};
        }
        scratch = place_blocks(blocks);
    }

private:
    static constexpr std::size_t padded_size(std::size_t value) {
        return shape_of(value).image.pixels() * round_up(shape_of(value).width, lane_count);
    }

    [[nodiscard]] constexpr std::size_t block_for(std::size_t layer) const {
        if (changes_nothing(layer)) return block_of[walk.source(layer)];
        for (std::size_t i = 0; needs[layer].in_place && i < walk.steps[layer].source_count; ++i) {
            const std::size_t source = walk.source(layer, i);
            const arena_block& block = blocks[block_of[source]];
            if (block.size > 0 && block.until == layer + 1 &&
                shape_of(source) == shape_of(layer + 1))
                return block_of[source];
        }
        return layer + 1;
    }
};

} // namespace nnet::detail::inline NNET_ISA
