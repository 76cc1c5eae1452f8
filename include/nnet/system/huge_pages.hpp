// Asks for huge pages. Every buffer includes this, so it must compile with no operating system too.
#pragma once

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <cstddef>

namespace nnet::detail {

/// A hint, which only Linux takes.
inline void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
    ::madvise(block, bytes, MADV_HUGEPAGE);
#endif
}

} // namespace nnet::detail
