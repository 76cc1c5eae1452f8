// Turns arrays of pixels, as decoders and other frameworks leave them, into a network's rows.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/option_checks.hpp"

namespace nnet {

enum class channel_order : std::uint8_t {
    last,  ///< Pixel after pixel, as decoders give them and as nnet takes them.
    first, ///< Plane after plane, as in PyTorch.
};

/// x becomes (x - mean) / deviation. Each list has a number for each channel, or one for all, or
/// none.
struct normalisation {
    std::vector<float> mean = {};
    std::vector<float> deviation = {};
};

struct image_format {
    std::size_t height = 0;
    std::size_t width = 0;
    std::size_t channels = 0;
    channel_order order = channel_order::last;
    normalisation normalise = {};
};

namespace detail {

class normaliser {
public:
    normaliser(std::string_view caller, const normalisation& given, std::size_t channels)
        : mean_{for_each(caller, "mean", given.mean, channels, 0)},
          deviation_{for_each(caller, "deviation", given.deviation, channels, 1)} {
        for (const float mean : mean_)
            if (!is_finite(mean)) refuse_option(caller, "a finite ", "mean", "", mean);
        for (const float deviation : deviation_) check_positive(caller, "deviation", deviation);
    }

    template <class T>
    [[nodiscard]] T operator()(T value, std::size_t channel) const {
        return (value - mean_[channel]) / deviation_[channel];
    }

private:
    static std::vector<float> for_each(std::string_view caller, std::string_view name,
                                       std::vector<float> list, std::size_t channels, float usual) {
        if (list.size() > 1 && list.size() != channels)
            fail(caller, ": expected a ", name, " for each of the ", channels, " channels, found ",
                 list.size());
        list.resize(channels, list.empty() ? usual : list[0]);
        return list;
    }

    std::vector<float> mean_;
    std::vector<float> deviation_;
};

template <class T>
concept pixel_value = std::floating_point<T> || sizeof(T) == 1;

} // namespace detail

/// A row for each of the images that lie one after another in `pixels`. Bytes count as 0 to 255,
/// and are divided by 255 before they are normalised.
template <std::ranges::contiguous_range Pixels>
    requires detail::pixel_value<std::ranges::range_value_t<Pixels>>
matrix<float> image_rows(const Pixels& pixels, const image_format& format) {
    const std::span all{pixels};
    const std::size_t area = detail::checked_size({format.height, format.width});
    const std::size_t size = detail::checked_size({area, format.channels});
    if (size == 0 || all.size() % size != 0)
        detail::fail("image_rows: ", all.size(), " values are no whole number of images of ",
                     format.height, " x ", format.width, " x ", format.channels);
    const detail::normaliser normalised{"image_rows", format.normalise, format.channels};
    const bool planes = format.order == channel_order::first;
    matrix<float> rows(all.size() / size, size);
    for (std::size_t row = 0; row < rows.rows(); ++row) {
        for (std::size_t pixel = 0; pixel < area; ++pixel) {
            for (std::size_t channel = 0; channel < format.channels; ++channel) {
                const std::size_t column = pixel * format.channels + channel;
                const auto value = all[row * size + (planes ? channel * area + pixel : column)];
                if constexpr (sizeof value == 1)
                    rows(row, column) = normalised(
                        static_cast<float>(static_cast<std::uint8_t>(value)) / 255, channel);
                else
                    rows(row, column) = normalised(static_cast<float>(value), channel);
            }
        }
    }
    return rows;
}

} // namespace nnet
