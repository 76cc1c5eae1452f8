// The inlined form of a network whose weights are constants, on memory that the caller lends.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/exec/inlined/embedded/description.hpp"
#include "nnet/expr/pooled_frames.hpp"
#include "nnet/expr/stencils.hpp"
#include "nnet/layer/image/convolution.hpp"

NNET_BEGIN_UNROLLED_CODE
#include "nnet/exec/inlined/embedded/embedded_plan.hpp"
#include "nnet/exec/inlined/embedded/image_kernels.hpp"
#include "nnet/exec/inlined/embedded/row_programs.hpp"
#include "nnet/exec/inlined/layer_walk.hpp"
NNET_END_UNROLLED_CODE

namespace nnet::detail::inline NNET_ISA {

static_assert(lane_count <= embedded_margin);

/// A tensor among a header's values.
struct constant_tensor {
    const float* plain = nullptr;

    template <std::size_t Depth, std::size_t Columns>
    [[nodiscard]] NNET_ALWAYS_INLINE unpacked_weights<Columns> right_side() const {
        return {plain};
    }
};

// NOLINTBEGIN(readability-non-const-parameter): the kernels write to the scratch and the state

/// One frame's way through the network. Each layer is a function of its own, so the stack holds the
/// variables of one layer at a time.
template <class Description>
class embedded_pass {
    using layout = embedded_plan<Description>;
    using traits = typename layout::traits;

public:
    static constexpr layout memory{};
    static constexpr std::size_t heads = traits::inferred.heads;

    /// Where each head starts in the output, and then where the last ends.
    static constexpr auto head_starts = [] {
        std::array<std::size_t, heads + 1> all{};
        for (std::size_t head = 0; head < heads; ++head)
            all[head + 1] = all[head] + layout::size_of(traits::inferred.outputs[head]);
        return all;
    }();

    [[NNET_NOINLINE]] static void run_frame(const float* input, float* output, float* scratch,
                                            float* state) {
        embedded_pass pass{input, scratch};
        if constexpr (!layout::borrows_input)
            for (std::size_t row = 0; row < rows_of<0>; ++row)
                pass.value<0>().read(row, input + row * layout::shape_of(0).width);
        walk::template run_layers<1>(pass, 1, state);
        unroll<heads>([&](auto head) NNET_ALWAYS_INLINE {
            constexpr std::size_t last = traits::inferred.outputs[head()];
            constexpr std::size_t first = head_starts[head()];
            const auto y = pass.template value<last>();
            for (std::size_t row = 0; row < rows_of<last>; ++row)
                y.write(row, output + first + row * y.width);
        });
    }

private:
    using walk = inlined_walk<embedded_pass>;
    using objects = typename traits::objects;
    using tensor = constant_tensor;
    friend walk;

    static constexpr const auto& wired = layout::wired;
    static constexpr const auto& plan = layout::walk;

    embedded_pass(const float* input, float* scratch) : input_{input}, scratch_{scratch} {}

    template <std::size_t Value>
    static constexpr std::size_t rows_of = layout::shape_of(Value).image.pixels();

    template <std::size_t Index>
    static constexpr layer_sizes sizes_of = rule_of<type_at<Index, objects>>.sizes;

    template <std::size_t Index>
    static constexpr auto object_of = [] {
        type_at<Index, objects> made{};
        for (const auto& setting : settings_of<decltype(made)>())
            for (const embedded_setting& stored : Description::layers[Index].settings)
                if (stored.name != nullptr && stored.name == setting.name)
                    made.*setting.value = stored.value;
        return made;
    }();

    static constexpr const float* start_of(const embedded_tensor& stored) {
        return stored.name == nullptr ? nullptr : &Description::values[stored.first];
    }

    template <std::size_t Index>
    static constexpr std::size_t tensor_count = static_cast<std::size_t>(
        std::ranges::count_if(Description::layers[Index].tensors,
                              [](const embedded_tensor& one) { return one.name != nullptr; }));

    /// With a null one for a product's missing bias.
    template <std::size_t Index>
    static constexpr auto tensors_of = [] {
        std::array<tensor, std::max<std::size_t>(tensor_count<Index>, 2)> all{};
        for (std::size_t i = 0; i < all.size(); ++i)
            all[i] = {start_of(Description::layers[Index].tensors[i])};
        return all;
    }();

    template <std::size_t Index>
    static constexpr auto slots_of = []<std::size_t... Each>(std::index_sequence<Each...> /*all*/) {
        return std::array<tensor_slot, sizeof...(Each)>{
            tensor_slot{.declared = {.shape = {Description::layers[Index].tensors[Each].rows,
                                               Description::layers[Index].tensors[Each].columns}},
                        .offset = Description::layers[Index].tensors[Each].first}...};
    }(std::make_index_sequence<tensor_count<Index>>{});

    template <std::size_t Index>
    static constexpr matrix_view<const float> constants_of{
        start_of(Description::layers[Index].constants), Description::layers[Index].constants.rows,
        Description::layers[Index].constants.columns};

    // clang-format off
    template <std::size_t Index> NNET_ALWAYS_INLINE static auto layer()                      { return object_of<Index>; }
    template <std::size_t Index> NNET_ALWAYS_INLINE static const tensor* tensors()           { return tensors_of<Index>.data(); }
    template <std::size_t Index> NNET_ALWAYS_INLINE static tensor_views<const float> views() { return {tensors_of<Index>[0].plain, slots_of<Index>}; }
    // clang-format on

    template <std::size_t Value, std::size_t Most = 1>
    [[nodiscard]] NNET_ALWAYS_INLINE fixed_rows<layout::shape_of(Value).width> value() const {
        constexpr std::size_t block = memory.block_of[Value];
        constexpr std::size_t offset = memory.blocks[block].offset;
        if constexpr (layout::borrows_input && block == 0)
            return {
                const_cast<float*>(input_)}; // NOLINT(*-const-cast): the plan never writes there
        else
            return {scratch_ + offset};
    }

    template <std::size_t Value>
    [[nodiscard]] NNET_ALWAYS_INLINE matrix_view<float> view() const {
        const auto rows = value<Value>();
        return {rows.first, rows_of<Value>, rows.width, rows.stride};
    }

    template <std::size_t Index, std::size_t Part, std::size_t Most>
    [[nodiscard]] NNET_ALWAYS_INLINE auto part() const {
        constexpr std::size_t source = plan.source(Index, Part);
        if constexpr (rows_of<source> < rows_of<Index + 1>)
            return spread_row<layout::shape_of(source).width>{value<source>()};
        else
            return value<source>();
    }

    template <std::size_t Index>
    [[nodiscard]] NNET_ALWAYS_INLINE float* room() const {
        constexpr std::size_t offset = memory.blocks[layout::layers + 1 + Index].offset;
        return scratch_ + offset;
    }

    template <std::size_t Index>
    NNET_ALWAYS_INLINE static float* state_of(float* state) {
        constexpr std::size_t start = memory.state_starts[Index];
        if (state == nullptr)
            NNET_TRAP(); // or GCC warns of a splice's path for streams with no state
        return state + start;
    }

    template <std::size_t Most>
    NNET_ALWAYS_INLINE static void launch(const auto& kernel, std::size_t rows) {
        kernel.template run<1>(rows);
    }

    NNET_ALWAYS_INLINE static void map(shape size, const auto& program) {
        row_backend::kernels::map(size, program);
    }

    template <std::size_t Index, std::size_t Most>
    NNET_ALWAYS_INLINE void run_layer(std::size_t /*frames*/, [[maybe_unused]] float* state) const {
        if constexpr (!layout::changes_nothing(Index)) run_apart<Index>(input_, scratch_, state);
    }

    template <std::size_t Index>
    [[NNET_NOINLINE, NNET_FLATTEN]] static void run_apart(const float* input, float* scratch,
                                                          float* state) {
        constexpr embedded_as kind = layout::needs[Index].kind;
        static_assert(kind != embedded_as::nothing, "nnet: this layer cannot be embedded");
        embedded_pass{input, scratch}.run<Index>(kind_constant<kind>{}, state);
    }

    template <embedded_as Kind>
    using kind_constant = std::integral_constant<embedded_as, Kind>;

    template <std::size_t Index>
    void run(kind_constant<embedded_as::inlined> /*kind*/, float* state) {
        walk::template run_kernel<Index, inlined_kind<type_at<Index, objects>>(), 1>(
            *this, rows_of<Index + 1>, state);
    }

    /// Over time, or over an image's pixels, perhaps from the last.
    template <std::size_t Index>
    void run(kind_constant<embedded_as::cell> /*kind*/, float* state) {
        using type = type_at<Index, objects>;
        constexpr std::size_t rows = rows_of<Index + 1>;
        constexpr std::size_t sums = cell_room(cell_form_of<type>);
        float* kept = state_of<Index>(state);
        if constexpr (wired[Index].over_pixels) {
            constexpr std::size_t size = layout::needs[Index].room - sums;
            std::fill_n(kept = room<Index>() + sums, size, 0.0F);
        }
        const auto kernel = walk::template cell_of<Index>(*this, value<plan.source(Index)>(),
                                                          value<Index + 1>(), kept);
        for (std::size_t step = 0; step < rows; ++step)
            kernel.run_in(room<Index>(), type::reversible ? step : rows - 1 - step);
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::own_pass> /*kind*/, float* /*state*/) {
        constexpr std::size_t saved = Description::layers[Index].saved_width;
        row_backend backend;
        layer<Index>().forward(forward_pass<row_backend>{backend,
                                                         view<plan.source(Index)>(),
                                                         view<Index + 1>(),
                                                         {room<Index>(), rows_of<Index + 1>, saved},
                                                         views<Index>(),
                                                         {},
                                                         false,
                                                         sizes_of<Index>,
                                                         constants_of<Index>});
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::formula> /*kind*/, float* /*state*/) {
        constexpr auto formula =
            built_formula(object_of<Index>, wired[Index].widths, sizes_of<Index>,
                          Description::layers[Index], &Description::values[0]);
        const auto x = [this](const formula_value& /*input*/) {
            return as_tree(view<plan.source(Index)>());
        };
        map(view<Index + 1>().shape(),
            assign(view<Index + 1>(), with_leaves<formula_value>(formula, x)));
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::batch_norm> /*kind*/, float* /*state*/) {
        const auto row = [](std::size_t index) { return per_column(views<Index>()[index]); };
        map(view<Index + 1>().shape(),
            assign(view<Index + 1>(), (view<plan.source(Index)>() - row(0)) * row(1) + row(2)));
    }

    /// The null token gives zeros, and any other value that names no row gives NaN.
    template <std::size_t Index>
    void run(kind_constant<embedded_as::lookup> /*kind*/, float* /*state*/) {
        const auto x = value<plan.source(Index)>();
        const matrix_view<const float> table = views<Index>()[0];
        for (std::size_t column = 0; column < x.width; ++column) {
            const float token = x.first[column];
            float* const to = value<Index + 1>().first + column * table.columns();
            const bool is_known = is_finite(token) && token >= 0 &&
                                  token < static_cast<float>(table.rows()) &&
                                  static_cast<float>(static_cast<std::uint32_t>(token)) == token;
            if (is_known)
                std::copy_n(&table(static_cast<std::uint32_t>(token), 0), table.columns(), to);
            else
                std::fill_n(to, table.columns(),
                            is_finite(token) && token == -1 ? 0 : not_a_number<float>());
        }
    }

    /// A `block_affine` is a convolution of one tap, with a group for each block.
    template <std::size_t Index>
    static constexpr convolution_shape convolution_at() {
        constexpr wired_layer own = wired[Index];
        if (own.traits.convolves)
            return convolution_of(own.traits.transposes, own.input_image, own.output_image,
                                  own.widths, sizes_of<Index>);
        return {{},
                {rows_of<Index + 1>, rows_of<Index + 1>},
                own.widths.input,
                own.widths.output,
                sizes_of<Index>[1]};
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::convolution> /*kind*/, float* /*state*/) {
        convolution_kernel<convolution_at<Index>()>{{value<plan.source(Index)>().first},
                                                    value<Index + 1>(),
                                                    tensors<Index>()[0].plain,
                                                    tensors<Index>()[1].plain}
            .run();
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::maxima> /*kind*/, float* /*state*/) {
        constexpr image_size to = wired[Index].output_image;
        constexpr pixel_grid grid = pixel_grid::of(to);
        constexpr pooling_axes axes =
            pooling_axes::of(wired[Index].input_image, to, sizes_of<Index>);
        map(view<Index + 1>().shape(),
            window_maxima<float>{
                view<plan.source(Index)>(), view<Index + 1>(), {}, grid, axes.down, axes.across});
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::weighted_sums> /*kind*/, float* /*state*/) {
        constexpr image_size from = wired[Index].input_image;
        constexpr pixel_grid to = pixel_grid::of(wired[Index].output_image);
        constexpr matrix_view<const float> tables = constants_of<Index>;
        map(view<Index + 1>().shape(),
            assign(
                view<Index + 1>(),
                weighted_pixels<float>{
                    {}, view<plan.source(Index)>(), from, to, {&tables(0, 0)}, {&tables(1, 0)}}));
    }

    /// A flat row has its channels first, and an image has them last.
    template <std::size_t Index>
    void run(kind_constant<embedded_as::reordering> /*kind*/, float* /*state*/) {
        constexpr std::size_t source = plan.source(Index);
        constexpr std::size_t rows =
            rows_of<source> > 1 ? rows_of<source> : wired[Index].widths.output;
        reorder_rows<rows, layout::size_of(source)>(value<source>(), value<Index + 1>());
    }

    template <std::size_t Index>
    void run(kind_constant<embedded_as::reshaping> /*kind*/, float* /*state*/) {
        reorder_rows<1, layout::size_of(Index + 1)>(value<plan.source(Index)>(),
                                                    value<Index + 1>());
    }

    /// Pools two frames: the result so far, and the new one. The state of a mean is a sum.
    template <std::size_t Index>
    void run(kind_constant<embedded_as::time_pooling> /*kind*/, float* state) {
        constexpr time_fold fold = fold_of(object_of<Index>);
        constexpr std::size_t width = wired[Index].widths.input;
        const matrix_view<float> so_far{state_of<Index>(state), 1, width};
        const matrix_view<float> pair{room<Index>(), 2, width};
        float& count = so_far.data()[width];
        const int frames = count == 0 ? 1 : 2;
        count += 1;
        std::copy_n(so_far.data(), width, pair.data());
        value<plan.source(Index)>().write(0, &pair(frames == 1 ? 0 : 1, 0));
        using pooled = pooled_frames<fold == time_fold::mean ? time_fold::sum : fold, float>;
        map(so_far.shape(),
            expr::program(
                assign(so_far, pooled{{}, {nullptr, 1, frames}, pair}),
                assign(view<Index + 1>(), so_far / (fold == time_fold::mean ? count : 1.0F))));
    }

    const float* input_;
    float* scratch_;
};

// NOLINTEND(readability-non-const-parameter)

} // namespace nnet::detail::inline NNET_ISA
