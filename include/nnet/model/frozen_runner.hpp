// What a frozen model and its workspaces hold.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/backend/cpu/frozen_cpu.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/exec/folding.hpp"
#include "nnet/exec/stream_state.hpp"
#include "nnet/exec/weight_packing.hpp"
#include "nnet/model/inlined_runner.hpp"
#include "nnet/model/model.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet::detail::inline NNET_ISA {

template <class Model>
struct frozen_parts {
    cpu backend;
    Model model;
    packed_weights packed;

    frozen_parts(const auto& trained, const cpu& settings, const product_kernels& products)
        : backend{settings},
          model{trained, frozen_cpu{frozen_kernels{kernels_of(settings), products}}} {
        fold_layers(model);
        packed = pack_weights(model);
    }
};

/// A small typed network runs in its inlined form. Of any other, a single row is copied to a place
/// of its own, so that the pass before can be replayed on it.
template <class Model>
class frozen_runner {
    using view = matrix_view<const float>;
    using result = decltype(std::declval<const Model&>().forward(
        inputs<float>{}, std::declval<workspace<Model>&>()));

    static constexpr bool inlines =
        inlinable<typename Model::network_type> && Model::fusion_steps.epilogues && lane_count > 1;

public:
    std::shared_ptr<const frozen_parts<Model>> parts;
    std::size_t rows;

    frozen_runner(std::shared_ptr<const frozen_parts<Model>> frozen, std::size_t most_rows)
        : parts{std::move(frozen)}, rows{most_rows} {
        kernels_of(parts->backend).products().check_instruction_set();
        kernels().weights = &parts->packed;
        if (rows == 0 || kernels().threads() > 1) return;
        if constexpr (inlines) {
            if (!kernels().products().rounds &&
                std::ranges::count(inside(parts->model).heads_on, 0) == 0) {
                inlined_.emplace(parts->model, parts->packed, inside(work_).memory);
                return;
            }
        }
        const auto& nodes = inside(work_).memory.plan.ops.nodes;
        const auto counts_frames = [](const graph_node& node) { return node.time.positions > 0; };
        if (network().has_images || kernels().products().quantised != nullptr ||
            std::ranges::any_of(network().nodes, counts_frames) ||
            std::ranges::any_of(nodes, [](const op_node& node) { return node.kind->is_stencil; }))
            return;
        // Passes that only count what they would record.
        record({});
        calls_.make_room();
        if constexpr (model_traits<Model>::network::has_sequences) {
            stream_state<cpu> state{parts->model, {.look_ahead = look_ahead::within_chunk}};
            record({.state = &state});
            calls_.make_room();
        }
        replays_ = true;
        last_.reset();
    }

    // Recorded calls point into it.
    frozen_runner(const frozen_runner&) = delete;
    frozen_runner& operator=(const frozen_runner&) = delete;
    ~frozen_runner() = default;

    NNET_ALWAYS_INLINE result forward(const inputs<float>& given, const row_info<float>& info) {
        if constexpr (inlines) {
            if (inlined_ && inlined_->takes(given, info))
                return inlined_->forward(given.reals, info);
            // Copies, so that the caller's own need not be in memory.
            return forward_scheduled(inputs<float>{given}, row_info<float>{info});
        } else {
            return forward_scheduled(given, info);
        }
    }

    [[NNET_NOINLINE]] auto forward_anew(const inputs<float>& given, const auto&... rest) {
        last_.reset();
        return parts->model.forward(given, work_, rest...);
    }

private:
    [[NNET_NOINLINE]] result forward_scheduled(const inputs<float>& given,
                                               const row_info<float>& info) {
        if (!is_plain_row(given, info)) return forward_anew(given, info);
        if constexpr (model_traits<Model>::network::has_tables) {
            for_each_ids(network(), given, [this](const auto& ids) { check_ids(kernels(), ids); });
            std::copy_n(given.tokens.data(), tokens_.size(), tokens_.data());
        }
        // Whole vectors, because a load cannot be served from a masked store that is under way.
        vector_team{0, row_.reals.columns()}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            hn::Store(lanes.load(given.reals.data()), float_tag{}, &reals_[lanes.column]);
        });
        if (!keeps_state(info.state) || !last_) return record(info);
        const flush_denormals mode;
        calls_.replay();
        return *last_;
    }

    struct stop_recording {
        void operator()(frozen_kernels* used) const { used->recorder = nullptr; }
    };

    [[nodiscard]] const graph& network() const { return *inside(work_).memory.graph; }
    [[nodiscard]] frozen_kernels& kernels() { return inside(work_).memory.sites[0].kernels(); }

    /// All else is left to an ordinary pass, and so is every error.
    [[nodiscard]] bool is_plain_row(const inputs<float>& given, const row_info<float>& info) const {
        if (!replays_ || given.reals.shape() != row_.reals.shape() ||
            given.tokens.shape() != row_.tokens.shape() || info.streams > 1 ||
            !info.lengths.empty() || !info.resets.empty())
            return false;
        if (info.state == nullptr) return true;
        if (info.state->backend_type != &backend_tag<cpu>) return false;
        const auto& state = inside(*static_cast<stream_state<cpu>*>(info.state));
        return state.graph.get() == &network() && state.streams == 1;
    }

    /// Whether the state lies where that of the last pass did. It notes the new place.
    bool keeps_state(any_stream_state* state) {
        if (!model_traits<Model>::network::has_sequences) return true;
        bool same = true;
        for (std::size_t layer = 0; layer < state_places_.size(); ++layer) {
            const float* const place =
                state == nullptr
                    ? nullptr
                    : inside(*static_cast<stream_state<cpu>*>(state)).layers[layer].data();
            if (std::exchange(state_places_[layer], place) != place) same = false;
        }
        return same;
    }

    [[NNET_NOINLINE]] result record(const row_info<float>& info) {
        calls_.clear();
        kernels().recorder = &calls_;
        const std::unique_ptr<frozen_kernels, stop_recording> at_exit{&kernels()};
        const result outputs = forward_anew(row_, info);
        if (calls_.is_whole()) last_ = outputs;
        return outputs;
    }

    template <class T>
    static matrix_view<const T> row_at(const T* first, std::size_t width) {
        return {first, width == 0 ? 0U : 1U, width};
    }

    workspace<Model> work_{parts->model, max_rows{rows}};
    std::vector<std::int32_t> tokens_ = std::vector<std::int32_t>(network().token_count);
    aligned_buffer<float> reals_ =
        aligned_buffer<float>(round_up(network().input_width, lane_count));
    inputs<float> row_{row_at(tokens_.data(), tokens_.size()),
                       row_at(reals_.data(), network().input_width - tokens_.size())};
    std::vector<const float*> state_places_ = std::vector<const float*>(network().layers.size());
    recording calls_;
    std::optional<result> last_; ///< What the recorded calls give, while they are good.
    bool replays_ = false;
    std::optional<std::conditional_t<inlines, inlined_runner<Model>, std::false_type>> inlined_;
};

} // namespace nnet::detail::inline NNET_ISA
