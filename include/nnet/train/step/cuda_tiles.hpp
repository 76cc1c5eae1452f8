// The gradient of a narrow network on CUDA: describes the network to the kernel in
// backend/cuda/narrow/, and launches it.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "nnet/backend/cuda/cuda.hpp"
#include "nnet/backend/cuda/narrow/arrangement.hpp"
#include "nnet/backend/cuda/narrow/launch.hpp"
#include "nnet/exec/loss_binding.hpp"
#include "nnet/graph/ops/chain_programs.hpp"
#include "nnet/train/step/tiles.hpp"

namespace nnet::detail {

/// The `Places` of a chain, in a block's shared memory. Only a product's dy is ever stored.
struct tile_places {
    std::span<const unsigned> values;
    std::span<const unsigned> gradients;
    random_key step_key;
    std::size_t first_row = 0;

    // clang-format off
    [[nodiscard]] gpu::narrow::tile_matrix value(std::size_t index) const    { return {{}, values[index]}; }
    [[nodiscard]] gpu::narrow::tile_matrix input(std::size_t index) const    { return value(index); }
    [[nodiscard]] gpu::narrow::tile_matrix input_gradient(std::size_t index) const { return {{}, gradients[index]}; }
    [[nodiscard]] detail::noise noise(std::size_t layer) const               { return {{}, step_key[layer], first_row}; }
    // clang-format on
};

/// A product at `begin`, and the chain of activations up to `end`. The chain that opens a network
/// has no product.
struct narrow_stage {
    std::size_t begin = 0;
    std::size_t chain_begin = 0;
    std::size_t end = 0;
};

template <narrow_stage Stage, class Layers>
auto chain_of([[maybe_unused]] const Layers& layers) {
    return [&]<std::size_t... Link>(std::index_sequence<Link...>) {
        return make_pack(at<Stage.chain_begin + Link>(layers)...);
    }(std::make_index_sequence<Stage.end - Stage.chain_begin>{});
}

/// Reads a chain's first `LayerCount` layers as the narrow kernel does: activations, if any, and
/// then products with theirs.
template <class Model, std::size_t LayerCount>
struct narrow_network {
    using network = network_traits<typename Model::network_type>;

    static constexpr auto traits = std::span{layers_of<Model>::traits}.first(LayerCount);
    static constexpr std::size_t value_count = LayerCount + 1;
    static constexpr auto count =
        static_cast<std::size_t>(std::ranges::count(traits, true, &layer_traits::affine));

    static constexpr bool has_other_layer = std::ranges::any_of(
        traits, [](layer_traits one) { return !one.affine && !one.elementwise; });
    static constexpr bool too_deep = LayerCount > 96;
    static constexpr bool too_wide = network::inferred.widest_known > gpu::narrow::most_columns;
    static constexpr bool has_right_layers =
        count != 0 && !has_other_layer && !too_deep && !too_wide;

    static constexpr std::size_t chain_end(std::size_t first) {
        return first +
               chain_length(std::span{network::inferred.wired}.first(LayerCount), first, dynamic);
    }

    static constexpr narrow_stage product(std::size_t index) {
        std::size_t begin = chain_end(0);
        for (; index > 0; --index) begin = chain_end(begin + 1);
        return {begin, begin + 1, chain_end(begin + 1)};
    }

    using arranger = gpu::narrow::arranger<count, value_count>;

    static arranger arranger_for(const graph& widths, const gpu::cuda_kernels& kernels) {
        const auto width = [&](std::size_t v) { return static_cast<unsigned>(widths.width(v)); };
        arranger result{.element_bytes = kernels.precision() == precision::bf16 ? 2U : 4U,
                        .multiprocessors = kernels.limits().multiprocessors,
                        .shared_bytes = kernels.limits().shared_bytes};
        for (std::size_t i = 0; i < count; ++i) {
            const std::size_t layer = result.stage_inputs[i] = product(i).begin;
            const auto slots = widths.slots_of(layer);
            result.stages[i] =
                gpu::narrow::product_stage{.inputs = width(layer),
                                           .outputs = width(layer + 1),
                                           .weights = static_cast<unsigned>(slots[0].offset)};
            if (slots.size() > 1) result.stages[i].bias = static_cast<unsigned>(slots[1].offset);
        }
        // Backward ends at the first product, so nothing is kept for the layers before it.
        for (std::size_t layer = product(0).begin; layer < traits.size(); ++layer) {
            if (traits[layer].needs_input) result.kept_widths[layer] = width(layer);
            if (traits[layer].needs_output) result.kept_widths[layer + 1] = width(layer + 1);
        }
        return result;
    }

    template <class Layers, std::size_t... Index>
    static auto programs(const Layers& layers, const tile_places& places,
                         std::index_sequence<Index...> /*products*/) {
        constexpr narrow_stage first{0, 0, chain_end(0)};
        constexpr narrow_stage last = product(count - 1);
        const auto head = expr::program(assign(places.value(0), expr::result),
                                        forward_chain<true>(places, 0, chain_of<first>(layers)));
        const auto tail = backward_chain(places, last.chain_begin, chain_of<last>(layers));
        // The kernel starts each sum from the bias, so the epilogue has none.
        const gpu::narrow::program_table forward{
            expr::program(assign(places.value(product(Index).chain_begin), expr::result),
                          forward_chain<true>(places, product(Index).chain_begin,
                                              chain_of<product(Index)>(layers)))...};
        const gpu::narrow::program_table backward{backward_program<Index>(layers, places)...};
        return gpu::narrow::programs_of(head, forward, tail, backward);
    }

private:
    template <std::size_t Index, class Layers>
    static auto backward_program([[maybe_unused]] const Layers& layers,
                                 [[maybe_unused]] const tile_places& places) {
        if constexpr (Index == 0) {
            return expr::program();
        } else {
            constexpr narrow_stage before = product(Index - 1);
            return expr::program(
                assign(places.input_gradient(before.end), expr::result),
                backward_chain(places, before.chain_begin, chain_of<before>(layers)));
        }
    }
};

/// The narrow kernel of one network and one loss. A step only launches kernels.
template <class Model, class Loss>
class narrow_tiles final : public row_tiles<cuda> {
    using binding = head_loss_binding<Model, Loss>;
    static constexpr bool absorbs = binding::template always_absorbs<0>();
    using network = narrow_network<Model, Model::layer_count() - (absorbs ? 1 : 0)>;
    using totals = gpu::cuda_kernels::totals;
    static constexpr std::size_t count = network::count;

public:
    /// A kernel's parameters may take 32 KB, of which the table and the loss need some.
    static constexpr bool is_possible() {
        constexpr fusion steps = Model::fusion_steps;
        if constexpr (steps.row_tiles && steps.epilogues && network::has_right_layers)
            return sizeof(network::programs(typename layers_of<Model>::objects{}, {},
                                            std::make_index_sequence<count>{})) <= 20'000;
        else
            return false;
    }

    static std::unique_ptr<row_tiles<cuda>> make(const tensor_storage<cuda>& model,
                                                 const schedule& /*plan*/, const cuda& backend,
                                                 std::size_t max_rows) {
        const graph& widths = *model.graph;
        if (widths.site_count() > 1 || widths.widest() > gpu::narrow::most_columns ||
            !network::arranger_for(widths, kernels_of(backend)).fits())
            return nullptr;
        return std::make_unique<narrow_tiles>(model, backend, max_rows);
    }

    narrow_tiles(const tensor_storage<cuda>& model, const cuda& backend, std::size_t max_rows)
        : gradient_{model.graph, backend} {
        const gpu::cuda_kernels& kernels = kernels_of(backend);
        const auto arranger = network::arranger_for(*model.graph, kernels);
        const gpu::narrow::tile_layout tile = arranger.arrange(max_rows).table.tile;
        const std::size_t blocks = arranger.most_blocks(max_rows);
        tile_rows_ = tile.rows;
        block_sums_ = kernels.allocate(blocks * tile.sum_count);
        block_tallies_ = {kernels.where(), blocks * loss_sum_count};
        if (!arranger.stages_weights())
            packed_weights_ = kernels.allocate(arranger.packed_weight_bytes() / sizeof(float));
    }

    [[nodiscard]] std::size_t tile_rows() const override { return tile_rows_; }
    [[nodiscard]] bool takes(const any_batch<cuda>& rows) const override {
        return rows.has_narrow_kernel();
    }

    tensor_storage<cuda>& compute(const objective<cuda>& goal, const any_batch<cuda>& rows,
                                  cuda& backend, std::span<totals> sums) override {
        rows.launch_narrow_kernel(*this, goal, backend, sums[0]);
        return gradient_;
    }

    template <class Batch>
    static void launcher(const void* model, row_tiles<cuda>& self, const objective<cuda>& goal,
                         const Batch& rows, cuda& backend, totals& sums) {
        static_cast<narrow_tiles&>(self).launch(*static_cast<const Model*>(model), goal, rows,
                                                kernels_of(backend), sums);
    }

private:
    static auto loss_for(const Model& model, const objective<cuda>& goal, const auto& rows) {
        const auto& one =
            head_losses<Loss>::template of<0>(static_cast<const typed_loss<Loss>*>(goal.loss)->all);
        const auto& last = model.template layer<Model::layer_count() - 1>();
        const auto on = [&](const auto& final_loss) {
            return loss_program(final_loss, gpu::narrow::tile_output{}, target_tree(rows.targets),
                                weight_tree(rows), gpu::narrow::tile_gradient{},
                                model.heads()[0].width, {goal.batch_rows(), factor_of(one)});
        };
        if constexpr (absorbs)
            return on(loss_absorbing(unscaled(one), last));
        else
            return on(loss_following(unscaled(one), last));
    }

    template <class Batch>
    void launch(const Model& model, const objective<cuda>& goal, const Batch& rows,
                gpu::cuda_kernels& kernels, totals& sums) {
        namespace narrow = gpu::narrow;
        auto [table, values, blocks] =
            network::arranger_for(*gradient_.graph, kernels).arrange(rows.rows());
        std::array<unsigned, network::value_count> gradients{};
        gradients.fill(narrow::absent);
        table.lowest = count;
        for (std::size_t i = count; i-- > 0;) {
            const std::size_t layer = network::product(i).begin;
            gradients[layer + 1] = table.stages[i].dy;
            if (inside(model).options[layer].frozen) continue;
            table.stages[i].trains = 1;
            table.lowest = static_cast<unsigned>(i);
        }
        const narrow::device_places memory{.parameters = inside(model.parameters()).buffer.data(),
                                           .packed_weights =
                                               reinterpret_cast<std::byte*>(packed_weights_.data()),
                                           .block_sums = block_sums_.data(),
                                           .block_tallies = block_tallies_.data(),
                                           .gradient = gradient_.buffer.data(),
                                           .tallies = sums.data(),
                                           .blocks = blocks};
        const auto programs = network::programs(inside(model).layers,
                                                {values, gradients, goal.step_key, goal.first_row},
                                                std::make_index_sequence<count>{});
        const auto loss = loss_for(model, goal, at<0>(rows.heads));
        narrow::launch_step(kernels, table, memory, rows.input.reals, programs, loss);
    }

    tensor_storage<cuda> gradient_;
    gpu::device_buffer<float> block_sums_;
    gpu::device_buffer<double> block_tallies_;
    gpu::device_buffer<float> packed_weights_;
    std::size_t tile_rows_ = 0;
};

/// The narrow kernel takes a typed chain of layers, with a loss over its whole rows.
template <class Model, class Loss>
concept has_narrow_kernel =
    requires { requires model_traits<Model>::network::inferred.is_chain; } &&
    head_losses<Loss>::count == 1 && !model_traits<Model>::network::has_tables &&
    !layers_of<Model>::traits.back().has_blocks && narrow_tiles<Model, Loss>::is_possible();

template <class Model, class Loss>
struct tiles_for<Model, Loss, cuda> {
    static constexpr auto make() {
        if constexpr (has_narrow_kernel<Model, Loss>)
            return &narrow_tiles<Model, Loss>::make;
        else
            return nullptr;
    }

    /// Labels in blocks take several kernels, and no targets take none.
    template <class Batch,
              class Targets = typename type_at<0, decltype(Batch::heads)>::targets_type>
    static constexpr auto launcher() {
        if constexpr (has_narrow_kernel<Model, Loss> && !is_label_blocks<Targets> &&
                      !std::same_as<Targets, no_targets>)
            return &narrow_tiles<Model, Loss>::template launcher<Batch>;
        else
            return nullptr;
    }
};

} // namespace nnet::detail
