// A pool of threads that the caller owns. nnet has no global one.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "nnet/core/buffer.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/forks.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/system/process.hpp"

namespace nnet {

class thread_pool {
public:
    /// `threads` counts the caller, which works too. Where there are no threads, it works alone.
    explicit thread_pool(std::size_t threads) : shares_(threads) {
        if (threads == 0) detail::fail("thread_pool: expected at least 1 thread, found 0");
        try {
            for (std::size_t worker = 1; detail::has_threads && worker < threads; ++worker)
                workers_.push_back(std::thread{[this, worker] { serve(worker); }});
        } catch (...) {
            stop();
            throw;
        }
    }

    thread_pool(const thread_pool&) = delete;
    thread_pool& operator=(const thread_pool&) = delete;
    ~thread_pool() { stop(); }

    [[nodiscard]] std::size_t size() const { return shares_.size(); }

    /// Calls `task(index, worker)` for every index below `count`, and returns when all are done.
    /// Calls that overlap have different `worker` numbers, all below `size()`. The first exception
    /// reaches the caller. While the pool is busy, any other caller does its tasks itself, and
    /// so does a child of `fork`.
    ///
    /// Each thread starts on the same share of the indices in every call, so their data tends to
    /// stay in its cache. Then it helps the others.
    template <class Task>
    void run(std::size_t count, const Task& task) {
        if (count <= 1 || workers_.empty() || forks_.in_child() ||
            busy_.exchange(true, std::memory_order_acquire)) {
            for (std::size_t index = 0; index < count; ++index) task(index, std::size_t{0});
            return;
        }
        deal(count, {&task, [](const void* erased, std::size_t index, std::size_t worker) {
                         (*static_cast<const Task*>(erased))(index, worker);
                     }});
    }

private:
    struct job {
        const void* task = nullptr;
        void (*call)(const void* task, std::size_t index, std::size_t worker) = nullptr;
    };

    /// One thread's indices. Processors fetch cache lines in pairs.
    struct alignas(2 * detail::cache_line) share {
        std::atomic<std::size_t> unclaimed = 0; ///< So many are left, before `end`.
        std::size_t end = 0;
        job work;
    };

    /// Lets threads wait for a condition on atomics.
    class signal {
    public:
        /// Polls for as long as the gap between two kernels of a step may last, then sleeps.
        template <class Condition>
        void wait(const Condition& ready) {
            const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds{200};
            for (unsigned polls = 1; !ready(); ++polls) {
                if (polls % 1024 != 0) continue;
                if (std::chrono::steady_clock::now() > patience) return sleep(ready);
                std::this_thread::yield();
            }
        }

        void notify() {
            if (sleepers_ == 0) return;
            const std::scoped_lock lock{mutex_};
            changed_.notify_all();
        }

    private:
        template <class Condition>
        void sleep(const Condition& ready) {
            std::unique_lock lock{mutex_};
            ++sleepers_;
            changed_.wait(lock, ready);
            --sleepers_;
        }

        std::atomic<int> sleepers_ = 0;
        std::mutex mutex_;
        std::condition_variable changed_;
    };

    void deal(std::size_t count, job given) {
        unfinished_.store(count, std::memory_order_relaxed);
        for (std::size_t worker = size(), end = count; worker-- > 0;) {
            const std::size_t first = detail::divide_up(worker * count, size());
            share& dealt = shares_[worker];
            dealt.work = given;
            dealt.end = end;
            dealt.unclaimed = std::exchange(end, first) - first;
        }
        ++jobs_dealt_;
        work_arrived_.notify();
        work(0);
        work_done_.wait([this] { return unfinished_ == 0; });
        std::exception_ptr failure;
        if (failed_) {
            failure = std::exchange(failure_, nullptr);
            failed_ = false;
        }
        busy_.store(false, std::memory_order_release);
        if (failure) std::rethrow_exception(failure);
    }

    void work(std::size_t worker) {
        for (std::size_t owner = worker; owner < size(); ++owner) work_on(shares_[owner], worker);
        for (std::size_t owner = 0; owner < worker; ++owner) work_on(shares_[owner], worker);
    }

    /// A thread reads the rest of a share only while it holds an unfinished task, so the caller
    /// never waits for a worker that has not woken up.
    void work_on(share& tasks, std::size_t worker) {
        for (std::size_t left = tasks.unclaimed; left > 0;) {
            if (!tasks.unclaimed.compare_exchange_weak(left, left - 1)) continue;
            try {
                if (!failed_) tasks.work.call(tasks.work.task, tasks.end - left, worker);
            } catch (...) {
                if (!failed_.exchange(true)) failure_ = std::current_exception();
            }
            if (--unfinished_ == 0) work_done_.notify();
            left = tasks.unclaimed;
        }
    }

    void serve(std::size_t worker) {
        for (std::size_t seen = 0; !stopping_;) {
            work_arrived_.wait([&] { return jobs_dealt_ != seen || stopping_; });
            seen = jobs_dealt_;
            work(worker);
        }
    }

    void stop() {
        if (forks_.in_child()) {
            for (auto& worker : workers_) detail::fork_watch::forget(worker);
            detail::fork_watch::forget(work_arrived_, work_done_);
            return;
        }
        stopping_ = true;
        work_arrived_.notify();
        for (auto& worker : workers_) worker.join();
    }

    // The caller polls the first counter and the workers the second, so each has lines of its own.
    alignas(2 * detail::cache_line) std::atomic<std::size_t> unfinished_ = 0;
    std::atomic<bool> busy_ = false;
    alignas(2 * detail::cache_line) std::atomic<std::size_t> jobs_dealt_ = 0;
    alignas(2 * detail::cache_line) detail::lean_vector<share> shares_;
    std::exception_ptr failure_;
    std::atomic<bool> failed_ = false;
    std::atomic<bool> stopping_ = false;
    signal work_arrived_;
    signal work_done_;
    detail::lean_vector<std::thread> workers_;
    detail::fork_watch forks_;
};

} // namespace nnet
