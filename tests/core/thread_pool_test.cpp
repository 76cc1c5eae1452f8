// Tests the thread pool.
#include "nnet/core/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <ctime>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/values.hpp"

#ifdef _WIN32
#include <windows.h>
#endif

#include "support/meeting.hpp"

namespace test {
namespace {

/// Whether each task ran once, under a worker number that no overlapping task had. The counts are
/// plain integers, so ThreadSanitizer checks that the pool orders them too.
bool runs_each_once(nnet::thread_pool& pool, std::size_t count) {
    std::vector<int> runs(count);
    std::vector<std::atomic<bool>> occupied(pool.size());
    pool.run(count, [&](std::size_t index, std::size_t worker) {
        runs[index] += occupied.at(worker).exchange(true) ? 100 : 1;
        occupied[worker] = false;
    });
    return runs == std::vector<int>(count, 1);
}

/// As `std::clock`, which on Windows gives the time that has passed.
std::clock_t processor_time() {
#ifdef _WIN32
    FILETIME unused{};
    FILETIME kernel{};
    FILETIME user{};
    REQUIRE(GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user) != 0);
    constexpr DWORD per_tick = 10'000'000 / CLOCKS_PER_SEC;
    return static_cast<std::clock_t>((kernel.dwLowDateTime + user.dwLowDateTime) / per_tick);
#else
    return std::clock();
#endif
}

/// Ends only if all the pool's threads work at once.
std::vector<std::thread::id> meet(nnet::thread_pool& pool) {
    ::test::meeting everyone{static_cast<std::ptrdiff_t>(pool.size())};
    std::vector<std::thread::id> ids(pool.size());
    pool.run(pool.size(), [&](std::size_t /*index*/, std::size_t worker) {
        ids[worker] = std::this_thread::get_id();
        everyone.arrive_and_wait();
    });
    return ids;
}

TEST_CASE("a pool runs each task once, even with far more threads than cores") {
    for (const std::size_t threads : {1U, 2U, 7U, 40U}) {
        CAPTURE(threads);
        nnet::thread_pool pool{threads};
        CHECK(pool.size() == threads);
        for (const std::size_t count : {0U, 1U, 2U, 3U, 39U, 1000U})
            CHECK(runs_each_once(pool, count));
    }
}

TEST_CASE("the caller is worker 0, and sleeping workers wake for the next job") {
    nnet::thread_pool pool{4};
    const auto ids = meet(pool);
    CHECK(ids[0] == std::this_thread::get_id());
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    CHECK(meet(pool) == ids);
}

TEST_CASE("each thread starts on its own share of the tasks") {
    nnet::thread_pool pool{3};
    ::test::meeting everyone{3};
    std::vector<std::size_t> first(3, 6);
    pool.run(6, [&](std::size_t index, std::size_t worker) {
        if (first[worker] != 6) return;
        first[worker] = index;
        everyone.arrive_and_wait();
    });
    CHECK(first == std::vector<std::size_t>{0, 2, 4});
}

TEST_CASE("an idle pool stops using the processor") {
    nnet::thread_pool pool{4};
    meet(pool);
    // A thread that spins would use all of each pause.
    bool idle = false;
    for (int attempt = 0; attempt < 100 && !idle; ++attempt) {
        const std::clock_t before = processor_time();
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
        idle = processor_time() - before < CLOCKS_PER_SEC / 500;
    }
    CHECK(idle);
}

TEST_CASE("an exception on any thread reaches the caller, and the pool goes on working") {
    nnet::thread_pool pool{3};
    for (std::size_t thrower = 0; thrower <= pool.size(); ++thrower) {
        ::test::meeting everyone{3};
        const auto task = [&](std::size_t /*index*/, std::size_t worker) {
            everyone.arrive_and_wait();
            if (worker == thrower || thrower == pool.size()) throw std::range_error{"from a task"};
        };
        CHECK_THROWS_WITH_AS(pool.run(3, task), "from a task", std::range_error);
        CHECK(runs_each_once(pool, 50));
    }
}

TEST_CASE("two callers can share a pool") {
    nnet::thread_pool pool{3};
    std::atomic<int> good = 0;
    const auto call = [&] {
        for (int round = 0; round < 300; ++round) good += runs_each_once(pool, 20) ? 1 : 0;
    };
    std::thread other{call};
    call();
    other.join();
    CHECK(good.load() == 600);
}

TEST_CASE("a task can use the pool that runs it") {
    nnet::thread_pool pool{3};
    std::atomic<int> good = 0;
    pool.run(6, [&](std::size_t /*index*/, std::size_t /*worker*/) {
        good += runs_each_once(pool, 5) ? 1 : 0;
    });
    CHECK(good.load() == 6);
}

TEST_CASE("a pool of no threads is refused") {
    CHECK_REFUSED("at least 1 thread", nnet::thread_pool{0});
}

} // namespace
} // namespace test
