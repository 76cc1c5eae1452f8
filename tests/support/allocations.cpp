// Counts allocations: through a sanitizer's hook if it owns the heap, and else in operator new.
#include "support/allocations.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZER_OWNS_HEAP
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_HEAP
#endif
#endif

namespace {

std::atomic<std::size_t> count = 0;

// Relaxed, so that counting orders no threads and hides no race.
void count_one() { count.fetch_add(1, std::memory_order_relaxed); }

} // namespace

std::size_t test::allocation_count() { return count.load(std::memory_order_relaxed); }

#ifdef SANITIZER_OWNS_HEAP

extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*size*/) {
    count_one();
}

#else

namespace {

#ifdef _WIN32
void* take(std::size_t size, std::size_t boundary) { return _aligned_malloc(size, boundary); }
void give_back(void* block) { _aligned_free(block); }
#else
void* take(std::size_t size, std::size_t boundary) {
    void* block = nullptr;
    return ::posix_memalign(&block, boundary, size) == 0 ? block : nullptr;
}
void give_back(void* block) { std::free(block); }
#endif

} // namespace

// The library's forms for arrays and without exceptions call these.
void* operator new(std::size_t size, std::align_val_t alignment) {
    count_one();
    const auto boundary = std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t));
    void* const block = take(std::max<std::size_t>(size, 1), boundary);
    if (block == nullptr) throw std::bad_alloc{};
    return block;
}

void* operator new(std::size_t size) { return operator new(size, std::align_val_t{1}); }

// Inlined, these would make GCC see `free` on what `new` returned.
[[gnu::noinline]] void operator delete(void* block) noexcept { give_back(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { give_back(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { give_back(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
    give_back(block);
}

#endif
