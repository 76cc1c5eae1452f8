// Counts the heap allocations of all threads. A program that uses it links allocations.cpp.
#pragma once

#include <cstddef>

namespace test {

std::size_t allocation_count();

template <class Action>
std::size_t allocations_in(const Action& action) {
    const std::size_t before = allocation_count();
    action();
    return allocation_count() - before;
}

} // namespace test
