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
#include "nnet/exec/inlined/cell_kernel.hpp"
#include "nnet/exec/inlined/kernels.hpp"
#include "nnet/exec/inlined/splice_kernel.hpp"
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
        run_layers<1>(1, state);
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
                run_layers<block_frames>(frames, state);
                for (std::size_t frame = 0; frame < frames; ++frame, row += streams)
                    write_outputs<block_frames>(frame, to, row);
                left -= frames;
            }
        }
        for (; row < input.rows(); row += streams) run_frame(&input(row, 0), to, row, state);
    }

private:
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

    template <std::size_t Most, std::size_t First = 0>
    NNET_ALWAYS_INLINE void run_layers(std::size_t frames, stream_place state) {
        constexpr std::size_t count = std::min<std::size_t>(layer_count - First, 128);
        unroll<count>([&](auto index) NNET_ALWAYS_INLINE {
            if constexpr (plan.steps[First + index()].runs)
                run_layer<First + index(), Most>(frames, state);
        });
        // In parts, because compilers limit the length of a fold.
        if constexpr (First + count < layer_count) run_layers<Most, First + count>(frames, state);
    }

    template <std::size_t Index, std::size_t Most>
    NNET_ALWAYS_INLINE void run_layer(std::size_t frames, [[maybe_unused]] stream_place state) {
        using layer = type_at<Index, objects>;
        constexpr inlined_as kind = inlined_kind<layer>();
        constexpr std::size_t inputs = width(plan.source(Index));
        constexpr std::size_t columns = width(Index + 1);
        [[maybe_unused]] const auto x = value<plan.source(Index), Most>();
        const auto y = value<Index + 1, Most>();
        if constexpr (foldable<layer>)
            if (folded_[Index]) return launch<Most>(slice_kernel<inputs, 0, columns>{x, y}, frames);
        if constexpr (plan.steps[Index].gathers) {
            const auto block = spliced<Index - 1, Most>(x, frames, state);
            launch<Most>(product_of<Index>(block.rows(), y), frames);
            block.remember();
        } else if constexpr (kind == inlined_as::splice) {
            const auto block = spliced<Index, Most>(x, frames, state);
            launch<Most>(splice_kernel<columns / inputs, inputs>{block.rows(), y}, frames);
            block.remember();
        } else if constexpr (kind == inlined_as::product) {
            launch<Most>(product_of<Index>(x, y), frames);
        } else if constexpr (kind == inlined_as::activation) {
            auto formula = formula_of<false>(at<Index>(layers_), expr::result, {});
            launch<Most>(activation_kernel<decltype(formula), columns>{formula, x, y}, frames);
        } else if constexpr (kind == inlined_as::slice) {
            launch<Most>(slice_kernel<inputs, wired[Index].column, columns>{x, y}, frames);
        } else if constexpr (kind == inlined_as::join) {
            join<Index, Most>(frames, std::make_index_sequence<plan.steps[Index].source_count>{});
        } else if constexpr (kind == inlined_as::cell) {
            constexpr cell_form form = cell_form_of<layer>;
            auto program = at<Index>(layers_).cell(tensors_of{ordinary_.parameters, Index});
            launch<Most>(
                cell_kernel<decltype(program), form, inputs, columns>{
                    program, x, y, tensors_[Index].data(),
                    state_of(Index, state, columns + (form.has_memory ? form.cells : 0))},
                frames);
        } else {
            run_own_pass(at<Index>(layers_), Index, {x.first, frames, inputs, x.stride},
                         {y.first, frames, columns, y.stride});
        }
    }

    /// A layer's tensors, which are looked up only if its cell reads them.
    struct tensors_of {
        const tensor_storage<frozen_cpu>* all;
        std::size_t layer;

        matrix_view<const float> operator[](std::size_t index) const {
            return all->view(all->graph->slots_of(layer)[index]);
        }
    };

    NNET_ALWAYS_INLINE static float* state_of(std::size_t layer, stream_place state,
                                              std::size_t state_width) {
        return state.layers[layer].data() + state.stream * state_width;
    }

    template <std::size_t Index, class Left, std::size_t Width>
    NNET_ALWAYS_INLINE product_kernel<Left, Width> product_of(Left x, fixed_rows<Width> y) const {
        return {x, y, tensors_[Index][0], {tensors_[Index][1].plain}};
    }

    template <std::size_t Index, std::size_t Most, std::size_t Width>
    NNET_ALWAYS_INLINE static spliced_block<type_at<Index, objects>, Width, Most>
    spliced(fixed_rows<Width> x, std::size_t frames, stream_place state) {
        constexpr std::size_t depth = type_at<Index, objects>::sizes[0] - 1;
        return {x, frames, depth == 0 ? nullptr : state_of(Index, state, depth * Width + 1)};
    }

    template <std::size_t Index, std::size_t Most, std::size_t... Part>
    NNET_ALWAYS_INLINE void join(std::size_t frames, std::index_sequence<Part...> /*all*/) {
        launch<Most>(
            join_kernel<wired[Index].traits.join, width(Index + 1),
                        width(plan.source(Index, Part))...>{
                {{value<plan.source(Index, Part), Most>()}...}, value<Index + 1, Most>()},
            frames);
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
