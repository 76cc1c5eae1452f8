// Takes the calls of a frozen model that the inlined form of its network can serve.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "nnet/backend/cpu/denormals.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/exec/inlined/inlined_pass.hpp"
#include "nnet/exec/stream_state.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/loss/targets.hpp"
#include "nnet/model/heads.hpp"

namespace nnet::detail::inline NNET_ISA {

template <class Model>
class inlined_runner {
    using traits = network_traits<typename Model::network_type>;
    using pass = inlined_pass<typename Model::network_type>;

public:
    /// `memory` is that of an ordinary workspace of the model.
    inlined_runner(const Model& model, const packed_weights& weights,
                   pass_memory<frozen_cpu>& memory)
        : graph_{memory.graph.get()}, most_rows_{memory.most_rows},
          pass_{inside(model).layers,
                {&inside(model.parameters()), layer_objects{inside(model).layers}, &memory, {}},
                weights} {
        std::size_t size = 0;
        for (const head_info& head : model.heads()) size += most_rows_ * head.width;
        results_.resize(size);
        for (std::size_t head = 0, first = 0; head < pass::heads; first += outputs_[head++].size())
            outputs_[head] = {results_.data() + first, most_rows_, model.heads()[head].width};
        if constexpr (traits::has_sequences) afresh_.emplace(model);
    }

    /// All else is left to an ordinary pass, and so is every error.
    [[nodiscard]] NNET_ALWAYS_INLINE bool takes(const inputs<float>& given,
                                                const row_info<float>& info) const {
        const std::size_t rows = given.reals.rows();
        if (given.reals.columns() != pass::width(0) || given.tokens.shape() != shape{} ||
            rows - 1 >= most_rows_ || !info.lengths.empty() || (rows > 1 && is_result(given.reals)))
            return false;
        if (info.state == nullptr) return info.streams <= 1 && info.resets.empty();
        if (info.state->backend_type != &backend_tag<cpu>) return false;
        const auto& state = inside(*static_cast<stream_state<cpu>*>(info.state));
        return state.graph.get() == graph_ && (state.streams == 1 || rows % state.streams == 0) &&
               (info.streams == 0 || info.streams == state.streams) &&
               (info.resets.empty() || info.resets.size() == state.streams);
    }

    NNET_ALWAYS_INLINE auto forward(matrix_view<const float> input, const row_info<float>& info) {
        const flush_denormals mode;
        auto* const state = static_cast<stream_state<cpu>*>(info.state);
        if (input.rows() > 1 ||
            (traits::has_sequences && (state == nullptr || !info.resets.empty())))
            run_streams(input, state, info.resets);
        else
            pass_.run_frame(input.data(), outputs_, 0,
                            {traits::has_sequences ? inside(*state).layers.data() : nullptr});
        const auto rows_of = [&](std::size_t head) {
            return matrix_view<const float>{outputs_[head].data(), input.rows(),
                                            pass::width(traits::inferred.outputs[head])};
        };
        if constexpr (traits::splits) {
            head_outputs<float, pass::heads> each;
            for (std::size_t head = 0; head < pass::heads; ++head) each[head] = rows_of(head);
            return each;
        } else {
            return rows_of(0);
        }
    }

private:
    [[nodiscard]] bool is_result(matrix_view<const float> rows) const {
        return !std::less{}(rows.data(), results_.data()) &&
               std::less{}(rows.data(), results_.data() + results_.size());
    }

    [[NNET_NOINLINE]] void run_streams(matrix_view<const float> input, stream_state<cpu>* state,
                                       std::span<const std::uint8_t> resets) {
        if (!afresh_) return pass_.run_stream(input, outputs_, 1, {});
        if (state == nullptr) (state = &*afresh_)->reset();
        for (std::size_t stream = 0; stream < state->streams(); ++stream) {
            if (!resets.empty() && resets[stream] != 0) state->reset(stream);
            pass_.run_stream(input, outputs_, state->streams(),
                             {inside(*state).layers.data(), stream});
        }
    }

    const graph* graph_;
    std::size_t most_rows_;
    typename pass::outputs outputs_;
    aligned_buffer<float> results_;
    std::optional<stream_state<cpu>>
        afresh_; ///< For calls without a state, if there are sequences.
    pass pass_;
};

} // namespace nnet::detail::inline NNET_ISA
