// Checks the importer's index maps against plain lists.
#include "nnet/io/onnx/import/index_map.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "nnet/io/onnx/import/tensor.hpp"
#include "support/values.hpp"

namespace test {
namespace {

namespace importing = nnet::detail::importing;
using importing::index_map;

importing::indices entries_of(const index_map& map) {
    importing::indices all;
    map.for_each([&](std::size_t index) { all.push_back(static_cast<std::uint32_t>(index)); });
    return all;
}

/// Some places below `size`: a part of a transposed array, perhaps repeated, or any at all.
index_map places_below(std::size_t size, generator& random) {
    if (random.size(0, 9) == 0)
        return index_map::tabulated(random.size(1, 24),
                                    [&](std::size_t /*i*/) { return random.size(0, size - 1); });
    importing::extents shape;
    for (std::size_t rest = size; rest > 1; rest /= shape.back()) {
        shape.push_back(random.size(2, std::min<std::size_t>(rest, 6)));
        while (rest % shape.back() != 0) ++shape.back();
    }
    importing::loops axes;
    std::size_t offset = 0;
    for (importing::loop axis : importing::loops_of(shape)) {
        const std::size_t dropped = random.size(0, 2) == 0 ? random.size(0, axis.extent - 1) : 0;
        offset += random.size(0, dropped) * axis.stride;
        axis.extent -= dropped;
        axes.insert(axes.begin() + static_cast<std::ptrdiff_t>(random.size(0, axes.size())), axis);
    }
    if (random.size(0, 3) == 0) axes.insert(axes.begin(), {2, 0});
    return index_map{axes, offset};
}

TEST_CASE("composed index maps have the entries of composed lists, and one form for each list") {
    generator random{1};
    for (int round = 0; round < 500; ++round) {
        CAPTURE(round);
        index_map map = index_map::counting(360, random.size(0, 3));
        for (int step = 0; step < 4; ++step) {
            const index_map places = places_below(map.size(), random);
            importing::indices expected = entries_of(places);
            for (std::uint32_t& place : expected) place = static_cast<std::uint32_t>(map[place]);
            map = map.at(places);
            REQUIRE(entries_of(map) == expected);
            REQUIRE(map == index_map::listed(expected));
            const index_map order = map.order();
            REQUIRE(order.at(order.order()) == index_map::counting(map.size()));
        }
    }
}

TEST_CASE("moving a large tensor's axes and back makes no table") {
    const importing::work_limit none{0};
    const importing::tensor x{{64, 512, 768}, {}, index_map::counting(std::size_t{64} * 512 * 768)};
    const importing::tensor heads = axis_moved(reshaped(x, {64, 512, 12, 64}), 2, 1);
    const importing::tensor merged = reshaped(heads, {768, 512, 64});
    CHECK(axis_moved(reshaped(merged, heads.shape), 1, 2).map == x.map);
    CHECK(merged.map[64] == 768);
}

} // namespace
} // namespace test
