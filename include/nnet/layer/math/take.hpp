// Picks runs of columns from each row, by a list.
#pragma once

#include <algorithm>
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

struct listed_runs {
    static constexpr std::string_view name = "take";

    static constexpr gather_extents extents(layer_sizes given) {
        if (given.size() < 2 || given[0] == 0)
            fail("take: expected an extent above 0, and at least one offset");
        gather_extents all{given[0] * (given.size() - 1), 1, given[0]};
        for (const std::size_t offset : given.subspan(1)) {
            all.reach = std::max(all.reach, offset + given[0]);
            if (all.block > 1) all.block = std::gcd(all.block, offset);
        }
        return all;
    }

    static constexpr std::size_t source(std::size_t column, layer_sizes given) {
        return given[1 + column / given[0]] + column % given[0];
    }
};

} // namespace detail

/// Its sizes are an extent, and then offsets. It joins the runs of so many adjacent columns that
/// start at those. A lone `dynamic` takes a list.
template <std::size_t... Sizes>
struct take : detail::row_gather<detail::listed_runs> {
    static constexpr std::array sizes{Sizes...};
};

template <std::size_t... Sizes>
struct detail::width_free<take<Sizes...>> : std::type_identity<take<dynamic>> {};

} // namespace nnet
