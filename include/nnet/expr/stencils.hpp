// Trees in which a pixel reads a window of another image, channel by channel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/pixels.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// The places that each place of an axis reads, and their weights. For place i, entries 3 i to
/// 3 i + 2 are the first place that it reads, their number, and the entry of their first weight.
template <class T>
struct axis_weights {
    const T* table = nullptr;

    // clang-format off
    [[nodiscard]] NNET_KERNEL_INLINE std::size_t first(std::size_t place) const { return entry(3 * place); }
    [[nodiscard]] NNET_KERNEL_INLINE std::size_t count(std::size_t place) const { return entry(3 * place + 1); }
    [[nodiscard]] NNET_KERNEL_INLINE const T* weights(std::size_t place) const  { return table + entry(3 * place + 2); }
    [[nodiscard]] NNET_KERNEL_INLINE std::size_t entry(std::size_t index) const { return static_cast<std::uint32_t>(table[index]); }
    // clang-format on
};

/// Sums of pixels, each with a weight for its line times one for its column: means, resizing, and
/// the gradients of both.
template <class T>
struct weighted_pixels : expr::operand<weighted_pixels<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    image_size from;
    pixel_grid to;
    axis_weights<T> down;
    axis_weights<T> across;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const pixel_place place = to.place_of(here.row);
        const std::size_t lines = down.count(place.y);
        const std::size_t columns = across.count(place.x);
        const T* const by_line = down.weights(place.y);
        const T* const by_column = across.weights(place.x);
        std::size_t row =
            (place.image * from.height + down.first(place.y)) * from.width + across.first(place.x);
        auto sum = Lanes::broadcast(0);
        for (std::size_t y = 0; y < lines; ++y, row += from.width) {
            auto line = Lanes::broadcast(0);
            for (std::size_t x = 0; x < columns; ++x)
                line = plus<Lanes>(line, by_column[x], here.lanes.load(&view(row + x, 0)));
            sum = plus<Lanes>(sum, by_line[y], line);
        }
        return sum;
    }

private:
    template <class Lanes, class Vector>
    NNET_KERNEL_INLINE static Vector plus(Vector sum, T weight, Vector term) {
        return Lanes::apply(op::add{}, sum,
                            Lanes::apply(op::multiply{}, Lanes::broadcast(weight), term));
    }
};

/// The windows of a pooling layer along one axis. None lies wholly in the padding.
struct pooling_axis {
    std::size_t input = 0;
    std::size_t output = 0;
    std::size_t kernel = 0;
    std::size_t before = 0;
    divisor stride;

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t first_input(std::size_t window) const {
        const std::size_t start = window * stride.value();
        return start > before ? start - before : 0;
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t end_input(std::size_t window) const {
        const std::size_t end = window * stride.value() + kernel - before;
        return end < input ? end : input;
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t first_window(std::size_t place) const {
        return place + before < kernel ? 0 : stride.quotient(place + before - kernel) + 1;
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t end_window(std::size_t place) const {
        const std::size_t end = stride.quotient(place + before) + 1;
        return end < output ? end : output;
    }
};

/// The statement that stores the largest value of each window, or a NaN if it has one. `choices`,
/// unless it is empty, gets the number of that pixel; of equal ones, the first.
template <class T>
struct window_maxima {
    static constexpr unsigned features = feature::none;
    matrix_view<const T> view;
    matrix_view<T> maxima;
    matrix_view<T> choices;
    pixel_grid to;
    pooling_axis down;
    pooling_axis across;

    template <class Lanes>
    NNET_KERNEL_INLINE void operator()(cursor<Lanes>& here) const {
        const pixel_place place = to.place_of(here.row);
        const T* const image = &view(place.image * down.input * across.input, 0);
        const std::size_t left = across.first_input(place.x);
        const std::size_t right = across.end_input(place.x);
        const std::size_t top = down.first_input(place.y) * across.input;
        const std::size_t bottom = down.end_input(place.y) * across.input;
        auto best = here.lanes.load(image + (top + left) * view.stride());
        auto choice = number<Lanes>(top + left);
        for (std::size_t line = top; line < bottom; line += across.input) {
            for (std::size_t pixel = line + left; pixel < line + right; ++pixel) {
                const auto value = here.lanes.load(image + pixel * view.stride());
                const auto is_nan =
                    Lanes::apply(op::opposite{}, Lanes::apply(op::equal{}, value, value));
                const auto wins =
                    Lanes::apply(op::either{}, Lanes::apply(op::less{}, best, value), is_nan);
                best = Lanes::apply(op::where{}, wins, value, best);
                if (choices.data() != nullptr)
                    choice = Lanes::apply(op::where{}, wins, number<Lanes>(pixel), choice);
            }
        }
        if (maxima.data() != nullptr) here.lanes.store(&maxima(here.row, 0), best);
        if (choices.data() != nullptr) here.lanes.store(&choices(here.row, 0), choice);
    }

    template <class Lanes>
    NNET_KERNEL_INLINE static auto number(std::size_t pixel) {
        return Lanes::broadcast(static_cast<std::int32_t>(pixel));
    }
};

/// For each pixel of the input, the sum of the slopes of the windows that chose it.
template <class T>
struct chosen_slopes : expr::operand<chosen_slopes<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> slopes;
    matrix_view<const T> choices;
    pixel_grid to;
    pooling_axis down;
    pooling_axis across;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const pixel_place place = to.place_of(here.row);
        const auto own = window_maxima<T>::template number<Lanes>(place.y * across.input + place.x);
        const std::size_t left = across.first_window(place.x);
        const std::size_t right = across.end_window(place.x);
        const std::size_t bottom = down.end_window(place.y);
        auto sum = Lanes::broadcast(0);
        for (std::size_t y = down.first_window(place.y); y < bottom; ++y) {
            const std::size_t line = (place.image * down.output + y) * across.output;
            for (std::size_t row = line + left; row < line + right; ++row) {
                const auto chosen =
                    Lanes::apply(op::equal{}, here.lanes.load(&choices(row, 0)), own);
                sum =
                    Lanes::apply(op::add{}, sum,
                                 Lanes::apply(op::where{}, chosen, here.lanes.load(&slopes(row, 0)),
                                              Lanes::broadcast(0)));
            }
        }
        return sum;
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
