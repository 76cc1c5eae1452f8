// Tells a child of `fork` that the threads of an object that it has inherited do not exist.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "nnet/system/process.hpp"

namespace nnet::detail {

class fork_watch {
public:
    /// Whether this process is a child of the one that made this object. It makes no system call.
    [[nodiscard]] bool in_child() const { return *count_ != at_first_; }

    /// For a thread, a mutex or a condition in a child, whose destructor would wait for ever.
    template <class... Objects>
    static void forget(Objects&... objects) {
        (std::construct_at(&objects), ...);
    }

private:
    static const std::atomic<std::size_t>* forks() {
        static std::atomic<std::size_t> count = 0;
        [[maybe_unused]] static const bool once = call_in_forked_children([] { ++count; });
        return &count;
    }

    const std::atomic<std::size_t>* count_ = forks();
    std::size_t at_first_ = *count_;
};

} // namespace nnet::detail
