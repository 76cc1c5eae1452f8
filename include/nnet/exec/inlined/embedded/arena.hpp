// Places blocks of memory in one array, so that those which are in use together do not overlap.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace nnet::detail {

struct arena_block {
    std::size_t size = 0;
    std::size_t from = 0;  ///< The first step that uses it,
    std::size_t until = 0; ///< and the last.
    std::size_t offset = 0;
};

/// Sets the offsets, and gives the array's size. From the largest down, each block takes the first
/// gap that it fits.
template <std::size_t Count>
constexpr std::size_t place_blocks(std::array<arena_block, Count>& blocks) {
    std::array<arena_block*, Count> order{};
    std::size_t count = 0;
    for (arena_block& block : blocks)
        if (block.size > 0) order[count++] = &block;
    arena_block** const first = order.data();
    std::sort(first, first + count, [](const arena_block* a, const arena_block* b) {
        return a->size != b->size ? a->size > b->size : a < b;
    });
    std::size_t size = 0;
    // Those before `next` have their places, and are kept in the order of those.
    for (arena_block** next = first; next != first + count; ++next) {
        arena_block& block = **next;
        for (arena_block** each = first; each != next; ++each) {
            const arena_block& other = **each;
            if (other.until < block.from || block.until < other.from) continue;
            if (block.offset + block.size <= other.offset) break;
            block.offset = std::max(block.offset, other.offset + other.size);
        }
        size = std::max(size, block.offset + block.size);
        arena_block** place = next;
        for (; place != first && place[-1]->offset > block.offset; --place) *place = place[-1];
        *place = &block;
    }
    return size;
}

} // namespace nnet::detail
