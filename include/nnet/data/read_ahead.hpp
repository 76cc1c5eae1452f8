// A thread that fills a fixed set of trays, while others use those that are full.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>

#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/forks.hpp"
#include "nnet/system/process.hpp"

namespace nnet::detail {

/// Trays are numbers below `trays`; what lies on them is the caller's.
class read_ahead {
public:
    /// Runs `read` on a thread of its own. It asks for each tray with `swap_full`.
    read_ahead(std::size_t trays, std::function<void(read_ahead&)> read) {
        if (!has_threads) fail("streams and sequences are read on a thread: build with -pthread");
        for (std::size_t tray = 0; tray < trays; ++tray) empty_.push_back(tray);
        full_.reserve(trays);
        reader_ = std::thread{[this, read = std::move(read)] { serve(read); }};
    }

    read_ahead(const read_ahead&) = delete;
    read_ahead& operator=(const read_ahead&) = delete;

    /// Waits for the reader, which ends at its next call here.
    ~read_ahead() {
        if (forks_.in_child()) {
            fork_watch::forget(reader_, mutex_, changed_);
            return;
        }
        change([this] { abandoned_ = true; });
        reader_.join();
    }

    /// For the reader: hands in a full tray, if any, and waits for an empty one. It gets none if
    /// nobody wants more.
    std::optional<std::size_t> swap_full(std::optional<std::size_t> tray) {
        return swap(tray, full_, empty_, abandoned_);
    }

    [[nodiscard]] bool abandoned() const { return abandoned_; }

    /// Hands back a used tray, if any, and waits for the next full one. It gets none at the end.
    /// If the reader has failed, this throws its exception after the trays that came before.
    std::optional<std::size_t> swap_used(std::optional<std::size_t> tray) {
        if (forks_.in_child()) fail("stream: a child of fork cannot go on with its parent's pass");
        const auto next = swap(tray, empty_, full_, ended_);
        if (!next && failure_) std::rethrow_exception(failure_);
        return next;
    }

private:
    using queue = std::vector<std::size_t>;

    void change(const std::function<void()>& action) {
        const std::scoped_lock lock{mutex_};
        action();
        changed_.notify_all();
    }

    std::optional<std::size_t> swap(std::optional<std::size_t> tray, queue& to, queue& from,
                                    const std::atomic<bool>& over) {
        std::unique_lock lock{mutex_};
        if (tray) to.push_back(*tray);
        changed_.notify_all();
        changed_.wait(lock, [&] { return over || !from.empty(); });
        if (from.empty() || abandoned_) return std::nullopt;
        const std::size_t next = from.front();
        from.erase(from.begin());
        return next;
    }

    void serve(const std::function<void(read_ahead&)>& read) {
        try {
            read(*this);
        } catch (...) {
            failure_ = std::current_exception();
        }
        change([this] { ended_ = true; });
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    queue empty_;
    queue full_;
    std::atomic<bool> ended_ = false;
    std::atomic<bool> abandoned_ = false;
    std::exception_ptr failure_;
    fork_watch forks_;
    std::thread reader_;
};

} // namespace nnet::detail
