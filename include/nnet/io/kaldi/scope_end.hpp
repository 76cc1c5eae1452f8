// Tells a destructor whether its object's scope has ended normally.
#pragma once

#include <exception>
#include <utility>

#include "nnet/system/process.hpp"

namespace nnet::detail::ark {

/// A member of a class whose destructor has work to finish. A move hands that work over.
class scope_end {
public:
    scope_end() = default;
    scope_end(scope_end&& other) noexcept : pending_{std::exchange(other.pending_, false)} {}
    scope_end& operator=(scope_end&& other) noexcept {
        pending_ = std::exchange(other.pending_, false);
        process_ = other.process_;
        return *this;
    }
    ~scope_end() = default;

    /// The work is done, or has failed and said so.
    void settle() { pending_ = false; }

    /// A forked child has a copy of the object, but the work is its parent's.
    [[nodiscard]] bool pending() const { return pending_ && process_id() == process_; }

    [[nodiscard]] bool by_exception() const { return std::uncaught_exceptions() > exceptions_; }

private:
    bool pending_ = true;
    int exceptions_ = std::uncaught_exceptions();
    int process_ = process_id();
};

} // namespace nnet::detail::ark
