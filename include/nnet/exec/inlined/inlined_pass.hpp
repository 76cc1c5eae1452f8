// A small typed network as code of its own, with every size a constant: one function for a single
// frame, and one that takes a block of frames through a layer at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnet/backend/cpu/frozen_cpu.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/exec/folding.hpp"
#include "nnet/exec/inlined/plan.hpp"
#include "nnet/exec/pass_context.hpp"

NNET_BEGIN_UNROLLED_CODE
#include "nnet/exec/inlined/kernels.hpp"
#include "nnet/exec/inlined/layer_walk.hpp"
NNET_END_UNROLLED_CODE

namespace nnet::detail::inline NNET_ISA {

/// One stream's part of a `stream_state`.
struct stream_place {
    aligned_buffer<float>* layers = nullptr;
    std::size_t stream = 0;
};

/// It serves one thread.
template <class Network>
class inlined_pass {
    using traits = network_traits<Network>;
    using objects = typename traits::objects;

    static constexpr std::size_t layer_count = traits::typed_layers;
    static constexpr const auto& plan = inlined_plan_of<Network>;
    static constexpr const auto& wired = traits::inferred.wired;

public:
    static constexpr std::size_t heads = traits::inferred.heads;
    using outputs = std::array<matrix_view<float>, heads>;

    static constexpr std::size_t width(std::size_t value) {
        return value == 0 ? wired[0].widths.input : wired[value - 1].widths.output;
    }

    /// `ordinary` is the context of a pass of the same model, for layers that run their own.
    inlined_pass(const objects& layers, const pass_context<frozen_cpu>& ordinary,
                 const packed_weights& weights)
        : layers_{layers}, ordinary_{ordinary} {
        const graph& network = ordinary.network();
        for (std::size_t layer = 0; layer < layer_count; ++layer) {
            folded_[layer] = network.wired[layer].folded;
            const auto slots = network.slots_of(layer);
            for (std::size_t index = 0; index < std::min(slots.size(), most_tensors); ++index) {
                const auto plain = ordinary.parameters->view(slots[index]);
                tensors_[layer][index] = {plain.data(), weights.find({plain, true})};
            }
        }
    }

    /// One frame of one stream, to row `row` of the outputs.
    [[NNET_NOINLINE, NNET_FLATTEN]] void run_frame(const float* input, const outputs& to,
                                                   std::size_t row, stream_place state) {
        value<0, 1>().read(0, input);
        walk::template run_layers<1>(*this, 1, state);
        write_outputs<1>(0, to, row);
    }

    /// All the frames of one stream, which are every `streams`th row.
    [[NNET_NOINLINE]] void run_stream(matrix_view<const float> input, const outputs& to,
                                      std::size_t streams, stream_place state) {
        std::size_t row = state.stream;
        if constexpr (gains_from_tiles<Network>) {
            for (std::size_t left = input.rows() / streams; left >= tile_rows;) {
                const std::size_t frames = std::min(left - left % tile_rows, block_frames);
                for (std::size_t frame = 0; frame < frames; ++frame)
                    value<0, block_frames>().read(frame, &input(row + frame * streams, 0));
                walk::template run_layers<block_frames>(*this, frames, state);
                for (std::size_t frame = 0; frame < frames; ++frame, row += streams)
                    write_outputs<block_frames>(frame, to, row);
                left -= frames;
            }
        }
        for (; row < input.rows(); row += streams) run_frame(&input(row, 0), to, row, state);
    }

private:
    using walk = inlined_walk<inlined_pass>;
    using tensor = frozen_tensor;
    friend walk;

    static constexpr std::size_t tile_rows = 4;
    static constexpr std::size_t block_frames = 32;
    static constexpr std::size_t most_tensors = 4;

    /// With more layers, a single frame too calls a function for each, which repeated ones share.
    static constexpr std::size_t most_in_one_function = 32;

    /// Of a buffer, for each frame.
    static constexpr std::size_t room = round_up(traits::inferred.widest_known, lane_count);

    /// An odd number of cache lines, so that the buffers spread over the cache's sets.
    static constexpr std::size_t buffer_size = round_up(block_frames * room, 16) | 16U;

    /// `Most` is 1 or `block_frames`, here and below.
    template <std::size_t Value, std::size_t Most>
    NNET_ALWAYS_INLINE fixed_rows<width(Value)> value() {
        constexpr std::size_t buffer = plan.buffer_of[Value];
        return {&values_[buffer * (Most == 1 ? room : buffer_size)]};
    }

    template <std::size_t Most>
    NNET_ALWAYS_INLINE void write_outputs(std::size_t frame, const outputs& to, std::size_t row) {
        unroll<heads>([&](auto head) NNET_ALWAYS_INLINE {
            constexpr std::size_t output = traits::inferred.outputs[head()];
            value<output, Most>().write(frame, to[head].data() + row * width(output));
        });
    }

    template <std::size_t Index, std::size_t Most>
    NNET_ALWAYS_INLINE void run_layer(std::size_t frames, [[maybe_unused]] stream_place state) {
        using type = type_at<Index, objects>;
        constexpr std::size_t inputs = width(plan.source(Index));
        constexpr std::size_t columns = width(Index + 1);
        [[maybe_unused]] const auto x = value<plan.source(Index), Most>();
        [[maybe_unused]] const auto y = value<Index + 1, Most>();
        if constexpr (foldable<type>)
            if (folded_[Index]) return launch<Most>(slice_kernel<inputs, 0, columns>{x, y}, frames);
        if constexpr (inlined_kind<type>() == inlined_as::own_pass)
            run_own_pass(layer<Index>(), Index, {x.first, frames, inputs, x.stride},
                         {y.first, frames, columns, y.stride});
        else
            walk::template run_kernel<Index, inlined_kind<type>(), Most>(*this, frames, state);
    }

    /// A layer's tensors, which are looked up only if its cell reads them.
    struct tensors_of {
        const tensor_storage<frozen_cpu>* all;
        std::size_t layer;

        matrix_view<const float> operator[](std::size_t index) const {
            return all->view(all->graph->slots_of(layer)[index]);
        }
    };

    // clang-format off
    template <std::size_t Index> [[nodiscard]] NNET_ALWAYS_INLINE const auto& layer() const  { return at<Index>(layers_); }
    template <std::size_t Index> [[nodiscard]] NNET_ALWAYS_INLINE const tensor* tensors() const { return tensors_[Index].data(); }
    template <std::size_t Index> [[nodiscard]] NNET_ALWAYS_INLINE tensors_of views() const   { return {ordinary_.parameters, Index}; }
    // clang-format on

    template <std::size_t Index, std::size_t Part, std::size_t Most>
    NNET_ALWAYS_INLINE auto part() {
        return value<plan.source(Index, Part), Most>();
    }

    template <std::size_t Index>
    NNET_ALWAYS_INLINE static float* state_of(stream_place state) {
        constexpr std::size_t size =
            inlined_state_width<type_at<Index, objects>>(wired[Index].widths);
        return size == 0 ? nullptr : state.layers[Index].data() + state.stream * size;
    }

    template <class Layer>
    [[NNET_NOINLINE]] void run_own_pass(const Layer& layer, std::size_t index,
                                        matrix_view<const float> x, matrix_view<float> y) {
        ordinary_.batch = x;
        layer.forward(ordinary_.pass_with(index, x, y));
    }

    template <std::size_t Most, class Kernel>
    NNET_ALWAYS_INLINE static void launch(const Kernel& kernel, std::size_t frames) {
        constexpr bool is_short = !requires { kernel.weights; } && !requires { kernel.tensors; };
        if constexpr (Most == 1 && (is_short || layer_count <= most_in_one_function))
            kernel.template run<1>(1);
        else
            run_apart<(Most == 1 ? 1 : tile_rows)>(kernel, frames);
    }

    objects layers_;
    pass_context<frozen_cpu> ordinary_;
    std::array<std::array<frozen_tensor, most_tensors>, layer_count> tensors_{};
    std::array<bool, layer_count> folded_{};
    alignas(cache_line) std::array<float, plan.buffers * buffer_size> values_{};
};

} // namespace nnet::detail::inline NNET_ISA
