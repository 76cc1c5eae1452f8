// Times the calls of a frozen model.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace bench {

/// Over at least half a second, and so many calls.
double median_microseconds(const auto& call, std::size_t least_calls = 9) {
    using clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (const auto end = clock::now() + std::chrono::milliseconds{500};
         times.size() < least_calls || clock::now() < end;) {
        const auto start = clock::now();
        call();
        times.push_back(std::chrono::duration<double, std::micro>{clock::now() - start}.count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
}

} // namespace bench
