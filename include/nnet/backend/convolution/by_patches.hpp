// Convolution from a backend's other primitives: a band of patches is gathered, and multiplied.
// The reference and CUDA backends work so. Depthwise convolution is a stencil instead.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/convolution/task.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/pixels.hpp"
#include "nnet/expr/program.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// Finds the row that a tap of a pixel reads.
template <class T>
struct tap_finder {
    matrix_view<const T> view;
    pixel_grid to;
    convolution_axis down;
    convolution_axis across;
    std::size_t transposed = 0;

    static tap_finder of(const convolution_task<T>& task, matrix_view<const T> view) {
        const image_size made = task.is_transposed()
                                    ? image_size{task.down.input, task.across.input}
                                    : image_size{task.down.output, task.across.output};
        return {view, pixel_grid::of(made), task.down, task.across, task.is_transposed() ? 1U : 0U};
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t taps() const {
        return down.kernel * across.kernel;
    }

    /// Null in the padding.
    [[nodiscard]] NNET_KERNEL_INLINE const T* source(std::size_t row, std::size_t tap) const {
        const pixel_place place = to.place_of(row);
        const std::size_t line = quotient(tap, across.kernel);
        const std::size_t y = along(down, place.y, line);
        const std::size_t x = along(across, place.x, tap - line * across.kernel);
        if (y >= size_of(down) || x >= size_of(across)) return nullptr;
        return &view((place.image * size_of(down) + y) * size_of(across) + x, 0);
    }

    /// A device divides far sooner in 32 bits.
    NNET_KERNEL_INLINE static std::size_t quotient(std::size_t number, std::size_t by) {
        return static_cast<std::uint32_t>(number) / static_cast<std::uint32_t>(by);
    }

private:
    [[nodiscard]] NNET_KERNEL_INLINE std::size_t size_of(const convolution_axis& axis) const {
        return transposed != 0 ? axis.output : axis.input;
    }

    /// A place before the image wraps around to one far beyond it.
    [[nodiscard]] NNET_KERNEL_INLINE std::size_t along(const convolution_axis& axis,
                                                       std::size_t place, std::size_t tap) const {
        if (transposed == 0) return place * axis.stride + tap * axis.dilation - axis.before;
        const std::size_t start = place + axis.before - tap * axis.dilation;
        const std::size_t window = quotient(start, axis.stride);
        return window * axis.stride == start ? window : axis.output;
    }
};

/// In each row, all the channels under each tap of one pixel. The pixels start at `first_row`.
template <class T>
struct patches : expr::operand<patches<T>> {
    static constexpr unsigned features = feature::by_column;
    tap_finder<T> taps;
    std::size_t first_row = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.each(*this, here.row);
    }

    [[nodiscard]] NNET_KERNEL_INLINE T at(std::size_t row, std::size_t column) const {
        const std::size_t tap = tap_finder<T>::quotient(column, taps.view.columns());
        const T* const from = taps.source(first_row + row, tap);
        return from == nullptr ? T{0} : from[column - tap * taps.view.columns()];
    }
};

/// `filters` has a row for each tap.
template <class T>
struct depthwise_sums : expr::operand<depthwise_sums<T>> {
    static constexpr unsigned features = feature::by_column;
    tap_finder<T> taps;
    matrix_view<const T> filters;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        auto sum = Lanes::broadcast(0);
        for (std::size_t tap = 0; tap < filters.rows(); ++tap)
            if (const T* const from = taps.source(here.row, tap))
                sum = Lanes::apply(op::add{}, sum,
                                   Lanes::apply(op::multiply{}, here.lanes.load(from),
                                                here.lanes.load(&filters(tap, 0))));
        return sum;
    }
};

/// In row b `taps` + t, the gradient of a depthwise filter's tap t from the pixels of band b.
template <class T>
struct depthwise_slopes : expr::operand<depthwise_slopes<T>> {
    static constexpr unsigned features = feature::by_column;
    tap_finder<T> taps;
    matrix_view<const T> slopes;
    row_bands bands;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const std::size_t band = tap_finder<T>::quotient(here.row, taps.taps());
        auto sum = Lanes::broadcast(0);
        for (std::size_t row = bands.first(band); row < bands.end(band); ++row)
            if (const T* const from = taps.source(row, here.row - band * taps.taps()))
                sum = Lanes::apply(op::add{}, sum,
                                   Lanes::apply(op::multiply{}, here.lanes.load(from),
                                                here.lanes.load(&slopes(row, 0))));
        return sum;
    }
};

template <class Kernels>
struct convolver {
    using scalar = typename Kernels::scalar;
    using task_type = convolution_task<scalar>;
    using view = matrix_view<scalar>;

    static std::size_t room(const convolution_shape& all, std::size_t images,
                            std::size_t /*threads*/) {
        const std::size_t rows = images * all.pixels();
        if (all.is_depthwise())
            return padded(all.taps() * all.outputs) * (1 + divide_up(rows, band));
        return padded(result_shape(all, images).size()) + padded(depth_of(all) * all.targets()) +
               std::min(rows, patch_rows(all)) * depth_of(all);
    }

    static void run(Kernels& kernels, const task_type& task, const auto& epilogue) {
        const shape size = result_shape(task, task.images);
        const auto finish = [&](const auto& value) {
            kernels.map(size, expr::program(assign(expr::result, value), epilogue));
        };
        if (task.is_depthwise() && task.pass == convolution_pass::filters)
            return finish(depthwise_filters(kernels, task));
        if (task.is_depthwise()) return finish(depthwise(kernels, task));
        const view result{task.room, size.rows, size.columns};
        for (std::size_t group = 0; group < task.groups; ++group)
            multiply_patches(kernels, task, group, result);
        finish(result);
    }

private:
    static constexpr std::size_t band = 256;

    static std::size_t padded(std::size_t size) { return round_up(size, element_alignment); }
    static std::size_t depth_of(const convolution_shape& all) { return all.taps() * all.sources(); }

    /// A band of patches holds some 16 million values.
    static std::size_t patch_rows(const convolution_shape& all) {
        return std::max<std::size_t>((std::size_t{1} << 24U) / depth_of(all), 1);
    }

    static shape result_shape(const convolution_shape& all, std::size_t images) {
        if (all.pass == convolution_pass::filters) return {all.outputs, all.filter_size()};
        return {images * all.pixels(), all.groups * all.targets()};
    }

    static void transpose(Kernels& kernels, view to, const scalar* from) {
        kernels.map(to.shape(), assign(to, transposed_blocks<scalar>{
                                               {}, {from, 1, to.size()}, divisor{to.rows()}}));
    }

    static depthwise_sums<scalar> depthwise(Kernels& kernels, const task_type& task) {
        const view filters{task.room, task.taps(), task.outputs};
        transpose(kernels, filters, task.second.data());
        return {{}, tap_finder<scalar>::of(task, task.first), filters};
    }

    static transposed_blocks<scalar> depthwise_filters(Kernels& kernels, const task_type& task) {
        const row_bands bands = row_bands::of(task.second.rows(), band);
        const view sums{task.room, 1, task.taps() * task.outputs};
        const view parts{task.room + padded(sums.size()), bands.per_set.value(), sums.size()};
        const view by_tap{parts.data(), parts.rows() * task.taps(), task.outputs};
        kernels.map(
            by_tap.shape(),
            assign(by_tap, depthwise_slopes<scalar>{
                               {}, tap_finder<scalar>::of(task, task.first), task.second, bands}));
        kernels.sum_columns(parts.shape(), as_tree(parts), assign(sums, expr::result));
        return {{}, sums, divisor{task.outputs}};
    }

    static void multiply(Kernels& kernels, factor<scalar> a, factor<scalar> b, view to, bool adds) {
        if constexpr (Kernels::is_device)
            kernels.multiply_once(a, b, to, adds);
        else
            kernels.multiply(a, b, store_result(to, adds));
    }

    /// The right side of a group's patches. The transposed pass copies it, tap after tap.
    static factor<scalar> filters_of(Kernels& kernels, const task_type& task, std::size_t group,
                                     scalar* room) {
        const auto own = task.second.slice_rows(group * task.group_outputs(), task.group_outputs());
        if (!task.is_transposed()) return {own, true};
        const view copy{room, depth_of(task), task.targets()};
        for (std::size_t tap = 0; tap < task.taps(); ++tap) {
            const view to = copy.slice_rows(tap * own.rows(), own.rows());
            kernels.map(to.shape(),
                        assign(to, own.slice_columns(tap * to.columns(), to.columns())));
        }
        return {copy};
    }

    static void multiply_patches(Kernels& kernels, const task_type& task, std::size_t group,
                                 view result) {
        const bool for_filters = task.pass == convolution_pass::filters;
        scalar* const free = task.room + padded(result.size());
        const auto filters =
            for_filters ? factor<scalar>{} : filters_of(kernels, task, group, free);
        const auto taps = tap_finder<scalar>::of(
            task, task.first.slice_columns(group * task.sources(), task.sources()));
        const std::size_t rows = task.images * task.pixels();
        for (std::size_t first = 0; first < rows; first += patch_rows(task)) {
            const view gathered{free + padded(depth_of(task) * task.targets()),
                                std::min(patch_rows(task), rows - first), depth_of(task)};
            kernels.map(gathered.shape(), assign(gathered, patches<scalar>{{}, taps, first}));
            const auto part = [&](auto all) {
                return all.slice_rows(first, gathered.rows())
                    .slice_columns(group * task.targets(), task.targets());
            };
            if (for_filters)
                multiply(kernels, {part(task.second), true}, {gathered},
                         result.slice_rows(group * task.targets(), task.targets()), first > 0);
            else
                multiply(kernels, {gathered}, filters, part(result), false);
        }
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
