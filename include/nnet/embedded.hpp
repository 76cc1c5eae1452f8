// Inference with no heap, exceptions, RTTI, threads or operating system, for the headers that
// `nnet codegen --embed` writes.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <span>

// IWYU pragma: begin_exports
#include "nnet/backend/cpu/denormals.hpp"
#include "nnet/exec/inlined/embedded/embedded_pass.hpp"
#include "nnet/layer/activations.hpp"
#include "nnet/layer/affine.hpp"
#include "nnet/layer/block_softmax.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/embedding.hpp"
#include "nnet/layer/encoding/sine.hpp"
#include "nnet/layer/free_parameter.hpp"
#include "nnet/layer/grouping.hpp"
#include "nnet/layer/gru.hpp"
#include "nnet/layer/image/borders.hpp"
#include "nnet/layer/image/resize.hpp"
#include "nnet/layer/lstm.hpp"
#include "nnet/layer/math/argmax.hpp"
#include "nnet/layer/math/as_strided.hpp"
#include "nnet/layer/math/batched_product.hpp"
#include "nnet/layer/math/choose.hpp"
#include "nnet/layer/math/functions.hpp"
#include "nnet/layer/math/gain_and_shift.hpp"
#include "nnet/layer/math/take.hpp"
#include "nnet/layer/math/with_constant.hpp"
#include "nnet/layer/mish.hpp"
#include "nnet/layer/normalise.hpp"
#include "nnet/layer/prelu.hpp"
#include "nnet/layer/rnn.hpp"
#include "nnet/layer/softmax.hpp"
#include "nnet/layer/standardise.hpp"
#include "nnet/layer/without_weights.hpp"
#include "nnet/network/image.hpp"
// IWYU pragma: end_exports

namespace nnet::inline NNET_ISA {

/// A network whose weights are constants. It has no objects: its functions are static, and work on
/// a `state` and a `scratch` that the caller owns. `Description` is what the header defines.
template <class Description>
class embedded_model {
    static_assert(Description::format == detail::embedded_format,
                  "nnet: this header is for another release; run nnet codegen --embed again");

    using pass = detail::embedded_pass<Description>;

    static constexpr std::size_t state_width = pass::memory.state_starts.back();

public:
    /// The floats of one frame, or of one example. An image has its channels last.
    static constexpr std::size_t input_width = detail::embedded_plan<Description>::size_of(0);

    /// The heads' outputs lie side by side. Head h goes from `head_starts[h]` up to the next entry.
    static constexpr auto head_starts = pass::head_starts;
    static constexpr std::size_t output_width = head_starts.back();

    /// Whether an output depends on earlier frames.
    static constexpr bool has_state = state_width > 0;

    /// What one stream carries from frame to frame. It may be copied.
    class state {
    public:
        /// Starts a new stream.
        constexpr void reset() { values_.fill(0); }

        /// A layer's part, which is empty if it keeps nothing. An LSTM's is h and then c.
        [[nodiscard]] constexpr std::span<float> of_layer(std::size_t layer) {
            if (layer + 1 >= starts.size()) return {};
            return {values_.data() + starts[layer], starts[layer + 1] - starts[layer]};
        }

    private:
        friend embedded_model;
        static constexpr auto starts = pass::memory.state_starts;
        std::array<float, std::max<std::size_t>(state_width, 1)> values_{};
    };

    /// The layers' outputs. It keeps nothing between calls, and serves one call at a time.
    class scratch {
        friend embedded_model;
        alignas(sizeof(detail::float_vector))
            std::array<float, std::max<std::size_t>(pass::memory.scratch, 1)> values_{};
    };

    using input_span = std::span<const float, input_width>;
    using output_span = std::span<float, output_width>;

    /// One frame of a stream.
    static void forward(input_span input, output_span output, scratch& work, state& stream) {
        [[maybe_unused]] const detail::flush_denormals mode;
        pass::run_frame(input.data(), output.data(), work.values_.data(), stream.values_.data());
    }

    /// One example.
    static void forward(input_span input, output_span output, scratch& work)
        requires(!has_state)
    {
        state none;
        forward(input, output, work, none);
    }

    /// Any number of frames, one after another. `output` has room for each frame's results, or for
    /// one frame's, and then gets those of the last. With other sizes, it does nothing and gives
    /// false. The two must not overlap.
    [[nodiscard]] static bool forward_block(std::span<const float> input, std::span<float> output,
                                            scratch& work, state& stream) {
        const std::size_t frames = input.size() / input_width;
        const bool keeps_all =
            output.size() % output_width == 0 && output.size() / output_width == frames;
        const bool keeps_last = output.size() == output_width && frames > 0;
        if (input.size() % input_width != 0 || !(keeps_all || keeps_last)) return false;
        [[maybe_unused]] const detail::flush_denormals mode;
        for (std::size_t frame = 0; frame < frames; ++frame)
            pass::run_frame(&input[frame * input_width],
                            &output[keeps_all ? frame * output_width : 0], work.values_.data(),
                            stream.values_.data());
        return true;
    }

    /// Any number of examples.
    [[nodiscard]] static bool forward_block(std::span<const float> input, std::span<float> output,
                                            scratch& work)
        requires(!has_state)
    {
        state none;
        return forward_block(input, output, work, none);
    }
};

} // namespace nnet::inline NNET_ISA

#include "nnet/core/restore_macros.hpp"
