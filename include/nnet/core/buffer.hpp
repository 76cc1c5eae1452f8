// Heap storage that starts on a cache line.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "nnet/system/huge_pages.hpp"

namespace nnet::detail {

inline constexpr std::size_t cache_line = 64;

/// Large blocks go on huge pages: a product walks down the rows of a matrix, and with small pages
/// nearly every row costs a TLB miss.
template <class T>
struct aligned_allocator {
    using value_type = T;

    aligned_allocator() = default;
    template <class Other>
    aligned_allocator(aligned_allocator<Other> /*other*/) {}

    T* allocate(std::size_t count) {
        void* block = ::operator new(count * sizeof(T), alignment(count));
        if (count * sizeof(T) >= huge_page) prefer_huge_pages(block, count * sizeof(T));
        return static_cast<T*>(block);
    }

    void deallocate(T* block, std::size_t count) { ::operator delete(block, alignment(count)); }

    friend bool operator==(aligned_allocator, aligned_allocator) = default;

private:
    static constexpr std::size_t huge_page = std::size_t{2} << 20U;

    static std::align_val_t alignment(std::size_t count) {
        return std::align_val_t{count * sizeof(T) >= huge_page ? huge_page : cache_line};
    }
};

template <class T>
using aligned_buffer = std::vector<T, aligned_allocator<T>>;

} // namespace nnet::detail
