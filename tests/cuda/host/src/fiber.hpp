// Switches between stacks without a system call, and tells ASan about it.
#pragma once

#include <cstddef>

namespace cuda_host::detail {

class fiber {
public:
    /// Stands for the stack of whichever system thread switches away from it.
    fiber() = default;

    /// Has a stack of its own, and starts in `entry`, which never returns.
    explicit fiber(void (*entry)());

    fiber(const fiber&) = delete;
    fiber& operator=(const fiber&) = delete;

    /// Drops the stack without unwinding it.
    ~fiber();

    /// Called on the running fiber; returns when another switches back to it.
    void switch_to(fiber& next);

private:
    void arrive_from(void* previous_context);

    void (*entry_)() = nullptr;
    void* mapping_ = nullptr;
    void* context_ = nullptr;
    fiber* resumed_by_ = nullptr;
    // What ASan needs to know of the stack.
    const void* bottom_ = nullptr;
    std::size_t size_ = 0;
    [[maybe_unused]] void* fake_stack_ = nullptr;
};

} // namespace cuda_host::detail
