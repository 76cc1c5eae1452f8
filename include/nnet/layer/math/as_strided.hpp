// Reads each row as a strided tensor: transposes, slices with steps, and broadcasts.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <string_view>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/layer/math/row_gather.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {
namespace detail {

struct strided_columns {
    static constexpr std::string_view name = "as_strided";
    static constexpr std::size_t max_axes = 6;

    static constexpr gather_extents extents(layer_sizes given) {
        if (given.size() % 2 == 0 || given.size() > 1 + 2 * max_axes)
            fail("as_strided: expected an offset, and an extent and a stride for each of at most ",
                 max_axes, " axes, found ", given.size(), " sizes");
        std::size_t outputs = 1;
        std::size_t last = given[0];
        std::size_t run = 1; // of the last axes, as far as they are contiguous
        std::size_t step = given[0];
        for (std::size_t end = given.size(); end > 1 && last < max_width; end -= 2) {
            const std::size_t extent = given[end - 2];
            const std::size_t stride = given[end - 1];
            if (extent == 0 || extent > max_width / outputs)
                fail("as_strided: expected 1 to ", max_width, " outputs, found ", extent, " x ",
                     outputs);
            if (run == outputs && stride == run)
                run *= extent;
            else if (extent > 1)
                step = std::gcd(step, stride);
            outputs *= extent;
            last += (extent - 1) * stride;
        }
        return {outputs, last + 1, std::gcd(run, step)};
    }

    static constexpr std::size_t source(std::size_t column, layer_sizes given) {
        std::size_t place = given[0];
        for (std::size_t end = given.size(); end > 1; end -= 2) {
            place += column % given[end - 2] * given[end - 1];
            column /= given[end - 2];
        }
        return place;
    }
};

} // namespace detail

/// Its sizes are an offset, and then an extent and a stride for each axis. Output (i, j, ...), in
/// row-major order, is column offset + i stride0 + j stride1 + ... A lone `dynamic` takes a list.
template <std::size_t... Sizes>
struct as_strided : detail::row_gather<detail::strided_columns> {
    static constexpr std::array sizes{Sizes...};
};

template <std::size_t... Sizes>
struct detail::width_free<as_strided<Sizes...>> : std::type_identity<as_strided<dynamic>> {};

} // namespace nnet
